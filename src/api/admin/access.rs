//! Who gets in, and which requests may change something.
//!
//! The admin is open only while the server has neither identities nor an admin password. Otherwise
//! it takes that password, or the keys of an identity that is an admin of every bucket.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;
use http::request::Parts;
use http::{Method, Request, StatusCode};

use super::arguments::{self, Fields};
use super::error::{Error, Field, Result};
use super::feedback::{Done, Feedback, Mistake};
use super::html;
use super::loans::Loans;
use super::sessions::Sessions;
use super::throttle::Throttle;
use super::visit::{Visit, is_json};
use mini_api_common::{Services, policy};
use mini_auth::{Action, Grant, Secret};
use mini_formats::import::CONTENT_TYPE as STREAM_TYPE;
use mini_http::routes::{Route, Routes};
use mini_http::{
    Admitted, BodyKind, Operation, Reason, Rights, basic_credentials, header, read_body,
    secret_header,
};
use mini_util::random;

pub(super) const LOG_OUT: &str = "LogOut";

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: Option<Secret>,
}

/// Whoever sent a request.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) gate: Arc<Gate>,
    pub(super) address: IpAddr,
    /// Once the [`guard`] has let them in.
    pub(super) visit: Option<Arc<Visit>>,
}

pub(super) struct Gate {
    pub(super) services: Arc<Services>,
    pub(super) login: Login,
    pub(super) sessions: Sessions,
    pub(super) loans: Arc<Loans>,
    /// The form token of callers without a session.
    form_token: Secret,
    throttle: Throttle,
}

