//! The record of requests: a line in the log, and the most recent ones in memory.

use std::collections::VecDeque;
use std::time::Duration;

use http::request::Parts;
use http::{Method, StatusCode};
use parking_lot::Mutex;

const KEPT: usize = 200;
const MAX_TEXT_BYTES: usize = 1200;

/// The query parameters that say what a request was. Others may hold a signature or a token.
const SHOWN_PARAMETERS: [&str; 9] = [
    "list-type",
    "prefix",
    "delimiter",
    "uploads",
    "partNumber",
    "delete",
    "tagging",
    "cors",
    "warehouse",
];

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) started_nanos: i64,
    pub(crate) door: &'static str,
    pub(crate) method: Method,
    /// The path, still percent-encoded, with the harmless part of the query.
    pub(crate) target: String,
    pub(crate) identity: Option<String>,
    pub(crate) status: StatusCode,
    /// Until the reply's headers were ready.
    pub(crate) duration: Duration,
    pub(crate) reason: Option<String>,
}

impl Entry {
    pub(crate) fn begin(door: &'static str, parts: &Parts, started_nanos: i64) -> Self {
        let mut target = parts.uri.path().to_owned();
        let is_shown =
            |pair: &&str| SHOWN_PARAMETERS.contains(&pair.split('=').next().unwrap_or_default());
        for (n, pair) in
            parts.uri.query().unwrap_or_default().split('&').filter(is_shown).enumerate()
        {
            target.extend([if n == 0 { "?" } else { "&" }, pair]);
        }
        Self {
            started_nanos,
            door,
            method: parts.method.clone(),
            target: shortened(target),
            identity: None,
            status: StatusCode::OK,
            duration: Duration::ZERO,
            reason: None,
        }
    }

    pub(crate) fn finish(
        self,
        status: StatusCode,
        duration: Duration,
        reason: Option<String>,
    ) -> Self {
        Self { status, duration, reason: reason.map(shortened), ..self }
    }

    /// Asking for an object that is not there is how clients test for one, and is no refusal.
    pub(crate) fn is_refusal(&self) -> bool {
        let is_probe = matches!(self.method, Method::GET | Method::HEAD)
            && self.reason.as_ref().is_some_and(|reason| reason.starts_with("NoSuchKey"));
        self.status.as_u16() >= 400 && !is_probe
    }

    /// One line, whatever the client sent.
    fn line(&self) -> String {
        let Self { door, method, target, status, duration, .. } = self;
        let mut line = format!("{door} {method} {target} {} {duration:.1?}", status.as_u16());
        line.extend(self.identity.iter().map(|name| format!(" as {name}")));
        line.extend(self.reason.iter().map(|reason| format!(": {reason}")));
        line.replace(char::is_control, "\u{fffd}")
    }
}

#[derive(Default)]
pub(crate) struct RequestLog {
    recent: Mutex<VecDeque<Entry>>,
}

impl RequestLog {
    pub(crate) fn record(&self, entry: Entry) {
        if entry.is_refusal() {
            tracing::warn!("{}", entry.line());
        } else {
            tracing::debug!("{}", entry.line());
        }
        let mut recent = self.recent.lock();
        recent.truncate(KEPT - 1);
        recent.push_front(entry);
    }
}

fn shortened(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text
}
