//! The frame around every page.

use axum::response::Html;
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::{card, form, problem};
use crate::feedback::Feedback;
use crate::visit::Visit;
use mini_util::units::counted;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tab {
    Buckets,
    Tables,
    Snapshots,
    Trash,
    Requests,
    Cloud,
}

const TABS: [(Tab, &str, &str); 6] = [
    (Tab::Buckets, "Buckets", "/"),
    (Tab::Tables, "Tables", "/tables"),
    (Tab::Snapshots, "Snapshots", "/snapshots"),
    (Tab::Trash, "Trash", "/trash"),
    (Tab::Requests, "Requests", "/requests"),
    (Tab::Cloud, "Cloud", "/cloud"),
];

pub(crate) fn document(title: &str, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · mini" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/admin.css";
                script src="/assets/admin.js" defer {}
            }
            body { (body) }
        }
    };
    Html(document.into_string())
}

pub(crate) fn brand() -> Markup {
    html! { a.brand href="/" { img src="/assets/icon.svg" alt="" width="22" height="22"; "mini" } }
}

pub(crate) fn page(visit: &Visit, tab: Tab, title: &str, main: Markup) -> Html<String> {
    let body = html! {
        header {
            div.bar {
                (brand())
                nav {
                    @for (this, name, path) in TABS {
                        a href=(path) aria-current=[(this == tab).then_some("page")] { (name) }
                    }
                }
                span.muted { "v" (env!("CARGO_PKG_VERSION")) }
                @if let Some(user) = &visit.user {
                    span { (user) }
                    (form(visit, "/logout", html! { button { "Log out" } }))
                } @else if visit.services.auth.is_open() {
                    span.badge title="There are no identities, so any key or none works" { "open mode" }
                }
            }
        }
        main { (simulation_notice(visit)) (feedback(visit)) (main) }
    };
    document(title, body)
}

/// The page answers a form, and takes its own address so that a reload does not send that again.
fn feedback(visit: &Visit) -> Markup {
    html! {
        @if let Some(feedback) = &visit.feedback {
            div hidden data-lands-at=(visit.address) {}
            @match feedback {
                Feedback::Done(message) => p.notice role="status" { (message) },
                Feedback::Refused(mistake) => (form::problem(mistake)),
            }
        }
    }
}

/// So that nobody debugs an injected fault by mistake.
fn simulation_notice(visit: &Visit) -> Markup {
    let (latency, rules) = (visit.services.simulation.latency(), visit.services.simulation.rules());
    let rules = rules.iter().filter(|it| !it.is_used_up).count();
    html! {
        @if latency.is_on() || rules > 0 {
            p.notice.injected {
                @if latency.is_on() { strong { "Latency is injected:" } " " (latency) ". " }
                @if rules > 0 { strong { "Faults are injected," } " by " (counted(rules as u64, "rule")) ". " }
                a href="/cloud" { "Change that" }
            }
        }
    }
}

/// What is asked before a change that is hard to take back.
pub(crate) struct Question {
    pub(crate) title: String,
    pub(crate) effect: Markup,
    /// Where the form posts its `fields`.
    pub(crate) action: String,
    pub(crate) fields: Markup,
    /// Where Cancel leads.
    pub(crate) back: String,
    pub(crate) button: Markup,
}

pub(crate) fn question(visit: &Visit, tab: Tab, asked: Question) -> Html<String> {
    let Question { title, effect, action, fields, back, button } = asked;
    let fields = html! { (fields) div.row.more { a.button href=(back) { "Cancel" } (button) } };
    let body = html! { (effect) (form(visit, &action, fields)) };
    page(visit, tab, &title, html! { div.narrow.stack { h1 { (title) } (card(body)) } })
}

pub(crate) fn error_page(visit: &Visit, status: StatusCode, why: &str) -> Html<String> {
    let title = match status {
        StatusCode::NOT_FOUND => "Not found",
        _ if status.is_server_error() => "Something failed",
        _ => "That can't be done",
    };
    let main = html! {
        div.narrow.stack { h1 { (title) } (problem(why)) p { a href="/" data-back { "← Back" } } }
    };
    page(visit, Tab::Buckets, title, main)
}
