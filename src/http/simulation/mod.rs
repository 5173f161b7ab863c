//! The cloud's latency and its failures, for those who ask for them. Nothing here is stored, and
//! none of it reaches the admin API, health checks or the server's own work.

pub(crate) mod action;
pub(crate) mod bodies;
mod injected;
mod latency;
pub(crate) mod rule;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use action::{ACTIONS, Failure};
pub(super) use injected::{Injected, delay};
pub use latency::{Latency, LatencyStatus};
use parking_lot::Mutex;
pub use rule::{BadRule, RuleStatus, Spec, Vocabulary};

use latency::Pace;
use rule::{Firing, Rule, Subject};

const MAX_RULES: usize = 100;

#[derive(Default)]
pub struct Simulation {
    /// All that a request looks at while there is neither latency nor a rule.
    is_on: AtomicBool,
    state: Mutex<State>,
    vocabulary: OnceLock<Vocabulary>,
}

#[derive(Default)]
struct State {
    pace: Option<Pace>,
    /// The first that fires takes the request, and those after it do not see that.
    rules: Vec<Rule>,
    last_id: u64,
}

impl Simulation {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Must precede the first rule.
    pub fn learn(&self, vocabulary: Vocabulary) {
        self.vocabulary.get_or_init(|| vocabulary);
    }

    pub fn operations(&self) -> impl Iterator<Item = &'static str> {
        self.vocabulary.get().into_iter().flat_map(|it| &it.operations).map(|(_, name)| *name)
    }

    pub fn latency(&self) -> LatencyStatus {
        LatencyStatus::of(self.state.lock().pace.as_ref())
    }

    /// Without a `seed` it takes a random one. Returns what it replaces.
    pub fn set_latency(&self, latency: Latency, seed: Option<u64>) -> LatencyStatus {
        let pace = Pace::of(latency, seed);
        tracing::warn!("injected latency: {}", LatencyStatus::of(pace.as_ref()));
        self.change(|state| LatencyStatus::of(std::mem::replace(&mut state.pace, pace).as_ref()))
    }

    pub fn rules(&self) -> Vec<RuleStatus> {
        self.state.lock().rules.iter().map(Rule::status).collect()
    }

    pub fn add(&self, spec: Spec) -> Result<RuleStatus, BadRule> {
        let mut rule = Rule::of(spec, self.vocabulary.get_or_init(Vocabulary::default))?;
        self.change(|state| {
            if state.rules.len() == MAX_RULES {
                let message = format!("there can be {MAX_RULES} fault rules; remove some first");
                return Err(BadRule { field: None, message });
            }
            state.last_id += 1;
            rule.id = state.last_id;
            let status = rule.status();
            tracing::warn!("injected faults: rule {} is {}", status.id, status.text);
            state.rules.push(rule);
            Ok(status)
        })
    }

    /// Removes one rule or all, and lets the requests that they hold go on. Returns those rules.
    pub fn clear(&self, id: Option<u64>) -> Vec<RuleStatus> {
        self.change(|state| {
            state
                .rules
                .extract_if(.., |it| id.is_none_or(|id| it.id == id))
                .map(|it| it.status())
                .collect()
        })
    }

    /// Lets the requests that one rule holds, or any, go on. Returns the rules as they were.
    pub fn release(&self, id: Option<u64>) -> Vec<RuleStatus> {
        let mut state = self.state.lock();
        state
            .rules
            .iter_mut()
            .filter(|it| id.is_none_or(|id| it.id == id))
            .map(Rule::release)
            .collect()
    }

    /// What the first rule that fires on a request does to it.
    pub(crate) fn offer(&self, subject: &Subject<'_>) -> Option<Firing> {
        self.state.lock().rules.iter_mut().find_map(|rule| rule.offer(subject))
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        self.is_on.store(state.pace.is_some() || !state.rules.is_empty(), Relaxed);
        outcome
    }
}
