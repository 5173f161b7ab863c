//! A fault rule: which requests it is for, and when it fires.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::str::FromStr;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::action::Action;
use super::latency;
use mini_auth::wildcard_matches;

/// A bucket's name and a key.
const MAX_TEXT_BYTES: usize = 1100;

/// The names that rules may use.
#[derive(Default)]
pub struct Vocabulary {
    /// Each with its API.
    pub operations: BTreeSet<(&'static str, &'static str)>,
    pub identities: BTreeSet<String>,
}

/// A rule as people write it. What is blank is not given.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub op: String,
    pub key: String,
    pub table: String,
    pub identity: String,
    #[serde(rename = "do")]
    pub action: String,
    pub delay: String,
    pub times: String,
    pub skip: String,
    pub probability: String,
    pub seed: String,
}

impl Spec {
    fn fields(&mut self) -> [(&'static str, &mut String); 10] {
        let Self { op, key, table, identity, action, delay, times, skip, probability, seed } = self;
        [
            ("op", op),
            ("key", key),
            ("table", table),
            ("identity", identity),
            ("do", action),
            ("delay", delay),
            ("times", times),
            ("skip", skip),
            ("probability", probability),
            ("seed", seed),
        ]
    }

    /// As `mini fault add` takes it.
    fn text(&mut self) -> String {
        let given = self.fields().into_iter().filter(|(_, value)| !value.is_empty());
        let flag = |(name, value): (&str, &mut String)| {
            format!("-{name}={}", shlex::try_quote(value).unwrap_or_default())
        };
        given.map(flag).collect::<Vec<_>>().join(" ")
    }
}

/// Why a [`Spec`] is refused. The message names fields as flags.
#[derive(Debug)]
pub struct BadRule {
    pub field: Option<&'static str>,
    pub message: String,
}

fn in_field(field: &'static str) -> impl Fn(String) -> BadRule {
    move |message| BadRule { field: Some(field), message }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RuleStatus {
    pub id: u64,
    pub text: String,
    /// The requests that it was for, whether or not it fired.
    pub matched: u64,
    pub fired: u64,
    /// The requests that are waiting for their release.
    pub held: usize,
    /// It has fired as often as it may, and holds nothing.
    #[serde(skip)]
    pub is_used_up: bool,
}

/// What a rule may ask about a request.
pub(crate) struct Subject<'a> {
    pub(crate) api: &'static str,
    pub(crate) operation: &'static str,
    /// As `bucket/key`.
    pub(crate) key: Option<String>,
    pub(crate) table: Option<&'a str>,
    pub(crate) identity: &'a str,
}

pub(crate) struct Firing {
    pub(crate) action: Action,
    /// Such as `rule 3 (lost-reply)`.
    pub(crate) label: String,
    /// For a hold. It ends with its sender.
    pub(crate) release: Option<watch::Receiver<()>>,
}

pub(super) struct Rule {
    pub(super) id: u64,
    spec: Spec,
    text: String,
    operations: BTreeSet<(&'static str, &'static str)>,
    action: Action,
    times: u64,
    skip: u64,
    chance: Option<(f64, Rng)>,
    matched: u64,
    fired: u64,
    hold: watch::Sender<()>,
}

impl Rule {
    pub(super) fn of(mut spec: Spec, vocabulary: &Vocabulary) -> Result<Self, BadRule> {
        for (name, value) in spec.fields() {
            if value.len() > MAX_TEXT_BYTES || value.trim().contains(char::is_control) {
                let message = format!("-{name} takes up to {MAX_TEXT_BYTES} bytes on one line");
                return Err(in_field(name)(message));
            }
            *value = value.trim().to_owned();
        }
        let (action, name) = action_of(&spec)?;
        name.clone_into(&mut spec.action);
        (spec.key, spec.table) = (pattern("key", &spec.key)?, pattern("table", &spec.table)?);
        check_identity(&spec.identity, vocabulary).map_err(in_field("identity"))?;
        let probability = number("probability", &spec.probability, 0.0..=1.0)?;
        let seed = number("seed", &spec.seed, 0..=u64::MAX)?;
        let seed = probability.map(|_| seed.unwrap_or_else(latency::random_seed));
        spec.seed = seed.map(|it| it.to_string()).unwrap_or_default();
        let operations = operations(&spec.op, vocabulary).map_err(in_field("op"))?;
        if !spec.key.is_empty() && operations.iter().all(|(api, _)| *api != "s3") {
            let message = "only S3's operations have a key; for a catalog's, give -table";
            return Err(in_field("key")(message.to_owned()));
        }
        Ok(Self {
            id: 0,
            text: spec.text(),
            operations,
            action,
            times: number("times", &spec.times, 1..=u64::MAX)?.unwrap_or(u64::MAX),
            skip: number("skip", &spec.skip, 0..=u64::MAX)?.unwrap_or(0),
            chance: probability.zip(seed.map(Rng::with_seed)),
            matched: 0,
            fired: 0,
            hold: watch::Sender::new(()),
            spec,
        })
    }

