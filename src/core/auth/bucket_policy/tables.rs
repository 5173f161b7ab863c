//! The policies of S3 Tables. They are written like a bucket's, about other actions and resources.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::parse::Service;
use super::{BucketPolicy, Effect, Facts, Ruling, Statement, actions};
use crate::core::auth::{ACCOUNT, Denied, Grant, REGION, glob};

#[derive(Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TablePolicy(Arc<BucketPolicy>);

/// A request to a catalog, as policies see it.
pub(crate) struct TableRequest<'a> {
    /// Without `s3tables:`.
    pub(crate) actions: &'a [&'a str],
    pub(crate) bucket: String,
    /// `None` unless it names a table.
    pub(crate) table_id: Option<String>,
    /// Where in the bucket an Allow lets it act.
    pub(crate) dirs: Vec<String>,
    pub(crate) facts: Facts,
}

/// The ARN of a table bucket, or with an id of a table in it.
pub(crate) fn table_arn(bucket: &str, id: Option<&str>) -> String {
    format!("arn:aws:s3tables:{REGION}:{ACCOUNT}:{}", resource(bucket, id))
}

fn resource(bucket: &str, id: Option<&str>) -> String {
    id.map_or_else(|| format!("bucket/{bucket}"), |id| format!("bucket/{bucket}/table/{id}"))
}

impl TryFrom<String> for TablePolicy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        BucketPolicy::parse(&text, Service::Tables).map(Arc::new).map(Self)
    }
}

impl TablePolicy {
    #[cfg_attr(not(feature = "iceberg"), expect(dead_code))]
    pub(crate) fn text(&self) -> &str {
        self.0.text()
    }

    /// Refuses a resource that is not `bucket` or in it, which is a mistake and not a rule.
    pub(crate) fn checked_for(self, bucket: &str) -> Result<Self, String> {
        let own = resource(bucket, None);
        let is_here = |it: &&String| {
            glob::matches(it, &own) || glob::matches_some_under(it, &format!("{own}/table/"))
        };
        for (n, Statement { resources, .. }) in (1..).zip(&self.0.statements) {
            if let Some(other) = resources.listed.iter().find(|it| !is_here(it)) {
                let arn = table_arn(bucket, None);
                return Err(format!(
                    "statement {n}: the resource {other:?} is not in this table bucket; use {arn}, or {arn}/table/*"
                ));
            }
        }
        Ok(self)
    }
}

impl Grant {
    /// A Deny in any policy beats an Allow in any. No Allow gives `Admin`, or widens temporary keys.
    pub(crate) fn ruled_by(
        mut self,
        policies: &[Arc<TablePolicy>],
        request: TableRequest<'_>,
    ) -> Result<Self, Denied> {
        let TableRequest { actions, bucket, table_id, dirs, facts } = request;
        let ruling = |it: &Arc<TablePolicy>| Ruling {
            bucket: bucket.clone(),
            policy: Arc::clone(&it.0),
            restricts_public: false,
            facts: facts.clone(),
        };
        let rulings: Vec<_> = policies.iter().map(ruling).collect();
        let decide = |action: &str| {
            // A table that is yet to be made has no id, and only a wildcard matches it.
            let id = table_id.as_deref().or(actions::is_only_on_tables(action).then_some(""));
            let resource =
                resource(&bucket, id.filter(|_| !actions::is_only_on_table_buckets(action)));
            let effects: Vec<_> = rulings
                .iter()
                .filter_map(|it| it.decide(self.user(), action, Some(&resource)))
                .collect();
            [Effect::Deny, Effect::Allow].into_iter().find(|it| effects.contains(it))
        };
        // Those need Admin, which no policy can lock out of them.
        let mut deniable = actions.iter().filter(|it| !it.ends_with("Policy"));
        if let Some(action) = deniable.find(|it| decide(it) == Some(Effect::Deny)) {
            return Err(Denied(format!(
                "a policy in table bucket {bucket} denies s3tables:{action}"
            )));
        }
        let is_allowed = actions.iter().all(|it| decide(it) == Some(Effect::Allow));
        let is_read_only = table_id.is_some() && decide("PutTableData") == Some(Effect::Deny);
        self.vends_read_only |= is_read_only;
        if is_allowed && self.session.as_ref().is_none_or(|it| it.is_login) {
            self.allowances.extend(dirs.into_iter().map(|dir| (bucket.clone(), dir)));
        }
        Ok(self)
    }
}
