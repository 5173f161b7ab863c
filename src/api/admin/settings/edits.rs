//! What each form does to its setting's document.

use super::policy::{Policy, SPECIAL, Statement};
use super::setting::State;
use super::words;
use super::xml::{self, element};
use crate::arguments::Fields;
use crate::error::{Error, Result};
use mini_catalog::{Rule, Step, When};
use mini_store::MAX_KEY_BYTES;
use mini_util::random;

/// S3's longest retention, and as long as a form's rule may wait.
const MAX_DAYS: u32 = 36_500;

type Edited = Result<Option<String>>;

pub(super) fn versioning(fields: &Fields, _: &State, _: Option<&str>) -> Edited {
    Ok(xml::document("VersioningConfiguration", &[element("Status", fields.get("status"))]))
}

pub(super) fn public(fields: &Fields, state: &State, text: Option<&str>) -> Edited {
    let mut policy = Policy::of(text)?;
    if let Some(at) = to_remove(fields, policy.statements.len())? {
        let unknown = || Error::invalid("this statement does more than that; edit the policy");
        policy.statements.remove(at).opened_prefix(&state.bucket).ok_or_else(unknown)?;
        return Ok(policy.text());
    }
    let prefix = prefix(fields, state)?;
    if prefix.contains(SPECIAL) {
        let advice =
            "a policy gives *, ? and $ a meaning; leave them out, or edit the policy itself";
        return Err(Error::invalid(advice).at("prefix"));
    }
    let mut opened = policy.statements.iter().filter_map(|it| it.opened_prefix(&state.bucket));
    if opened.any(|it| it == prefix) {
        return Err(Error::invalid("the policy has this already").at("prefix"));
    }
    policy.statements.push(Statement::opening(&state.bucket, prefix)?);
    Ok(policy.text())
}

pub(super) fn block(fields: &Fields, _: &State, _: Option<&str>) -> Edited {
    let all = words::BLOCKS.map(|name| element(name, true));
    Ok(xml::document("PublicAccessBlockConfiguration", &all)
        .filter(|_| fields.get("lift").is_empty()))
}

pub(super) fn expiry(fields: &Fields, state: &State, text: Option<&str>) -> Edited {
    let mut rules = xml::elements(text, "Rule");
    if let Some(at) = to_remove(fields, rules.len())? {
        rules.remove(at);
        return Ok(xml::document("LifecycleConfiguration", &rules));
    }
    let (prefix, is_of_old) = (prefix(fields, state)?, fields.get("of") == "old");
    let days = number(fields, "days", MAX_DAYS)?;
    let action = match is_of_old {
        true => xml::document("NoncurrentVersionExpiration", &[element("NoncurrentDays", days)]),
        false => xml::document("Expiration", &[element("Days", days)]),
    };
    // Of two such rules the shorter would win, whichever was meant.
    let twin = state.rules().iter().take(rules.len()).position(|it| is_just(it, prefix, is_of_old));
    let id = twin
        .map_or_else(|| format!("expiry-{}", random::hex(4)), |at| state.rules()[at].id.clone());
    let rule = format!(
        "<Rule>{}<Status>Enabled</Status><Filter>{}</Filter>{}</Rule>",
        element("ID", id),
        element("Prefix", prefix),
        action.unwrap_or_default()
    );
    match twin {
        Some(at) => rules[at] = rule,
        None => rules.push(rule),
    }
    Ok(xml::document("LifecycleConfiguration", &rules))
}

/// Whether the form could have made it, with some number of days.
fn is_just(rule: &Rule, prefix: &str, is_of_old: bool) -> bool {
    let (own, other) = if is_of_old {
        (&rule.noncurrent, &rule.current)
    } else {
        (&rule.current, &rule.noncurrent)
    };
    let filter = &rule.filter;
    matches!(own[..], [Step { when: When::AfterDays(_), class: None, spares: 0, .. }])
        && other.is_empty()
        && rule.is_enabled
        && !rule.removes_lone_markers
        && rule.upload_days.is_none()
        && filter.prefix == prefix
        && filter.tags.is_empty()
        && filter.larger_than.or(filter.smaller_than).is_none()
}

