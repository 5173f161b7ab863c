//! How a server is set up, after the command line has been checked.

use std::collections::BTreeMap;
use std::str::FromStr;

use mini_api_admin::Login;
use mini_auth::Vending;
use mini_catalog::Format;
use mini_http::simulation::{Latency, Spec};
use mini_http::usage::Prices;
use mini_http::{Port, Site};
use mini_maintenance as maintenance;
use mini_remote::Source;
use mini_store::data_dir::DataDir;
use mini_store::{BucketName, Folder, TrashLimits};

pub(crate) struct Settings {
    pub(crate) dir: DataDir,
    pub(crate) site: Site,
    /// The APIs that are on.
    pub(crate) ports: BTreeMap<Port, PortChoice>,
    /// A second port of the Lance catalog, for SQL. `Auto` is the next one, if that is free. Once
    /// the ports are bound, it is a number or `Off`.
    pub(crate) sql_port: PortChoice,
    /// The buckets to create at start-up.
    pub(crate) buckets: Vec<(BucketName, Option<Format>)>,
    /// Once the ports are bound, with a stand-in for each of `remotes`.
    pub(crate) folders: Vec<Folder>,
    pub(crate) remotes: Vec<(BucketName, Source)>,
    /// In bytes.
    pub(crate) mount_cache: u64,
    pub(crate) fsync: bool,
    pub(crate) trash: TrashLimits,
    pub(crate) lance_suffix: bool,
    pub(crate) vends_lance_defaults: bool,
    pub(crate) vending: Vending,
    pub(crate) creates_buckets: bool,
    pub(crate) admin: Login,
    pub(crate) has_admin_pages: bool,
    pub(crate) maintenance: maintenance::Settings,
    pub(crate) latency: Option<Latency>,
    pub(crate) latency_seed: Option<u64>,
    /// Each with where it was written.
    pub(crate) faults: Vec<(String, Spec)>,
    pub(crate) prices: Prices,
    /// In bytes. The default build has no use for it.
    pub(crate) engine_memory: u64,
}

/// In the order in which they are bound, so that a free choice takes no other API's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PortChoice {
    Off,
    Number(u16),
    /// Any free port if that one is taken.
    Preferably(u16),
    Auto,
}

impl FromStr for PortChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(0) => Ok(Self::Off),
            Ok(number) => Ok(Self::Number(number)),
            Err(_) if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            Err(_) => Err("give a number up to 65535, 0 to turn the API off, or auto"),
        }
    }
}
