//! A request as the handlers see it, whichever way a client spelt it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::Request;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::error::{Code, Error, Result};
use mini_api_common::Context;
use mini_api_common::call::{Parse, Protocol, query_of};
use mini_catalog::{self as catalog, Kind, NamespaceId, Paging, Table, TableId};
use mini_http::Spool;
use mini_util::budget::{self, Lease};
use mini_util::task::Work;

/// Parsing this much costs less than a change of thread.
const INLINE_BYTES: usize = 4 << 10;

/// How a request names what it is about.
pub(super) struct Address {
    pub(super) delimiter: String,
    /// What the base URL puts before every id.
    pub(super) scope: Vec<String>,
    /// The id in the route, after the scope.
    pub(super) id: Vec<String>,
    is_spelt_by_duckdb: AtomicBool,
}

impl Address {
    pub(super) fn of(parts: &Parts, scope: Vec<String>, encoded_id: &str) -> Result<Self> {
        let delimiter =
            query_of(parts).find(|(name, value)| name == "delimiter" && !value.is_empty());
        let delimiter = delimiter.map_or_else(|| "$".to_owned(), |(_, value)| value.into_owned());
        // Clients form-encode the id, so a space arrives as `+`.
        let encoded = encoded_id.replace('+', " ");
        let joined = percent_decode_str(&encoded)
            .decode_utf8()
            .map_err(|_| Error::invalid("an id must be UTF-8"))?;
        let id = split(&[joined], &delimiter);
        Ok(Self { id, delimiter, scope, is_spelt_by_duckdb: AtomicBool::default() })
    }

    /// A body may repeat the id.
    pub(super) fn check_id(&self, in_body: Option<Value>) -> Result<()> {
        let sent: Vec<String> = in_body
            .map_or(Ok(Vec::new()), serde_json::from_value)
            .map_err(|_| Error::invalid("id must be a list of strings"))?;
        let (id, in_route) = (split(&sent, &self.delimiter), &self.id);
        self.is_spelt_by_duckdb.store(!id.is_empty() && id != sent, Ordering::Relaxed);
        if id.is_empty() || id == *in_route {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the body's id {id:?} differs from the route's {in_route:?}; send one id"
        )))
    }

    /// Whether the body's id had a delimiter within a part, or empty parts.
    pub(super) fn is_spelt_by_duckdb(&self) -> bool {
        self.is_spelt_by_duckdb.load(Ordering::Relaxed)
    }
}

/// Who is calling, and about what.
pub(super) struct Target {
    pub(super) context: Context,
    pub(super) address: Address,
    pub(super) vends_defaults: bool,
}

impl Deref for Target {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Protocol for Target {
    type Error = Error;

    fn explain(&self, error: Error) -> Error {
        error.advised(&self.endpoints)
    }
}

impl Target {
    /// The namespace that `id` names within the scope. `None` is the root.
    pub(super) fn resolve(&self, id: &[String]) -> Result<Option<NamespaceId>> {
        let parts = [&self.address.scope, id].concat();
        Ok((!parts.is_empty()).then(|| NamespaceId::from_parts(&parts)).transpose()?)
    }

    pub(super) fn namespace(&self) -> Result<Option<NamespaceId>> {
        self.resolve(&self.address.id)
    }

    /// The id of a table that should exist. A bare name gets no default namespace: DuckDB tries the
    /// bare name before the full one, and would read or drop the wrong table.
    pub(super) fn table_id(&self) -> Result<TableId> {
        match self.operation.entry() {
            [name] => Err(Error::new(
                Code::TableNotFound,
                // It names no bucket, because a guess could lead someone to drop the wrong table.
                format!(
                    "there is no table {name:?} at the root. Give its full id (in LanceDB, \
                     namespace_path), or add /<bucket>/<namespace> to the catalog's URL (in \
                     DuckDB, ATTACH '$' on that URL)"
                ),
            )),
            parts => Ok(TableId::from_parts(parts)?),
        }
    }

