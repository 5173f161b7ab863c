//! The server's flags, and their check.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};

use super::address::{Address, every_address};
use super::go_flags::Switch;
use super::output::Failure;
use super::{bucket_list, engine_memory, fault, folders, maintain, minio};
use crate::server::settings::{PortChoice, Settings};
use mini_api_admin::Login;
use mini_auth::{Identities, MAX_LIFETIME, Vending};
use mini_http::simulation::Latency;
use mini_http::tls::Tls;
use mini_http::usage::Prices;
use mini_http::{Origin, Port, Ports, Site, container};
use mini_maintenance::parse_duration;
use mini_store::TrashLimits;
use mini_store::data_dir::DataDir;

const DEFAULT_KEY_LIFETIME: Duration = Duration::from_secs(3600);
const DEFAULT_MOUNT_CACHE: u64 = 10 << 30;

#[derive(Args)]
pub(super) struct ServerFlags {
    /// Table buckets to create: name[:FORMAT],... where FORMAT is LANCE or ICEBERG, the default
    #[arg(long = "tableBucket", env = "S3_TABLE_BUCKET", value_name = "LIST", action = ArgAction::Append)]
    table_buckets: Vec<String>,
    /// Plain buckets to create: name,...
    #[arg(long = "bucket", env = "S3_BUCKET", value_name = "LIST", action = ArgAction::Append)]
    buckets: Vec<String>,
    /// Folders and prefixes to serve where they lie: bucket=DIR,bucket=s3://URL,... They are read-only, unless DIR ends in :rw
    #[arg(long = "mount", env = "MINI_MOUNT", value_name = "LIST", action = ArgAction::Append)]
    mounts: Vec<String>,
    /// Space for what has been read through s3:// mounts [default: 10GiB]
    #[arg(long = "mount.cache", env = "MINI_MOUNT_CACHE", value_name = "SIZE", value_parser = size_with_unit)]
    mount_cache: Option<u64>,
    #[command(flatten)]
    pub(super) address: Address,
    /// Run on a temporary directory that is removed at exit
    #[arg(long, env = "MINI_EPHEMERAL", switch())]
    pub(super) ephemeral: Option<bool>,
    /// Sync each write to disk before answering, so that it survives power loss
    #[arg(long, env = "MINI_FSYNC", switch())]
    fsync: Option<bool>,
    /// Space for dropped tables, which `mini trash restore` brings back; 0 makes every drop final [default: a quarter of the disk]
    #[arg(long = "trash.size", env = "MINI_TRASH_SIZE", value_name = "SIZE", value_parser = size_with_unit)]
    trash_bytes: Option<u64>,
    /// How long a dropped table can be brought back [default: 24h]
    #[arg(long = "trash.retain", env = "MINI_TRASH_RETAIN", value_name = "DURATION", value_parser = parse_duration)]
    trash_retain: Option<Duration>,
    /// A certificate in PEM, for TLS on every port; `mini cert` makes one
    #[arg(long = "s3.cert.file", env = "MINI_S3_CERT_FILE", value_name = "FILE")]
    certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long = "s3.key.file", env = "MINI_S3_KEY_FILE", value_name = "FILE")]
    key: Option<PathBuf>,
    /// Let an admin's upload create its bucket if that is missing
    #[arg(long = "s3.autoCreateBucket", env = "MINI_S3_AUTO_CREATE_BUCKET", switch())]
    creates_buckets: Option<bool>,
    /// A second port for Flight SQL, which the Lance catalog's port serves too; 0 for none [default: the catalog's plus one, if that is free]
    #[arg(long = "sql.port", env = "MINI_SQL_PORT", value_name = "PORT")]
    sql_port: Option<PortChoice>,
    /// The S3 endpoint to vend, for a server behind a proxy
    #[arg(long = "s3.externalUrl", env = "S3_EXTERNAL_URL", value_name = "URL")]
    external_url: Option<Origin>,
    /// Domains under which <bucket>.<domain> names a bucket
    #[arg(long = "s3.domainName", env = "MINI_S3_DOMAIN_NAME", value_name = "LIST")]
    domains: Option<String>,
    /// Put new Lance tables in <table>.lance, which DuckDB's bare FROM looks for
    #[arg(long = "s3.lance.suffix", env = "MINI_S3_LANCE_SUFFIX", switch())]
    lance_suffix: Option<bool>,
    /// Vend the Lance options that a client would otherwise take from its own AWS variables [default: true]
    #[arg(long = "s3.lance.vendDefaults", env = "MINI_S3_LANCE_VEND_DEFAULTS", switch())]
    lance_defaults: Option<bool>,
    /// A JSON file of identities, in SeaweedFS's format
    #[arg(long = "s3.config", env = "MINI_S3_CONFIG", value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Make an admin of AWS_ACCESS_KEY_ID; false leaves those keys to s3:// mounts [default: true]
    #[arg(long = "s3.adminFromEnv", env = "MINI_S3_ADMIN_FROM_ENV", switch())]
    pub(super) admin_from_env: Option<bool>,
    /// Vend keys with a table's location [default: true]
    #[arg(long = "s3.vendCredentials", env = "MINI_S3_VEND_CREDENTIALS", switch())]
    vend_credentials: Option<bool>,
    /// How long vended keys last, in both catalogs; also scopes them in open mode [default: 3600]
    #[arg(long = "s3.iceberg.credentialDurationSeconds", env = "MINI_S3_ICEBERG_CREDENTIAL_DURATION_SECONDS", value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=MAX_LIFETIME.as_secs()))]
    key_seconds: Option<u64>,
    /// Any role; scopes vended keys in open mode
    #[arg(
        long = "s3.iceberg.credentialRole",
        env = "MINI_S3_ICEBERG_CREDENTIAL_ROLE",
        value_name = "ARN"
    )]
    role: Option<String>,
    /// Origins whose web pages may call S3 and the catalogs
    #[arg(long = "s3.allowedOrigins", env = "MINI_S3_ALLOWED_ORIGINS", value_name = "LIST")]
    allowed_origins: Option<String>,
    /// More host names by which the server may be reached
    #[arg(long = "allowedHosts", env = "MINI_ALLOWED_HOSTS", value_name = "LIST")]
    allowed_hosts: Option<String>,
    /// The name to log in to the admin page with
    #[arg(
        long = "admin.user",
        env = "WEED_ADMIN_USER",
        value_name = "NAME",
        default_value = "admin"
    )]
    admin_user: String,
    /// The password to log in to the admin page with
    #[arg(long = "admin.password", env = "WEED_ADMIN_PASSWORD", value_name = "PASSWORD")]
    admin_password: Option<String>,
    /// Serve the admin's pages; false leaves its API and metrics [default: true]
    #[arg(long = "admin.ui", env = "MINI_ADMIN_UI", switch())]
    admin_ui: Option<bool>,
    #[command(flatten)]
    maintenance: maintain::PolicyFlags,
    /// The memory that queries, writes and maintenance share, such as 512MiB [default: 2GiB, or half of a container's limit]
    #[arg(long = "engine.memory", env = "MINI_ENGINE_MEMORY", value_name = "SIZE", value_parser = engine_memory::parse)]
    engine_memory: Option<u64>,
    /// Make requests wait as in the cloud: s3, s3-express, or a time such as 80ms
    #[arg(long, env = "MINI_LATENCY", value_name = "LATENCY")]
    latency: Option<Latency>,

    /// Makes the waits of s3 and s3-express repeatable [default: random]
    #[arg(long = "latency.seed", env = "MINI_LATENCY_SEED", value_name = "N")]
    latency_seed: Option<u64>,

    /// A file of fault rules, each line with the flags of a `mini fault add`
    #[arg(long, env = "MINI_FAULTS", value_name = "FILE")]
    faults: Option<PathBuf>,

    /// The prices for `mini usage`: s3, s3-express, or dollars as in get=0.0004,put=0.005 [default: s3]
    #[arg(long = "usage.prices", env = "MINI_USAGE_PRICES", value_name = "LIST")]
    prices: Option<Prices>,

    /// Log every request, not only the refused ones
    #[arg(long = "v", alias = "verbose", env = "MINI_VERBOSE", switch_read_by(verbosity))]
    pub(super) verbose: Option<bool>,
    /// Accepted for SeaweedFS's command lines; false is the same as -s3.port=0
    #[arg(long = "s3", id = "s3-on", env = "MINI_S3", switch())]
    s3_on: Option<bool>,
    /// MinIO's command line has other defaults.
    #[arg(skip)]
    pub(super) form: Option<minio::Form>,
}

