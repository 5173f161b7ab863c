//! Ways from one page to another.

use maud::{Markup, html};

use super::{hidden, url, url_of};
use mini_catalog::NamespaceId;

/// The object browser's address.
pub(crate) fn files_url(bucket: &str, prefix: &str) -> String {
    url("/objects", &[("bucket", bucket), ("prefix", prefix)])
}

/// The names and addresses of `id` and of the namespaces above it, outermost first.
pub(crate) fn trail(id: Option<&NamespaceId>) -> Vec<(String, String)> {
    let parts = id.map(NamespaceId::parts).unwrap_or_default();
    let step = |n: usize| (parts[n].to_owned(), url_of("/namespace", parts[..=n].join("/")));
    (0..parts.len()).map(step).collect()
}

pub(crate) fn heading(
    trail: &[(String, String)],
    title: &str,
    badges: Markup,
    actions: Markup,
) -> Markup {
    html! {
        div {
            nav.trail {
                a href="/" { "Buckets" } span { "/" }
                @for (name, address) in trail { a href=(address) { (name) } span { "/" } }
            }
            div.row { h1 { (title) } (badges) span.grow {} (actions) }
        }
    }
}

/// A box that sends `q` to `path`, along with `kept`.
pub(crate) fn search(path: &str, kept: &[(&str, &str)], q: &str, hint: &str) -> Markup {
    html! {
        form action=(path) role="search" {
            (hidden(kept))
            input type="search" name="q" value=(q) placeholder=(hint) aria-label=(hint);
        }
    }
}

/// Links to the first page and the next one. The parameter `cursor` says where a page starts.
pub(crate) fn pager(
    path: &str,
    kept: &[(&str, &str)],
    (cursor, current): (&str, &str),
    next: Option<&str>,
) -> Markup {
    html! {
        @if !current.is_empty() || next.is_some() {
            div.row.more {
                @if !current.is_empty() { a.button href=(url(path, kept)) { "First page" } }
                @if let Some(next) = next {
                    a.button rel="next" href=(url(path, &[kept, &[(cursor, next)]].concat())) { "Next page" }
                }
            }
        }
    }
}
