//! Puts every SQL function under the budget.
//!
//! A function allocates its whole result in one call, which nothing can interrupt, and a failed
//! allocation ends the process. So room is found first. Lance's planner takes its functions from
//! one shared session, where each is replaced by a [`Metered`] one.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs};
use datafusion::logical_expr::{ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::scalar::ScalarValue;
use lance_datafusion::exec::{LanceExecutionOptions, get_session_context};
use parking_lot::Mutex;

use super::growth::bounds;
use super::{canonical, spatial};
use crate::data::extent::bytes_in;
use crate::memory::{Budget, MIB};
use crate::threads::{compute, is_abandoned};

pub(super) const STILL_WANTED: &str = "client_is_waiting";
/// DataFusion knows these by their types. None makes more than it is given.
const LEFT_AS_THEY_ARE: [&str; 3] = ["get_field", "log", "power"];
/// A call that makes less is not worth a look.
const SMALL_BYTES: u64 = MIB;
/// A bound may be far above the truth, so rows go in runs whose bounds add up to this.
const RUN_BYTES: f64 = (8 * MIB) as f64;
/// How long a call waits for other work to make room.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn install(budget: &Arc<Budget>) {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let session = get_session_context(&LanceExecutionOptions::default());
        spatial::predicates(&session.state()).into_iter().for_each(|it| session.register_udf(it));
        for function in session.state().scalar_functions().values() {
            session.register_udf(Arc::unwrap_or_clone(metered(function, budget)));
        }
        session.register_udf(canonical::FUNCTION.clone());
        session.register_udf(StillWanted(Signature::nullary(Volatility::Volatile)).into());
    });
}

fn metered(function: &Arc<ScalarUDF>, budget: &Arc<Budget>) -> Arc<ScalarUDF> {
    let inner = Arc::clone(function.inner());
    if inner.is::<Metered>() || LEFT_AS_THEY_ARE.contains(&inner.name()) {
        return Arc::clone(function);
    }
    Arc::new(Metered { inner, budget: Arc::clone(budget) }.into())
}

struct Metered {
    inner: Arc<dyn ScalarUDFImpl>,
    budget: Arc<Budget>,
}

impl Metered {
    /// See [`Budget::has_room`].
    fn await_room(&self, bytes: u64, copies: u64) -> Result<()> {
        let cause = || format!("the function {} makes more than there is room for", self.name());
        let is_hopeless = self.budget.allow(bytes.saturating_mul(1 + copies), "").is_err();
        let deadline = Instant::now() + PATIENCE;
        while !self.budget.has_room(bytes, copies) {
            if is_hopeless || Instant::now() > deadline {
                return Err(DataFusionError::Execution(self.budget.refusal(&cause())));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Makes a call whose result is at most `bound` bytes.
    fn call(&self, args: ScalarFunctionArgs, bound: u64) -> Result<ColumnarValue> {
        // Or each would count on the same room.
        static ONE_LARGE_CALL: Mutex<()> = Mutex::new(());
        let is_large = bound > 4 * RUN_BYTES as u64;
        let _alone = is_large.then(|| ONE_LARGE_CALL.lock());
        self.await_room(bound, is_large.into())?;
        self.inner.invoke_with_args(args)
    }

    fn call_in_runs(
        &self,
        all: &ScalarFunctionArgs,
        bounds: &[f64],
        given: u64,
    ) -> Result<ColumnarValue> {
        let (mut results, mut made, mut start) = (Vec::new(), 0, 0);
        while start < bounds.len() {
            let (mut rows, mut bound) = (1, bounds[start]);
            while let Some(next) = bounds.get(start + rows).filter(|it| bound + **it <= RUN_BYTES) {
                (rows, bound) = (rows + 1, bound + next);
            }
            let args = all.args.iter().map(|arg| match arg {
                ColumnarValue::Array(array) => ColumnarValue::Array(array.slice(start, rows)),
                constant => constant.clone(),
            });
            let run = ScalarFunctionArgs { args: args.collect(), number_rows: rows, ..all.clone() };
            let result = self.call(run, bound as u64)?.into_array(rows)?;
            made += bytes_in(&result);
            if made > 2 * (given + SMALL_BYTES) {
                // Operators such as `||` may yet copy this, and all that was made like it.
                self.await_room(0, 1)?;
            }
            results.push(result);
            start += rows;
        }
        Ok(ColumnarValue::Array(concat(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>())?))
    }
}

impl ScalarUDFImpl for Metered {
    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let size = |arg: &ColumnarValue| match arg {
            ColumnarValue::Array(array) => bytes_in(array),
            ColumnarValue::Scalar(value) => value.size() as u64,
        };
        let given: u64 = args.args.iter().map(size).sum();
        let is_constant = args.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let rows = if is_constant { 1 } else { args.number_rows };
        let bounds = bounds(self.name(), &args.args, rows)?;
        let bound = bounds.as_ref().map_or(3 * given, |it| it.iter().sum::<f64>() as u64);
        if bound <= SMALL_BYTES {
            return self.inner.invoke_with_args(args);
        }
        compute(|| match bounds {
            // The planner copies a constant several times.
            _ if is_constant => self.call(args, bound.saturating_mul(2)),
            Some(bounds) => self.call_in_runs(&args, &bounds, given),
            None if args.return_type().is_primitive()
                || *args.return_type() == DataType::Boolean =>
            {
                self.inner.invoke_with_args(args)
            }
            None => self.call(args, bound),
        })
    }

    fn simplify(&self, args: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let mut result = self.inner.simplify(args, info)?;
        if let ExprSimplifyResult::Simplified(Expr::ScalarFunction(call)) = &mut result {
            call.func = metered(&call.func, &self.budget);
        }
        Ok(result)
    }

    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        self.inner.schema_name(args)
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(args)
    }

    fn preimage(&self, args: &[Expr], of: &Expr, info: &SimplifyContext) -> Result<PreimageResult> {
        self.inner.preimage(args, of, info)
    }

    fn short_circuits(&self) -> bool {
        self.inner.short_circuits()
    }

    fn conditional_arguments<'a>(&self, all: &'a [Expr]) -> Option<(Vec<&'a Expr>, Vec<&'a Expr>)> {
        self.inner.conditional_arguments(all)
    }

    fn evaluate_bounds(&self, inputs: &[&Interval]) -> Result<Interval> {
        self.inner.evaluate_bounds(inputs)
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        self.inner.output_ordering(inputs)
    }
}

impl std::fmt::Debug for Metered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.fmt(f)
    }
}

impl PartialEq for Metered {
    fn eq(&self, other: &Self) -> bool {
        self.inner.dyn_eq(other.inner.as_ref())
    }
}

impl Eq for Metered {}

impl Hash for Metered {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

/// True for every row. Planning it fails once nobody awaits the result.
#[derive(Debug, PartialEq, Eq, Hash)]
struct StillWanted(Signature);

fn unless_abandoned<T>(value: T) -> Result<T> {
    match is_abandoned() {
        true => Err(DataFusionError::Execution("the client has left".to_owned())),
        false => Ok(value),
    }
}

impl ScalarUDFImpl for StillWanted {
    fn name(&self) -> &str {
        STILL_WANTED
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        unless_abandoned(DataType::Boolean)
    }

    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        unless_abandoned(ExprSimplifyResult::Original(args))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Scalar(ScalarValue::Boolean(Some(true))))
    }
}
