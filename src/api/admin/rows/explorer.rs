//! The page that goes through a Lance table's rows, and searches them.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::choices::Choices;
use super::grid::{Links, grid};
use super::python;
use super::source::{Source, number};
use crate::arguments::Fields;
use crate::error::{Error, Result};
use crate::html::{self, Tab, count, section, url_of};
use crate::snippets;
use crate::visit::{Input, Visit};
use mini_engine::SAMPLE_COLUMNS;
use mini_engine::data::Class;
use mini_engine::data::browse::{Found, RANKED_ROWS, Search};
use mini_formats::lance::{Dataset, StoredTable, Tag};

const PATH: &str = "/table/rows";
const PAGE_ROWS: usize = 25;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Query {
    id: String,
    /// It takes the place of `branch` and `version`.
    tag: String,
    /// The tag that the form had when it was made.
    tagged: String,
    branch: String,
    version: String,
    filter: String,
    words: String,
    /// Where to look for the words.
    column: String,
    /// A vector column, to go with `row`.
    near: String,
    row: String,
    offset: String,
    /// Has the list `show`, of the columns to show.
    #[serde(flatten)]
    rest: Fields,
}

impl Query {
    /// Of a tag and a version, the one that was given last counts, and the other is cleared.
    fn settled(mut self) -> Self {
        if self.tag == self.tagged && !self.version.trim().is_empty() {
            self.tag.clear();
        } else if !self.tag.is_empty() {
            self.version.clear();
        }
        self
    }

    fn chosen_columns(&self) -> Vec<(&str, &str)> {
        self.rest.without(&[]).into_iter().filter(|(name, _)| name.starts_with("show.")).collect()
    }
}

pub(super) async fn page(visit: Visit, Input(query): Input<Query>) -> Result<Response> {
    let query = query.settled();
    let mut source = Source::find(&visit, &query.id, &query.branch, "").await?;
    let id = source.table.id.clone();
    if !source.is_lance() {
        return Err(Error::invalid(format!("{id} is not a Lance table; query it with DuckDB")));
    }
    let pinned = pin(&visit, &mut source, &query).await;
    let at = source.clone();
    let choices =
        visit.clone().run(move |visit| Ok(Choices::of(&visit.services.store, &at))).await?;
    let results = async {
        pinned?;
        results(&visit, source, &query, &choices).await
    };
    let (results, mistake) = match results.await {
        Ok(results) => (results, None),
        Err(error) => (html! {}, Some(error)),
    };
    let mut trail = html::trail(Some(&id.namespace));
    trail.push((id.name().to_owned(), url_of("/table", &id)));
    let main = html! {
        (html::heading(&trail, "Rows", html! {}, html! {})) (form(&query, &choices, mistake.as_ref())) (results)
    };
    let status = mistake.map_or(StatusCode::OK, |it| it.status);
    Ok((status, html::page(&visit, Tab::Tables, &format!("Rows of {id}"), main)).into_response())
}

/// Sets the version that the query names, if it names one.
async fn pin(visit: &Visit, source: &mut Source, query: &Query) -> Result<()> {
    source.version = number("version", &query.version)?;
    if !query.tag.is_empty() {
        let (name, location) = (query.tag.clone(), source.table.location.clone());
        let read = visit.clone().run(move |visit| {
            let files = StoredTable { store: &visit.services.store, location: &location };
            Dataset::new(&files).tag(&name).map_err(Error::invalid)
        });
        let Tag { branch, version, .. } = read.await?;
        (source.branch, source.version) = (branch.unwrap_or_default(), Some(version));
    }
    Ok(())
}

async fn results(
    visit: &Visit,
    mut source: Source,
    query: &Query,
    choices: &Choices,
) -> Result<Markup> {
    let search = search(query, choices)?;
    let asked = search.clone();
    let found = source.read(visit, |dataset| asked.run(dataset)).await.map_err(|error| {
        let is_of_version = error.class == Class::NoSuchVersion;
        match Error::from(error) {
            error if is_of_version => error.at("version"),
            error if search.filter.is_some() => error.at("filter"),
            error => error,
        }
    })?;
    // Further pages stay at this version, whatever is written meanwhile.
    source.version = Some(found.version);
    let if_empty = if search.is_plain() { "There are no rows here." } else { "No row matches." };
    let code = python::repeating(&source, &search, found.candidates);
    let links = Links {
        source: &source,
        row_ids: &found.row_ids,
        vector_columns: &found.vector_columns,
        kept: &query.chosen_columns(),
    };
    Ok(html! {
        div.stack #rows {
            (summary(&source, &search, &found))
            (grid(&found.sample, &links, if_empty))
            (pager(&source, query, &search, &found))
        }
        (section("The same in Python", snippets::with_dataset(visit, &source.table.id, &code)))
    })
}

fn search(query: &Query, choices: &Choices) -> Result<Search> {
    let given = |text: &str| Some(text.trim().to_owned()).filter(|it| !it.is_empty());
    let column = choices.column_to_search(&query.column);
    let no_text = || Error::invalid("this version has no text column to search; use a filter");
    let words = given(&query.words)
        .filter(|_| !choices.columns.is_empty())
        .map(|words| column.map(|it| (it.to_owned(), words)).ok_or_else(no_text));
    let near =
        number("row", &query.row)?.map(|row| (query.near.clone(), row)).filter(|_| words.is_none());
    let offset = number("offset", &query.offset)?.unwrap_or(0);
    let most = if near.is_some() || words.is_some() { RANKED_ROWS as u64 } else { u32::MAX.into() };
    if offset >= most {
        return Err(Error::invalid(format!(
            "pages end at row {}; narrow the search with a filter",
            count(most)
        )));
    }
    let chosen: Vec<_> = query.rest.list("show").collect();
    Ok(Search {
        columns: choices.columns.iter().filter(|it| chosen.contains(it)).cloned().collect(),
        filter: given(&query.filter),
        words: words.transpose()?,
        near,
        offset: offset as usize,
        limit: PAGE_ROWS,
    })
}

