//! What one caller may do: their identity's rights, narrowed by whatever their keys were issued
//! with.

use std::sync::Arc;

use crate::identity::{ANONYMOUS, Identity, Right};
use crate::session::{Scope, Session};
use crate::{Action, BucketPolicies, Denied, Facts, Opening, Policy, glob};

#[derive(Clone, Debug)]
pub struct Grant {
    pub(super) identity: Arc<Identity>,
    /// The permanent key that the caller's rights come from, if they came with one.
    pub(super) access_key: Option<String>,
    /// Present for temporary keys.
    pub(super) session: Option<Arc<Session>>,
    pub(super) policy: Option<Arc<Policy>>,
    /// It serves an operation that has declared no right to change anything.
    pub(super) is_for_reading: bool,
    /// What policies may ask about the request. The server's own work has none, and no policy binds
    /// it.
    pub(super) facts: Option<Arc<Facts>>,
    /// The policies of the buckets that an S3 request touches. No other API has any.
    pub(super) bucket_policies: Vec<BucketPolicies>,
    /// What ACLs open to this one request to S3.
    pub(super) openings: Vec<Opening>,
    /// The buckets and directories in which policies allow this one request to a catalog.
    pub(super) allowances: Vec<(String, String)>,
    /// The bucket in which the identity's own policies allow this one request what takes `Admin`.
    pub(super) administers: Option<String>,
}

impl Grant {
    pub(super) fn of(identity: &Arc<Identity>, access_key: Option<&str>) -> Self {
        let access_key = access_key.map(str::to_owned);
        Self {
            identity: Arc::clone(identity),
            access_key,
            session: None,
            policy: None,
            is_for_reading: false,
            facts: None,
            bucket_policies: Vec::new(),
            openings: Vec::new(),
            allowances: Vec::new(),
            administers: None,
        }
    }

    /// For the server's own work.
    pub fn unrestricted() -> Self {
        Self::administrator("mini")
    }

    /// For a caller whose API has established that they are an admin.
    pub fn administrator(name: &str) -> Self {
        Self::of(&Arc::new(Identity::admin(name)), None)
    }

    /// For a caller without valid keys, at an operation that takes none or checks its own.
    pub fn nobody() -> Self {
        Self::of(&Arc::new(Identity::default()), None)
    }

    pub fn is_nobody(&self) -> bool {
        self.name().is_empty() && !self.is_authenticated()
    }

    pub fn for_reading(self) -> Self {
        Self { is_for_reading: true, ..self }
    }

    pub fn asking(self, facts: Facts) -> Self {
        Self { facts: Some(Arc::new(facts)), ..self }
    }

    /// For a request to S3 on `bucket`. Its route asks for each right by name, and the catalog's
    /// own check of `Admin` then has nothing to add.
    pub fn under(self, bucket_policies: Vec<BucketPolicies>, bucket: &str) -> Self {
        Self {
            bucket_policies,
            administers: self.has_identity_policy().then(|| bucket.to_owned()),
            ..self
        }
    }

    /// Without what policies allowed it for another question.
    pub fn afresh(&self) -> Self {
        Self { allowances: Vec::new(), administers: None, ..self.clone() }
    }

    /// A caller without keys, making the same request.
    pub fn as_stranger(&self) -> Self {
        Self {
            facts: self.facts.clone(),
            bucket_policies: self.bucket_policies.clone(),
            openings: self.openings.iter().filter(|it| it.is_for_anyone).cloned().collect(),
            ..Self::nobody()
        }
    }

    /// The same caller, once `learn` has added to the facts. `None` if no policy asks for any.
    pub fn knowing(&self, learn: impl FnOnce(&mut Facts)) -> Option<Self> {
        let mut facts = Facts::clone(self.facts.as_ref()?);
        learn(&mut facts);
        Some(self.clone().asking(facts))
    }

    pub fn has_identity_policy(&self) -> bool {
        !self.identity.policies.is_empty()
    }

    /// Whether the identity or the session has a policy.
    pub fn has_own_policy(&self) -> bool {
        self.has_identity_policy() || self.policy.is_some()
    }

    /// Whether a bucket that the request touches has a policy, or an ACL opens something to it.
    pub fn meets_policy_or_acl(&self) -> bool {
        self.bucket_policies.iter().any(|it| it.policy.is_some()) || !self.openings.is_empty()
    }

    pub(super) fn source_identity(&self) -> Option<&str> {
        self.session.as_ref()?.source_identity.as_deref()
    }

