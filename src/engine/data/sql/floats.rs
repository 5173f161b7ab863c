//! Comparisons of floats by their values, in the text that Lance is given.
//!
//! Arrow orders floats by their bits. So a NaN whose sign is set, which `0.0 / 0.0` makes on x86, is
//! below every number, and `-0.0` differs from zero. Lance 14 mends only a comparison with a literal
//! zero. Lance 15 has every NaN above the numbers, and both zeros equal.

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, UnaryOperator, Value, ValueWithSpan, VisitMut, VisitorMut,
    visit_expressions, visit_expressions_mut,
};
use lance_core::datatypes::Schema;

use super::canonical::CANONICAL_FLOAT;
use super::operands::{column_type, compared, is_comparison, parse, text};

/// The infinities, in a form to which Lance gives the column's type.
const LEAST: &str = "-1e999";
const GREATEST: &str = "1e999";

pub(super) fn compared_by_value<'a>(schema: &Schema, expression: &'a str) -> Cow<'a, str> {
    // A column's name is that column, whatever else it could mean.
    let is_name = schema.fields.iter().any(|it| it.name.eq_ignore_ascii_case(expression));
    let Some(mut tree) = (!is_name).then(|| parse(expression)).flatten() else {
        return expression.into();
    };
    let mut rewrite = Rewrite { schema, is_in_range: false, has_changed: false };
    let _ = VisitMut::visit(&mut tree, &mut rewrite);
    if rewrite.has_changed { spelt(tree).into() } else { expression.into() }
}

struct Rewrite<'a> {
    schema: &'a Schema,
    is_in_range: bool,
    has_changed: bool,
}

impl VisitorMut for Rewrite<'_> {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.is_in_range |= self.is_range(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if self.is_in_range {
            self.is_in_range = !self.is_range(expr);
        } else if let Some((column, is_below)) = self.bound(expr) {
            // Unlike a function of the column, this lets an index serve.
            let (column, bound) = (spelt(column.clone()), spelt(expr.clone()));
            *expr = verbatim(match is_below {
                true => format!("({bound} AND {column} >= {LEAST})"),
                false => format!("({bound} OR {column} < {LEAST})"),
            });
            self.has_changed = true;
        } else if self.is_in_merge(expr) {
            if let Expr::BinaryOp { left, op, right } = expr
                && is_comparison(op)
                && self.is_float(left)
                && self.is_float(right)
            {
                let [a, b] = [left, right].map(|it| spelt(Expr::clone(it)));
                let [x, y] = [&a, &b].map(|it| format!("({it} < {LEAST} OR {it} > {GREATEST})"));
                // Lance lets no function have a merge's columns. Adding zero makes the zeros one.
                let numbers = format!("NOT ({x} OR {y}) AND {a} + 0.0 {op} {b} + 0.0");
                *expr = verbatim(format!("(({x} OR {y}) AND {x} {op} {y} OR {numbers})"));
                self.has_changed = true;
            }
        } else if let Some((first, mut operands)) = compared(expr) {
            let will_do =
                |a: &Expr, b: &Expr| self.is_float(a) && is_number(b) || text(b).is_some();
            let will_do = operands.iter().all(|it| will_do(first, it))
                || matches!(&operands[..], [second] if will_do(second, first));
            if !will_do {
                operands.push(first);
                operands.into_iter().for_each(|it| self.make_canonical(it));
            }
        }
        ControlFlow::Continue(())
    }
}