fn form(query: &Query, choices: &Choices, mistake: Option<&Error>) -> Markup {
    let is_near = !query.row.is_empty() && query.words.trim().is_empty();
    let mut kept = vec![("id", &*query.id), ("branch", &query.branch), ("tagged", &query.tag)];
    kept.extend([("near", &*query.near), ("row", &query.row)].into_iter().filter(|_| is_near));
    kept.retain(|(_, value)| !value.is_empty());
    let field = mistake
        .and_then(|it| it.field)
        .map(|it| it.0)
        .filter(|it| ["filter", "version"].contains(it));
    let problem = |at: Option<&str>| {
        html! { @if let Some(it) = mistake.filter(|_| field == at) { p.problem #mistake role="alert" data-field=[at] { (it.message) } } }
    };
    let searched = choices.column_to_search(&query.column);
    let chosen: Vec<_> =
        query.rest.list("show").filter(|it| choices.columns.contains(it)).collect();
    let shown =
        if chosen.is_empty() { choices.columns.len().min(SAMPLE_COLUMNS) } else { chosen.len() };
    html! {
        form.card.fields action=(PATH) role="search" {
            (html::hidden(&kept))
            div.field.wide {
                label { "Filter" input name="filter" value=(query.filter) placeholder="price < 10 AND name LIKE 'a%'" autocomplete="off" spellcheck="false"; }
                (problem(Some("filter")))
            }
            @if searched.is_some() || !query.words.is_empty() {
                label { "Words" input name="words" value=(query.words) autocomplete="off"; }
                label { "In column" select name="column" {
                    @for (name, is_indexed) in &choices.text_columns {
                        option value=(name) selected[Some(&**name) == searched] { (name) @if *is_indexed { " (indexed)" } }
                    }
                } }
            }
            div.field {
                label { "Version" input name="version" value=(query.version) size="7" inputmode="numeric" placeholder=(if query.tag.is_empty() { "latest" } else { "the tag's" }) autocomplete="off"; }
                (problem(Some("version")))
            }
            @if !choices.tags.is_empty() {
                label { "Or tag" select name="tag" { option {} @for it in &choices.tags { option value=(it) selected[*it == query.tag] { (it) } } } }
            }
            button.primary { "Show rows" }
            @if choices.columns.len() > 1 {
                details {
                    summary { "Columns: " (shown) " of " (count(choices.columns.len() as u64)) }
                    p.muted { "Tick those to show. With none ticked, up to " (SAMPLE_COLUMNS) " are shown." }
                    div.choices { @for (at, it) in choices.columns.iter().enumerate() {
                        label { (html::checkbox("show", at, it, chosen.contains(&it))) (it) }
                    } }
                }
            }
            (problem(None))
        }
    }
}

fn summary(source: &Source, search: &Search, found: &Found) -> Markup {
    let (first, shown) = (search.offset as u64, found.row_ids.len() as u64);
    html! {
        p.row #summary role="status" {
            span {
                @if shown > 0 { "Rows " (count(first + 1)) "–" (count(first + shown)) } @else { "No rows" }
                @if let Some((column, row)) = &search.near { " nearest in " code { (column) } " to row " (row) }
                ". Version " (found.version) @if !source.branch.is_empty() { " of " (source.branch) }
                " has " (count(found.rows_in_table as u64)) "."
            }
            span.badge { (format!("{:.1} ms", found.took.as_secs_f64() * 1000.0)) }
            @if found.uses_index { span.badge.good { "used an index" } } @else if !search.is_plain() { span.badge.warning { "used no index" } }
            @if !search.is_plain() { a href=(source.url(PATH, &[])) { "All rows" } }
            @if search.near.is_none() && !found.vector_columns.is_empty() { span.muted { "A vector's plot leads to its nearest rows." } }
        }
    }
}

fn pager(source: &Source, query: &Query, search: &Search, found: &Found) -> Markup {
    let Query { filter, words, column, near, row, .. } = query;
    let link = |offset: usize, text: &str| {
        let offset = offset.to_string();
        let kept = [
            ("filter", &**filter),
            ("words", words),
            ("column", column),
            ("near", near),
            ("row", row),
            ("offset", &offset),
        ];
        html! { a.button href=(source.url(PATH, &[&kept[..], &query.chosen_columns()].concat())) { (text) } }
    };
    let last = found.rows_in_table.saturating_sub(1) / PAGE_ROWS * PAGE_ROWS;
    html! {
        div.row.more {
            @if found.candidates.is_some() && search.offset + found.row_ids.len() >= RANKED_ROWS {
                span.muted { "A search's pages end here. Narrow it with a filter." }
            }
            @if search.offset > 0 { (link(0, "First page")) (link(search.offset.saturating_sub(PAGE_ROWS), "Previous page")) }
            @if found.has_more { (link(search.offset + PAGE_ROWS, "Next page")) }
            @if found.has_more && search.is_plain() { (link(last, "Last page")) }
        }
    }
}
