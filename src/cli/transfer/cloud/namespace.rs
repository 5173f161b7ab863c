//! A namespace in a far REST catalog, and registering Lance tables there.

use percent_encoding::utf8_percent_encode;
use serde_json::{Value, json};

use super::error::Result;
use crate::cli::variables::variable;
use mini_http::sigv4::COMPONENT;
use mini_s3client::Transport;

const TOKEN: &str = "MINI_CATALOG_TOKEN";
const API_KEY: &str = "MINI_CATALOG_API_KEY";
/// The spec's, between the parts of an id.
const DELIMITER: &str = "$";

pub(super) struct Namespace {
    transport: Transport,
    url: String,
    pub(super) levels: Vec<String>,
}

impl Namespace {
    /// `path` has slashes between its levels.
    pub(super) fn new(url: &str, path: &str) -> Result<Self> {
        if !url.starts_with("http://") && !url.starts_with("https://") || url.contains('@') {
            return Err(format!(
                "-catalog must be a URL such as https://catalog.example.com, with its login in \
                 {TOKEN} or {API_KEY}"
            )
            .into());
        }
        let levels = path.split('/').filter(|it| !it.is_empty()).map(str::to_owned).collect();
        Ok(Self {
            transport: Transport::from_env()?,
            url: url.trim_end_matches('/').into(),
            levels,
        })
    }

    /// For people to read.
    pub(super) fn name_of(&self, names: &[String]) -> String {
        format!("{} in {}", [&self.levels, names].concat().join("/"), self.url)
    }

    /// Whether the table is registered. Fails if its name stands for another location.
    pub(super) async fn has(&self, names: &[String], location: &str) -> Result<bool> {
        let id = [&self.levels, names].concat();
        let Some(table) = self.call(("table", &id, "describe"), json!({}), 404).await? else {
            return Ok(false);
        };
        match table["location"].as_str().unwrap_or_default().trim_end_matches('/') {
            found if found == location => Ok(true),
            found => Err(format!(
                "{} is the table at {found} already; choose another -namespace",
                self.name_of(names)
            )
            .into()),
        }
    }

    /// Makes the namespaces that are missing.
    pub(super) async fn register(&self, names: &[String], location: &str) -> Result<()> {
        let id = [&self.levels, names].concat();
        for above in (1..id.len()).map(|count| &id[..count]) {
            if self.call(("namespace", above, "describe"), json!({}), 404).await?.is_none() {
                self.call(("namespace", above, "create"), json!({}), 409).await?;
            }
        }
        let made = self.call(("table", &id, "register"), json!({ "location": location }), 409);
        match made.await?.is_some() || self.has(names, location).await? {
            true => Ok(()),
            false => Err(format!("the name {} is taken", self.name_of(names)).into()),
        }
    }

    /// `None` for the status `expected`.
    async fn call(
        &self,
        (kind, id, verb): (&str, &[String], &str),
        mut body: Value,
        expected: u16,
    ) -> Result<Option<Value>> {
        let joined = id.join(DELIMITER);
        let path = format!("{kind}/{}/{verb}", utf8_percent_encode(&joined, COMPONENT));
        body["id"] = id.into();
        self.send(&path, Some(body), expected).await
    }

    /// A GET, or with a `body` a POST, to a `path` below `/v1`. `None` for the status `expected`.
    pub(super) async fn send(
        &self,
        path: &str,
        body: Option<Value>,
        expected: u16,
    ) -> Result<Option<Value>> {
        let url = format!("{}/v1/{path}", self.url);
        let request =
            if body.is_some() { http::Request::post(&url) } else { http::Request::get(&url) };
        let mut request = request.header("content-type", "application/json");
        let bearer = variable(TOKEN).map(|it| format!("Bearer {it}"));
        for (name, value) in [("authorization", bearer), ("x-api-key", variable(API_KEY))] {
            request = value
                .into_iter()
                .fold(request, |request, it| request.header(name, it.into_bytes()));
        }
        let request = request.body(body.map(|it| it.to_string().into_bytes()).unwrap_or_default());
        let request = request.map_err(|it| format!("cannot call {url}: {it}"))?;
        let (status, reply) = self.transport.send(request).await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let said = reply["error"].as_str().or(reply["error"]["message"].as_str());
        let failure = format!("{url} answered {status}: {:.500}", said.unwrap_or("no reason"));
        match status {
            200..300 => Ok(Some(reply)),
            _ if status == expected => Ok(None),
            401 | 403 => Err(format!("{failure}. Give its login as {TOKEN} or {API_KEY}").into()),
            _ => Err(failure.into()),
        }
    }
}
