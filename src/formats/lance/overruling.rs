//! A version that restores a writer's commit, which a copy's commit has covered.

use prost::Message;

use super::proto::Timestamp;
use super::versions::parse_name;
use super::wire;

/// Says that the version before is no part of the table's history.
const MARK: &str = "mini.overrules";
const CHANGED: [u32; 6] = [3, 7, 8, 11, 14, 24];

/// The fields of a manifest whose tags are [`CHANGED`].
#[derive(Message)]
struct Counters {
    #[prost(uint64, tag = "3")]
    version: u64,
    #[prost(message, optional, tag = "7")]
    timestamp: Option<Timestamp>,
    #[prost(string, tag = "8")]
    tag: String,
    #[prost(uint32, optional, tag = "11")]
    max_fragment_id: Option<u32>,
    #[prost(uint64, tag = "14")]
    next_row_id: u64,
    #[prost(int32, optional, tag = "24")]
    max_field_id: Option<i32>,
}

fn counters(manifest: &[u8]) -> Option<Counters> {
    Counters::decode(wire::split(manifest).ok()?[1]).ok()
}

/// The manifest that follows `latest` and has the contents of `restored`. As in Lance's own restore,
/// it hands out no id that either has used.
pub fn overrule(latest: &[u8], restored: &[u8], nanos: i64) -> Option<Vec<u8>> {
    let (latest, own) = (counters(latest)?, counters(restored)?);
    let (seconds, nanos) = (nanos / 1_000_000_000, (nanos % 1_000_000_000) as i32);
    let changed = Counters {
        version: latest.version + 1,
        timestamp: Some(Timestamp { seconds, nanos }),
        tag: MARK.to_owned(),
        max_fragment_id: own.max_fragment_id.max(latest.max_fragment_id),
        next_row_id: own.next_row_id.max(latest.next_row_id),
        max_field_id: own.max_field_id.and(own.max_field_id.max(latest.max_field_id)),
    };
    let [before, message, footer] = wire::split(restored).ok()?;
    let message = [wire::without(message, &CHANGED).ok()?, changed.encode_to_vec()].concat();
    Some([before, &wire::section(&message).ok()?, footer].concat())
}

/// Whether [`overrule`] has made it.
pub fn overrules(manifest: &[u8]) -> bool {
    counters(manifest).is_some_and(|it| it.tag == MARK)
}

/// The path of the next version's manifest, named in the same one of Lance's two ways.
pub fn manifest_after(path: &str) -> Option<String> {
    let (dir, name) = path.rsplit_once('/')?;
    let next = parse_name(name)? + 1;
    let counts_up = name == format!("{}.manifest", next - 1);
    Some(format!("{dir}/{}.manifest", if counts_up { next } else { u64::MAX - next }))
}
