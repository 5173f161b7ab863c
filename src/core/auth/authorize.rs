//! The one check of a right, for S3, the catalogs and vended keys alike.

use super::grant::{Action, Grant};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Denied(pub(crate) String);

/// A right on a resource, which is a bucket and a path in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    action: Action,
    extent: Extent,
    /// IAM's name for it, without `s3:`. A session policy can speak only of those that have one.
    policy_name: Option<&'static str>,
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
        Self { action, extent, policy_name: None }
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
}

impl Grant {
    /// Weighs the identity's actions, the scope of vended keys and the session policy.
    pub(crate) fn authorize(&self, need: Need, bucket: &str, path: &str) -> Result<(), Denied> {
        let Need { action, extent, policy_name } = need;
        if self.is_for_reading && !matches!(action, Action::Read | Action::List) {
            return Err(Denied(format!("this operation only reads, and cannot use {action:?}")));
        }
        let is_allowed = match extent {
            Extent::Key => self.allows(action, bucket, path),
            Extent::AllUnder => self.allows_all(action, bucket, path),
            Extent::SomeUnder => self.allows_some(action, bucket, path),
            Extent::Bucket => self.sees_bucket(bucket),
            Extent::Server => true,
        };
        if !is_allowed {
            return Err(self.denied(action, bucket, path));
        }
        let Some((policy, name)) = self.policy.as_ref().zip(policy_name) else { return Ok(()) };
        let resource = match extent {
            Extent::Key => &format!("{bucket}/{path}"),
            Extent::Server => "*",
            _ => bucket,
        };
        if policy.allows(name, resource, (extent == Extent::AllUnder).then_some(path)) {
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
