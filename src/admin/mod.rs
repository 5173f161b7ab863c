//! The admin door.

use std::sync::Arc;

use axum::response::IntoResponse;

use crate::front::Door;
use crate::services::Services;

pub(crate) fn door(_services: &Arc<Services>) -> Door {
    Door {
        router: axum::Router::new(),
        reject: |it| (it.status, it.message).into_response(),
        is_public: |_| false,
    }
}
