//! Bucket policies. One with anything that cannot be evaluated fails to parse, so that none is ever
//! half applied.

mod actions;
mod condition;
mod facts;
mod parse;
mod tables;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Deserialize;

use super::{ACCOUNT, glob};
use condition::Condition;
pub(crate) use facts::Facts;
pub(crate) use tables::{TablePolicy, TableRequest, table_arn};

const S3_ARN: &str = "arn:aws:s3:::";

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct BucketPolicy {
    /// As it was sent, which is also how it is stored.
    text: String,
    statements: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(super) enum Effect {
    Allow,
    Deny,
}

#[derive(Debug)]
struct Statement {
    effect: Effect,
    principals: Selection<Principal>,
    /// In lower case, and without `s3:`.
    actions: Selection<String>,
    /// `bucket` or `bucket/key`.
    resources: Selection<String>,
    conditions: Vec<Condition>,
    /// `${aws:username}` and its like stand for their values.
    has_variables: bool,
}

/// An element such as `Action`, or its `NotAction`.
#[derive(Debug)]
struct Selection<T> {
    listed: Vec<T>,
    is_negated: bool,
}

impl<T> Selection<T> {
    fn includes(&self, is_it: impl Fn(&T) -> bool) -> bool {
        self.listed.iter().any(is_it) != self.is_negated
    }
}

#[derive(Debug, PartialEq)]
enum Principal {
    Anyone,
    /// Every identity. As in AWS, allowing it something leaves that to each identity's own rights.
    Account,
    User(String),
    /// Another account, a role or a service, none of which ever calls here.
    Stranger,
}

/// The ARN by which a policy knows an identity.
pub(super) fn user_arn(name: &str) -> String {
    format!("arn:aws:iam::{ACCOUNT}:user/{name}")
}

/// A bucket's policy as it bears on one request.
#[derive(Clone, Debug)]
pub(crate) struct Ruling {
    pub(crate) bucket: String,
    pub(crate) policy: Arc<BucketPolicy>,
    /// The public access block's `RestrictPublicBuckets`.
    pub(crate) restricts_public: bool,
    pub(crate) facts: Facts,
}

impl Ruling {
    /// `user` is `None` for a caller without keys. Without a `resource`, the question is whether
    /// the caller may be allowed anything. A Deny beats any Allow.
    pub(super) fn decide(
        &self,
        user: Option<&str>,
        action: &str,
        resource: Option<&str>,
    ) -> Option<Effect> {
        let (action, mut facts) = (action.to_ascii_lowercase(), self.facts.clone());
        facts.describe_caller(user);
        let any = |effect| {
            let mut statements = self.policy.statements.iter().filter(|it| it.effect == effect);
            statements.any(|it| {
                it.is_about(user)
                    && resource.is_none_or(|resource| it.covers(&action, resource, &facts))
            })
        };
        if resource.is_some() && any(Effect::Deny) {
            return Some(Effect::Deny);
        }
        let is_shut_out = user.is_none() && self.restricts_public && self.policy.is_public();
        (!is_shut_out && any(Effect::Allow)).then_some(Effect::Allow)
    }
}

impl Statement {
    fn is_about(&self, user: Option<&str>) -> bool {
        self.principals.includes(|principal| match principal {
            Principal::Anyone => true,
            Principal::Account => {
                user.is_some() && self.effect == Effect::Deny && !self.principals.is_negated
            }
            Principal::User(name) => user == Some(name),
            Principal::Stranger => false,
        })
    }

    fn covers(&self, action: &str, resource: &str, facts: &Facts) -> bool {
        let filled = |text: &str| facts.fill_in(text, self.has_variables);
        self.actions.includes(|pattern| glob::matches(pattern, action))
            && self
                .resources
                .includes(|it| filled(it).is_some_and(|it| glob::matches(&it, resource)))
            && self.conditions.iter().all(|condition| {
                // What is not known yet is decided later, so for now it must not stand in the way.
                condition.holds(facts, filled).unwrap_or(self.effect == Effect::Allow)
            })
    }
}

impl BucketPolicy {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// Whether it allows anyone something, without a condition that AWS counts as naming who.
    pub(crate) fn is_public(&self) -> bool {
        self.statements.iter().any(|it| {
            it.effect == Effect::Allow
                && it.is_about(None)
                && !it.conditions.iter().any(Condition::names_callers)
        })
    }
}
