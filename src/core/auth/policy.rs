//! Session policies for `AssumeRole`. What is not implemented here fails to parse, so that no part
//! of a policy is ever ignored.

use std::str::FromStr;

use serde::Deserialize;

use super::glob;

/// AWS's limit, which also keeps session tokens within header limits.
const MAX_POLICY_BYTES: usize = 2048;

#[derive(Debug)]
pub(crate) struct Policy {
    text: String,
    statements: Vec<Statement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Document {
    #[serde(rename = "Version")]
    _version: Option<String>,
    #[serde(rename = "Id")]
    _id: Option<String>,
    statement: serde_json::Value,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Statement {
    #[serde(rename = "Sid")]
    _sid: Option<String>,
    effect: Effect,
    action: Strings,
    resource: Strings,
    #[serde(default)]
    condition: Condition,
}

#[derive(Debug, PartialEq, Deserialize)]
enum Effect {
    Allow,
    Deny,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Condition {
    string_like: Option<Prefixes>,
    string_equals: Option<Prefixes>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Prefixes {
    #[serde(rename = "s3:prefix")]
    any_of: Strings,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a string or a list of strings")]
enum Strings {
    One(String),
    Many(Vec<String>),
}

impl Strings {
    fn any(&self, test: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::One(one) => test(one),
            Self::Many(many) => many.iter().any(|one| test(one)),
        }
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unsupported =
            |error: serde_json::Error| format!("the session policy cannot be enforced: {error}");
        let text =
            serde_json::from_str::<serde_json::Value>(text).map_err(unsupported)?.to_string();
        if text.len() > MAX_POLICY_BYTES {
            return Err(format!("a session policy must fit in {MAX_POLICY_BYTES} bytes"));
        }
        if text.contains("${") {
            return Err("policy variables are not implemented; write their values out".to_owned());
        }
        let statements: Vec<Statement> =
            match serde_json::from_str::<Document>(&text).map_err(unsupported)?.statement {
                many @ serde_json::Value::Array(_) => serde_json::from_value(many),
                one => serde_json::from_value(one).map(|one| vec![one]),
            }
            .map_err(unsupported)?;
        if statements
            .iter()
            .any(|it| it.resource.any(|arn| arn != "*" && !arn.starts_with("arn:aws:")))
        {
            return Err("write each Resource as * or as arn:aws:s3:::bucket/key".to_owned());
        }
        Ok(Self { text, statements })
    }
}

impl Policy {
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// `operation` is IAM's name without `s3:`, and `resource` is `bucket` or `bucket/key`.
    pub(super) fn allows(
        &self,
        operation: &str,
        resource: &str,
        list_prefix: Option<&str>,
    ) -> bool {
        let (action, arn) =
            (format!("s3:{operation}").to_lowercase(), format!("arn:aws:s3:::{resource}"));
        let holds = |prefixes: &Option<Prefixes>, test: fn(&str, &str) -> bool| {
            prefixes.as_ref().is_none_or(|prefixes| {
                list_prefix.is_some_and(|prefix| prefixes.any_of.any(|it| test(it, prefix)))
            })
        };
        let any = |effect| {
            self.statements.iter().any(|statement| {
                statement.effect == effect
                    && statement.action.any(|it| glob::matches(&it.to_lowercase(), &action))
                    && statement.resource.any(|it| glob::matches(it, &arn))
                    && holds(&statement.condition.string_like, glob::matches)
                    && holds(&statement.condition.string_equals, |a, b| a == b)
            })
        };
        any(Effect::Allow) && !any(Effect::Deny)
    }
}
