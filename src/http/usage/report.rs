//! The tallies, added up. `mini usage -json` prints this, so fields may only be added.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::{Prices, Tally};
use mini_store::{RemoteUsage, Store};
use mini_util::{clock, units};

#[derive(Default, Serialize, Deserialize)]
pub struct Sum {
    /// By operation.
    requests: BTreeMap<String, u64>,
    /// Of bodies, from the client and to it.
    bytes_in: u64,
    bytes_out: u64,
    /// In US dollars.
    cost: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub since: String,
    prices: Prices,
    #[serde(flatten)]
    pub total: Sum,
    pub operations: BTreeMap<String, Sum>,
    pub buckets: BTreeMap<String, Sum>,
    pub tables: BTreeMap<String, Sum>,
    /// The remote ones, by bucket.
    #[serde(default)]
    pub mounts: BTreeMap<String, RemoteUsage>,
}

impl Report {
    pub(super) fn of(tallies: &[Arc<Tally>], since_millis: i64, prices: Prices) -> Self {
        let (mut total, [mut operations, mut buckets, mut tables]) =
            (Sum::default(), [const { BTreeMap::<String, Sum>::new() }; 3]);
        for it in tallies {
            let [failures, requests, bytes_in, bytes_out] =
                [&it.failures, &it.requests, &it.bytes_in, &it.bytes_out]
                    .map(|it| it.load(Relaxed));
            let cost = match it.api {
                "s3" => {
                    prices.of(it.operation, requests.saturating_sub(failures), bytes_in, bytes_out)
                }
                _ => 0.0,
            };
            let groups = [
                (&mut operations, Some(it.operation)),
                (&mut buckets, it.owner.bucket.as_deref()),
                (&mut tables, it.owner.table.as_deref()),
            ];
            let sums = groups
                .into_iter()
                .filter_map(|(group, name)| Some(group.entry(name?.to_owned()).or_default()));
            for sum in sums.chain([&mut total]) {
                *sum.requests.entry(it.operation.to_owned()).or_default() += requests;
                sum.bytes_in += bytes_in;
                sum.bytes_out += bytes_out;
                sum.cost += cost;
            }
        }
        let (since, mounts) = (clock::rfc3339(since_millis), BTreeMap::new());
        Self { since, prices, total, operations, buckets, tables, mounts }
    }

    /// Adds the remote mounts that `id` lies in, or all if that is empty.
    pub fn with_mounts(mut self, store: &Store, id: &str, resets: bool) -> Self {
        for (bucket, remote) in store.buckets().remotes() {
            let usage = remote.usage(resets);
            if id.is_empty() || id.split('/').next() == Some(bucket) {
                self.mounts.insert(bucket.to_string(), usage);
            }
        }
        self
    }

    pub const MOUNT_HEADINGS: [&str; 6] =
        ["Reads", "Hits", "Far GET", "Far HEAD", "Far LIST", "Fetched"];

    pub fn mount_rows(&self) -> impl Iterator<Item = (&String, [String; 6])> {
        self.mounts.iter().map(|(name, it)| {
            let sent = |method| units::count(it.requests.get(method).copied().unwrap_or(0));
            let [reads, hits] = [it.reads, it.hits].map(units::count);
            (
                name,
                [
                    reads,
                    hits,
                    sent("GET"),
                    sent("HEAD"),
                    sent("LIST"),
                    units::bytes(it.bytes_fetched),
                ],
            )
        })
    }

    /// `None` without a remote mount.
    pub fn cache_sentence(&self) -> Option<String> {
        let any = self.mounts.values().next()?;
        let [bytes, limit] = [any.cache_bytes, any.cache_limit].map(units::bytes);
        Some(format!("The mounts' cache holds {bytes} of {limit}."))
    }
}

impl Sum {
    pub const HEADINGS: [&str; 4] = ["Requests", "Bytes in", "Bytes out", "Cost"];

    pub fn cells(&self) -> [String; 4] {
        let requests = units::count(self.requests.values().sum());
        [
            requests,
            units::bytes(self.bytes_in),
            units::bytes(self.bytes_out),
            format!("${:.7}", self.cost),
        ]
    }
}
