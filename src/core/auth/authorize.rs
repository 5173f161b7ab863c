//! The one check of a right, for S3, the catalogs and vended keys alike.

use super::bucket_policy::Effect;
use super::grant::{Action, Grant};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Denied(pub(crate) String);

/// A right on a resource, which is a bucket and a path in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    action: Action,
    extent: Extent,
    /// IAM's name for it, without `s3:`. A policy can speak only of those that have one.
    policy_name: Option<&'static str>,
    /// The name that it has instead when a request names a version.
    version_name: Option<&'static str>,
    /// It needs no Allow of its own, but a bucket's policy can deny it.
    is_implied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Extent {
    Key,
    AllUnder,
    SomeUnder,
    Bucket,
    Server,
}

impl Need {
    /// Every identity may list the buckets that it sees.
    pub(crate) const LIST_BUCKETS: Self =
        Self::new(Action::List, Extent::Server).named("ListAllMyBuckets");

    const fn new(action: Action, extent: Extent) -> Self {
        Self { action, extent, policy_name: None, version_name: None, is_implied: false }
    }

    /// On the key that the path is.
    pub(crate) const fn key(action: Action) -> Self {
        Self::new(action, Extent::Key)
    }

    /// On every key that starts with the path.
    pub(crate) const fn all_under(action: Action) -> Self {
        Self::new(action, Extent::AllUnder)
    }

    /// On at least one key that starts with the path.
    pub(crate) const fn some_under(action: Action) -> Self {
        Self::new(action, Extent::SomeUnder)
    }

    /// Any right at all in the bucket. A refusal suggests `action`.
    pub(crate) const fn sight(action: Action) -> Self {
        Self::new(action, Extent::Bucket)
    }

    pub(crate) const fn named(self, policy_name: &'static str) -> Self {
        Self { policy_name: Some(policy_name), ..self }
    }

    pub(crate) const fn or_for_a_version(self, version_name: &'static str) -> Self {
        Self { version_name: Some(version_name), ..self }
    }

    pub(crate) const fn implied(self) -> Self {
        Self { is_implied: true, ..self }
    }

    /// What it becomes if the request `names_version`.
    pub(crate) fn given(self, names_version: bool) -> Self {
        self.version_name.filter(|_| names_version).map_or(self, |name| self.named(name))
    }

    /// No policy can lock an admin out of these.
    fn is_on_the_policy(self) -> bool {
        matches!(
            self.policy_name,
            Some("GetBucketPolicy" | "PutBucketPolicy" | "DeleteBucketPolicy")
        )
    }
}

impl Grant {
    /// Weighs the identity's actions, the scope of vended keys, the bucket's policy and the session's.
    pub(crate) fn authorize(&self, need: Need, bucket: &str, path: &str) -> Result<(), Denied> {
        let Need { action, extent, policy_name, .. } = need;
        if self.is_for_reading && !matches!(action, Action::Read | Action::List) {
            return Err(Denied(format!("this operation only reads, and cannot use {action:?}")));
        }
        let is_allowed = match extent {
            _ if need.is_implied => true,
            Extent::Key => self.allows(action, bucket, path),
            Extent::AllUnder => self.allows_all(action, bucket, path),
            Extent::SomeUnder => self.allows_some(action, bucket, path),
            Extent::Bucket => self.sees_bucket(bucket),
            Extent::Server => true,
        };
        if self.policy.is_none() && self.rulings.is_empty() {
            return if is_allowed { Ok(()) } else { Err(self.denied(action, bucket, path)) };
        }
        let resource = match extent {
            Extent::Key => &format!("{bucket}/{path}"),
            Extent::Server => "*",
            _ => bucket,
        };
        let ruling = self.rulings.iter().find(|it| it.bucket == bucket);
        let effect = ruling.and_then(|ruling| match policy_name {
            Some(name) => ruling.decide(self.user(), name, Some(resource)),
            None => ruling.decide(self.user(), "", None).filter(|_| extent == Extent::SomeUnder),
        });
        let can_be_widened = action != Action::Admin && self.session.is_none();
        if !(is_allowed || effect == Some(Effect::Allow) && can_be_widened) {
            return Err(self.denied(action, bucket, path));
        }
        let Some(name) = policy_name else { return Ok(()) };
        if effect == Some(Effect::Deny) && !need.is_on_the_policy() {
            return Err(Denied(format!(
                "the policy of bucket {bucket} denies s3:{name} on {resource:?}"
            )));
        }
        let prefix = (extent == Extent::AllUnder && action == Action::List).then_some(path);
        if need.is_implied
            || self.policy.as_ref().is_none_or(|policy| policy.allows(name, resource, prefix))
        {
            return Ok(());
        }
        Err(Denied(format!(
            "the session policy of these keys does not allow s3:{name} on {resource:?}"
        )))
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
