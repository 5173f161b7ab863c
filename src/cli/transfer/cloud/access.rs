//! Keeps the far side's settings and the server's apart, though both come in `AWS_*` variables.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::error::Result;
use super::run::Run;
use crate::cli::admin_api::{AdminApi, api_key};
use crate::cli::go_flags::Switch;
use crate::cli::output::Failure;
use crate::cli::remote::Remote;
use crate::cli::variables::variable;
use mini_auth::{REGION, is_made_by_mini};
use mini_http::Origin;
use mini_s3client::{Bucket, Error, Kind, Object, Settings};

const ENDPOINTS: [&str; 4] =
    ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT"];
const KEYS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
const REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
const FIRST_OBJECTS: usize = 100;
const PASSWORD: &str = "WEED_ADMIN_PASSWORD";

#[derive(Clone, clap::Args)]
pub(super) struct Access {
    /// s3://: the profile in ~/.aws with its keys [default: as the AWS tools choose]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// s3://: the service, if it is not AWS [default: AWS_ENDPOINT_URL, or the profile's]
    #[arg(long, alias = "endpoint", value_name = "URL")]
    endpoint_url: Option<String>,
    /// s3://: the bucket's region [default: AWS_REGION, or the profile's, or found out]
    #[arg(long, value_name = "REGION")]
    region: Option<String>,
    /// s3://: use no keys, as for a public bucket
    #[arg(long, switch())]
    no_sign_request: Option<bool>,
}

impl Access {
    pub(super) fn is_given(&self) -> bool {
        let Self { profile, endpoint_url, region, no_sign_request } = self;
        profile.is_some() || endpoint_url.is_some() || region.is_some() || no_sign_request.is_some()
    }

    /// Logs in to the server with nothing that is the far side's. If variables that point at the
    /// server are set, the command first starts again without them: the AWS SDK, and the programs
    /// that it runs for keys, read the process's own.
    pub(super) fn log_in(&self, server: &Remote) -> Result<AdminApi, Failure> {
        let is_ours = |name: &&str| variable(name).is_some_and(|url| leads_to(server, &url));
        let mut ours: Vec<_> = ENDPOINTS.into_iter().filter(is_ours).collect();
        let has_our_endpoint = !ours.is_empty();
        let lacks_login = !server.is_open && variable(PASSWORD).is_none();
        let has_other_keys = self.profile.is_some() || self.no_sign_request == Some(true);
        let has_our_keys = match variable(KEYS[0]) {
            None => false,
            Some(key) if has_our_endpoint => !server.is_open || is_made_by_mini(&key),
            Some(_) if lacks_login && !has_other_keys => {
                return Err(format!(
                    "the server needs a login, and AWS_ACCESS_KEY_ID could be its keys or the other \
                     side's. Name the other side's with -profile, or give the server's as \
                     WEED_ADMIN_USER and {PASSWORD}"
                )
                .into());
            }
            Some(_) => lacks_login,
        };
        let is_usual =
            |name: &&str| has_our_endpoint && variable(name).is_some_and(|it| it == REGION);
        ours.extend(REGIONS.into_iter().filter(is_usual));
        ours.extend(KEYS.into_iter().filter(|name| has_our_keys && variable(name).is_some()));
        if ours.is_empty() {
            return AdminApi::without_keys(server);
        }
        let _ = writeln!(
            std::io::stderr(),
            "note: these variables are this mini's, and are not used for s3://: {}",
            ours.join(", ")
        );
        let mut again = Command::new(std::env::current_exe()?);
        again.args(std::env::args_os().skip(1));
        ours.iter().for_each(|name| _ = again.env_remove(name));
        let keys = api_key().filter(|_| has_our_keys && lacks_login);
        if let Some((user, password)) = keys.as_ref().and_then(|it| it.split_once(':')) {
            again.env("WEED_ADMIN_USER", user).env(PASSWORD, password);
        }
        Err(format!("cannot start again without them: {}", again.exec()).into())
    }

    /// `prefix` is where the keys are expected to have rights. Returns the first objects there too.
    pub(super) async fn connect(
        &self,
        run: &Run,
        bucket: &str,
        prefix: &str,
    ) -> Result<(Bucket, Vec<Object>)> {
        let settings = Settings {
            profile: self.profile.clone(),
            endpoint: self.endpoint_url.clone(),
            region: self.region.clone(),
            is_unsigned: self.no_sign_request == Some(true),
        };
        let mut bucket = Bucket::new(bucket, &settings).await?;
        let is_ours =
            |key| is_made_by_mini(key) || variable("WEED_ADMIN_USER").is_some_and(|it| it == key);
        if bucket.endpoint().is_none() && bucket.access_key().is_some_and(is_ours) {
            return Err(format!(
                "{}: those keys are a mini's, and were not sent; choose others with -profile",
                bucket.describe()
            )
            .into());
        }
        // Only an answer tells the region. A missing right to list may not matter.
        let mut first = bucket.list(prefix, FIRST_OBJECTS).await;
        if let Err(Error { kind: Kind::Region(actual), .. }) = &first
            && self.region.is_none()
        {
            bucket = bucket.in_region(actual.clone());
            first = bucket.list(prefix, FIRST_OBJECTS).await;
        }
        let first = first.or_else(|it| (it.kind == Kind::Denied).then(Vec::new).ok_or(it))?;
        run.meter.note(&format!("using {}", bucket.describe()));
        Ok((bucket, first))
    }
}

fn leads_to(server: &Remote, url: &str) -> bool {
    let address = |url: &str| {
        let origin: Origin = url.trim_end_matches('/').parse().ok()?;
        let (host, port) = origin.authority.rsplit_once(':')?;
        let is_local = matches!(host, "localhost" | "127.0.0.1" | "[::1]");
        Some((if is_local { "" } else { host }.to_owned(), port.to_owned()))
    };
    address(url)
        .is_some_and(|it| server.urls.values().any(|own| address(own).as_ref() == Some(&it)))
}
