//! What the text of an expression compares, before it is planned.

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::{AccessExpr, BinaryOperator, Expr, Subscript, Value};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use lance_core::datatypes::{Schema, format_field_path};

/// What does not parse is left for Lance to refuse.
pub(super) fn parse(expression: &str) -> Option<Expr> {
    let mut parser = Parser::new(&GenericDialect {}).try_with_sql(expression).ok()?;
    parser.parse_expr().ok().filter(|_| parser.peek_token().token == Token::EOF)
}

pub(super) fn is_comparison(op: &BinaryOperator) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

/// The first is compared with each of the others.
pub(super) fn compared(expr: &mut Expr) -> Option<(&mut Expr, Vec<&mut Expr>)> {
    match expr {
        Expr::BinaryOp { left, op, right } => {
            is_comparison(op).then(|| (&mut **left, vec![&mut **right]))
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
            Some((left, vec![right]))
        }
        Expr::Between { expr, low, high, .. } => Some((expr, vec![low, high])),
        Expr::InList { expr, list, .. } => Some((expr, list.iter_mut().collect())),
        _ => None,
    }
}

/// `None` for anything but a column of the table, or a field of one.
pub(super) fn column_type(schema: &Schema, column: &Expr) -> Option<DataType> {
    let path = path(column)?;
    let field = |path: &[&str]| schema.field_case_insensitive(&format_field_path(path));
    // In a merge, a column is `target.name`.
    Some(field(&path).or_else(|| field(&path[1..]))?.data_type())
}

fn path(column: &Expr) -> Option<Vec<&str>> {
    match column {
        Expr::Nested(inner) => path(inner),
        // Lance reads that as text.
        Expr::Identifier(name) if name.quote_style == Some('"') => None,
        Expr::Identifier(name) => Some(vec![&name.value]),
        Expr::CompoundIdentifier(path) => Some(path.iter().map(|it| it.value.as_str()).collect()),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let mut names = path(root)?;
            for access in access_chain {
                let (AccessExpr::Dot(key) | AccessExpr::Subscript(Subscript::Index { index: key })) =
                    access
                else {
                    return None;
                };
                match key {
                    Expr::Identifier(name) => names.push(&name.value),
                    key => names.push(text(key)?),
                }
            }
            Some(names)
        }
        _ => None,
    }
}

pub(super) fn text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(it) => match &it.value {
            Value::SingleQuotedString(text) => Some(text),
            _ => None,
        },
        Expr::Identifier(name) if name.quote_style == Some('"') => Some(&name.value),
        _ => None,
    }
}
