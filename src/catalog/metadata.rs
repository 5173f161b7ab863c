//! Entries that point at a metadata file.
