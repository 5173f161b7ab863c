//! From a policy's text to its statements.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::condition::Condition;
use super::{
    BucketPolicy, Effect, Principal, S3_ARN, Selection, Statement, actions, facts, table_arn,
    user_arn,
};
use crate::core::auth::{ACCOUNT, glob};

/// Whose policy it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Service {
    S3,
    Tables,
}

impl Service {
    /// Refuses a condition key that only the other service's requests have.
    fn check_key(self, key: &str) -> Result<(), String> {
        let others: &[&str] = match self {
            Self::S3 => &["s3tables:", "aws:resourcetag/"],
            Self::Tables => &["s3:"],
        };
        match others.iter().any(|start| key.to_ascii_lowercase().starts_with(start)) {
            true => Err(format!(
                "the condition key {key:?} cannot be evaluated in this kind of policy; leave it out"
            )),
            false => Ok(()),
        }
    }
}

/// AWS's limit.
const MAX_BYTES: usize = 20 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields, expecting = "an object with \"Statement\"")]
struct Document {
    version: Option<String>,
    #[serde(rename = "Id", alias = "ID")]
    _id: Option<String>,
    statement: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields, expecting = "a statement")]
struct Written {
    #[serde(rename = "Sid")]
    _sid: Option<String>,
    effect: Effect,
    principal: Option<Box<RawValue>>,
    not_principal: Option<Box<RawValue>>,
    action: Option<Value>,
    not_action: Option<Value>,
    resource: Option<Value>,
    not_resource: Option<Value>,
    condition: Option<Pairs<Pairs<Value>>>,
}

/// An object with all of its members. A map would drop the first of two with one name, and with it
/// half of a condition.
struct Pairs<T>(Vec<(String, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Pairs<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<T> {
            type Value = Pairs<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs<T>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Pairs)
            }
        }
        deserializer.deserialize_map(Members(PhantomData))
    }
}

impl Serialize for BucketPolicy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

impl TryFrom<String> for BucketPolicy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text, Service::S3)
    }
}

impl BucketPolicy {
    pub(super) fn parse(text: &str, service: Service) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        // AWS does not count white space either.
        if text.len() > 4 * MAX_BYTES
            || text.split_whitespace().map(str::len).sum::<usize>() > MAX_BYTES
        {
            return Err("a policy must fit in 20 KiB; use wildcards".to_owned());
        }
        let document: Document = serde_json::from_str(&text).map_err(|it| it.to_string())?;
        let has_variables = match document.version.as_deref() {
            Some("2012-10-17") => true,
            Some("2008-10-17") | None => false,
            Some(other) => return Err(format!("{other:?} is not a Version; use 2012-10-17")),
        };
        let written: Vec<&RawValue> = match document.statement.get() {
            many if many.starts_with('[') => {
                serde_json::from_str(many).map_err(|it| it.to_string())?
            }
            _ => vec![&document.statement],
        };
        if written.is_empty() {
            return Err("a policy needs a statement; to have none, delete the policy".to_owned());
        }
        let numbered = |(n, it): (usize, &RawValue)| {
            statement(it, has_variables, service).map_err(|cause| format!("statement {n}: {cause}"))
        };
        let statements = (1..).zip(written).map(numbered).collect::<Result<_, _>>()?;
        Ok(Self { text, statements })
    }

    /// Refuses a statement that could never apply in `bucket`, which is a mistake and not a rule.
    pub(crate) fn check_for(&self, bucket: &str) -> Result<(), String> {
        let is_bucket = |it: &String| glob::matches(it, bucket);
        let is_inside = |it: &String| glob::matches_some_under(it, &format!("{bucket}/"));
        for (n, Statement { actions, resources, .. }) in (1..).zip(&self.statements) {
            if let Some(other) = resources.listed.iter().find(|it| !is_bucket(it) && !is_inside(it))
            {
                return Err(format!(
                    "statement {n}: the resource {other:?} is not in this bucket; begin it with {S3_ARN}{bucket}"
                ));
            }
            let applies = |action: &String| {
                actions::is_on_buckets(action) && resources.listed.iter().any(is_bucket)
                    || actions::is_on_objects(action) && resources.listed.iter().any(is_inside)
            };
            if !actions.is_negated && !resources.is_negated && !actions.listed.iter().any(applies) {
                return Err(format!(
                    "statement {n}: no action applies to any of its resources. Those on objects \
                     need {S3_ARN}{bucket}/*, and those on the bucket {S3_ARN}{bucket}"
                ));
            }
        }
        Ok(())
    }
}

