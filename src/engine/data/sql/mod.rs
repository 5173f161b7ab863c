//! What happens to an SQL expression before Lance gets it: it is checked, and its cost is reckoned.

mod canonical;
mod floats;
mod functions;
mod growth;
mod numbers;
mod operands;
mod spatial;
mod syntax;
mod width;

use std::borrow::Cow;
use std::sync::Arc;

pub(super) use canonical::ComparedByValue;
use datafusion::execution::SessionState;
use lance::Dataset;
use lance_datafusion::exec::{LanceExecutionOptions, get_session_context};
pub(super) use syntax::check_tokens;
pub(super) use width::measure_parsed;

use super::Result;
use super::extent::Extent;
use crate::memory::{Budget, Need, Operation};

/// A shorter expression is planned in a moment.
const LONG_BYTES: usize = 512;
/// Planning this one takes long enough to be worth interrupting.
const VERY_LONG_BYTES: usize = 32 << 10;
/// What the tokenizer holds for each token, with room for its list to grow.
const TOKENIZER_BYTES: u64 = 200;
/// What planning holds for each token: several trees, and copies of them.
const PLANNER_BYTES: u64 = 1000;
/// How often planning copies a constant.
const COPIES: u64 = 8;

/// The memory that some expressions take.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub(super) planning: u64,
    /// For each row of a batch, in values that the expressions make.
    pub(super) row_bytes: u64,
}

impl Cost {
    /// In all, for batches of that many rows. Refused if the budget could never hold it.
    pub(super) fn with_batches_of(self, rows: u64) -> Result<u64> {
        // A value, and those that it is made from.
        let bytes = self.row_bytes.saturating_mul(rows).saturating_mul(2);
        let bytes = bytes.saturating_add(self.planning);
        Operation::current()?.budget.allow(bytes, "the expression")?;
        Ok(bytes)
    }
}

/// Refuses what Lance must not be given.
pub(super) async fn vet(dataset: &Dataset, extent: &Extent, expressions: &[&str]) -> Result<Cost> {
    let operation = Operation::current()?;
    let length: usize = expressions.iter().map(|it| it.len()).sum();
    if length > LONG_BYTES {
        operation.leave_the_workers().await;
    }
    let mut cost = Cost::default();
    let make_room = async |bytes: u64| {
        operation.budget.allow(bytes, "planning so long an expression")?;
        if length > VERY_LONG_BYTES {
            operation.reserve(Need::of(bytes)).await;
            // A client that has left is noticed only at an await.
            tokio::task::yield_now().await;
        }
        Ok::<_, lance::Error>(())
    };
    for expression in expressions {
        let text_bytes = COPIES * expression.len() as u64;
        make_room(text_bytes + TOKENIZER_BYTES * syntax::most_tokens(expression)).await?;
        let shape = syntax::check(expression)?;
        cost.planning += text_bytes + PLANNER_BYTES * shape.tokens;
        make_room(cost.planning).await?;
        if shape.makes_values {
            functions::install(&operation.budget);
            let measured = width::measure(dataset, extent, expression, &operation.budget)?;
            cost.planning = cost.planning.saturating_add(measured.planning);
            cost.row_bytes = cost.row_bytes.saturating_add(measured.row_bytes);
        }
    }
    Ok(cost)
}

/// Waits for the memory that reading a whole statement takes, and returns how much that is.
pub(super) async fn reserve_for_planning(statement: &str) -> Result<u64> {
    let operation = Operation::current()?;
    let bytes =
        COPIES * statement.len() as u64 + PLANNER_BYTES * syntax::most_tokens(statement) / 2;
    operation.budget.allow(bytes, "planning so long a statement")?;
    operation.reserve(Need::of(bytes)).await;
    Ok(bytes)
}

/// Lance's session, in which every function is under the budget.
pub(super) fn metered_state(budget: &Arc<Budget>) -> SessionState {
    functions::install(budget);
    get_session_context(&LanceExecutionOptions::default()).state()
}

/// A vetted expression, in a form to which Lance gives the right value.
pub(super) fn value<'a>(dataset: &Dataset, expression: &'a str) -> Cow<'a, str> {
    let expression = floats::compared_by_value(dataset.schema(), expression);
    if let (Cow::Owned(_), Ok(operation)) = (&expression, Operation::current()) {
        functions::install(&operation.budget);
    }
    expression
}

/// A vetted condition, in a form that Lance takes, and whose planning ends early if the client
/// leaves.
///
/// DataFusion plans in many passes with no await between them. But each pass consults the
/// functions in the expression, so a long one gets a function that is true, or else fails.
pub(super) fn condition<'a>(dataset: &Dataset, condition: &'a str) -> Cow<'a, str> {
    let mut condition = value(dataset, condition);
    if let Some(exact) = numbers::compared_exactly(dataset.schema(), &condition) {
        condition = exact.into();
    }
    match Operation::current() {
        Ok(operation) if condition.len() > VERY_LONG_BYTES => {
            functions::install(&operation.budget);
            format!("({condition}\n) AND {}()", functions::STILL_WANTED).into()
        }
        _ => condition,
    }
}
