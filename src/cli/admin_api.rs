//! The client of the admin API.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::Response;

use super::output::Failure;
use super::remote::Remote;
use super::variables::variable;
use mini_formats::import::CONTENT_TYPE;
use mini_http::Port;

pub(super) struct AdminApi {
    agent: ureq::Agent,
    url: String,
    /// The header that says who is calling. It is sent as bytes, since text would have to be ASCII.
    login: (&'static str, String),
}

impl AdminApi {
    /// Logs in with the `AWS_*` keys if the server has identities, and else with `WEED_ADMIN_*`.
    pub(super) fn of(server: &Remote) -> Result<Self, Failure> {
        Self::with(server, api_key().filter(|_| !server.is_open))
    }

    /// For a command in which the `AWS_*` keys are another service's.
    pub(super) fn without_keys(server: &Remote) -> Result<Self, Failure> {
        Self::with(server, None)
    }

    fn with(server: &Remote, keys: Option<String>) -> Result<Self, Failure> {
        let url = server.urls.get(&Port::Admin).ok_or(
            "this needs the server's admin port, which is off or not published; see -admin.port",
        )?;
        let login = match (keys, variable("WEED_ADMIN_PASSWORD")) {
            (None, Some(password)) => {
                let user = variable("WEED_ADMIN_USER").unwrap_or_else(|| "admin".to_owned());
                let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
                ("authorization", format!("Basic {pair}"))
            }
            (key, _) => ("x-api-key", key.unwrap_or_default()),
        };
        Ok(Self { agent: server.agent(), url: format!("{url}/api/v1"), login })
    }

    /// `path` follows `/api/v1`.
    pub(super) fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, Failure> {
        Ok(serde_json::from_reader(BufReader::new(self.fetch(path, query)?))?)
    }

    pub(super) fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, Failure> {
        let request = self.agent.post(format!("{}{path}", self.url));
        read(request.header(self.login.0, self.login.1.as_bytes()).send_json(body))
    }

    /// Like [`AdminApi::post`], for a reply of one line that then stays open. Returns its rest too.
    pub(super) fn hold<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &Value,
    ) -> Result<(T, impl Read + use<T>), Failure> {
        let request = self.agent.post(format!("{}{path}", self.url));
        // A proxy may wait for the reply's end before it passes any of it on.
        let request = request.config().timeout_global(Some(Duration::from_secs(5))).build();
        let reply =
            successful(request.header(self.login.0, self.login.1.as_bytes()).send_json(body))?;
        let (mut reply, mut line) = (BufReader::new(reply.into_reader()), String::new());
        reply.read_line(&mut line)?;
        Ok((serde_json::from_str(&line)?, reply))
    }

    /// Like [`AdminApi::post`], for a body that is not JSON.
    pub(super) fn post_bytes<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        body: &[u8],
    ) -> Result<T, Failure> {
        let request = self.agent.post(format!("{}{path}", self.url)).content_type(CONTENT_TYPE);
        let request = request.header(self.login.0, self.login.1.as_bytes());
        read(request.query_pairs(query.iter().copied()).send(body))
    }

    /// Like [`AdminApi::get`], for a reply of any size.
    pub(super) fn fetch(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<impl Read + use<>, Failure> {
        let request = self.agent.get(format!("{}{path}", self.url));
        let request = request
            .header(self.login.0, self.login.1.as_bytes())
            .query_pairs(query.iter().copied());
        Ok(successful(request.call())?.into_reader())
    }

    /// Like [`AdminApi::post`], for a reply of any size.
    pub(super) fn post_for_stream(
        &self,
        path: &str,
        body: &Value,
    ) -> Result<impl Read + use<>, Failure> {
        self.send(path, "application/json", &mut body.to_string().as_bytes())
    }

    /// Like [`AdminApi::post`], for a body and a reply of any size.
    pub(super) fn send(
        &self,
        path: &str,
        content_type: &str,
        body: &mut dyn Read,
    ) -> Result<impl Read + use<>, Failure> {
        let request = self.agent.post(format!("{}{path}", self.url));
        let request =
            request.header(self.login.0, self.login.1.as_bytes()).content_type(content_type);
        Ok(successful(request.send(ureq::SendBody::from_reader(body)))?.into_reader())
    }
}

/// The keys in the environment, as the `x-api-key` header takes them.
pub(super) fn api_key() -> Option<String> {
    let (access_key, secret) = (variable("AWS_ACCESS_KEY_ID")?, variable("AWS_SECRET_ACCESS_KEY")?);
    // The server would take a stray token beside a permanent key for a part of the secret.
    Some(match variable("AWS_SESSION_TOKEN").filter(|_| access_key.starts_with("ASIAMINI")) {
        Some(token) => format!("{access_key}:{secret}:{token}"),
        None => format!("{access_key}:{secret}"),
    })
}

/// A reply's JSON, or the server's reason for refusing.
pub(super) fn read<T: DeserializeOwned>(
    reply: Result<Response<ureq::Body>, ureq::Error>,
) -> Result<T, Failure> {
    Ok(successful(reply)?.with_config().limit(u64::MAX).read_json()?)
}

fn successful(reply: Result<Response<ureq::Body>, ureq::Error>) -> Result<ureq::Body, Failure> {
    let mut reply = reply.map_err(|error| format!("cannot reach the server: {error}"))?;
    let status = reply.status();
    if status.is_success() {
        return Ok(reply.into_body());
    }
    let body: Value = reply.body_mut().read_json().unwrap_or_default();
    let message = body["error"].as_str().or(body["error"]["message"].as_str());
    let message = message.map_or_else(|| format!("the server answered {status}"), str::to_owned);
    Err(match status.as_u16() {
        401 => format!(
            "{message}. Give keys as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the password \
             as WEED_ADMIN_PASSWORD"
        ),
        _ => message,
    }
    .into())
}
