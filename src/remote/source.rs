//! Where a mount leads: `s3://bucket/prefix?profile=NAME&endpoint-url=URL`.

use std::str::FromStr;

use mini_s3client::Settings;

const OPTIONS: [&str; 5] = ["profile", "endpoint-url", "region", "no-sign-request", "offline"];

#[derive(Clone)]
pub struct Source {
    pub(crate) bucket: String,
    /// Empty, or with a final slash.
    pub(crate) prefix: String,
    pub(crate) settings: Settings,
    /// While the far side is out of reach, a table's last version seen stands for its latest.
    pub(crate) goes_offline: bool,
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_s3 = |(scheme, _): &(&str, &str)| {
            ["s3", "s3a"].iter().any(|it| it.eq_ignore_ascii_case(scheme))
        };
        let (_, rest) = text.split_once("://").filter(is_s3).ok_or(
            "the only URLs that can be mounted are s3://bucket/prefix; for a service other than \
             AWS, add ?endpoint-url=URL",
        )?;
        let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (bucket, path) = place.split_once('/').unwrap_or((place, ""));
        if bucket.is_empty()
            || !bucket.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
        {
            return Err("s3:// must be followed by a bucket's name; give a service's address as \
                        ?endpoint-url=URL, and its keys in a profile, as ?profile=NAME"
                .to_owned());
        }
        let path = path.trim_matches('/');
        if let Some(table) = path.rsplit('/').next().filter(|it| it.ends_with(".lance")) {
            let above = format!("s3://{bucket}/{}", &path[..path.len() - table.len()]);
            return Err(format!("that is one Lance table; mount {above}, which holds it"));
        }
        let (mut settings, mut goes_offline) = (Settings::default(), false);
        for (name, value) in form_urlencoded::parse(options.as_bytes()) {
            let given = || match value.trim() {
                "" => Err(format!("the option {name} needs a value")),
                value => Ok(Some(value.to_owned())),
            };
            let is_on = || match &*value {
                "" => Ok(true),
                value => value.parse().map_err(|_| format!("{name} is true or false")),
            };
            match &*name.replace('_', "-") {
                "profile" => settings.profile = given()?,
                "endpoint-url" | "endpoint" => settings.endpoint = given()?,
                "region" => settings.region = given()?,
                "no-sign-request" => settings.is_unsigned = is_on()?,
                "offline" => goes_offline = is_on()?,
                _ => return Err(format!("its options are {}, not {name:?}", OPTIONS.join(", "))),
            }
        }
        let is_url = |it: &String| {
            ["http://", "https://"].iter().any(|scheme| it.starts_with(scheme)) && !it.contains('@')
        };
        if !settings.endpoint.as_ref().is_none_or(is_url) {
            return Err("the endpoint must be a URL such as http://localhost:9000".to_owned());
        }
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        Ok(Self { bucket: bucket.to_owned(), prefix, settings, goes_offline })
    }
}

impl Source {
    pub(crate) fn url(&self) -> String {
        format!("s3://{}/{}", self.bucket, self.prefix).trim_end_matches('/').to_owned()
    }

    /// The service, as far as that can be told without keys, which may be out of reach.
    pub(crate) fn service(&self) -> String {
        let first = |given: &Option<String>, names: &[&str]| {
            let set = names.iter().filter_map(|it| std::env::var(it).ok());
            given.clone().into_iter().chain(set).find(|it| !it.is_empty())
        };
        let Settings { endpoint, profile, .. } = &self.settings;
        first(endpoint, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"])
            .map(|it| it.trim_end_matches('/').to_owned())
            .or_else(|| first(profile, &["AWS_PROFILE"]))
            .unwrap_or_default()
    }
}

/// A service, or a proxy before it, may resolve these, and so leave the mount's prefix.
pub(crate) fn has_dot_segment(path: &str) -> bool {
    path.split(['/', '\\']).any(|it| matches!(it, "." | ".."))
}

/// The client's advice names the flags of `mini import`, which a mount has as options.
pub(crate) fn with_options(advice: &str) -> String {
    let respell = |text: String, it: &&str| text.replace(&format!(" -{it}"), &format!(" ?{it}"));
    OPTIONS.iter().fold(advice.to_owned(), respell)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(mini_util::testing::seeded(256))]

        #[test]
        fn a_url_keeps_its_prefix_and_its_options(
            path in "[a-z é%+]{1,9}(/[a-z =]{1,9}){0,2}",
            slash in "/?",
            profile in "[a-z&=+é]{1,9}",
        ) {
            let option: String = form_urlencoded::byte_serialize(profile.as_bytes()).collect();
            let source: Source = format!("s3://lake/{path}{slash}?profile={option}").parse().unwrap();
            prop_assert_eq!(source.url(), format!("s3://lake/{path}"));
            prop_assert_eq!(source.prefix, format!("{path}/"));
            prop_assert_eq!(source.settings.profile, Some(profile));
        }

        #[test]
        fn any_text_is_a_source_or_a_message(text in "(s3://)?\\PC{0,30}") {
            prop_assert!(text.parse::<Source>().map_or_else(|it| !it.is_empty(), |it| !it.bucket.is_empty()));
        }
    }
}