    /// The id of a table that is to be made.
    pub(super) fn new_table_id(&self) -> Result<TableId> {
        match self.operation.entry() {
            [name] => Err(Error::invalid(format!(
                "table {name:?} needs a bucket. {}",
                self.how_to_name(name)
            ))),
            parts => Ok(TableId::from_parts(parts)?),
        }
    }

    fn how_to_name(&self, name: &str) -> String {
        let buckets = self.catalog().buckets().list_of_format(
            &self.grant,
            catalog::Format::Lance,
            Paging { after: "", limit: 1 },
        );
        let bucket = buckets
            .ok()
            .and_then(|mut page| page.items.pop())
            .unwrap_or_else(|| "vectors".to_owned());
        let url = self.endpoints.url(mini_http::Port::Lance).unwrap_or_default();
        format!(
            "Use the id [\"{bucket}\", {name:?}] (in LanceDB, namespace_path=[\"{bucket}\"]), or \
             connect to {url}/{bucket} to use bare names"
        )
    }

    /// The table in the route, if the caller has the operation's right on it.
    pub(super) fn table(&self) -> Work<Result<Table>> {
        let (catalog, action) = (self.catalog(), self.operation.action());
        match self
            .table_id()
            .map(|id| catalog.tables().get(&self.grant, action, Kind::LanceTable, &id))
        {
            Err(error) => Work::Done(Err(error)),
            Ok(found) => {
                let endpoints = self.endpoints.clone();
                found.map(move |it| it.map_err(|error| Error::from(error).advised(&endpoints)))
            }
        }
    }

    /// Whether `id` is the namespace of the base URL, which counts as existing once its bucket
    /// does.
    pub(super) fn is_scope(&self, id: &NamespaceId) -> bool {
        id.parts() == self.address.scope
            && self.services.store.buckets().has(&id.bucket).unwrap_or(false)
    }

    /// Treats the base URL's namespace as empty until its first table creates it.
    pub(super) fn or_empty_scope<T: Default>(&self, result: catalog::Result<T>) -> Result<T> {
        match result {
            Err(catalog::Error::NoSuchNamespace(id)) if self.is_scope(&id) => Ok(T::default()),
            result => Ok(result?),
        }
    }

    /// The parts of an id as the client sees them.
    pub(super) fn unscoped<'a>(&self, mut parts: Vec<&'a str>) -> Vec<&'a str> {
        parts.split_off(self.address.scope.len().min(parts.len()))
    }
}

impl Parse for Target {
    /// Clients send an operation's fields in the body, in the query, or in both. `T` must deny
    /// unknown fields.
    async fn parse<T: DeserializeOwned + Send + 'static>(
        self: Arc<Self>,
        request: Request,
    ) -> Result<T> {
        let (parts, body) = request.into_parts();
        let (body, for_parsing) = (self.operation.read_body(body).await?, Arc::clone(&self));
        let parse = move |body: &[u8]| {
            let mut fields: Map<String, Value> = parse_object(body)?;
            for_parsing.address.check_id(fields.remove("id").filter(|it| !it.is_null()))?;
            fields.retain(|name, value| asks_something(name, value));
            for (name, text) in query_of(&parts) {
                let value = typed(&name, &text);
                if asks_something(&name, &value)
                    && fields.insert(name.to_string(), value.clone()).is_some_and(|it| it != value)
                {
                    return Err(sent_twice(&name));
                }
            }
            T::deserialize(Value::Object(fields))
                .map_err(|error| Error::invalid(format!("the request is not valid: {error}")))
        };
        let (fields, lease) = parse_in_budget(body, parse).await?;
        self.lease.get_or_init(|| lease);
        Ok(fields)
    }
}

/// Names that say who calls and how, and are no option of any operation. The body's `identity`
/// repeats the caller's keys, which must not end up in an error.
pub(super) const ENVELOPE: [&str; 3] = ["identity", "context", "delimiter"];

