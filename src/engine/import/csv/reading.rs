//! The ways in which a value of CSV can be read.

use std::borrow::Cow;

use chrono::{DateTime, NaiveDate, NaiveDateTime};

/// What people and programs write for a value that is missing.
const ABSENT: [&str; 8] = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "\\N"];
const DATE_FORMATS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
];
/// A float holds every whole number up to this.
const MAX_EXACT: u64 = 1 << 53;

#[derive(Clone, PartialEq)]
pub(super) enum Reading {
    Boolean,
    /// Each with the decimal sign that it assumes.
    Integer(char),
    Float(char),
    Date(Cow<'static, str>),
    /// With the format of its date, or the user's of all of it.
    Timestamp(Cow<'static, str>),
    /// A time with its offset from UTC.
    Instant,
    List,
}

#[derive(Clone, PartialEq)]
pub(super) enum Value {
    Boolean(bool),
    /// Also days, or microseconds, since 1970.
    Integer(i64),
    Float(f64),
    List(Vec<f64>),
}

pub(super) fn is_absent(text: &str) -> bool {
    ABSENT.contains(&text.trim())
}

impl Reading {
    /// Of two that fit a column and agree on its values, the earlier is taken.
    pub(super) fn all(decimal: Option<char>, dates: Option<&str>) -> Vec<Self> {
        let signs = ['.', ','].into_iter().filter(|sign| decimal.is_none_or(|it| it == *sign));
        let formats: Vec<Cow<'_, str>> = match dates {
            Some(format) => vec![format.to_owned().into(), DATE_FORMATS[0].into()],
            None => DATE_FORMATS.map(Into::into).into(),
        };
        let mut all = vec![Self::Boolean, Self::Instant, Self::List];
        all.extend(signs.clone().map(Self::Integer).chain(signs.map(Self::Float)));
        all.extend(
            formats
                .iter()
                .cloned()
                .map(Self::Date)
                .chain(formats.iter().cloned().map(Self::Timestamp)),
        );
        all
    }

    pub(super) fn noun(&self) -> &'static str {
        match self {
            Self::Boolean => "true or false",
            Self::Integer(_) | Self::Float(_) => "a number",
            Self::Date(_) => "a date",
            Self::Timestamp(_) | Self::Instant => "a time",
            Self::List => "a list of numbers",
        }
    }

    pub(super) fn decimal_sign(&self) -> Option<char> {
        if let Self::Integer(sign) | Self::Float(sign) = self { Some(*sign) } else { None }
    }

    /// The option that chooses it.
    pub(super) fn flag(&self) -> String {
        match self {
            Self::Date(format) | Self::Timestamp(format) => format!("-dates={format:?}"),
            other => format!("-decimal={}", other.decimal_sign().unwrap_or('.')),
        }
    }

    pub(super) fn read(&self, text: &str) -> Option<Value> {
        let text = text.trim();
        match self {
            Self::Boolean if text.eq_ignore_ascii_case("true") => Some(Value::Boolean(true)),
            Self::Boolean => text.eq_ignore_ascii_case("false").then_some(Value::Boolean(false)),
            Self::Integer(sign) => plain_number(text, *sign)?.parse().ok().map(Value::Integer),
            Self::Float(sign) => float(text, *sign).map(Value::Float),
            Self::List => list(text).map(Value::List),
            _ if !(6..=40).contains(&text.len()) => None,
            Self::Date(format) if format.contains("%H") => None,
            Self::Date(format) => {
                let date = NaiveDate::parse_from_str(text, format)
                    .ok()
                    .filter(|it| has_whole_year(*it))?;
                Some(Value::Integer((date - NaiveDate::default()).num_days()))
            }
            Self::Timestamp(format) => timestamp(text, format).and_then(micros),
            Self::Instant => {
                let formats = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z"];
                micros(
                    formats
                        .iter()
                        .find_map(|it| DateTime::parse_from_str(text, it).ok())?
                        .naive_utc(),
                )
            }
        }
    }
}

