//! What the server prints once it is ready.

use crate::server::Server;
use crate::server::settings::{PortChoice, Settings};
use mini_auth::{PLACEHOLDER_ACCESS_KEY, PLACEHOLDER_SECRET_KEY, REGION};
use mini_catalog::Format;
use mini_http::Port;

/// `identity_sources` says where identities were looked for, since people set the variables by
/// accident.
pub(super) fn text(server: &Server, identity_sources: &[String]) -> String {
    let settings = &server.settings;
    let url = |port| settings.site.local_url(port);
    let titles = [
        (Port::S3, "S3"),
        (Port::Https, "S3 over TLS"),
        (Port::Lance, "Lance catalog"),
        (Port::Iceberg, "Iceberg catalog"),
        (Port::Admin, "Admin"),
    ];
    let mut rows: Vec<_> =
        titles.into_iter().filter_map(|(port, title)| Some((title, url(port)?))).collect();
    rows.extend(
        sql_urls(settings).filter(|_| cfg!(feature = "engine")).map(|it| ("Flight SQL", it)),
    );
    rows.extend(
        settings.site.external_url.as_ref().map(|url| ("Vended endpoint", url.to_string())),
    );
    rows.push(("Data", settings.dir.path().display().to_string()));
    let buckets: Vec<_> = (settings.buckets.iter())
        .map(|(name, format)| {
            format.map_or_else(|| name.to_string(), |format| format!("{name} ({format})"))
        })
        .collect();
    rows.extend((!buckets.is_empty()).then(|| ("Buckets", buckets.join(", "))));
    rows.extend(settings.folders.iter().map(|it| {
        let access = if it.is_writable { "writable" } else { "read-only" };
        let place = it.remote.as_ref().map_or(it.path.to_string_lossy(), |it| it.url().into());
        ("Mount", format!("{} is {place}, {access}", it.bucket))
    }));
    if cfg!(feature = "engine") {
        rows.push(("Engine memory", format!("{} MiB", settings.engine_memory >> 20)));
    }
    let mode = if server.is_open() {
        "open: there are no identities, so any key or none works"
    } else {
        "secured: requests need keys"
    };
    rows.push(("Access", mode.to_owned()));
    rows.extend(identity_sources.iter().map(|source| ("", source.clone())));

    let mut sections = vec![
        rows.iter()
            .map(|(title, value)| format!("  {title:<17}{value}"))
            .collect::<Vec<_>>()
            .join("\n"),
    ];
    if server.is_open() && !settings.site.is_loopback_only() {
        sections.push(format!(
            "WARNING: open mode on {}: anyone who can reach these ports can read and change all data.\n\
             Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or publish the ports on 127.0.0.1 only.",
            settings.site.bind[0]
        ));
    }
    if settings.site.has_known_keys && settings.site.is_loopback_only() {
        sections.push(
            "Only this machine can connect. To serve others, choose secret keys, or give an address \
             such as -ip.bind=0.0.0.0."
                .to_owned(),
        );
    }
    let (latency, rules) =
        (server.services.simulation.latency(), server.services.simulation.rules());
    sections.extend(
        latency
            .is_on()
            .then(|| format!("WARNING: injected latency: {latency}. `mini latency off` ends it.")),
    );
    if !rules.is_empty() {
        let listed: String =
            rules.iter().map(|it| format!("\nrule {}: {}", it.id, it.text)).collect();
        sections.push(format!(
            "WARNING: injected faults make requests fail. `mini fault clear` ends them.{listed}"
        ));
    }
    sections.extend(snippet(server, url).map(|code| format!("Try it in Python:\n\n{code}")));
    // The Python package waits for the first sentence, and SeaweedFS's scripts for the second.
    sections.push(format!(
        "mini {} is ready. All enabled components are running and ready to use.",
        env!("CARGO_PKG_VERSION")
    ));
    sections.join("\n\n")
}

fn sql_urls(settings: &Settings) -> Option<String> {
    let url = settings.site.local_url(Port::Lance)?;
    let url = url.replace("https://", "grpc+tls://").replace("http://", "grpc://");
    Some(match settings.sql_port {
        PortChoice::Number(number) => format!("{url}, and port {number}"),
        _ => url,
    })
}

/// Code for the first kind of bucket that was asked for. It is not indented, so that it can be
/// pasted.
fn snippet(server: &Server, url: impl Fn(Port) -> Option<String>) -> Option<String> {
    let is_open = server.is_open();
    let imports = if is_open { "" } else { "os, " };
    let pair = r#"os.environ["AWS_ACCESS_KEY_ID"] + ":" + os.environ["AWS_SECRET_ACCESS_KEY"]"#;
    let first = |format| {
        let (bucket, _) = server.settings.buckets.iter().find(|(_, it)| *it == Some(format))?;
        Some((bucket, url(Port::of_catalog(format))?))
    };
    if let Some((bucket, url)) = first(Format::Lance) {
        let keys = if is_open { String::new() } else { format!(r#", "header.x-api-key": {pair}"#) };
        return Some(format!(
            "import {imports}lancedb\n\
             db = lancedb.connect_namespace(\"rest\", {{\"uri\": \"{url}/{bucket}\"{keys}}})\n\
             table = db.create_table(\"demo\", [{{\"id\": 1, \"vector\": [0.1, 0.2]}}], exist_ok=True)\n\
             print(table.search([0.1, 0.2]).to_list())"
        ));
    }
    if let Some((bucket, url)) = first(Format::Iceberg) {
        let keys = if is_open { String::new() } else { format!(", credential={pair}") };
        return Some(format!(
            "import {imports}pyiceberg.catalog\n\
             catalog = pyiceberg.catalog.load_catalog(\"mini\", uri=\"{url}\", warehouse=\"{bucket}\"{keys})\n\
             print(catalog.list_namespaces())"
        ));
    }
    let keys = match is_open {
        true => format!(
            ", aws_access_key_id=\"{PLACEHOLDER_ACCESS_KEY}\", aws_secret_access_key=\"{PLACEHOLDER_SECRET_KEY}\""
        ),
        false => String::new(),
    };
    Some(format!(
        "import boto3\n\
         s3 = boto3.client(\"s3\", endpoint_url=\"{}\", region_name=\"{REGION}\"{keys})\n\
         print(s3.list_buckets()[\"Buckets\"])",
        url(Port::S3).or_else(|| url(Port::Https))?
    ))
}