/// Clients send options even to ask for nothing, and a newer one may send such that we don't know.
fn asks_something(name: &str, value: &Value) -> bool {
    !ENVELOPE.contains(&name)
        && match value {
            Value::Null => false,
            // These are true unless they are sent.
            Value::Bool(false) => {
                matches!(name, "include_declared" | "is_shallow" | "vend_credentials")
            }
            Value::Object(members) => !members.is_empty(),
            _ => true,
        }
}

pub(super) fn sent_twice(name: &str) -> Error {
    Error::invalid(format!("the request has two different values for {name:.80}; send one"))
}

/// Has `parse` read a JSON body, off the async workers unless it is small.
pub(super) async fn parse_in_budget<T: Send + 'static>(
    body: Spool,
    parse: impl Fn(&[u8]) -> Result<T> + Send + 'static,
) -> Result<(T, Lease)> {
    if let Some(body) = body.if_within(INLINE_BYTES) {
        return Ok((parse(body)?, Lease::default()));
    }
    let expected = body.len();
    let work = move |lease: &mut Lease| {
        let body = body.load(lease)?;
        // What a tree of values takes: a node of a map for an object, and a slot for each item.
        let weight = |byte: &u8| match byte {
            b'{' => 700,
            b'[' | b',' => 160,
            _ => 8,
        };
        lease.need_up_to(body.iter().map(weight).sum())?;
        parse(&body)
    };
    budget::run(expected, work).await
}

/// The error leaves out serde's own message, which could quote the keys in a body's `identity`.
pub(super) fn parse_object<T: DeserializeOwned + Default>(body: &[u8]) -> Result<T> {
    match body.trim_ascii() {
        b"" | b"null" => Ok(T::default()),
        json => serde_json::from_slice(json).map_err(|error| {
            Error::invalid(format!(
                "the body must be a JSON object, and goes wrong at line {} column {}",
                error.line(),
                error.column()
            ))
        }),
    }
}

fn typed(name: &str, text: &str) -> Value {
    let typed = match name {
        "limit" | "version" => text.parse::<i64>().ok().map(Value::from),
        "page_token" | "tag" | "branch" | "mode" | "behavior" | "new_table_name" => None,
        _ => text.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
    };
    typed.unwrap_or_else(|| text.into())
}

/// DuckDB sends a whole id as one element, and `$$t` for a table under `ATTACH '$'`.
pub(super) fn split(elements: &[impl AsRef<str>], delimiter: &str) -> Vec<String> {
    let parts = elements.iter().flat_map(|element| element.as_ref().split(delimiter));
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// Finds a mode by any spelling: `ExistOk`, `exist_ok` or `EXIST_OK`. The first is the default.
pub(super) fn choose<T: Copy>(
    field: &str,
    given: Option<&str>,
    options: &[(&str, T)],
) -> Result<T> {
    let given = given.map(|text| text.replace(['_', '-', ' '], "")).unwrap_or_default();
    let found =
        options.iter().find(|(name, _)| given.is_empty() || name.eq_ignore_ascii_case(&given));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
        Error::invalid(format!("{given:?} is not a {field} here; use {}", names.join(" or ")))
    })
}

/// For an operation that has no fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PageRequest {
    page_token: Option<String>,
    limit: Option<i64>,
}

impl PageRequest {
    /// Without a limit everything is listed, because not every client follows a token.
    pub(super) fn paging(&self) -> Result<Paging<'_>> {
        let limit = match self.limit.map(usize::try_from) {
            None | Some(Ok(0)) => usize::MAX,
            Some(Ok(limit)) => limit,
            Some(Err(_)) => return Err(Error::invalid("limit cannot be negative")),
        };
        Ok(Paging { after: self.page_token.as_deref().unwrap_or_default(), limit })
    }
}
