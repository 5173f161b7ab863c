//! Floats with one NaN and one zero, which Arrow's order of bits compares as SQL does.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator};
use datafusion::logical_expr::{ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl};
use datafusion::logical_expr::{Signature, Volatility, lit};

pub(super) const CANONICAL_FLOAT: &str = "canonical_float";

pub(super) static FUNCTION: LazyLock<ScalarUDF> =
    LazyLock::new(|| Canonical(Signature::any(1, Volatility::Immutable)).into());

/// Leaves any other type as it is.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Canonical(Signature);

impl ScalarUDFImpl for Canonical {
    fn name(&self) -> &str {
        CANONICAL_FLOAT
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::clone(&call.arg_fields[0]).with_name(self.name())))
    }

    fn simplify(&self, mut args: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(match info.get_data_type(&args[0])?.is_floating() {
            true => ExprSimplifyResult::Original(args),
            false => ExprSimplifyResult::Simplified(args.remove(0)),
        })
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let given = call.args.remove(0);
        if !given.data_type().is_floating() {
            return Ok(given);
        }
        let canonical = |floats: ArrayRef| {
            let wide = cast(&floats, &DataType::Float64)?;
            // The sum of the two zeros is the positive one.
            let one = |it: f64| if it.is_nan() { f64::NAN } else { it + 0.0 };
            let wide = wide.as_primitive::<Float64Type>().unary::<_, Float64Type>(one);
            cast(&wide, floats.data_type())
        };
        Ok(match given {
            ColumnarValue::Array(floats) => canonical(floats)?.into(),
            ColumnarValue::Scalar(float) => {
                ScalarValue::try_from_array(&canonical(float.to_array()?)?, 0)?.into()
            }
        })
    }
}

/// Does for a statement's plan what [`super::floats`] does for Lance's text.
#[derive(Debug)]
pub(in crate::data) struct ComparedByValue;

impl FunctionRewrite for ComparedByValue {
    fn name(&self) -> &str {
        CANONICAL_FLOAT
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
        let float = |it: &Expr| it.get_type(schema).ok().filter(DataType::is_floating);
        let is_number = |it: &Expr| {
            let number = it.as_literal().and_then(|it| it.cast_to(&DataType::Float64).ok());
            matches!(number, Some(ScalarValue::Float64(Some(it))) if !it.is_nan() && it != 0.0)
        };
        if let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Lt | LtEq | Gt | GtEq), right }) =
            &expr
            && let is_less = matches!(op, Lt | LtEq)
            && let sides = [(left, right, is_less), (right, left, !is_less)]
            && let Some((column, _, is_below)) = sides
                .iter()
                .copied()
                .find(|it| matches!(**it.0, Expr::Column(_)) && is_number(it.1))
            && let Some(kind) = float(column)
        {
            let least = lit(ScalarValue::from(f64::NEG_INFINITY).cast_to(&kind)?);
            let column = Expr::clone(column);
            return Ok(Transformed::yes(match is_below {
                true => expr.and(column.gt_eq(least)),
                false => expr.or(column.lt(least)),
            }));
        }
        let (first, others): (&mut Expr, Vec<&mut Expr>) = match &mut expr {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
                right,
            }) => (left, vec![right]),
            Expr::Between(it) => (&mut it.expr, vec![&mut it.low, &mut it.high]),
            Expr::InList(it) => (&mut it.expr, it.list.iter_mut().collect()),
            _ => return Ok(Transformed::no(expr)),
        };
        if matches!(first, Expr::Column(_)) && others.iter().all(|it| is_number(it)) {
            return Ok(Transformed::no(expr));
        }
        let mut has_changed = false;
        for operand in others.into_iter().chain([first]) {
            if float(operand).is_some() && !is_number(operand) {
                *operand = FUNCTION.call(vec![std::mem::take(operand)]);
                has_changed = true;
            }
        }
        Ok(Transformed::new_transformed(expr, has_changed))
    }
}
