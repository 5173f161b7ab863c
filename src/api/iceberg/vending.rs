//! The settings that let a client reach a table's files with none of its own.

use std::collections::BTreeMap;

use http::HeaderMap;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::call::{LEVEL_SEPARATOR, Target};
use super::error::Result;
use mini_auth::{REGION, Vending};
use mini_catalog::{Location, Table};
use mini_http::header;

/// Each makes the session token longer.
const MOST_FORMER_LOCATIONS: usize = 16;
/// The parameter by which a staged table's keys are renewed.
pub(super) const STAGED_AT: &str = "staged";

pub(super) type Config = BTreeMap<&'static str, String>;

/// What a request says of how its client reaches files.
#[derive(Clone, Copy)]
pub(super) struct Preferences {
    asks_for_keys: bool,
    declines_keys: bool,
    /// ClickHouse joins the endpoint and the path with nothing between them.
    needs_slash: bool,
}

impl Preferences {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let values =
            headers.get_all("x-iceberg-access-delegation").iter().filter_map(|it| it.to_str().ok());
        let ways: Vec<_> =
            values.flat_map(|it| it.split(',')).map(|it| it.trim().to_ascii_lowercase()).collect();
        let asks_for_keys = ways.iter().any(|it| it.contains("vended"));
        Self {
            asks_for_keys,
            declines_keys: !asks_for_keys && ways.iter().any(|it| it == "none"),
            needs_slash: header(headers, "user-agent")
                .is_some_and(|it| it.starts_with("ClickHouse")),
        }
    }
}

fn endpoint_config(target: &Target) -> Option<Config> {
    let slash = if target.preferences.needs_slash { "/" } else { "" };
    Some(Config::from([
        ("s3.endpoint", target.endpoints.s3()? + slash),
        ("s3.path-style-access", "true".to_owned()),
        ("s3.region", REGION.to_owned()),
        ("client.region", REGION.to_owned()),
    ]))
}

/// When no keys are vended, clients that bring their own still learn the endpoint.
pub(super) fn catalog_defaults(target: &Target) -> Config {
    let vends_nothing = target.services.auth.vending() == Vending::Nothing;
    endpoint_config(target).filter(|_| vends_nothing).unwrap_or_default()
}

/// The `config` and `storage-credentials` of a reply. Older clients read only the first.
pub(super) fn access(target: &Target, table: &Table, seen_at_nanos: i64) -> Result<Value> {
    let location = &table.location;
    let mut former = target.catalog().locations().former(table)?;
    former.drain(..former.len().saturating_sub(MOST_FORMER_LOCATIONS));
    let dirs = (location.dir(), former.iter().map(Location::dir).collect());
    let keys =
        target.services.auth.vend(&target.grant, &location.bucket, dirs, Vec::new(), seen_at_nanos);
    let (mut config, keys) =
        match (endpoint_config(target), keys.filter(|_| !target.preferences.declines_keys)) {
            (Some(config), Some(keys)) => (config, keys),
            // Given an endpoint without keys, DuckDB sets its own secret aside and reads unsigned.
            (config, _) => {
                let config =
                    config.filter(|_| !target.preferences.asks_for_keys).unwrap_or_default();
                return Ok(json!({ "config": config, "storage-credentials": [] }));
            }
        };
    config.insert("s3.access-key-id", keys.access_key);
    config.insert("s3.secret-access-key", keys.secret_key.expose().to_owned());
    config.extend(keys.session_token.map(|token| ("s3.session-token", token.expose().to_owned())));
    if let Some(expires_at) = keys.expires_at_millis {
        config.insert("s3.session-token-expires-at-ms", expires_at.to_string());
        config.insert("client.refresh-credentials-endpoint", credentials_route(table));
    }
    let credential = |it: &Location| json!({ "prefix": it.to_string(), "config": config });
    let credentials: Vec<_> = std::iter::once(location).chain(&former).map(credential).collect();
    Ok(json!({ "config": config, "storage-credentials": credentials }))
}

fn credentials_route(Table { id, location, metadata_location, .. }: &Table) -> String {
    let (namespace, place) =
        (id.namespace.levels().collect::<Vec<_>>().join(LEVEL_SEPARATOR), location.to_string());
    let [namespace, name, place] =
        [&namespace, id.name(), &place].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
    // Several creates of one name may be staged at once.
    let query =
        if metadata_location.is_none() { format!("?{STAGED_AT}={place}") } else { String::new() };
    format!("v1/{}/namespaces/{namespace}/tables/{name}/credentials{query}", id.bucket())
}
