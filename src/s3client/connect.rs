//! Finds a bucket's service, its region and the keys for it.

use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::interceptors::InterceptorContext;
use aws_sdk_s3::config::retry::{ClassifyRetry, RetryAction, RetryPartition, TokenBucket};
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    ProvideCredentials, ResponseChecksumValidation, StalledStreamProtectionConfig,
};
use aws_types::service_config::ServiceConfigKey;

use crate::error::{Access, Error, Result, causes};
use crate::transport::{CONNECT_TIMEOUT, PATIENCE, Transport};

/// AWS answers here for a bucket of any region, if only to name the right one.
const DEFAULT_REGION: &str = "us-east-1";
/// The SDK's 3 are too few for thousands of requests. `AWS_MAX_ATTEMPTS` overrules it.
const ATTEMPTS: u32 = 8;
pub(crate) const FIRST_BACKOFF: Duration = Duration::from_millis(100);
pub(crate) const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// The wait for a write's reply includes its upload, beside others on what may be a slow line.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// What overrules the `AWS_*` variables and the files under `~/.aws`.
#[derive(Clone, Default)]
pub struct Settings {
    pub profile: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Use no keys, as for a public bucket.
    pub is_unsigned: bool,
}

#[derive(Clone)]
pub struct Bucket {
    pub(crate) reads: Client,
    pub(crate) writes: Client,
    pub(crate) access: Access,
    pub(crate) attempts: u32,
    access_key: Option<String>,
}

impl Bucket {
    /// Gets the keys, and asks nothing of the bucket's service yet.
    pub async fn new(name: &str, settings: &Settings) -> Result<Self> {
        let shared = load(settings).await?;
        let keys = keys_of(settings);
        let access_key = match shared.credentials_provider() {
            None => None,
            Some(provider) => {
                let found = provider.provide_credentials().await.map_err(|error| {
                    Error::other(format!(
                        "cannot get {keys} for s3://{name}: {}. Name a profile with -profile, or \
                         set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; a public bucket takes \
                         -no-sign-request",
                        causes(&error)
                    ))
                })?;
                Some(found.access_key_id().to_owned())
            }
        };
        let endpoint = endpoint_of(settings, &shared)?;
        let mut retries = shared.retry_config().cloned().unwrap_or_else(RetryConfig::standard);
        if variable("AWS_MAX_ATTEMPTS").is_none() {
            retries = retries.with_max_attempts(ATTEMPTS);
        }
        let attempts = retries.max_attempts();
        // The SDK's quota of retries is for a few requests at once, not hundreds.
        let quota = RetryPartition::custom(name.to_owned()).token_bucket(TokenBucket::unlimited());
        let mut config = aws_sdk_s3::config::Builder::from(&shared)
            .force_path_style(endpoint.as_ref().is_some_and(|it| !it.contains(".amazonaws.com")))
            .retry_config(retries.with_initial_backoff(FIRST_BACKOFF).with_max_backoff(MAX_BACKOFF))
            .retry_partition(quota.build())
            .retry_classifier(Contention)
            // Some services send a whole object's checksum with a range of it.
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            .stalled_stream_protection(
                StalledStreamProtectionConfig::enabled().grace_period(PATIENCE).build(),
            );
        config.set_endpoint_url(endpoint.clone());
        let client = |wait| {
            let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT);
            Client::from_conf(
                config.clone().timeout_config(timeouts.read_timeout(wait).build()).build(),
            )
        };
        let region = shared.region().map(Region::to_string).unwrap_or_default();
        Ok(Self {
            reads: client(PATIENCE),
            writes: client(WRITE_TIMEOUT),
            access: Access { bucket: name.to_owned(), endpoint, region, keys },
            attempts,
            access_key,
        })
    }

    /// The same bucket, asked for in another region. See [`crate::Kind::Region`].
    pub fn in_region(&self, region: String) -> Self {
        let moved = |client: &Client| {
            let config = client.config().to_builder().region(Region::new(region.clone()));
            Client::from_conf(config.build())
        };
        let (reads, writes) = (moved(&self.reads), moved(&self.writes));
        Self { reads, writes, access: Access { region, ..self.access.clone() }, ..self.clone() }
    }

    /// Another bucket of the same service and region, with the same keys.
    pub fn sibling(&self, name: &str) -> Self {
        Self { access: Access { bucket: name.to_owned(), ..self.access.clone() }, ..self.clone() }
    }

    pub fn name(&self) -> &str {
        &self.access.bucket
    }

    /// `None` for AWS.
    pub fn endpoint(&self) -> Option<&str> {
        self.access.endpoint.as_deref()
    }

    /// The public half of the keys.
    pub fn access_key(&self) -> Option<&str> {
        self.access_key.as_deref()
    }

    /// Where it is, and which keys are used.
    pub fn describe(&self) -> String {
        format!("s3://{} at {}, with {}", self.name(), self.access.service(), self.access.keys)
    }
}

