//! Finding versions, tags and branches by their files' names.

use super::Memory;
use crate::manifest::{Dataset, Error, Order, VersionFile};

/// Versions 1 to `count` but for 5, among the other files that Lance leaves in `_versions`.
fn history(count: u64, is_v2: fn(u64) -> bool) -> (Memory, Vec<u64>) {
    let mut memory = Memory::default();
    let versions: Vec<_> = (1..=count).filter(|&version| version != 5).collect();
    for &version in &versions {
        let number = if is_v2(version) { u64::MAX - version } else { version };
        memory.put(&format!("_versions/{number}.manifest"), "unread");
    }
    for stray in [
        ".tmp_9999.manifest",
        "09999.manifest",
        "18446744073709500000.manifest-0b5c",
        "18446744073709500000.manifest#1",
        "9223372036854775999.manifest",
        "d9223372036854775999.manifest",
        "latest_version_hint.json",
    ] {
        memory.put(&format!("_versions/{stray}"), "stray");
    }
    (memory, versions)
}

fn page_through(dataset: &Dataset, order: Order, limit: usize) -> Vec<u64> {
    let (mut seen, mut after) = (Vec::new(), None);
    loop {
        let page = dataset.versions(order, after, limit).unwrap();
        assert!((1..=limit).contains(&page.versions.len()));
        seen.extend(page.versions.iter().map(|file| file.version));
        after = page.next;
        if after.is_none() {
            return seen;
        }
    }
}

#[test]
fn pages_both_ways_under_either_naming_scheme_or_a_mix() {
    let schemes: [fn(u64) -> bool; 4] = [|_| true, |_| false, |v| v < 30, |v| v != 1];
    for is_v2 in schemes {
        let (memory, oldest_first) = history(41, is_v2);
        let newest_first: Vec<_> = oldest_first.iter().rev().copied().collect();
        let dataset = Dataset::new(&memory);
        for limit in [1, 7, 40, usize::MAX] {
            assert_eq!(page_through(&dataset, Order::OldestFirst, limit), oldest_first);
            assert_eq!(page_through(&dataset, Order::NewestFirst, limit), newest_first);
        }
    }
}

#[test]
fn finds_the_latest_v2_manifest_without_listing_the_history() {
    let (memory, _) = history(3000, |_| true);
    let page = Dataset::new(&memory).versions(Order::NewestFirst, None, 1).unwrap();
    let name = "18446744073709548615.manifest";
    let latest = VersionFile {
        version: 3000,
        path: format!("_versions/{name}"),
        size: 6,
        modified_millis: 7,
        etag: format!("etag of {name}"),
    };
    assert_eq!(page.versions, [latest]);
    assert!(memory.names_listed.get() < 50);
}

#[test]
fn says_what_is_missing() {
    let mut memory = Memory::default();
    memory.put("_refs/branches/..%2Fother.json", "{}");
    memory.put("_refs/tags/not a tag.json", "{}");
    let dataset = Dataset::new(&memory);
    assert!(matches!(dataset.manifest(None), Err(Error::NoVersions)));
    for version in [0, 1, u64::MAX] {
        assert!(matches!(dataset.manifest(Some(version)), Err(Error::VersionNotFound(_))));
    }
    for name in ["absent", "", "../other"] {
        assert!(matches!(dataset.tag(name), Err(Error::TagNotFound(_))));
        assert!(matches!(dataset.branch(Some(name)), Err(Error::BranchNotFound(_))));
    }
    assert!(dataset.tag_names().unwrap().is_empty());
    assert!(dataset.branch(Some("main")).is_ok());
}