pub(super) fn cors(fields: &Fields, _: &State, text: Option<&str>) -> Edited {
    let mut rules = xml::elements(text, "CORSRule");
    if let Some(at) = to_remove(fields, rules.len())? {
        rules.remove(at);
        return Ok(xml::document("CORSConfiguration", &rules));
    }
    let typed = fields.get("origins").split([',', ' ']).filter(|it| !it.is_empty());
    let origins = typed.map(origin).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
    let advice =
        "give each site's address without a path, such as https://app.example.com, or * for all";
    let origins = origins.ok_or_else(|| Error::invalid(advice).at("origins"))?;
    let methods = ["GET", "HEAD", "PUT", "POST", "DELETE"];
    let methods = if fields.get("may") == "write" { &methods[..] } else { &methods[..2] };
    let parts = (origins.iter().map(|it| element("AllowedOrigin", it)))
        .chain(methods.iter().map(|it| element("AllowedMethod", it)))
        // A script needs the ETag of each part to complete an upload.
        .chain([element("AllowedHeader", "*"), element("ExposeHeader", "ETag")]);
    rules.extend(xml::document("CORSRule", &parts.collect::<Vec<_>>()));
    Ok(xml::document("CORSConfiguration", &rules))
}

/// As a browser would send it.
fn origin(typed: &str) -> Option<String> {
    let origin = typed.trim_end_matches('/').to_lowercase();
    let Some((scheme, host)) = origin.split_once("://") else {
        return Some(origin).filter(|it| it == "*");
    };
    let usual_port = match scheme {
        "http" => ":80",
        "https" => ":443",
        _ => return None,
    };
    let is_host = host.chars().all(|it| it.is_ascii_alphanumeric() || "-_.:*[]".contains(it));
    is_host.then(|| origin.strip_suffix(usual_port).unwrap_or(&origin).to_owned())
}

pub(super) fn retention(fields: &Fields, _: &State, _: Option<&str>) -> Edited {
    let mut parts = vec![element("ObjectLockEnabled", "Enabled")];
    if !fields.get("mode").is_empty() {
        let period = match fields.get("unit") {
            "years" => element("Years", number(fields, "count", MAX_DAYS / 365)?),
            _ => element("Days", number(fields, "count", MAX_DAYS)?),
        };
        let mode = element("Mode", fields.get("mode"));
        parts.push(format!("<Rule><DefaultRetention>{mode}{period}</DefaultRetention></Rule>"));
    }
    Ok(xml::document("ObjectLockConfiguration", &parts))
}

/// The place of the rule whose button was pressed, if one was.
fn to_remove(fields: &Fields, count: usize) -> Result<Option<usize>> {
    let place = |text: &String| text.parse().ok().filter(|at| *at < count);
    let missing = || Error::invalid("there is no such rule; reload the page");
    fields.0.get("remove").map(|it| place(it).ok_or_else(missing)).transpose()
}

/// People also write a folder as `/logs/`, `logs/*` or `s3://bucket/logs/`.
fn prefix<'a>(fields: &'a Fields, state: &State) -> Result<&'a str> {
    let refuse = |advice: &str| Error::invalid(advice).at("prefix");
    let typed = fields.get("prefix").trim();
    let path = match typed.strip_prefix("s3://").map(|it| it.split_once('/').unwrap_or((it, ""))) {
        Some((bucket, path)) if bucket == &*state.bucket => path,
        Some(_) => return Err(refuse("that is in another bucket; give a folder of this one")),
        None => typed,
    };
    let prefix = path.trim_start_matches('/').trim_end_matches('*');
    if prefix.len() > MAX_KEY_BYTES || prefix.contains(|it: char| it == '*' || it.is_control()) {
        return Err(refuse(
            "give how the names begin, such as logs/, in up to 1024 bytes and with no *",
        ));
    }
    Ok(prefix)
}

fn number(fields: &Fields, name: &'static str, most: u32) -> Result<u32> {
    let number = fields.get(name).trim().parse().ok().filter(|it| (1..=most).contains(it));
    number.ok_or_else(|| Error::invalid(format!("give a whole number from 1 to {most}")).at(name))
}
