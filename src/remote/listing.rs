//! Listings, which the far side answers every time.

use std::sync::Arc;

use tokio::time::Instant;

use crate::fetches::{Fetches, wait_for};
use crate::heads::Head;
use crate::lifetime::{Lifetime, VERSIONS};
use crate::link::Failure;
use crate::source::has_dot_segment;
use mini_s3client::PageQuery;
use mini_store::{ListQuery, Listed, Listing};
use mini_util::clock;

/// A key, or without a head a common prefix.
type Entry = (String, Option<Arc<Head>>);

pub(crate) fn list(fetches: &Arc<Fetches>, query: ListQuery<'_>) -> Result<Listing, Failure> {
    let ListQuery { prefix, after, limit, .. } = query;
    let leaves_the_mount = prefix.rsplit_once('/').is_some_and(|(dirs, _)| has_dot_segment(dirs));
    if limit == 0 || leaves_the_mount || (after > prefix && !after.starts_with(prefix)) {
        return Ok(Listing::default());
    }
    // A service may list the common prefix that `after` lies in, and that sorts no later.
    let spare = usize::from(query.common_prefix(after).is_some());
    let (began, mut entries, mut token) = (clock::instant(), Vec::new(), None);
    loop {
        let wanted = (limit - entries.len()).saturating_add(spare);
        let (listed, next) = page(fetches, query, token, wanted)?;
        entries.extend(listed.into_iter().filter(|(key, _)| key.as_str() > after));
        token = next;
        if token.is_none() || entries.len() >= limit {
            break;
        }
    }
    let truncated = token.is_some() || entries.len() > limit;
    entries.truncate(limit);

    learn(fetches, query, (&entries, truncated), began);
    Ok(listing_of(entries, truncated))
}

/// What a listing of a table's versions comes to by what was last seen: its newest manifest.
pub(crate) fn last_seen(fetches: &Fetches, query: ListQuery<'_>) -> Option<Listing> {
    let dir = query.prefix.strip_suffix(VERSIONS)?;
    if !fetches.heads.had_versions(dir)? {
        return Some(Listing::default());
    }
    let key = fetches.heads.latest(dir)?;
    let (head, _) = fetches.heads.get(&key)?;
    let entry = (key.as_str() > query.after).then_some((key, Some(head)));
    Some(listing_of(Vec::from_iter(entry), false))
}

fn listing_of(entries: Vec<Entry>, truncated: bool) -> Listing {
    let listed = |(key, head): Entry| Listed { key, info: head.map(|it| it.info()) };
    Listing { entries: entries.into_iter().map(listed).collect(), truncated }
}

/// Keeps what spares later questions, and forgets what the listing shows to be wrong.
fn learn(
    fetches: &Fetches,
    query: ListQuery<'_>,
    (entries, truncated): (&[Entry], bool),
    at: Instant,
) {
    let heads = &fetches.heads;
    if let Some(dir) = query.prefix.strip_suffix(VERSIONS).filter(|_| query.after <= query.prefix) {
        heads.note_versions(dir, !entries.is_empty(), at);
        heads.note_opening(dir);
        // A listing of one name only asks whether there is a table.
        if let Some(key) = newest(entries, truncated).filter(|_| query.limit > 1) {
            heads.note_latest(dir, key);
        }
    }
    for (key, head) in entries {
        match (head, Lifetime::of(key)) {
            // So that a list of tables does not ask about each of them every time.
            (None, _) if heads.had_versions(key) == Some(true) => {
                heads.note_versions(key, true, at)
            }
            (Some(head), Lifetime::OfTheTable) => heads.see(key, head, at),
            (Some(head), Lifetime::Permanent(_))
                if heads.get(key).is_some_and(|(it, _)| it.version() != head.version()) =>
            {
                fetches.forget(key);
            }
            _ => {}
        }
    }
}

/// Lance's newer names count down in 20 digits. Its older ones count up, and so must all be seen.
fn newest(entries: &[Entry], truncated: bool) -> Option<&str> {
    let mut manifests = entries.iter().filter_map(|(key, _)| {
        let digits = key.rsplit('/').next()?.strip_suffix(".manifest")?;
        Some((digits.parse::<u64>().ok()?, digits.len() == 20, key.as_str()))
    });
    match manifests.next()? {
        (_, true, key) => Some(key),
        first => manifests.chain([first]).max().filter(|_| !truncated).map(|(.., key)| key),
    }
}

/// In order, with the token of the next page.
fn page(
    fetches: &Arc<Fetches>,
    query: ListQuery<'_>,
    token: Option<String>,
    limit: usize,
) -> Result<(Vec<Entry>, Option<String>), Failure> {
    let top = &fetches.link.source.prefix;
    let (prefix, delimiter) = (format!("{top}{}", query.prefix), query.delimiter.to_owned());
    let resumes = !query.after.is_empty() && query.after.starts_with(query.prefix);
    let (after, own) = (resumes.then(|| format!("{top}{}", query.after)), Arc::clone(fetches));
    let page = wait_for(async move {
        let query = PageQuery {
            prefix: &prefix,
            delimiter: Some(&*delimiter).filter(|it| !it.is_empty()),
            start_after: after.as_deref(),
            token: token.as_deref(),
            limit,
        };
        own.link.list(&query).await
    })?;
    let objects = page.objects.into_iter();
    let objects = objects.map(|it| (it.key.clone(), Some(Arc::new(Head::new(it, None)))));
    let all = objects.chain(page.prefixes.into_iter().map(|it| (it, None)));
    let mut entries: Vec<Entry> = all
        .filter_map(|(key, head)| Some((key.strip_prefix(top)?.to_owned(), head)))
        .filter(|(key, _)| key.starts_with(query.prefix))
        .collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok((entries, page.token))
}
