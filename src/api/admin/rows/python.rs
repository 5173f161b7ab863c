//! The pylance code that repeats a search.

use super::source::Source;
use crate::snippets::python_strings;
use mini_engine::data::browse::{Candidates, Search, quoted};

fn text(text: &str) -> String {
    python_strings(&[text])
}

/// It begins with the open table in `dataset`.
pub(super) fn repeating(
    source: &Source,
    search: &Search,
    candidates: Option<Candidates>,
) -> String {
    let Search { offset, limit, .. } = search;
    let (mut lines, mut arguments) = (Vec::new(), Vec::new());
    lines.extend(source.version.map(|version| match &*source.branch {
        "" => format!("dataset = dataset.checkout_version({version})"),
        branch => format!("dataset = dataset.checkout_version(({}, {version}))", text(branch)),
    }));
    let mut columns = search.columns.clone();
    if let Some((column, row)) = &search.near {
        let path = text(&quoted(column));
        lines.push(format!(
            "vector = dataset.to_table([{path}], filter=\"_rowid = {row}\")[0][0].as_py()"
        ));
        match candidates {
            Some(Candidates::Best(count)) => arguments
                .push(format!("nearest={{\"column\": {path}, \"q\": vector, \"k\": {count}}}")),
            _ if columns.is_empty() || columns.contains(column) => {}
            _ => columns.push(column.clone()),
        }
    }
    if let (Some((column, words)), Some(Candidates::Best(count))) = (&search.words, candidates) {
        let (words, path) = (text(words), text(&quoted(column)));
        arguments.push(format!("full_text_query={{\"query\": {words}, \"columns\": [{path}]}}"));
        arguments.push(format!("limit={count}"));
    }
    if let Some(filter) = &search.filter {
        let is_ranked = !arguments.is_empty();
        arguments.push(format!("filter={}", text(filter)));
        arguments.extend(is_ranked.then(|| "prefilter=True".to_owned()));
    }
    if !columns.is_empty() {
        let named = columns
            .iter()
            .map(|it| format!("{}: {}", text(it), text(&format!("`{}`", it.replace('`', "``")))));
        arguments.insert(0, format!("columns={{{}}}", named.collect::<Vec<_>>().join(", ")));
    }
    match candidates {
        Some(_) => arguments.push("with_row_id=True".to_owned()),
        None => {
            arguments.push(format!("limit={limit}"));
            arguments.extend((*offset > 0).then(|| format!("offset={offset}")));
        }
    }
    lines.push(format!("rows = dataset.to_table(\n    {},\n)", arguments.join(",\n    ")));
    if let (Some((column, _)), Some(Candidates::Scanned)) = (&search.near, candidates) {
        lines.push(distances(column));
    }
    if candidates.is_some() {
        let order = match search.near {
            Some(_) => r#"("_distance", "ascending")"#,
            None => r#"("_score", "descending")"#,
        };
        lines.push(format!(
            r#"rows = rows.sort_by([{order}, ("_rowid", "ascending")]).slice({offset}, {limit})"#
        ));
    }
    lines.push("print(rows)".to_owned());
    lines.join("\n")
}

fn distances(column: &str) -> String {
    let column = text(column);
    format!(
        "# Lance searches only lists of a fixed size.\n\
         rows = rows.filter([len(it or []) == len(vector) for it in rows[{column}].to_pylist()])\n\
         squares = [sum((a - b) ** 2 for a, b in zip(it, vector)) for it in rows[{column}].to_pylist()]\n\
         rows = rows.append_column(\"_distance\", [squares])"
    )
}
