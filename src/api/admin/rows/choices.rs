//! What the form above a table's rows offers, at the version that is shown.

use super::source::Source;
use mini_formats::lance::{Dataset, StoredTable};
use mini_store::Store;

const MAX_TAGS: usize = 500;

#[derive(Default)]
pub(super) struct Choices {
    pub(super) tags: Vec<String>,
    pub(super) columns: Vec<String>,
    /// Each with whether it has a full-text index.
    pub(super) text_columns: Vec<(String, bool)>,
}

impl Choices {
    /// If the version cannot be read it has no columns, and the search says why.
    pub(super) fn of(store: &Store, source: &Source) -> Self {
        let files = StoredTable { store, location: &source.table.location };
        let main = Dataset::new(&files);
        let tags = main.tag_names().unwrap_or_default().into_iter().take(MAX_TAGS).collect();
        let branch = main.branch(Some(&*source.branch).filter(|it| !it.is_empty()));
        let read = branch.and_then(|it| Ok((it.manifest(source.version)?, it)));
        let Ok((manifest, dataset)) = read else { return Self { tags, ..Self::default() } };
        let mut indices = dataset.indices(&manifest).unwrap_or_default();
        indices.retain(|it| it.kind.as_deref() == Some("Inverted"));
        let is_indexed = |name| indices.iter().any(|it| it.columns.contains(name));
        let fields = &manifest.schema.fields;
        let texts = fields.iter().filter(|it| matches!(&*it.type_name(), "utf8" | "large_utf8"));
        Self {
            tags,
            columns: fields.iter().map(|it| it.name.clone()).collect(),
            text_columns: texts.map(|it| (it.name.clone(), is_indexed(&it.name))).collect(),
        }
    }

    /// The one that is `wanted` if this version has it, or else the first that is indexed.
    pub(super) fn column_to_search(&self, wanted: &str) -> Option<&str> {
        let all = || self.text_columns.iter();
        let found = all().find(|it| it.0 == wanted).or_else(|| all().find(|it| it.1));
        found.or_else(|| all().next()).map(|(name, _)| &**name)
    }
}