async fn load(settings: &Settings) -> Result<SdkConfig> {
    let http = Transport::from_env()?.for_sdk();
    let mut from_profile = ProfileFileRegionProvider::builder();
    if let Some(name) = &settings.profile {
        from_profile = from_profile.profile_name(name);
    }
    // The SDK would go on to ask EC2's metadata service, which costs a laptop seconds.
    let region = RegionProviderChain::first_try(settings.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(from_profile.build())
        .or_else(DEFAULT_REGION);
    let region = region.region().await;
    let loader = aws_config::defaults(BehaviorVersion::latest());
    let mut loader = loader.http_client(http.clone()).region(region.clone());
    if let Some(name) = &settings.profile {
        // As in AWS's command line, a profile that is named comes before keys in variables.
        let config = ProviderConfig::without_region().with_http_client(http).with_region(region);
        let keys = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name);
        loader = loader.profile_name(name).credentials_provider(keys.build());
    }
    Ok(if settings.is_unsigned { loader.no_credentials() } else { loader }.load().await)
}

fn keys_of(settings: &Settings) -> String {
    match (&settings.profile, variable("AWS_ACCESS_KEY_ID"), variable("AWS_PROFILE")) {
        _ if settings.is_unsigned => "no keys".to_owned(),
        (None, Some(_), _) => "the keys in AWS_ACCESS_KEY_ID".to_owned(),
        (None, None, None) => "AWS's default keys".to_owned(),
        (Some(name), ..) => format!("the keys of the profile {name:?}"),
        (_, _, Some(name)) => format!("the keys of the profile {name:?}"),
    }
}

fn endpoint_of(settings: &Settings, shared: &SdkConfig) -> Result<Option<String>> {
    let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL");
    let key = key.profile("endpoint_url").build().ok();
    let configured = key.and_then(|key| shared.service_config()?.load_config(key));
    // The last is Lance's name for it. Without it, keys for another service would go to AWS.
    let found = [settings.endpoint.clone(), configured, variable("AWS_ENDPOINT")];
    let Some(url) = found.into_iter().flatten().find(|it| !it.is_empty()) else { return Ok(None) };
    match url.parse::<http::Uri>() {
        Ok(it) if matches!(it.scheme_str(), Some("http" | "https")) && !url.contains('@') => {
            Ok(Some(url.trim_end_matches('/').to_owned()))
        }
        _ => Err(Error::other(
            "the endpoint must be a URL such as https://s3.example.com or http://localhost:9000"
                .to_owned(),
        )),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

/// S3 answers 409 to a conditional write that overlaps another, and some services throttle with 429.
#[derive(Debug)]
struct Contention;

impl ClassifyRetry for Contention {
    fn classify_retry(&self, context: &InterceptorContext) -> RetryAction {
        match context.response().map(|it| it.status().as_u16()) {
            Some(409 | 429) => RetryAction::throttling_error(),
            _ => RetryAction::NoActionIndicated,
        }
    }

    fn name(&self) -> &'static str {
        "contention"
    }
}
