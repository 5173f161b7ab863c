//! What an SQL expression must pass before Lance plans it.
//!
//! Lance's planner knows one table's columns and scalar functions, and neither subqueries nor
//! files. But it recurses on an expression's depth, and stops reading at the first token that
//! doesn't fit.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::data::{Error, Result};

/// Enough for 250 comparisons joined by `OR`. The items of a list don't add up.
const MAX_CHAINED_TOKENS: usize = 1000;

/// A shorter expression holds no constant that is costly to repeat for each row.
const SHORT_BYTES: usize = 256;

pub(super) struct Shape {
    pub(super) tokens: u64,
    /// Whether it may make values that are larger than those that it reads.
    pub(super) makes_values: bool,
}

/// Without tokenizing: any character but a letter or a digit may end one token and be another.
pub(super) fn most_tokens(expression: &str) -> u64 {
    2 * expression.bytes().filter(|byte| !byte.is_ascii_alphanumeric()).count() as u64 + 1
}

pub(super) fn check(expression: &str) -> Result<Shape> {
    let dialect = GenericDialect {};
    let mut tokens = Tokenizer::new(&dialect, expression)
        .tokenize()
        .map_err(|error| Error::invalid(format!("the expression is not valid SQL: {error}")))?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    check_tokens(&tokens)?;
    let shape =
        Shape { tokens: tokens.len() as u64, makes_values: makes_values(expression, &tokens) };
    // Lance would run `id > 1 id < 5` as `id > 1`, and a delete would take too much.
    let mut parser = Parser::new(&dialect).with_tokens(tokens);
    if parser.parse_expr().is_ok() && parser.peek_token().token != Token::EOF {
        return Err(Error::invalid(format!(
            "the expression ends before `{}`; send one expression, and join conditions with AND or OR",
            parser.peek_token()
        )));
    }
    Ok(shape)
}

/// `tokens` has no white space.
pub(in crate::data) fn check_tokens<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> Result<()> {
    if longest_chain(tokens) <= MAX_CHAINED_TOKENS {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "an expression may chain at most {MAX_CHAINED_TOKENS} names, values and operators; \
         write a long run of OR as `column IN (...)`"
    )))
}

fn makes_values(expression: &str, tokens: &[Token]) -> bool {
    use Keyword::{AND, CASE, IN, NOT, OR};
    let has =
        |keyword| tokens.iter().any(|it| matches!(it, Token::Word(it) if it.keyword == keyword));
    let is_call = |pair: &[Token]| match pair {
        [Token::Word(word), Token::LParen] => !matches!(word.keyword, IN | AND | OR | NOT),
        _ => false,
    };
    tokens.windows(2).any(is_call)
        || tokens.contains(&Token::StringConcat)
        || has(CASE)
        || expression.len() > SHORT_BYTES && !has(IN)
}

/// An upper bound on the depth of the expression's tree.
fn longest_chain<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> usize {
    /// One level of brackets: its longest item so far, and the item being read.
    #[derive(Default)]
    struct Level {
        longest: usize,
        own: usize,
        inner: usize,
    }
    let depth = |level: &Level| level.longest.max(level.own + level.inner);
    let (mut outer, mut level) = (Vec::new(), Level::default());
    for token in tokens {
        match token {
            Token::LParen | Token::LBracket => {
                level.own += 1;
                outer.push(std::mem::take(&mut level));
            }
            Token::RParen | Token::RBracket => {
                let closed = depth(&level);
                level = outer.pop().unwrap_or_default();
                level.inner = level.inner.max(closed);
            }
            Token::Comma => level = Level { longest: depth(&level), ..Level::default() },
            _ => level.own += 1,
        }
    }
    outer.iter().chain([&level]).map(depth).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use mini_util::testing::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn a_list_may_be_long_but_a_chain_may_not(count in 1..3000usize, brackets in 0..5usize) {
            let within = |inner: String| "(".repeat(brackets) + &inner + &")".repeat(brackets);
            let list = within(format!("a IN ({})", vec!["-1"; count].join(", ")));
            prop_assert!(check(&list).is_ok());
            let chain = within(vec!["a"; count].join(" + "));
            let tokens = 2 * count - 1 + brackets;
            prop_assert_eq!(check(&chain).is_ok(), tokens <= MAX_CHAINED_TOKENS);
        }

        #[test]
        fn what_is_in_a_string_is_only_text(text in "[a-z ();,'=-]{0,40}") {
            let literal = format!("a = '{} range(1)'", text.replace('\'', "''"));
            prop_assert!(check(&literal).is_ok());
            let followed = format!("{literal} b = 1");
            prop_assert!(check(&followed).is_err());
        }
    }
}
