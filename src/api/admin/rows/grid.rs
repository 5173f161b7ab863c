//! Rows as a table on a page.

use maud::{Markup, html};

use super::source::Source;
use crate::html;
use mini_engine::{Cell, Sample};

const BARS_HEIGHT: f32 = 24.0;

/// What the cells lead on to: their whole values, and their neighbours.
pub(super) struct Links<'a> {
    pub(super) source: &'a Source,
    pub(super) row_ids: &'a [u64],
    pub(super) vector_columns: &'a [String],
    /// What a search for neighbours keeps of this one.
    pub(super) kept: &'a [(&'a str, &'a str)],
}

pub(super) fn grid(sample: &Sample, links: &Links, if_empty: &str) -> Markup {
    // The space keeps a name that begins with # from being taken for an alignment.
    let names: Vec<_> = sample.columns.iter().map(|name| format!(" {name}")).collect();
    let headings: Vec<_> = names.iter().map(String::as_str).collect();
    let rows = html! {
        @for (row, id) in sample.rows.iter().zip(links.row_ids) {
            tr { @for (column, cell) in sample.columns.iter().zip(row) {
                @match cell {
                    None => td { span.muted { "null" } },
                    Some(cell) => (linked(cell, links, column, *id)),
                }
            } }
        }
    };
    html! { div.grid { (html::table(&headings, rows, if_empty)) } }
}

fn linked(cell: &Cell, links: &Links, column: &String, row_id: u64) -> Markup {
    let (source, row) = (links.source, row_id.to_string());
    let whole = source.url("/table/value", &[("column", column), ("row", &row)]);
    html! {
        td.word[cell.is_one_word] {
            @if !cell.images.is_empty() {
                a.thumbnails href=(whole) { @for piece in &cell.images {
                    img.thumbnail src=(source.bytes_url(column, row_id, *piece)) alt={ "A picture in " (column) } loading="lazy";
                } }
            }
            @if links.vector_columns.contains(column) && !cell.bars.is_empty() {
                @let near = [links.kept, &[("near", column), ("row", &row)]].concat();
                a.nearest href=(source.url("/table/rows", &near)) aria-label="Nearest rows" { (bars(cell)) }
            } @else { (bars(cell)) }
            @if cell.is_cut { a.cut href=(whole) title="Open in full" { (cell.text) } } @else { (cell.text) }
        }
    }
}

/// Nothing, unless the cell is a vector.
pub(super) fn bars(Cell { bars, .. }: &Cell) -> Markup {
    let middle = BARS_HEIGHT / 2.0;
    let furthest = bars.iter().fold(f32::MIN_POSITIVE, |most, it| most.max(it.abs()));
    let bar =
        |(at, value): (usize, &f32)| format!("M{at}.5 {middle}v{:.1}", -value / furthest * middle);
    html! {
        @if !bars.is_empty() {
            svg.bars viewBox={ "0 0 " (bars.len()) " " (BARS_HEIGHT) } preserveAspectRatio="none" aria-hidden="true" {
                path d=(bars.iter().enumerate().map(bar).collect::<String>()) {}
            }
        }
    }
}
