//! What a page says about the form that was just sent.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use axum::Extension;
use axum::response::{IntoResponse, Redirect, Response};

use super::arguments::Fields;

#[derive(Clone)]
pub(super) enum Feedback {
    Done(String),
    Refused(Arc<Mistake>),
}

/// A refused form. Its page is shown again, with what was typed.
pub(super) struct Mistake {
    pub(super) action: String,
    pub(super) typed: Fields,
    pub(super) field: Option<&'static str>,
    pub(super) message: String,
    pub(super) is_shown: AtomicBool,
}

impl Mistake {
    /// The message goes to the first that asks: its field, its form, or else the page.
    pub(super) fn take_message(&self) -> Option<&str> {
        (!self.is_shown.swap(true, Relaxed)).then_some(&self.message)
    }
}

/// A form's reply: the page to go to, which then says what was done.
#[derive(Clone)]
pub(super) struct Done {
    pub(super) address: String,
    pub(super) message: String,
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        let redirect = Redirect::to(&self.address);
        (Extension(self), redirect).into_response()
    }
}
