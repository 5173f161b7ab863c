//! Changes to a table's schema and its metadata. Most return the version that they made.

use std::collections::HashMap;

use lance::Dataset;
use lance::dataset::{ColumnAlteration, NewColumnTransform};

use lance_core::datatypes::parse_field_path;
use serde_json::Value;

use super::extent::{Extent, batch_rows};
use super::{Class, Error, Result, sql, write};
use crate::Operation;

pub type Metadata = HashMap<String, String>;

pub struct FieldChange {
    pub path: String,
    /// `None` removes a key.
    pub metadata: HashMap<String, Option<String>>,
    pub replace: bool,
}

/// The path of a field as the schema spells it.
pub(super) fn resolve(dataset: &Dataset, path: &str) -> Result<String> {
    let schema = dataset.schema();
    let field = schema.field(path).or_else(|| schema.field_case_insensitive(path));
    let field = field.ok_or_else(|| {
        let names: Vec<_> = schema.fields.iter().map(|it| &it.name).collect();
        Error::new(
            Class::NoSuchColumn,
            format!("there is no column {path:?}; the table has {names:?}"),
        )
    })?;
    Ok(schema.field_path_minimal(field.id)?)
}

pub async fn add(mut dataset: Dataset, mut new: NewColumnTransform) -> Result<u64> {
    let mut rows_at_once = None;
    if let NewColumnTransform::SqlExpressions(named) = &mut new {
        let (extent, budget) = (Extent::of(&dataset), &Operation::current()?.budget);
        let expressions: Vec<_> = named.iter().map(|(_, it)| it.as_str()).collect();
        let cost = sql::vet(&dataset, &extent, &expressions).await?;
        let rows = batch_rows(budget.batch_bytes(), cost.row_bytes.max(extent.row_bytes));
        // The first file format can be extended only in its own groups of rows.
        rows_at_once = Some(rows as u32).filter(|_| rows < 1024);
        write::reserve_for_rewriting(&dataset, cost.with_batches_of(rows.min(extent.rows))?)
            .await?;
        named.iter_mut().for_each(|(_, it)| *it = sql::value(&dataset, it).into_owned());
    }
    dataset.add_columns(new, None, rows_at_once).await?;
    Ok(dataset.version_id())
}

pub async fn alter(mut dataset: Dataset, changes: Vec<ColumnAlteration>) -> Result<u64> {
    changes.iter().try_for_each(|it| resolve(&dataset, &it.path).map(drop))?;
    let mut renamed = changes.iter().filter(|it| it.rename.is_some());
    renamed.try_for_each(|it| spare_embeddings(&dataset, "rename", &it.path))?;
    if changes.iter().any(|it| it.data_type.is_some() || it.nullable == Some(false)) {
        write::reserve_for_rewriting(&dataset, 0).await?;
    }
    dataset.alter_columns(&changes).await?;
    Ok(dataset.version_id())
}

pub async fn remove(mut dataset: Dataset, paths: Vec<String>) -> Result<u64> {
    paths.iter().try_for_each(|it| resolve(&dataset, it).map(drop))?;
    paths.iter().try_for_each(|it| spare_embeddings(&dataset, "drop", it))?;
    dataset.drop_columns(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    Ok(dataset.version_id())
}

/// LanceDB's embedding functions know their columns by name, and every later `add` would fail.
fn spare_embeddings(dataset: &Dataset, action: &str, path: &str) -> Result<()> {
    // As Python's client spells them, and JavaScript's.
    const KEYS: [&str; 4] = ["source_column", "vector_column", "sourceColumn", "vectorColumn"];
    let functions = dataset.schema().metadata.get("embedding_functions");
    let functions: Vec<Value> =
        functions.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let root = parse_field_path(&resolve(dataset, path)?)?.remove(0);
    if functions.iter().any(|function| KEYS.iter().any(|key| function[key] == root)) {
        return Err(Error::invalid(format!(
            "cannot {action} the column {path:?}, because it is used by an embedding function"
        )));
    }
    Ok(())
}

pub async fn replace_schema_metadata(mut dataset: Dataset, new: Metadata) -> Result<Metadata> {
    Ok(dataset.update_schema_metadata(new).replace().await?)
}

/// Also returns all the metadata of each field that was named.
pub async fn update_field_metadata(
    mut dataset: Dataset,
    changes: Vec<FieldChange>,
) -> Result<(u64, HashMap<String, Metadata>)> {
    let paths = changes.iter().map(|it| resolve(&dataset, &it.path)).collect::<Result<Vec<_>>>()?;
    let mut update = dataset.update_field_metadata();
    for (path, change) in paths.iter().zip(changes) {
        update = match change.replace {
            true => update.replace(path.as_str(), change.metadata)?,
            false => update.update(path.as_str(), change.metadata)?,
        };
    }
    update.await?;
    let with_metadata = |path: String| {
        let metadata = dataset.schema().field(&path)?.metadata.clone();
        Some((path, metadata))
    };
    Ok((dataset.version_id(), paths.into_iter().filter_map(with_metadata).collect()))
}
