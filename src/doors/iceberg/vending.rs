//! The settings that let a client reach a table's files with none of its own.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::call::{LEVEL_SEPARATOR, Target};
use crate::core::auth::{REGION, Vending};
use crate::core::catalog::{Table, TableId};

pub(super) type Config = BTreeMap<&'static str, String>;

fn endpoint_config(target: &Target) -> Option<Config> {
    Some(Config::from([
        ("s3.endpoint", target.endpoints.s3()?),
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
pub(super) fn access(target: &Target, table: &Table, seen_at_nanos: i64) -> Value {
    let (auth, location) = (&target.services.auth, &table.location);
    let keys = auth.vend(&target.grant, &location.bucket, location.dir(), seen_at_nanos);
    let (mut config, keys) = match (endpoint_config(target), keys) {
        (Some(config), Some(keys)) => (config, keys),
        // Given an endpoint without keys, DuckDB sets its own secret aside and reads unsigned.
        (config, _) => {
            let config = config.filter(|_| !target.asks_for_keys).unwrap_or_default();
            return json!({ "config": config, "storage-credentials": [] });
        }
    };
    config.insert("s3.access-key-id", keys.access_key);
    config.insert("s3.secret-access-key", keys.secret_key.expose().to_owned());
    config.extend(keys.session_token.map(|token| ("s3.session-token", token.expose().to_owned())));
    if let Some(expires_at) = keys.expires_at_millis {
        config.insert("s3.session-token-expires-at-ms", expires_at.to_string());
        // A staged table has no such route yet.
        if table.metadata_location.is_some() {
            config.insert("client.refresh-credentials-endpoint", credentials_route(&table.id));
        }
    }
    let credential = json!({ "prefix": table.location.to_string(), "config": config });
    json!({ "config": config, "storage-credentials": [credential] })
}

fn credentials_route(id: &TableId) -> String {
    let namespace = id.namespace.levels().collect::<Vec<_>>().join(LEVEL_SEPARATOR);
    let [namespace, name] =
        [&namespace, id.name()].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
    format!("v1/{}/namespaces/{namespace}/tables/{name}/credentials", id.bucket())
}
