//! A base URL with a path, such as `/vectors/ml`, makes that namespace the root of the catalog.

use axum::extract::Request;

const RESOURCES: [&str; 4] = ["namespace", "table", "transaction", "materialized_view"];

/// The parts that go before every id in the request.
#[derive(Clone, Default)]
pub(super) struct Scope(pub(super) Vec<String>);

/// Moves the scope from the path to the extensions, and drops the trailing slash that some clients add.
pub(super) fn take_from_path(mut request: Request) -> Request {
    let path = request.uri().path();
    let route = path.match_indices('/').map(|(at, _)| at).find(|at| {
        let resource = path[*at..].strip_prefix("/v1/").and_then(|rest| rest.split('/').next());
        resource.is_some_and(|resource| RESOURCES.contains(&resource))
    });
    let Some(at) = route.filter(|at| *at > 0 || path.ends_with('/')) else { return request };

    let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
    let segments: Vec<_> = path[..at].split('/').map(decode).collect();
    let parts =
        segments.iter().flat_map(|segment| segment.split('$')).filter(|part| !part.is_empty());
    let scope = Scope(parts.map(str::to_owned).collect());
    let target = format!(
        "{}?{}",
        path[at..].trim_end_matches('/'),
        request.uri().query().unwrap_or_default()
    );
    if let Ok(uri) = target.parse() {
        *request.uri_mut() = uri;
        request.extensions_mut().insert(scope);
    }
    request
}
