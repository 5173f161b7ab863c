//! Finds tables in an Iceberg REST catalog, and registers exported ones there.

use percent_encoding::utf8_percent_encode;
use serde_json::json;

use super::error::Result;
use super::namespace::Namespace;
use mini_http::sigv4::COMPONENT;

/// The spec's, between a namespace's levels.
const SEPARATOR: &str = "\u{1f}";

/// A table's name in a catalog.
pub(super) struct Name<'a> {
    catalog: &'a Namespace,
    /// The path of the catalog's namespaces.
    top: String,
    levels: Vec<String>,
    table: String,
}

impl<'a> Name<'a> {
    pub(super) async fn new(
        catalog: &'a Namespace,
        warehouse: Option<&str>,
        names: &[String],
    ) -> Result<Self> {
        let mut levels = [&catalog.levels, names].concat();
        let table = levels.pop().filter(|_| !levels.is_empty());
        let table =
            table.ok_or("an Iceberg table lives in a namespace; give -namespace".to_owned())?;
        Ok(Self { catalog, top: top_of(catalog, warehouse).await?, levels, table })
    }

    fn path(&self, levels: &[String]) -> String {
        path_of(&self.top, levels)
    }

    /// The URL of its metadata file, if there is such a table.
    pub(super) async fn current(&self) -> Result<Option<String>> {
        let path = format!("{}/tables/{}", self.path(&self.levels), escaped(&self.table));
        let table = self.catalog.send(&path, None, 404).await?;
        Ok(table.map(|it| it["metadata-location"].as_str().unwrap_or_default().to_owned()))
    }

    /// `base` is what [`Self::current`] gave. The protocol has no condition for replacing a table,
    /// so that is asked again just before.
    pub(super) async fn register(&self, metadata: &str, base: Option<&str>) -> Result<()> {
        for above in (1..=self.levels.len()).map(|count| &self.levels[..count]) {
            if self.catalog.send(&self.path(above), None, 404).await?.is_none() {
                self.catalog.send(&self.top, Some(json!({ "namespace": above })), 409).await?;
            }
        }
        let mut request = json!({ "name": self.table, "metadata-location": metadata });
        if base.is_some() {
            if self.current().await?.as_deref() != base {
                let table = &self.table;
                return Err(format!(
                    "something else has committed to {table} meanwhile, and that stays"
                )
                .into());
            }
            request["overwrite"] = true.into();
        }
        let path = format!("{}/register", self.path(&self.levels));
        self.catalog.send(&path, Some(request), 0).await.map(drop)
    }
}

/// The table that `names` stand for, or else those of that namespace. Each comes with the URL of its
/// metadata file. The flag says that it is a namespace.
pub(super) async fn find(
    catalog: &Namespace,
    warehouse: Option<&str>,
    names: &[String],
) -> Result<(Vec<(String, String)>, bool)> {
    let (top, all) = (top_of(catalog, warehouse).await?, [&catalog.levels, names].concat());
    let look = async |levels: &[String], table: &str| {
        let name = Name { catalog, top: top.clone(), levels: levels.into(), table: table.into() };
        Result::<_>::Ok(name.current().await?.map(|url| (name.table, url)))
    };
    if let [levels @ .., table] = &all[..]
        && !levels.is_empty()
        && let Some(found) = look(levels, table).await?
    {
        return Ok((vec![found], false));
    }
    let (mut found, mut token) = (Vec::new(), Some(String::new()));
    while let Some(after) = token.take() {
        let path = format!("{}/tables?pageToken={}", path_of(&top, &all), escaped(&after));
        let page = catalog.send(&path, None, 404).await?.unwrap_or_default();
        for table in page["identifiers"].as_array().into_iter().flatten() {
            found.extend(look(&all, table["name"].as_str().unwrap_or_default()).await?);
        }
        token = page["next-page-token"]
            .as_str()
            .filter(|it| *it != after && !it.is_empty())
            .map(Into::into);
    }
    match found.is_empty() {
        true => Err(format!(
            "{} is no table, and no namespace that has one; check the name and -warehouse",
            catalog.name_of(names)
        )
        .into()),
        false => Ok((found, true)),
    }
}

/// The path of the catalog's namespaces.
async fn top_of(catalog: &Namespace, warehouse: Option<&str>) -> Result<String> {
    let query = warehouse.map(|it| format!("?warehouse={}", escaped(it))).unwrap_or_default();
    let config = catalog.send(&format!("config{query}"), None, 0).await?.unwrap_or_default();
    let prefix = config["overrides"]["prefix"].as_str().or(config["defaults"]["prefix"].as_str());
    Ok(prefix.map_or("namespaces".to_owned(), |it| format!("{it}/namespaces")))
}

fn path_of(top: &str, levels: &[String]) -> String {
    format!("{top}/{}", escaped(&levels.join(SEPARATOR)))
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, COMPONENT).to_string()
}