    pub(super) fn status(&self) -> RuleStatus {
        let Self { id, matched, fired, .. } = *self;
        let held = self.hold.receiver_count();
        let is_used_up = fired >= self.times && held == 0;
        RuleStatus { id, text: self.text.clone(), matched, fired, held, is_used_up }
    }

    /// Returns its status from before.
    pub(super) fn release(&mut self) -> RuleStatus {
        let status = self.status();
        self.hold = watch::Sender::new(());
        status
    }

    pub(super) fn offer(&mut self, request: &Subject<'_>) -> Option<Firing> {
        let Spec { key, table, identity, action, .. } = &self.spec;
        let fits = |pattern: &str, text: Option<&str>| {
            pattern.is_empty() || text.is_some_and(|it| wildcard_matches(pattern, it))
        };
        let is_for_it = self.operations.contains(&(request.api, request.operation))
            && fits(key, request.key.as_deref())
            && fits(table, request.table)
            && (identity.is_empty() || identity == request.identity);
        self.matched += u64::from(is_for_it);
        let is_due = is_for_it && self.matched > self.skip && self.fired < self.times;
        if !is_due
            || self.chance.as_mut().is_some_and(|(probability, dice)| dice.f64() >= *probability)
        {
            return None;
        }
        self.fired += 1;
        let release = (self.action == Action::Hold).then(|| self.hold.subscribe());
        Some(Firing { action: self.action, label: format!("rule {} ({action})", self.id), release })
    }
}

fn action_of(spec: &Spec) -> Result<(Action, &'static str), BadRule> {
    let named = Action::named(&spec.action).map_err(in_field("do"))?;
    let action = match (named, latency::duration(&spec.delay)) {
        ((Action::Delay(_), name), Some(wait)) => Ok((Action::Delay(wait), name)),
        ((Action::Delay(_), _), None) => {
            Err("-do=delay needs -delay, of up to 1h and with its unit, such as 2s".to_owned())
        }
        (other, _) if spec.delay.is_empty() => Ok(other),
        _ => Err("-delay is for -do=delay; leave it out".to_owned()),
    };
    action.map_err(in_field("delay"))
}

/// One that could never match is refused.
fn pattern(flag: &'static str, text: &str) -> Result<String, BadRule> {
    let text = text.strip_prefix("s3://").unwrap_or(text);
    let bucket = text.split(['/', '*']).next().unwrap_or_default();
    let is_bucket =
        bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.?".contains(c));
    match text.is_empty() || is_bucket && text.contains(['/', '*']) && !text.starts_with('/') {
        true => Ok(text.to_owned()),
        false => Err(in_field(flag)(format!(
            "-{flag} {text:?} can match nothing. It begins with a bucket's name and a slash, or with *, as in 'vectors/ml/*'"
        ))),
    }
}

fn check_identity(name: &str, Vocabulary { identities, .. }: &Vocabulary) -> Result<(), String> {
    match () {
        () if name.is_empty() || identities.contains(name) => Ok(()),
        () if identities.is_empty() => {
            Err("this server has no identities; leave out -identity".to_owned())
        }
        () => Err(format!("no identity is named {name:?}; use one of {identities:?}")),
    }
}

fn number<T: FromStr + PartialOrd>(
    flag: &'static str,
    text: &str,
    range: RangeInclusive<T>,
) -> Result<Option<T>, BadRule> {
    let wanted = match flag {
        "probability" => "from 0 to 1, such as 0.2",
        "times" => "a whole number from 1; without it, the rule fires until it is removed",
        _ => "a whole number",
    };
    let parse = || {
        text.parse()
            .ok()
            .filter(|it| range.contains(it))
            .ok_or_else(|| format!("-{flag} is {text:.40?}, and must be {wanted}"))
    };
    (!text.is_empty()).then(parse).transpose().map_err(in_field(flag))
}

/// Each item of `list` is a name with wildcards, perhaps after its API's and a colon.
fn operations(
    list: &str,
    vocabulary: &Vocabulary,
) -> Result<BTreeSet<(&'static str, &'static str)>, String> {
    let mut chosen = BTreeSet::new();
    for item in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let pattern = if item.contains(':') {
            item.to_lowercase()
        } else {
            format!("*:{}", item.to_lowercase())
        };
        let fits = |(api, name): &&(&str, &str)| {
            wildcard_matches(&pattern, &format!("{api}:{name}").to_lowercase())
        };
        let mut fitting = vocabulary.operations.iter().filter(fits).peekable();
        if fitting.peek().is_none() {
            let mut by_api = BTreeMap::<_, Vec<_>>::new();
            vocabulary
                .operations
                .iter()
                .for_each(|(api, name)| by_api.entry(api).or_default().push(*name));
            let valid: String = by_api
                .iter()
                .map(|(api, names)| format!("\n{api}: {}", names.join(", ")))
                .collect();
            return Err(format!(
                "{item:.60?} is not an operation of this server.\nThese are:{valid}"
            ));
        }
        chosen.extend(fitting);
    }
    Ok(if chosen.is_empty() { vocabulary.operations.clone() } else { chosen })
}
