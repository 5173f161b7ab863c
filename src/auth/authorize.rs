//! The one check of a right, for S3, the catalogs and vended keys alike.

use std::sync::Arc;

use crate::policy::{Effect, Question, evaluate};
use crate::tables::Permit;
use crate::{Action, Denied, EXISTING_TAG, Facts, Grant, Policy};

/// A right on a resource, which is a bucket and a path in it.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    action: Action,
    extent: Extent,
    /// IAM's name for it, without `s3:`. A policy can speak only of those that have one.
    policy_name: Option<&'static str>,
    /// The name that it has instead when a request names a version.
    version_name: Option<&'static str>,
    /// It needs no Allow of its own, but a policy can deny it.
    is_implied: bool,
    /// It is for an object that is being written, so no existing object's tags bear on it.
    is_anew: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Extent {
    Key,
    AllUnder,
    SomeUnder,
    Bucket,
    Server,
    /// Keys that the request's body names, each of which is asked about later.
    Batch,
}

impl Need {
    /// Every identity may list the buckets that it sees.
    pub const LIST_BUCKETS: Self =
        Self::new(Action::List, Extent::Server).named("ListAllMyBuckets");
    pub const DELETE_SOME: Self = Self::new(Action::Write, Extent::Batch);

    const fn new(action: Action, extent: Extent) -> Self {
        Self {
            action,
            extent,
            policy_name: None,
            version_name: None,
            is_implied: false,
            is_anew: false,
        }
    }

    /// On the key that the path is.
    pub const fn key(action: Action) -> Self {
        Self::new(action, Extent::Key)
    }

    /// On every key that starts with the path.
    pub const fn all_under(action: Action) -> Self {
        Self::new(action, Extent::AllUnder)
    }

    /// On at least one key that starts with the path.
    pub const fn some_under(action: Action) -> Self {
        Self::new(action, Extent::SomeUnder)
    }

    /// Any right at all in the bucket. A refusal suggests `action`.
    pub const fn sight(action: Action) -> Self {
        Self::new(action, Extent::Bucket)
    }

    pub const fn named(self, policy_name: &'static str) -> Self {
        Self { policy_name: Some(policy_name), ..self }
    }

    pub const fn or_for_a_version(self, version_name: &'static str) -> Self {
        Self { version_name: Some(version_name), ..self }
    }

    pub const fn implied(self) -> Self {
        Self { is_implied: true, ..self }
    }

    pub const fn anew(self) -> Self {
        Self { is_anew: true, ..self }
    }

    /// What it becomes if the request `names_version`.
    pub fn given(self, names_version: bool) -> Self {
        self.version_name.filter(|_| names_version).map_or(self, |name| self.named(name))
    }

    /// What it is to S3 Tables when the key is a table's. A table can be deleted file by file.
    fn on_a_table(self, name: &str) -> &'static [&'static str] {
        match self.action {
            _ if !matches!(self.extent, Extent::Key | Extent::AllUnder) => &[],
            Action::Read | Action::List => &["GetTableData"],
            _ if matches!(name, "DeleteObject" | "DeleteObjectVersion") => {
                &["PutTableData", "DeleteTable"]
            }
            _ => &["PutTableData"],
        }
    }
}

/// What an Allow of a table's data opens: enough to read and write it.
const FOR_TABLE_CLIENTS: [&str; 6] = [
    "GetObject",
    "ListBucket",
    "PutObject",
    "DeleteObject",
    "AbortMultipartUpload",
    "ListMultipartUploadParts",
];

impl Grant {
    /// Weighs the identity's actions, the scope of vended keys, and every policy and ACL that bears
    /// on it.
    pub fn authorize(&self, need: Need, bucket: &str, path: &str) -> Result<(), Denied> {
        let Need { action, extent, policy_name, .. } = need;
        if self.is_for_reading && !matches!(action, Action::Read | Action::List) {
            return Err(Denied(format!("this operation only reads, and cannot use {action:?}")));
        }
        let is_held = match extent {
            _ if need.is_implied => true,
            Extent::Key => self.allows(action, bucket, path),
            Extent::AllUnder => self.allows_all(action, bucket, path),
            Extent::SomeUnder | Extent::Batch => self.allows_some(action, bucket, path),
            Extent::Bucket => self.acts_in(bucket),
            Extent::Server => true,
        };
        let is_held =
            is_held || policy_name.is_some_and(|it| self.is_opened(it, bucket, path, need.is_anew));
        let is_allowed = match policy_name {
            Some(name) if self.has_own_policy() || !self.bucket_policies.is_empty() => {
                self.weigh_policies(need, name, bucket, path)? || is_held
            }
            Some(_) => is_held,
            None if extent == Extent::Batch => is_held || self.may_be_allowed_in(bucket),
            None => {
                is_held || action == Action::Admin && self.administers.as_deref() == Some(bucket)
            }
        };
        if is_allowed { Ok(()) } else { Err(self.denied(action, bucket, path)) }
    }

