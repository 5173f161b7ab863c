//! Comparisons of a column with a number that its type cannot hold, such as `id > 1.5`.
//!
//! Lance 14 converts the number to the column's type or fails, which it does for any fraction
//! beside a decimal column too. Lance 15 compares them exactly, and so does DataFusion once the
//! number is the result of a function.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator, Value, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use lance_core::datatypes::Schema;
use lance_datafusion::expr::safe_coerce_scalar;

use super::operands::{column_type, compared, parse};

const MAX_DECIMAL_DIGITS: usize = 38;

/// `None` if the condition will do as it is.
pub(super) fn compared_exactly(schema: &Schema, condition: &str) -> Option<String> {
    let mut misfits = HashSet::new();
    let _ = visit_expressions_mut(&mut parse(condition)?, |expr| {
        if let Some((first, others)) = compared(expr) {
            let either =
                |it: &Expr| misfit(schema, first, it).or_else(|| misfit(schema, it, first));
            misfits.extend(others.into_iter().filter_map(|it| either(it)));
        }
        ControlFlow::<()>::Continue(())
    });
    if misfits.is_empty() {
        return None;
    }
    let mut tokenizer = Tokenizer::new(&GenericDialect {}, condition).with_unescape(false);
    let tokens = tokenizer.tokenize_with_location().ok()?;
    let spelt = tokens.into_iter().map(|it| match it.token {
        // A sign is a token of its own, so this changes no value.
        Token::Number(digits, _) if misfits.contains(&it.span.start) => {
            format!(" abs({})", as_decimal(&digits).unwrap_or(digits))
        }
        token => token.to_string(),
    });
    Some(spelt.collect())
}

/// Where the number's digits begin, if Lance would refuse it.
fn misfit(schema: &Schema, column: &Expr, value: &Expr) -> Option<Location> {
    let (sign, literal) = match value {
        Expr::Nested(inner) => return misfit(schema, column, inner),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => (-1, &**expr),
        unsigned => (1, unsigned),
    };
    let Expr::Value(literal) = literal else { return None };
    let Value::Number(digits, _) = &literal.value else { return None };
    let kind = column_type(schema, column)?;
    // Lance takes the least of 64-bit integers for a float, as its digits alone overflow.
    let whole = digits.parse::<i64>().ok().map(|it| ScalarValue::Int64(Some(sign * it)));
    let fits = whole.is_some_and(|it| safe_coerce_scalar(&it, &kind).is_some());
    (!fits && kind.is_numeric() && !kind.is_floating()).then_some(literal.span.start)
}

/// `None` for a number that only a float can hold, or that is written as one.
fn as_decimal(digits: &str) -> Option<String> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (precision, scale) = (whole.len() + fraction.len(), fraction.len());
    (precision <= MAX_DECIMAL_DIGITS && !digits.contains(['e', 'E']))
        .then(|| format!("CAST('{digits}' AS DECIMAL({precision}, {scale}))"))
}