impl Rewrite<'_> {
    fn is_float(&self, column: &Expr) -> bool {
        column_type(self.schema, column).is_some_and(|it| it.is_floating())
    }

    /// Whether it names a column as `target.name` or `source.name`.
    fn is_in_merge(&self, expr: &mut Expr) -> bool {
        let is_side =
            |name: &str| ["target", "source"].contains(&name) && self.schema.field(name).is_none();
        let is_of_side =
            |it: &Expr| matches!(it, Expr::CompoundIdentifier(path) if is_side(&path[0].value));
        compared(expr).is_some() && has(expr, is_of_side)
    }

    /// The float column that this bounds by a number, and whether it is to be below that.
    fn bound<'a>(&self, expr: &'a Expr) -> Option<(&'a Expr, bool)> {
        use BinaryOperator::{Gt, GtEq, Lt, LtEq};
        match expr {
            Expr::BinaryOp { left, op: op @ (Lt | LtEq | Gt | GtEq), right } => {
                let is_less = matches!(op, Lt | LtEq);
                let sides = [(&**left, &**right, is_less), (&**right, &**left, !is_less)];
                let found = sides.into_iter().find(|it| self.is_float(it.0) && is_number(it.1));
                found.map(|(column, _, is_below)| (column, is_below))
            }
            _ => None,
        }
    }

    /// No NaN is within two bounds, and an index serves them best as they are.
    fn is_range(&self, expr: &Expr) -> bool {
        let Expr::BinaryOp { left, op: BinaryOperator::And, right } = expr else { return false };
        self.bound(left).zip(self.bound(right)).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1)
    }

    fn make_canonical(&mut self, operand: &mut Expr) {
        if is_number(operand) || !self.may_be_float(operand) {
            return;
        }
        // In a function's arguments, a name must have the column's own case.
        let respell = |name: &mut Ident| {
            let fields = &self.schema.fields;
            if name.quote_style.is_none()
                && !fields.iter().any(|it| it.name == name.value)
                && let Some(it) = fields.iter().find(|it| it.name.eq_ignore_ascii_case(&name.value))
            {
                name.value.clone_from(&it.name);
            }
        };
        let _ = visit_expressions_mut(operand, |it| {
            match it {
                Expr::Identifier(name) => respell(name),
                Expr::CompoundIdentifier(path) => respell(&mut path[0]),
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
        *operand = verbatim(format!("{CANONICAL_FLOAT}({})", spelt(operand.clone())));
        self.has_changed = true;
    }

    /// The function drops out of the plan where this guessed wrong.
    fn may_be_float(&self, operand: &Expr) -> bool {
        use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
        if let Some(kind) = column_type(self.schema, operand) {
            return kind.is_floating();
        }
        match operand {
            Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => {
                self.may_be_float(inner)
            }
            Expr::BinaryOp { left, op: Plus | Minus | Multiply | Divide | Modulo, right } => {
                self.may_be_float(left) || self.may_be_float(right)
            }
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => {
                digits.contains(['.', 'e', 'E'])
            }
            Expr::Cast { data_type, .. } => {
                let name = data_type.to_string();
                name.starts_with("FLOAT") || name.starts_with("DOUBLE")
            }
            // That one is no function of DataFusion's, so it can be no argument.
            Expr::Function(call) => call.name.to_string() != "is_valid",
            Expr::CompoundFieldAccess { .. } => true,
            _ => false,
        }
    }
}

/// Whether it is a constant that cannot be a NaN.
fn is_number(operand: &Expr) -> bool {
    use BinaryOperator::{Divide, Modulo};
    let is_zero = |it: &Expr| it.to_string().parse::<f64>().is_ok_and(|it| it == 0.0);
    let is_doubtful = |it: &Expr| match it {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => true,
        Expr::Value(ValueWithSpan { value: Value::Placeholder(_), .. }) => true,
        Expr::BinaryOp { op: Divide | Modulo, right, .. } => is_zero(right),
        it => text(it).is_some_and(|it| it.parse::<f64>().is_ok_and(f64::is_nan)),
    };
    !has(operand, is_doubtful)
}

fn has(tree: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let look = |it: &Expr| match is_wanted(it) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    visit_expressions(tree, look).is_break()
}

/// A node that prints as `text`.
fn verbatim(text: String) -> Expr {
    Expr::value(Value::Placeholder(text))
}

/// Text that parses as `tree` does. The parser's own printing guesses which quotes are escaped
/// already, and makes a comment of two minus signs.
fn spelt(mut tree: Expr) -> String {
    struct Exact;
    fn quoted(text: &str, mark: char) -> String {
        format!("{mark}{}{mark}", text.replace(mark, &format!("{mark}{mark}")))
    }
    fn quote(name: &mut Ident) {
        if let Some(mark) = name.quote_style.take() {
            name.value = quoted(&name.value, mark);
        }
    }
    impl VisitorMut for Exact {
        type Break = Infallible;

        fn post_visit_value(&mut self, it: &mut ValueWithSpan) -> ControlFlow<Infallible> {
            if let Value::SingleQuotedString(text) = &it.value {
                it.value = Value::Placeholder(quoted(text, '\''));
            }
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
            match expr {
                Expr::Identifier(name) => quote(name),
                Expr::CompoundIdentifier(path) => path.iter_mut().for_each(quote),
                Expr::UnaryOp { expr: inner, .. } if matches!(**inner, Expr::UnaryOp { .. }) => {
                    **inner = verbatim(format!("({inner})"));
                }
                _ => {}
            }
            ControlFlow::Continue(())
        }
    }
    let _ = VisitMut::visit(&mut tree, &mut Exact);
    tree.to_string()
}

#[cfg(test)]
mod tests {
    use mini_util::testing::seeded;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn text_and_names_keep_their_values(text in "[a'\"`\\\\ -]{0,8}", name in "[a'\"`\\\\]{1,6}") {
            let (text, name) = (text.replace('\'', "''"), name.replace('`', "``"));
            let tree = parse(&format!("`{name}` = '{text}' OR a.`{name}` LIKE '{text}'")).unwrap();
            prop_assert_eq!(parse(&spelt(tree.clone())), Some(tree));
        }
    }
}