    /// The name by which a policy knows the caller, unless they are anonymous.
    pub(super) fn user(&self) -> Option<&str> {
        Some(self.name()).filter(|name| !matches!(*name, "" | ANONYMOUS))
    }

    /// The identity's name.
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// The name given to `AssumeRole`, for keys that came from there.
    pub fn session_name(&self) -> Option<&str> {
        self.session.as_ref()?.name.as_deref()
    }

    /// Whether the caller showed keys that were checked.
    pub fn is_authenticated(&self) -> bool {
        self.access_key.is_some() || self.session.is_some()
    }

    /// Whether these are keys that were vended for a table.
    pub fn is_vended(&self) -> bool {
        self.scope().is_some()
    }

    pub(super) fn scope(&self) -> Option<&Scope> {
        self.session.as_ref()?.scope.as_ref()
    }

    /// Keys for one table, or under a session policy, are good for S3 alone.
    pub fn require_more_than_s3(&self) -> Result<(), Denied> {
        if self.scope().is_none() && self.policy.is_none() {
            return Ok(());
        }
        let reason = "keys that were vended for a table, or issued with a session policy, work on S3 only; use an identity's own keys";
        Err(Denied(reason.to_owned()))
    }

    fn key_patterns(&self, action: Action, bucket: &str) -> impl Iterator<Item = &str> {
        let applies = move |right: &&Right| {
            (right.action == action || right.action == Action::Admin)
                && glob::matches(&right.buckets, bucket)
        };
        self.identity.rights.iter().filter(applies).map(|right| right.keys.as_str())
    }

    pub(super) fn in_scope(&self, action: Action, bucket: &str, key: &str) -> bool {
        self.scope().is_none_or(|it| {
            action != Action::Admin
                && it.bucket == bucket
                && it.dirs().any(|dir| key.starts_with(dir))
                || matches!(action, Action::Read | Action::List) && it.borrows(bucket, key)
        })
    }

    fn allowed_dirs(&self, action: Action, bucket: &str) -> impl Iterator<Item = &str> {
        let here =
            self.allowances.iter().filter(move |it| action != Action::Admin && it.0 == bucket);
        here.map(|(_, dir)| dir.as_str())
    }

    /// Whether `action` is allowed on one key.
    pub(super) fn allows(&self, action: Action, bucket: &str, key: &str) -> bool {
        self.in_scope(action, bucket, key)
            && self.key_patterns(action, bucket).any(|it| glob::matches(it, key))
    }

    /// Whether `action` is allowed on every key that starts with `prefix`.
    pub fn allows_all(&self, action: Action, bucket: &str, prefix: &str) -> bool {
        self.in_scope(action, bucket, prefix)
            && self.key_patterns(action, bucket).any(|it| glob::matches_all_under(it, prefix))
            || self.allowed_dirs(action, bucket).any(|dir| prefix.starts_with(dir))
    }

    /// Whether `action` is allowed on some key that starts with `prefix`.
    pub fn allows_some(&self, action: Action, bucket: &str, prefix: &str) -> bool {
        let narrower = self.scope().map(|it| it.dir.as_str()).filter(|dir| dir.starts_with(prefix));
        let prefix = narrower.unwrap_or(prefix);
        self.in_scope(action, bucket, prefix)
            && self.key_patterns(action, bucket).any(|it| glob::matches_some_under(it, prefix))
            || self
                .allowed_dirs(action, bucket)
                .any(|it| it.starts_with(prefix) || prefix.starts_with(it))
    }

    /// Whether one of the caller's actions holds somewhere in the bucket, or their keys are for it.
    pub(super) fn acts_in(&self, bucket: &str) -> bool {
        let actions = [Action::Read, Action::Write, Action::List, Action::Tagging];
        self.scope().is_some_and(|it| it.bucket == bucket)
            || actions.into_iter().any(|action| self.allows_some(action, bucket, ""))
    }

    /// Whether a list of buckets shows this one to the caller.
    pub fn sees_bucket(&self, bucket: &str) -> bool {
        let names_it = |policy: &Arc<Policy>| {
            let starts = [format!("s3:{bucket}"), format!("s3tables:bucket/{bucket}")];
            starts.iter().any(|it| policy.may_allow(self.user(), it))
        };
        self.acts_in(bucket) || !self.is_vended() && self.identity.policies.iter().any(names_it)
    }
}