fn statement(text: &RawValue, has_variables: bool, service: Service) -> Result<Statement, String> {
    let written: Written = serde_json::from_str(text.get()).map_err(without_place)?;
    let mut conditions = Vec::new();
    for (operator, Pairs(keys)) in written.condition.map_or_else(Vec::new, |it| it.0) {
        for (key, values) in keys {
            service.check_key(&key)?;
            conditions.push(Condition::new(&operator, &key, strings(&key, values)?)?);
        }
    }
    let each = |name: &'static str, one: fn(&str, Service) -> Result<String, String>| {
        move |value| strings(name, value)?.iter().map(|it| one(it, service)).collect()
    };
    let parsed = Statement {
        effect: written.effect,
        principals: selection("Principal", written.principal, written.not_principal, |it| {
            principals(&it)
        })?,
        actions: selection("Action", written.action, written.not_action, each("Action", action))?,
        resources: selection(
            "Resource",
            written.resource,
            written.not_resource,
            each("Resource", resource),
        )?,
        conditions,
        has_variables,
    };
    if parsed.principals.is_negated && parsed.effect == Effect::Allow {
        return Err("NotPrincipal goes only with Deny; name those to allow in Principal".to_owned());
    }
    let texts =
        parsed.resources.listed.iter().chain(parsed.conditions.iter().flat_map(|it| &it.wanted));
    match texts.filter(|_| has_variables).find_map(|it| facts::unknown_variable(it)) {
        Some(name) => Err(format!(
            "the variable {name:?} cannot be evaluated; use aws:username, or write its value out"
        )),
        None => Ok(parsed),
    }
}

/// Its line and column count from the statement, which would mislead.
fn without_place(error: serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message).to_owned()
}

fn selection<V, T>(
    name: &str,
    plain: Option<V>,
    negated: Option<V>,
    parse: impl FnOnce(V) -> Result<Vec<T>, String>,
) -> Result<Selection<T>, String> {
    match (plain, negated) {
        (Some(value), None) => Ok(Selection { listed: parse(value)?, is_negated: false }),
        (None, Some(value)) => Ok(Selection { listed: parse(value)?, is_negated: true }),
        _ => Err(format!("it needs one of {name} and Not{name}")),
    }
}

/// A value or a list of them. Numbers and booleans need no quotes.
fn strings(name: &str, value: Value) -> Result<Vec<String>, String> {
    let one = |value| match value {
        Value::String(text) => Some(text),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    let all: Option<Vec<_>> = match value {
        Value::Array(values) => values.into_iter().map(one).collect(),
        value => one(value).map(|it| vec![it]),
    };
    all.filter(|it| !it.is_empty())
        .ok_or_else(|| format!("{name:?} needs a string, or a list of some"))
}

fn action(text: &str, service: Service) -> Result<String, String> {
    let lower = text.to_ascii_lowercase();
    if service == Service::Tables {
        let pattern = lower.strip_prefix("s3tables:").or((text == "*").then_some("*"));
        let unknown =
            || format!("{text:?} is not an action of S3 Tables, such as s3tables:GetTable");
        return pattern
            .filter(|it| actions::is_of_s3_tables(it))
            .map(str::to_owned)
            .ok_or_else(unknown);
    }
    let pattern = lower.strip_prefix("s3:").or((text == "*").then_some("*"));
    let known = pattern.filter(|it| actions::is_on_objects(it) || actions::is_on_buckets(it));
    known
        .map(str::to_owned)
        .ok_or_else(|| format!("{text:?} is not an action of S3, such as s3:GetObject"))
}

fn resource(text: &str, service: Service) -> Result<String, String> {
    if service == Service::Tables && text != "*" {
        // There is one region and one account, whatever a client calls them.
        return match text.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", _, "s3tables", _, _, path] => Ok(path.to_owned()),
            _ => Err(format!("write the resource {text:?} as {}", table_arn("NAME", Some("ID")))),
        };
    }
    let path = text.strip_prefix(S3_ARN).or((text == "*").then_some("*"));
    path.map(str::to_owned)
        .ok_or_else(|| format!("write the resource {text:?} as {S3_ARN}bucket/key"))
}

fn principals(text: &RawValue) -> Result<Vec<Principal>, String> {
    if text.get() == r#""*""# {
        return Ok(vec![Principal::Anyone]);
    }
    let advice = || format!(r#"write a principal as "*" or as {{"AWS": "{}"}}"#, user_arn("NAME"));
    let Pairs::<Value>(kinds) = serde_json::from_str(text.get()).map_err(|_| advice())?;
    let mut all = Vec::new();
    for (kind, names) in kinds {
        for name in strings(&kind, names)? {
            all.push(match &*kind {
                "AWS" => principal(&name)
                    .ok_or_else(|| format!("{name:?} names nobody here; {}", advice()))?,
                "Service" | "Federated" => Principal::Stranger,
                _ => {
                    return Err(format!(
                        "a principal of the kind {kind:?} cannot be evaluated; {}",
                        advice()
                    ));
                }
            });
        }
    }
    if all.is_empty() { Err(advice()) } else { Ok(all) }
}

/// A role of our own account is refused: AssumeRole takes any role, and gives the caller's own name.
fn principal(name: &str) -> Option<Principal> {
    let is_account = |text: &str| text.len() == 12 && text.bytes().all(|it| it.is_ascii_digit());
    match name.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["*"] => Some(Principal::Anyone),
        [ACCOUNT] | ["arn", "aws", "iam", "", ACCOUNT, "root"] => Some(Principal::Account),
        _ if name.contains('*') => None,
        ["arn", "aws", "iam", "", ACCOUNT, user] => {
            user.strip_prefix("user/").map(|name| Principal::User(name.to_owned()))
        }
        ["arn", "aws", "sts", "", ACCOUNT, _] => None,
        [account] | ["arn", "aws", "iam" | "sts", "", account, _] => {
            (is_account(account) || account == "cloudfront").then_some(Principal::Stranger)
        }
        _ => None,
    }
}