impl Gate {
    pub(super) fn new(services: &Arc<Services>, login: Login, port: u16) -> Self {
        Self {
            sessions: Sessions::new(port),
            loans: Arc::default(),
            login,
            services: Arc::clone(services),
            form_token: random::hex(16).into(),
            throttle: Throttle::new(),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.services.auth.is_open() && self.login.password.is_none()
    }

    /// Checks a login that may be a guess, which can mean a wait.
    pub(super) async fn try_login(
        &self,
        address: IpAddr,
        user: &str,
        password: &str,
    ) -> Result<()> {
        self.throttle.attempt(address, || self.check_login(user, password).map(drop)).await
    }

    /// Checks the admin's name and password, or an access key and its secret. Returns who that is.
    fn check_login(&self, user: &str, password: &str) -> Result<String> {
        let auth = &self.services.auth;
        let is_password = self.login.password.as_ref().is_some_and(|it| it.is(password));
        if is_password && user == self.login.user {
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
        match (self.services.auth.is_open(), &self.login.password) {
            (true, _) => "the server's admin user and password",
            (false, None) => "an admin identity's access key and secret key",
            (false, Some(_)) => "the admin user and password, or an admin identity's keys",
        }
    }

    /// Who has logged in, if anyone has, and what their forms must send back.
    async fn admit(
        &self,
        parts: &Parts,
        address: IpAddr,
        keys: &Grant,
    ) -> Result<(Option<String>, Secret)> {
        if let Some(it) = self.sessions.find(&parts.headers) {
            // Checked each time, so that a session ends with the temporary keys that began it.
            return Ok((Some(self.check_login(&it.user, it.password.expose())?), it.form_token));
        }
        self.check_headers(parts, address, keys).await.map(|()| (None, self.form_token.clone()))
    }

    async fn check_headers(&self, parts: &Parts, address: IpAddr, keys: &Grant) -> Result<()> {
        if self.is_open() {
            return Ok(());
        }
        let basic = basic_credentials(&parts.headers);
        if let Some((user, password)) = basic.as_deref().and_then(|it| it.split_once(':')) {
            return self.try_login(address, user, password).await;
        }
        let is_sent = |name| parts.headers.get(name).is_some_and(|value| !value.is_empty());
        let is_link = parts.uri.query().is_some_and(|query| query.contains("X-Amz-Signature="));
        if is_sent("authorization") || is_sent("x-api-key") || is_link {
            self.throttle.attempt(address, || self.check_keys(parts, keys)).await
        } else {
            self.check_keys(parts, keys)
        }
    }

    fn check_keys(&self, parts: &Parts, keys: &Grant) -> Result<()> {
        match secret_header(&parts.headers, "x-api-key") {
            _ if !keys.is_nobody() => self.require_admin(keys),
            // The HTTP layer has refused the key, and checking it again tells why.
            Some(key) => self.require_admin(&self.services.auth.check_api_key(&key)?),
            None => Err(self.unknown_caller("the admin needs a valid login")),
        }
    }
}

/// Stands before every operation that is not public.
pub(super) async fn guard(
    caller: Caller,
    (route, routes): (Route<Caller>, &Routes<Caller>),
    request: Admitted<'_>,
) -> Response {
    let (services, endpoints) = (Arc::clone(&caller.gate.services), request.endpoints());
    let Admitted { operation, grant, mut parts, body, peer, sendfile, .. } = request;
    if let Some(sendfile) = sendfile {
        parts.extensions.insert(sendfile.clone());
    }
    let is_browser = header(&parts.headers, "accept").is_some_and(|it| it.starts_with("text/html"));
    let address = page_of(&parts);
    let visit = match caller.gate.admit(&parts, caller.address, &grant).await {
        Ok((user, form_token)) => Visit {
            grant: policy::of_admin(&grant, user.as_deref(), &parts, peer),
            connection: (peer, parts.extensions.get().copied()),
            feedback: None,
            services,
            endpoints,
            user,
            form_token,
            address,
        },
        Err(error) if is_browser && error.status == StatusCode::UNAUTHORIZED => {
            return Redirect::to(&html::url("/login", &[("next", &address)])).into_response();
        }
        Err(error) => return error.into_response(),
    };
    let as_caller = |visit| Caller { visit: Some(Arc::new(visit)), ..caller.clone() };
    let action = parts.uri.path().to_owned();
    let (mut response, form) = match check_change(&visit, &parts, body, &operation).await {
        Ok((body, form)) => (route.serve(parts, body, as_caller(visit.clone())).await, form),
        Err(error) => (error.into_response(), None),
    };
    if !is_browser {
        return response;
    }
    let page_with = |address, feedback| {
        page(routes, as_caller(Visit { address, feedback: Some(feedback), ..visit.clone() }))
    };
    if let Some(Done { address, message }) = response.extensions_mut().remove() {
        return page_with(address, Feedback::Done(message)).await.unwrap_or(response);
    }
    let Some(reason) = response.extensions_mut().remove::<Reason>() else { return response };
    let mut page = None;
    if let Some(form) = form {
        let mistake = Mistake {
            action,
            typed: Fields(arguments::decoded(&form).collect()),
            field: response.extensions().get::<Field>().map(|it| it.0),
            message: reason.0.clone(),
            is_shown: false.into(),
        };
        page = page_with(visit.address.clone(), Feedback::Refused(mistake.into())).await;
    }
    let status = response.status();
    let page = page.unwrap_or_else(|| html::error_page(&visit, status, &reason.0).into_response());
    (status, axum::Extension(reason), page).into_response()
}

/// The address of the page that a request is for, or that its form says it is on. It may be empty.
fn page_of(parts: &Parts) -> String {
    if parts.method == Method::GET {
        return parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
    }
    let mut query = arguments::decoded(parts.uri.query().unwrap_or_default().as_bytes());
    query.find(|(name, _)| name == "from").unwrap_or_default().1
}

/// The page at the address of the caller's visit, if there is one.
async fn page(routes: &Routes<Caller>, caller: Caller) -> Option<Response> {
    let request = Request::get(&caller.visit.as_ref()?.address).body(Body::empty());
    let (parts, body) = request.ok()?.into_parts();
    let found = routes.find(&parts.method, parts.uri.path());
    let is_page = found.operation.name.ends_with("Page")
        && matches!(found.operation.rights, Rights::Administrator);
    let route = is_page.then_some(found.route)?;
    Some(route.serve(parts, body, caller).await).filter(|it| it.status().is_success())
}

/// Another site can make a browser post a form, but can neither learn its token nor send JSON:
/// that takes a preflight, which the HTTP layer refuses. A form's body is returned twice.
async fn check_change(
    visit: &Visit,
    parts: &Parts,
    body: Body,
    operation: &Operation,
) -> Result<(Body, Option<Bytes>)> {
    // A tab from before the last login has an older token, and must still be able to log out.
    if matches!(parts.method, Method::GET | Method::HEAD) || operation.name == LOG_OUT {
        return Ok((body, None));
    }
    if matches!(operation.body, BodyKind::Streamed) {
        let message = format!("send this body as {STREAM_TYPE}, which no form of another site can");
        let is_stream = header(&parts.headers, "content-type") == Some(STREAM_TYPE);
        let passed = is_stream.then_some((body, None));
        return passed.ok_or_else(|| Error::new(StatusCode::FORBIDDEN, message));
    }
    let body = read_body(body, operation.body_limit()).await?;
    if is_json(&parts.headers) {
        return Ok((body.into(), None));
    }
    if form_urlencoded::parse(&body).any(|(name, it)| name == "csrf" && visit.form_token.is(&it)) {
        return Ok((body.clone().into(), Some(body)));
    }
    let message = "this form is out of date, or is not from this server; reload its page and send \
                   it again. A program sends application/json";
    Err(Error::new(StatusCode::FORBIDDEN, message))
}
