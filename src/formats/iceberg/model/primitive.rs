//! The types that have no fields.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use time::format_description::well_known::Iso8601;
use time::{Date, PrimitiveDateTime, Time};

const PLAIN: &str = "boolean int long float double date time timestamp timestamptz timestamp_ns \
    timestamptz_ns string uuid binary unknown variant geometry geography";
const SINCE_V3: &str = "timestamp_ns timestamptz_ns unknown variant geometry geography";
const MAX_PRECISION: u32 = 38;

/// In the spelling that every client reads.
#[derive(Clone, Serialize)]
pub(super) struct Primitive(String);

impl Primitive {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (name, arguments) = text.split_at(text.find(['(', '[']).unwrap_or(text.len()));
        let inside = |open, close| arguments.strip_prefix(open)?.strip_suffix(close);
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let spelling = match &*name.trim().to_ascii_lowercase() {
            "decimal" => {
                let (precision, scale) = inside('(', ')')?.split_once(',')?;
                let precision = number(precision).filter(|it| (1..=MAX_PRECISION).contains(it))?;
                format!("decimal({precision}, {})", number(scale)?)
            }
            "fixed" => format!("fixed[{}]", number(inside('[', ']')?)?),
            name @ ("geometry" | "geography") if inside('(', ')').is_some() => {
                format!("{name}{arguments}")
            }
            name if arguments.is_empty() && PLAIN.split(' ').any(|it| it == name) => {
                name.to_owned()
            }
            _ => return None,
        };
        Some(Self(spelling))
    }

    /// Without its arguments.
    pub(super) fn name(&self) -> &str {
        self.0.split(['(', '[']).next().unwrap_or_default()
    }

    /// `names` has spaces between them.
    pub(super) fn is_one_of(&self, names: &str) -> bool {
        names.split(' ').any(|it| it == self.name())
    }

    pub(super) fn needs_v3(&self) -> bool {
        self.is_one_of(SINCE_V3)
    }

    /// Whether a default is written as the format says. A client that cannot read one cannot load
    /// the table.
    pub(super) fn has_value(&self, value: &RawValue) -> bool {
        let Ok(value) = serde_json::from_str::<Value>(value.get()) else { return false };
        let is_text = |check: fn(&str) -> bool| value.as_str().is_some_and(check);
        match self.name() {
            "boolean" => value.is_boolean(),
            "int" => value.as_i64().is_some_and(|it| i32::try_from(it).is_ok()),
            "long" => value.is_i64(),
            "float" | "double" => value.is_number(),
            "decimal" => is_text(|it| it.parse::<f64>().is_ok_and(f64::is_finite)),
            "date" => is_text(|it| Date::parse(it, &Iso8601::DEFAULT).is_ok()),
            "time" => is_text(|it| Time::parse(it, &Iso8601::DEFAULT).is_ok()),
            "uuid" => is_text(|it| uuid::Uuid::parse_str(it).is_ok()),
            "fixed" | "binary" => is_text(|it| hex::decode(it).is_ok()),
            "string" => value.is_string(),
            name if name.starts_with("timestamp") => {
                is_text(|it| PrimitiveDateTime::parse(it, &Iso8601::DEFAULT).is_ok())
            }
            _ => false,
        }
    }
}