    fn may_be_allowed_in(&self, bucket: &str) -> bool {
        let allows = |it: &Arc<Policy>| it.may_allow(self.user(), &format!("s3:{bucket}"));
        self.bucket_policies.iter().any(|it| {
            it.table_of.is_some() && self.user().is_some() || it.policy.iter().any(allows)
        }) || self.has_identity_policy()
    }

    /// Refuses if a policy denies it, or the session's does not allow it. Otherwise says whether a
    /// policy gives the right.
    fn weigh_policies(
        &self,
        need: Need,
        name: &str,
        bucket: &str,
        path: &str,
    ) -> Result<bool, Denied> {
        let resource = match need.extent {
            Extent::Key => &format!("{bucket}/{path}"),
            Extent::Server => "*",
            _ => bucket,
        };
        let mut facts = self.facts.clone().unwrap_or_default();
        if need.is_anew {
            Arc::make_mut(&mut facts).forget(EXISTING_TAG);
        }
        let question = self.question("s3", name, resource, &facts);
        let refuse = |cause: &str| Err(Denied(format!("{cause} s3:{name} on {resource:?}")));
        match evaluate(self.policy.as_slice(), &question) {
            Some(Effect::Allow) => {}
            None if self.policy.is_none() || need.is_implied => {}
            _ => return refuse("the session policy of these keys does not allow"),
        }
        let is_in_scope = self.in_scope(need.action, bucket, path);
        let mut is_given = match evaluate(&self.identity.policies, &question) {
            Some(Effect::Deny) => return refuse(&format!("a policy of {:?} denies", self.name())),
            effect => effect.is_some() && is_in_scope,
        };
        let Some(policies) = self.bucket_policies.iter().find(|it| it.bucket == bucket) else {
            return Ok(is_given);
        };
        match evaluate(policies.policy.as_slice(), &question) {
            // No policy can lock an admin out of itself.
            Some(Effect::Deny) if !name.ends_with("BucketPolicy") => {
                return refuse(&format!("the policy of bucket {bucket} denies"));
            }
            Some(Effect::Allow) if need.action != Action::Admin && self.session.is_none() => {
                let is_public = || policies.policy.as_ref().is_some_and(|it| it.is_public());
                is_given |= !(self.user().is_none() && policies.restricts_public && is_public());
            }
            _ => {}
        }
        let actions = need.on_a_table(name);
        if let Some(table_of) = policies.table_of.as_ref().filter(|_| !actions.is_empty())
            && let Some(table) = table_of(path)?
        {
            // As on AWS, no table is public.
            is_given |= self.weigh(&table, actions)? != Permit::Nothing
                && self.user().is_some()
                && is_in_scope
                && FOR_TABLE_CLIENTS.contains(&name);
        }
        Ok(is_given)
    }

    pub(super) fn question<'a>(
        &'a self,
        service: &str,
        action: &str,
        resource: &str,
        facts: &'a Facts,
    ) -> Question<'a> {
        Question {
            user: self.user(),
            source_identity: self.source_identity(),
            action: format!("{service}:{action}").to_ascii_lowercase(),
            resource: format!("{service}:{resource}"),
            facts,
        }
    }

    fn denied(&self, action: Action, bucket: &str, key: &str) -> Denied {
        let (name, target) = (self.name(), format!("s3://{bucket}/{key}"));
        Denied(match self.scope() {
            Some(scope) if !self.in_scope(action, bucket, key) => format!(
                "these keys were vended for s3://{}/{} and do not allow {action:?} on {target:?}",
                scope.bucket, scope.dir
            ),
            _ if !self.is_authenticated() => format!(
                "a request without keys lacks {action:?} on {target:?}; send an identity's keys"
            ),
            _ => format!(
                "identity {name:?} lacks {action:?} on {target:?}; add an action such as \
                 \"{action:?}:{bucket}\" to it in -s3.config"
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_that_declares_reading_cannot_write_whoever_calls_it() {
        let may = |grant: &Grant, action| grant.authorize(Need::all_under(action), "b", "").is_ok();
        let (admin, reading) = (Grant::unrestricted(), Grant::unrestricted().for_reading());
        for action in [Action::Write, Action::Tagging, Action::Admin] {
            assert!(may(&admin, action) && !may(&reading, action));
        }
        assert!(may(&reading, Action::Read) && may(&reading, Action::List));
        assert!(!may(&Grant::nobody(), Action::Read));
    }
}
