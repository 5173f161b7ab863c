//! Forms that change something.

use maud::{Markup, html};

use super::url;
use crate::arguments;
use crate::feedback::{Feedback, Mistake};
use crate::visit::Visit;

pub(crate) fn hidden(fields: &[(&str, &str)]) -> Markup {
    html! {
        @for (name, value) in fields.iter().map(|(name, value)| arguments::exact(name, value)) {
            input type="hidden" name=(name) value=(value);
        }
    }
}

/// One in which nothing is typed, with the token that lets it. If it is refused, a page says why.
pub(crate) fn form(visit: &Visit, action: &str, fields: Markup) -> Markup {
    html! {
        form method="post" action=(action) {
            input type="hidden" name="csrf" value=(visit.form_token.expose());
            (fields)
        }
    }
}

/// One that comes back if it is refused, with what was typed and the reason beside its field.
pub(crate) struct Form<'a> {
    visit: &'a Visit,
    action: &'a str,
    subject: Markup,
    mistake: Option<&'a Mistake>,
}

impl<'a> Form<'a> {
    /// `subject` are hidden fields, which tell it from other forms with the same action.
    pub(crate) fn new(visit: &'a Visit, action: &'a str, subject: &[(&str, &str)]) -> Self {
        let mistake = match &visit.feedback {
            Some(Feedback::Refused(mistake)) => Some(&**mistake),
            _ => None,
        };
        let mistake = mistake.filter(|it| {
            it.action == action && subject.iter().all(|(name, value)| it.typed.get(name) == *value)
        });
        Self { visit, action, subject: hidden(subject), mistake }
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.mistake.is_some()
    }

    pub(crate) fn typed<'b>(&'b self, name: &str, at_first: &'b str) -> &'b str {
        self.mistake.map_or(at_first, |it| it.typed.get(name))
    }

    /// `control`, and what is wrong with it.
    pub(crate) fn field(&self, name: &str, control: Markup) -> Markup {
        let problem = self.mistake.filter(|it| it.field == Some(name)).map(problem);
        html! { div.field { (control) @if let Some(it) = problem { (it) } } }
    }

    pub(crate) fn input(&self, name: &str, label: &str, at_first: &str, hint: &str) -> Markup {
        let (value, size) = (self.typed(name, at_first), hint.len().max(6));
        let control = html! {
            label { (label) input name=(name) value=(value) placeholder=(hint) size=(size) autocomplete="off" autocapitalize="none"; }
        };
        self.field(name, control)
    }

    /// `options` are values, each with its text.
    pub(crate) fn select(
        &self,
        name: &str,
        label: &str,
        at_first: &str,
        options: &[(&str, &str)],
    ) -> Markup {
        let chosen = self.typed(name, at_first);
        let control = html! {
            label { (label) select name=(name) {
                @for (value, text) in options { option value=(value) selected[*value == chosen] { (text) } }
            } }
        };
        self.field(name, control)
    }

    /// A reason that no field has shown comes last.
    pub(crate) fn with(&self, fields: Markup) -> Markup {
        let action = url(self.action, &[("from", &self.visit.address)]);
        let all =
            html! { (self.subject) (fields) @if let Some(it) = self.mistake { (problem(it)) } };
        form(self.visit, &action, all)
    }
}

pub(super) fn problem(mistake: &Mistake) -> Markup {
    html! {
        @if let Some(message) = mistake.take_message() {
            p.problem #mistake role="alert" data-field=[mistake.field] { (message) }
        }
    }
}