/// `%Y` also takes `24`, for the year 24.
fn has_whole_year(date: NaiveDate) -> bool {
    chrono::Datelike::year(&date) >= 1000
}

fn timestamp(text: &str, date_format: &str) -> Option<NaiveDateTime> {
    if date_format.contains("%H") {
        return NaiveDateTime::parse_from_str(text, date_format).ok();
    }
    let (date, rest) = NaiveDate::parse_and_remainder(text, date_format).ok()?;
    let time = match rest.strip_prefix([' ', 'T']) {
        None => rest.is_empty().then(chrono::NaiveTime::default)?,
        Some(time) => (["%H:%M:%S%.f", "%H:%M"].iter())
            .find_map(|format| chrono::NaiveTime::parse_from_str(time, format).ok())?,
    };
    has_whole_year(date).then(|| date.and_time(time))
}

/// `None` if it is finer than that.
fn micros(time: NaiveDateTime) -> Option<Value> {
    let time = time.and_utc();
    time.timestamp_subsec_nanos()
        .is_multiple_of(1000)
        .then(|| Value::Integer(time.timestamp_micros()))
}

fn float(text: &str, sign: char) -> Option<f64> {
    if matches!(
        text.trim_start_matches(['-', '+']),
        "NaN" | "nan" | "inf" | "Inf" | "Infinity" | "infinity"
    ) {
        return text.parse().ok();
    }
    let plain = plain_number(text, sign)?;
    let is_whole = !plain.contains(['.', 'e', 'E']);
    let is_exact = !is_whole || plain.parse::<i64>().is_ok_and(|it| it.unsigned_abs() <= MAX_EXACT);
    plain.parse().ok().filter(|it: &f64| is_exact && it.is_finite())
}

/// With a point for `sign`, and without marks between thousands. `None` for what is a code and not
/// an amount, such as `007` or `+4930123`.
fn plain_number(text: &str, sign: char) -> Option<Cow<'_, str>> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, rest) =
        unsigned.split_at(unsigned.find([sign, 'e', 'E']).unwrap_or(unsigned.len()));
    let is_mark =
        |c: char| c != sign && matches!(c, ',' | '.' | '\u{a0}' | '\u{202f}' | '\'' | '\u{2019}');
    let is_digits = |it: &str| it.bytes().all(|it| it.is_ascii_digit());
    let mut groups = whole.split(is_mark);
    let first = groups.next()?;
    let is_grouped = first.len() < whole.len();
    let is_sound = is_digits(first)
        && (!first.starts_with('0') || whole == "0")
        && (!is_grouped || (1..=3).contains(&first.len()))
        && groups.all(|it| it.len() == 3 && is_digits(it))
        && !rest.contains(is_mark);
    match () {
        () if !is_sound => None,
        () if !is_grouped && sign == '.' => Some(text.into()),
        () => Some(text.replace(is_mark, "").replace(sign, ".").into()),
    }
}

/// As JSON and Python write one, or as NumPy does, without commas.
fn list(text: &str) -> Option<Vec<f64>> {
    let items = text.strip_prefix('[')?.strip_suffix(']')?;
    let number = |item: &str| {
        item.trim()
            .parse()
            .ok()
            .filter(|it: &f64| it.abs() <= MAX_EXACT as f64 || item.contains(['.', 'e', 'E']))
    };
    match items.contains(',') {
        true => items.split(',').map(number).collect(),
        false => items.split_whitespace().map(number).collect(),
    }
}

/// Whether it is a number with a currency or a unit beside it.
pub(super) fn is_measure(text: &str) -> bool {
    let number = text.trim_start_matches(['$', '€', '£', '¥']);
    let number = number.trim_end_matches(|c: char| c.is_alphabetic() || "%°€£$/".contains(c));
    (1..=6).contains(&(text.len() - number.len()))
        && ['.', ','].iter().any(|it| float(number.trim(), *it).is_some())
}
