//! Keeps spatial predicates from two faults in geodatafusion 0.5.0. It swaps the arguments of one
//! whose first is a constant, so that a delete would take the wrong rows, and it panics on a null.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs};
use datafusion::logical_expr::{ScalarUDF, ScalarUDFImpl, Signature};
use datafusion::scalar::ScalarValue;

/// Each means the same as the other with its arguments swapped.
const CONVERSES: [(&str, &str); 8] = [
    ("st_contains", "st_within"),
    ("st_covers", "st_coveredby"),
    ("st_crosses", "st_crosses"),
    ("st_disjoint", "st_disjoint"),
    ("st_equals", "st_equals"),
    ("st_intersects", "st_intersects"),
    ("st_overlaps", "st_overlaps"),
    ("st_touches", "st_touches"),
];

/// What replaces the session's own predicates.
pub(super) fn predicates(state: &SessionState) -> Vec<ScalarUDF> {
    let named = |name: &str| state.scalar_functions().get(name).cloned();
    let pairs = CONVERSES.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
    let pairs = pairs.filter_map(|(own, converse)| named(own).zip(named(converse)));
    pairs.map(|(own, converse)| Predicate { own, converse }.into()).collect()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Predicate {
    own: Arc<ScalarUDF>,
    converse: Arc<ScalarUDF>,
}

impl ScalarUDFImpl for Predicate {
    fn name(&self) -> &str {
        self.own.name()
    }

    fn signature(&self) -> &Signature {
        self.own.signature()
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    /// An `RTREE` serves only a predicate whose column comes first.
    fn simplify(&self, mut args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        if args.iter().filter_map(Expr::as_literal).any(ScalarValue::is_null) {
            let unknown = Expr::Literal(ScalarValue::Boolean(None), None);
            return Ok(ExprSimplifyResult::Simplified(unknown));
        }
        if !matches!(&args[..], [Expr::Literal(..), second] if second.any_column_refs()) {
            return Ok(ExprSimplifyResult::Original(args));
        }
        args.reverse();
        let converse = Self { own: Arc::clone(&self.converse), converse: Arc::clone(&self.own) };
        Ok(ExprSimplifyResult::Simplified(ScalarUDF::from(converse).call(args)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_null = |it: &ColumnarValue| matches!(it, ColumnarValue::Scalar(it) if it.is_null());
        if call.args.iter().any(is_null) {
            return Ok(ColumnarValue::Scalar(ScalarValue::Boolean(None)));
        }
        if let [ColumnarValue::Scalar(_), ColumnarValue::Array(_)] = call.args[..] {
            call.args.reverse();
            call.arg_fields.reverse();
            return self.converse.invoke_with_args(call);
        }
        self.own.invoke_with_args(call)
    }
}
