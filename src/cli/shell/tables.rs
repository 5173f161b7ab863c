//! `s3tables.table`.

use std::collections::BTreeMap;

use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::commands::{Namespace, Output, list, with_properties};
use super::line::{Action, Line};
use super::{Shell, settings};
use crate::cli::admin_api;
use crate::cli::output::Failure;
use mini_api_common::tables::schema_fields;
use mini_catalog::Format;
use mini_http::Port;
use mini_http::sigv4::COMPONENT;

#[derive(Deserialize)]
struct Table {
    name: String,
    namespace: String,
    format: String,
    is_view: bool,
    location: String,
    metadata_location: Option<String>,
    /// Not in a list.
    version_token: Option<String>,
    properties: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Tables {
    tables: Vec<Table>,
    next: Option<String>,
}

impl Table {
    fn describe(&self) -> Vec<String> {
        let mut lines = vec![
            format!("Name: {}", self.name),
            format!("Namespace: {}", self.namespace),
            format!("Format: {}{}", self.format, if self.is_view { " (view)" } else { "" }),
            format!("Location: {}", self.location),
        ];
        lines.extend(self.metadata_location.iter().map(|url| format!("MetadataLocation: {url}")));
        lines.extend(self.version_token.iter().map(|token| format!("VersionToken: {token}")));
        lines
    }
}

pub(super) fn run(shell: &Shell, line: &Line) -> Output {
    let (action, namespace) = (line.action()?, line.namespace("namespace")?);
    if action == Action::List {
        let query = [
            ("id", &*namespace),
            ("prefix", line.value("prefix")),
            ("after", line.value("continuation")),
            ("limit", &line.limit()?.to_string()),
        ];
        let page: Tables = shell.api.get("/tables", &query)?;
        return Ok(list(page.tables.iter().map(Table::describe), page.next));
    }
    let id = format!("{namespace}/{}", line.name("name")?);
    if let Some(lines) = settings::policy(shell, line, &id)? {
        return Ok(lines);
    }
    if action == Action::Delete {
        let version = Some(line.value("version")).filter(|it| !it.is_empty());
        shell.api.post::<Value>("/table/drop", &json!({ "id": id, "version": version }))?;
        return Ok(vec![format!("deleted table {id} and its data")]);
    }
    if action == Action::Create {
        create(shell, line, &namespace, &id)?;
        settings::add_tags(shell, line, &id)?;
    }
    let table: Table = shell.api.get("/table", &[("id", &id)])?;
    Ok(with_properties(table.describe(), &table.properties))
}

fn create(shell: &Shell, line: &Line, namespace: &str, id: &str) -> Result<Value, Failure> {
    let of_bucket = shell.api.get::<Namespace>("/namespace", &[("id", namespace)])?.format;
    let format = Some(line.value("format")).filter(|it| !it.is_empty()).or(of_bucket.as_deref());
    match format.map_or(Ok(Format::Iceberg), str::parse)? {
        Format::Iceberg => create_iceberg(shell, line),
        Format::Lance if line.value("metadata").is_empty() => {
            shell.api.post("/table/declare", &json!({ "id": id, "properties": line.tags()? }))
        }
        Format::Lance => {
            Err("-metadata is for Iceberg; a Lance table's first write sets its schema".into())
        }
    }
}

/// Goes to the Iceberg catalog, which writes the first metadata file.
fn create_iceberg(shell: &Shell, line: &Line) -> Result<Value, Failure> {
    let catalog = shell.server.urls.get(&Port::Iceberg);
    let catalog = catalog.ok_or("this needs the Iceberg catalog, which is off or not published")?;
    let levels = line.name("namespace")?.replace('.', "\u{1f}");
    let (bucket, levels) = (line.name("bucket")?, utf8_percent_encode(&levels, COMPONENT));
    let fields = match line.value("metadata") {
        "" => Vec::new(),
        path => read_fields(path).map_err(|cause| format!("cannot use {path}: {cause}"))?,
    };
    let new = json!({
        "name": line.name("name")?,
        "schema": { "type": "struct", "fields": fields },
        "properties": line.tags()?,
    });
    let request =
        shell.server.agent().post(format!("{catalog}/v1/{bucket}/namespaces/{levels}/tables"));
    admin_api::read(
        request
            .header("x-api-key", admin_api::api_key().unwrap_or_default().into_bytes())
            .send_json(new),
    )
}

/// Reads a file of S3 Tables' metadata.
fn read_fields(path: &str) -> Result<Vec<Value>, Failure> {
    let metadata: Value = serde_json::from_slice(&std::fs::read(path)?)?;
    let fields = metadata["iceberg"]["schema"]["fields"].as_array();
    let fields = fields.ok_or(r#"it must hold {"iceberg": {"schema": {"fields": [...]}}}"#)?;
    Ok(schema_fields(fields))
}
