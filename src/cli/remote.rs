//! Finds a running server for the subcommands, which talk to it over HTTP and never open its databases.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::Failure;
pub(super) use super::flags::Address as Locate;
use super::flags::DEFAULT_DIR;
use crate::data_dir;
use crate::settings::{self, Origin, Port, PortChoice, Ports};

const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Remote {
    /// The URL of each door that is on.
    pub(super) urls: BTreeMap<Port, String>,
    pub(super) is_open: bool,
}

#[derive(Deserialize)]
struct Status {
    open: bool,
    ports: Ports,
}

impl Remote {
    /// Goes by the port flags, else by `-dir`, else by what `mini run` or `mini env` exported, else
    /// by the default ports.
    pub(super) fn find(locate: &Locate) -> Result<Self, Failure> {
        let mut host = settings::local_host(&locate.bind());
        let numbered = |port| match locate.port(port) {
            Some(PortChoice::Number(number)) => Some((port, number)),
            _ => None,
        };
        let mut known: BTreeMap<_, _> = Port::ALL.into_iter().filter_map(numbered).collect();
        let is_auto = Port::ALL.into_iter().any(|port| locate.port(port) == Some(PortChoice::Auto));
        let dir = locate.dir.clone().or_else(|| is_auto.then(|| PathBuf::from(DEFAULT_DIR)));
        if let Some(dir) = dir.filter(|_| known.is_empty()) {
            known = ports_of(&dir)?;
        }
        if known.is_empty()
            && let Some((name, number)) = exported_s3()
        {
            (host, known) = (name, [(Port::S3, number)].into());
        }
        if known.is_empty() {
            let on =
                Port::ALL.into_iter().filter(|port| locate.port(*port) != Some(PortChoice::Off));
            known = on.map(|port| (port, port.default_number())).collect();
        }

        let url = |number| format!("http://{host}:{number}");
        let answered =
            known.iter().find_map(|(port, number)| Some((*port, *number, status(&url(*number))?)));
        let Some((port, number, status)) = answered else {
            let tried: Vec<_> = known.values().map(|number| url(*number)).collect();
            return Err(format!(
                "no mini answers at {}; start one, or say where it is with -dir or -s3.port",
                tried.join(", ")
            )
            .into());
        };
        // Behind a port mapping, the server's own numbers mean nothing here.
        let ports = if status.ports.get(port) == Some(number) { status.ports.0 } else { known };
        Ok(Self {
            urls: ports.into_iter().map(|(port, number)| (port, url(number))).collect(),
            is_open: status.open,
        })
    }
}

/// Empty if the directory is only the environment's default and no server uses it.
fn ports_of(dir: &Path) -> Result<BTreeMap<Port, u16>, Failure> {
    match data_dir::recorded_ports(dir).filter(|_| data_dir::is_in_use(dir)) {
        Some(ports) => Ok(ports.0),
        None if std::env::var_os("MINI_DIR").is_some_and(|it| it == dir) => Ok(BTreeMap::new()),
        None => {
            Err(format!("no mini is running on {}; start one with that -dir", dir.display()).into())
        }
    }
}

fn exported_s3() -> Option<(String, u16)> {
    let origin: Origin = std::env::var("MINI_S3_URL").ok()?.parse().ok()?;
    let (host, port) = origin.authority.rsplit_once(':')?;
    Some((host.to_owned(), port.parse().ok()?))
}

fn status(url: &str) -> Option<Status> {
    let request =
        agent().get(format!("{url}/status")).config().timeout_global(Some(STATUS_TIMEOUT)).build();
    request.call().ok()?.body_mut().read_json().ok()
}

/// An HTTP client that ignores proxy variables, and hands back replies of any status.
pub(super) fn agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .max_redirects(0)
        .build()
        .into()
}
