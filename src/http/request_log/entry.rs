//! What is recorded of one request.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::request::Parts;
use http::{Method, StatusCode};

use crate::operation::Operation;
use crate::rejection::{Absence, Reason};
use crate::simulation::Injected;
use crate::usage::{Owner, Tally};

const MAX_TEXT_BYTES: usize = 1200;

/// The query parameters that say what a request was. Others may hold a signature or a token.
const SHOWN_PARAMETERS: [&str; 23] = [
    "list-type",
    "prefix",
    "delimiter",
    "uploads",
    "partNumber",
    "versionId",
    "delete",
    "tagging",
    "cors",
    "warehouse",
    "acl",
    "attributes",
    "encryption",
    "legal-hold",
    "lifecycle",
    "location",
    "object-lock",
    "ownershipControls",
    "publicAccessBlock",
    "restore",
    "retention",
    "versioning",
    "versions",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// A fault rule keeps it waiting, so it has no status yet.
    Held,
    /// Its client left while it was held.
    Abandoned,
    /// Its reply is on its way.
    Sending,
    Answered,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub stage: Stage,
    pub started_nanos: i64,
    pub api: &'static str,
    pub operation: &'static str,
    pub method: Method,
    pub(crate) only_reads: bool,
    /// The path, still percent-encoded, with the harmless part of the query.
    pub target: String,
    pub identity: Option<String>,
    pub status: StatusCode,
    /// Until the reply's headers were ready; in the list of recent requests, until its last byte.
    pub duration: Duration,
    pub reason: Option<String>,
    /// Or it has met an injected fault.
    pub is_refusal: bool,
    pub(crate) tally: Option<Arc<Tally>>,
    pub(crate) injected: Option<Box<Injected>>,
}

impl Entry {
    pub(crate) fn begin(
        api: &'static str,
        host_bucket: Option<&str>,
        parts: &Parts,
        started_nanos: i64,
    ) -> Self {
        let mut target = host_bucket.map(|it| format!("/{it:.63}")).unwrap_or_default();
        target += parts.uri.path();
        // With a value, `policy` is a session's or a form's.
        let is_shown = |pair: &&str| {
            SHOWN_PARAMETERS.contains(&pair.split('=').next().unwrap_or_default())
                || matches!(*pair, "policy" | "policy=")
        };
        for (n, pair) in
            parts.uri.query().unwrap_or_default().split('&').filter(is_shown).enumerate()
        {
            target.extend([if n == 0 { "?" } else { "&" }, pair]);
        }
        Self {
            stage: Stage::Answered,
            started_nanos,
            api,
            operation: Operation::UNKNOWN,
            method: parts.method.clone(),
            only_reads: parts.method.is_safe(),
            target: shortened(target),
            identity: None,
            status: StatusCode::OK,
            duration: Duration::ZERO,
            reason: None,
            is_refusal: false,
            tally: None,
            injected: None,
        }
    }

    pub(crate) fn finish(self, response: &mut Response, duration: Duration) -> Self {
        let (status, marks) = (response.status(), response.extensions_mut());
        let is_probe = self.only_reads && marks.get::<Absence>().is_some();
        let reason = marks.remove().map(|Reason(text)| shortened(text));
        let is_refusal = status.as_u16() >= 400 && !is_probe || self.fault().is_some();
        Self { status, duration, reason, is_refusal, ..self }
    }

    /// `None` for the admin's requests.
    pub fn owner(&self) -> Option<&Owner> {
        self.tally.as_ref().map(|it| &it.owner)
    }

    /// The rule that has fired on it.
    pub fn fault(&self) -> Option<&str> {
        self.injected.as_ref()?.fault.as_deref()
    }

    /// One line, whatever the client sent.
    pub(super) fn line(&self) -> String {
        let Self { api, operation, method, target, status, duration, .. } = self;
        let mut line =
            format!("{api} {method} {target} {} {duration:.1?} {operation}", status.as_u16());
        line.extend(self.identity.iter().map(|name| format!(" as {name}")));
        line.extend(self.fault().map(|rule| format!(", injected fault, {rule}")));
        line.extend(self.reason.iter().map(|reason| format!(": {reason}")));
        line.replace(char::is_control, "\u{fffd}")
    }
}

fn shortened(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text
}
