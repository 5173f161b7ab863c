//! Lance's build scripts ask `protobuf-src` for `protoc`. The real crate compiles it with cmake;
//! this one hands over a prebuilt binary, so the engine builds with nothing but cargo.

use std::path::PathBuf;

/// The path of a `protoc` that runs on this host.
pub fn protoc() -> PathBuf {
    protoc_bin_vendored::protoc_bin_path().expect("no prebuilt protoc exists for this platform")
}