impl ServerFlags {
    /// `unset` is the choice for a port that no flag names.
    pub(super) fn settings(
        &self,
        dir: PathBuf,
        identities: &Identities,
        unset: fn(Port) -> PortChoice,
    ) -> Result<Settings, Failure> {
        let choice = |port| match port {
            Port::S3 | Port::Https if self.s3_on == Some(false) => PortChoice::Off,
            Port::Https => self.address.port(port).unwrap_or(PortChoice::Off),
            _ => self.address.port(port).unwrap_or_else(|| unset(port)),
        };
        let mut ports: std::collections::BTreeMap<_, _> =
            Port::ALL.into_iter().chain([Port::Https]).map(|port| (port, choice(port))).collect();
        ports.retain(|_, choice| *choice != PortChoice::Off);
        if ports.is_empty() {
            return Err(
                "every port is 0, so there is nothing to serve; turn at least one API on".into()
            );
        }
        let tls = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => Some(Tls::from_files(certificate, key)?),
            (None, None) if !ports.contains_key(&Port::Https) => None,
            _ => {
                return Err(
                    "TLS needs both -s3.cert.file and -s3.key.file; `mini cert` makes them".into(),
                );
            }
        };

        let mut buckets =
            bucket_list::parse(&self.buckets.join(","), &self.table_buckets.join(","))?;
        buckets.retain(|(name, format)| {
            match format.map(|format| (format, Port::of_catalog(format))) {
                Some((format, port)) if !ports.contains_key(&port) => {
                    tracing::warn!(
                        "skipping the {format} bucket {name}, because {}=0 turns its catalog off",
                        port.flag()
                    );
                    false
                }
                _ => true,
            }
        });

