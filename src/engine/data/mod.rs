//! The data operations of the Lance catalog.
