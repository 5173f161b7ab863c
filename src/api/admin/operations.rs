//! The kinds of operation that a route can be, by its rights and its body.

use mini_http::{BodyKind, Operation, Rights};

/// Forms and API calls hold a few names.
pub(super) const MAX_BODY_BYTES: usize = 64 << 10;

pub(super) fn public(name: &'static str) -> Operation {
    Operation::new(name, Rights::Public, BodyKind::Whole(MAX_BODY_BYTES))
}

pub(super) fn admin(name: &'static str) -> Operation {
    Operation::new(name, Rights::Administrator, BodyKind::Whole(MAX_BODY_BYTES))
}

/// For a form that holds a document, or a page of keys.
pub(super) fn lengthy(name: &'static str) -> Operation {
    Operation::new(name, Rights::Administrator, BodyKind::Whole(2 << 20))
}

pub(super) fn streamed(name: &'static str) -> Operation {
    Operation::new(name, Rights::Administrator, BodyKind::Streamed)
}
