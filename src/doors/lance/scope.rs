//! A base URL with a path, such as `/vectors/ml`, makes that namespace the root of the catalog.

const RESOURCES: [&str; 4] = ["namespace", "table", "transaction", "materialized_view"];

/// The parts that go before every id in a request, and its route, without the trailing slash that
/// some clients add.
pub(super) fn split(path: &str) -> (Vec<String>, &str) {
    let route = path.match_indices('/').map(|(at, _)| at).find(|at| {
        let resource = path[*at..].strip_prefix("/v1/").and_then(|rest| rest.split('/').next());
        resource.is_some_and(|resource| RESOURCES.contains(&resource))
    });
    let Some(at) = route else { return (Vec::new(), path) };
    let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
    let segments: Vec<_> = path[..at].split('/').map(decode).collect();
    (super::call::split(&segments, "$"), path[at..].trim_end_matches('/'))
}
