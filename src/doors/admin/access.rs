//! Who gets in, and which requests may change something.
//!
//! The door is open only while the server has neither identities nor an admin password. Otherwise
//! it takes that password, or the keys of an identity that is an admin of every bucket.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::request::Parts;
use http::{Method, StatusCode};

use super::error::{Error, Result};
use super::html;
use super::sessions::Sessions;
use super::throttle::Throttle;
use super::visit::{Visit, is_json};
use crate::core::auth::{Action, Grant, Secret};
use crate::doors::Services;
use crate::front::{Reason, header, read_body};
use crate::server::settings::Port;
use crate::util::random;

/// Forms and API calls hold a few names.
pub(super) const MAX_BODY_BYTES: usize = 64 << 10;

pub(super) struct Gate {
    pub(super) services: Arc<Services>,
    pub(super) sessions: Sessions,
    /// The form token of callers without a session.
    form_token: Secret,
    throttle: Throttle,
}

impl Gate {
    pub(super) fn new(services: &Arc<Services>) -> Self {
        Self {
            sessions: Sessions::new(services.ports.get(Port::Admin).unwrap_or_default()),
            services: Arc::clone(services),
            form_token: random::hex(16).into(),
            throttle: Throttle::new(),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.services.auth.is_open() && self.services.settings.admin_password.is_none()
    }

    /// Checks a login that may be a guess, which can mean a wait.
    pub(super) async fn try_login(&self, parts: &Parts, user: &str, password: &str) -> Result<()> {
        self.throttle.attempt(address(parts), || self.check_login(user, password).map(drop)).await
    }

    /// Checks the admin's name and password, or an access key and its secret. Returns who that is.
    fn check_login(&self, user: &str, password: &str) -> Result<String> {
        let Services { settings, auth, .. } = &*self.services;
        let is_password = settings.admin_password.as_ref().is_some_and(|it| it.is(password));
        if is_password && user == settings.admin_user {
            return Ok(user.to_owned());
        }
        match auth.check_api_key(&format!("{user}:{password}")) {
            Ok(grant) if !auth.is_open() => {
                self.require_admin(&grant).map(|()| grant.name().to_owned())
            }
            _ => Err(self.unknown_caller("this login is wrong, or has expired")),
        }
    }

    fn require_admin(&self, grant: &Grant) -> Result<()> {
        // Without identities anyone can get temporary keys, so those prove nothing.
        if self.services.auth.is_open() || !grant.is_authenticated() || grant.name() == "anonymous"
        {
            return Err(self.unknown_caller("the admin needs a login"));
        }
        // Only a pattern that matches every bucket matches the empty name.
        if grant.require_more_than_s3().is_ok() && grant.allows_all(Action::Admin, "", "") {
            return Ok(());
        }
        let message = format!(
            "these keys of {:?} do not open the admin; it takes an identity with the action \
             \"Admin\", not limited to a bucket",
            grant.name()
        );
        Err(Error::new(StatusCode::FORBIDDEN, message))
    }

    fn unknown_caller(&self, problem: &str) -> Error {
        Error::new(StatusCode::UNAUTHORIZED, format!("{problem}; use {}", self.what_logs_in()))
    }

    pub(super) fn what_logs_in(&self) -> &'static str {
        match (self.services.auth.is_open(), &self.services.settings.admin_password) {
            (true, _) => "the server's admin user and password",
            (false, None) => "an admin identity's access key and secret key",
            (false, Some(_)) => "the admin user and password, or an admin identity's keys",
        }
    }

    async fn admit(&self, parts: &Parts) -> Result<Visit> {
        let (user, form_token) = match self.sessions.find(&parts.headers) {
            // Checked each time, so that a session ends with the temporary keys that began it.
            Some(it) => (Some(self.check_login(&it.user, it.password.expose())?), it.form_token),
            None => self.check_headers(parts).await.map(|()| (None, self.form_token.clone()))?,
        };
        let endpoints = parts.extensions.get().cloned();
        let endpoints = endpoints.ok_or_else(|| Error::invalid("the request names no host"))?;
        Ok(Visit { services: Arc::clone(&self.services), endpoints, user, form_token })
    }

    async fn check_headers(&self, parts: &Parts) -> Result<()> {
        if self.is_open() {
            return Ok(());
        }
        if let Some((user, password)) = basic_login(parts) {
            return self.try_login(parts, &user, &password).await;
        }
        let is_sent = |name| parts.headers.get(name).is_some_and(|value| !value.is_empty());
        let is_link = parts.uri.query().is_some_and(|query| query.contains("X-Amz-Signature="));
        if is_sent("authorization") || is_sent("x-api-key") || is_link {
            self.throttle.attempt(address(parts), || self.check_keys(parts)).await
        } else {
            self.check_keys(parts)
        }
    }

    fn check_keys(&self, parts: &Parts) -> Result<()> {
        match (parts.extensions.get::<Grant>(), header(&parts.headers, "x-api-key")) {
            (Some(grant), _) => self.require_admin(grant),
            // The front has refused the key, and checking it again tells why.
            (None, Some(key)) => self.require_admin(&self.services.auth.check_api_key(key)?),
            (None, None) => Err(self.unknown_caller("the admin needs a valid login")),
        }
    }
}

fn address(parts: &Parts) -> IpAddr {
    let peer = parts.extensions.get::<SocketAddr>();
    peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip().to_canonical())
}

fn basic_login(parts: &Parts) -> Option<(String, String)> {
    let encoded = header(&parts.headers, "authorization")?.strip_prefix("Basic ")?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    pair.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
}

/// Stands before every route but the login and the assets.
pub(super) async fn guard(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let is_browser = header(&parts.headers, "accept").is_some_and(|it| it.starts_with("text/html"));
    let visit = match gate.admit(&parts).await {
        Ok(visit) => visit,
        Err(error) if is_browser && error.status == StatusCode::UNAUTHORIZED => {
            let back = parts.uri.path_and_query().filter(|_| parts.method == Method::GET);
            let login = html::url("/login", &[("next", back.map_or("", |it| it.as_str()))]);
            return Redirect::to(&login).into_response();
        }
        Err(error) => return error.into_response(),
    };
    let mut response = match check_change(&visit, Request::from_parts(parts, body)).await {
        Ok(mut request) => {
            request.extensions_mut().insert(visit.clone());
            next.run(request).await
        }
        Err(error) => error.into_response(),
    };
    if is_browser && let Some(reason) = response.extensions_mut().remove::<Reason>() {
        let page = html::error_page(&visit, response.status(), &reason.0);
        return (response.status(), axum::Extension(reason), page).into_response();
    }
    response
}

/// Another site can make a browser post a form, but can neither learn its token nor send JSON:
/// that takes a preflight, which the front refuses.
async fn check_change(visit: &Visit, request: Request) -> Result<Request> {
    if matches!(*request.method(), Method::GET | Method::HEAD) {
        return Ok(request);
    }
    let (parts, body) = request.into_parts();
    let body = read_body(body, MAX_BODY_BYTES).await?;
    let has_token = || {
        form_urlencoded::parse(&body)
            .any(|(name, value)| name == "csrf" && visit.form_token.is(&value))
    };
    if is_json(&parts.headers) || has_token() {
        return Ok(Request::from_parts(parts, body.into()));
    }
    let message = "this form is out of date, or is not from this server; reload its page and send \
                   it again. A program sends application/json";
    Err(Error::new(StatusCode::FORBIDDEN, message))
}