        folders::require_path("-dir", &dir)?;
        let mounts = folders::parse(&self.mounts, &dir)?;
        buckets.retain(|(name, format)| format.is_some() || !mounts.has(name));
        let asks_for_scope =
            self.key_seconds.is_some() || self.role.as_ref().is_some_and(|role| !role.is_empty());
        let vending = match self.vend_credentials {
            Some(false) => Vending::Nothing,
            _ if identities.is_empty() && !asks_for_scope => Vending::Placeholders,
            _ => {
                Vending::Scoped(self.key_seconds.map_or(DEFAULT_KEY_LIFETIME, Duration::from_secs))
            }
        };
        let list = |text: &Option<String>| {
            let items = bucket_list::items(text.as_deref().unwrap_or_default());
            items.map(|item| item.trim_end_matches('/').to_ascii_lowercase()).collect()
        };
        let has_known_keys = identities.has_secret(minio::DEFAULT_KEY);
        let is_unguarded = has_known_keys || identities.lets_anyone_write();
        // MinIO listens on every address and lets any page in, which only secret keys make safe.
        let is_minio = self.form.is_some();
        let bind = match self.address.bind {
            None if is_minio && (!is_unguarded || container::is_main_program()) => every_address(),
            _ => self.address.bind(),
        };
        let admin_bind = self.form.as_ref().and_then(|it| it.console_bind.clone());
        let is_exposed = bind.iter().chain(admin_bind.iter().flatten()).any(|it| !it.is_loopback());
        if let Some((name, _)) = mounts.remotes.first().filter(|_| is_unguarded && is_exposed) {
            return Err(format!(
                "anyone who can reach this server could read the far side of the mount {name}, as it \
                 listens beyond this machine and asks for no secret keys; give it identities with \
                 -s3.config, or listen on -ip.bind=127.0.0.1"
            )
            .into());
        }
        let origins = (self.allowed_origins.clone())
            .or_else(|| (is_minio && !is_unguarded).then(|| "*".to_owned()));
        Ok(Settings {
            dir: DataDir::at(&dir),
            site: Site {
                bind,
                admin_bind,
                ports: Ports::default(),
                external_url: self.external_url.clone(),
                domains: list(&self.domains),
                allowed_hosts: list(&self.allowed_hosts),
                cluster_names: container::cluster_names(),
                allowed_origins: list(&origins),
                allows_nearby_origins: is_minio && origins.is_none(),
                has_known_keys,
                is_unguarded,
                tls,
            },
            ports,
            sql_port: self.sql_port.unwrap_or(PortChoice::Auto),
            buckets,
            folders: mounts.folders,
            remotes: mounts.remotes,
            mount_cache: self.mount_cache.unwrap_or(DEFAULT_MOUNT_CACHE),
            fsync: self.fsync == Some(true),
            trash: TrashLimits {
                bytes: self.trash_bytes,
                retain: self.trash_retain.unwrap_or(TrashLimits::default().retain),
            },
            lance_suffix: self.lance_suffix == Some(true),
            vends_lance_defaults: self.lance_defaults != Some(false),
            vending,
            creates_buckets: self.creates_buckets == Some(true),
            has_admin_pages: self.admin_ui != Some(false),
            admin: Login {
                user: self.admin_user.clone(),
                password: self
                    .admin_password
                    .as_deref()
                    .filter(|it| !it.is_empty())
                    .map(Into::into),
            },
            maintenance: self.maintenance.settings()?,
            latency: self.latency.filter(|it| *it != Latency::Off),
            latency_seed: self.latency_seed,
            faults: self.faults.as_deref().map(fault::rules_in).transpose()?.unwrap_or_default(),
            prices: self.prices.unwrap_or(Prices::STANDARD),
            engine_memory: self.engine_memory.unwrap_or_else(engine_memory::unless_given),
        })
    }
}

/// A bare `10` was not meant as bytes, and would leave room for nothing.
fn size_with_unit(text: &str) -> Result<u64, &'static str> {
    let has_unit = text.contains(char::is_alphabetic);
    engine_memory::size(text)
        .filter(|bytes| has_unit || *bytes == 0)
        .ok_or("give a size with its unit, such as 10GiB or 500MB, or 0")
}

/// SeaweedFS's `-v` takes a level.
fn verbosity(text: &str) -> Result<bool, &'static str> {
    text.parse()
        .or_else(|_| text.parse::<u8>().map(|level| level > 0))
        .map_err(|_| "give true, false or a level")
}
