//! What an SQL expression must pass before Lance plans it.
//!
//! Lance's planner knows one table's columns and scalar functions, and neither subqueries nor files.
//! But it recurses on an expression's depth, and stops reading at the first token that doesn't fit.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::{Error, Result};

/// Enough for 250 comparisons joined by `OR`. The items of a list don't add up.
const MAX_CHAINED_TOKENS: usize = 1000;

/// Each of these allocates as much as its argument says, and a failed allocation ends the process.
const UNBOUNDED_FUNCTIONS: [&str; 6] =
    ["range", "generate_series", "array_repeat", "list_repeat", "array_resize", "list_resize"];

pub(super) fn checked(expression: &str) -> Result<&str> {
    let dialect = GenericDialect {};
    let mut tokens = Tokenizer::new(&dialect, expression)
        .tokenize()
        .map_err(|error| Error::invalid(format!("the expression is not valid SQL: {error}")))?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    if longest_chain(&tokens) > MAX_CHAINED_TOKENS {
        return Err(Error::invalid(format!(
            "an expression may chain at most {MAX_CHAINED_TOKENS} names, values and operators; \
             write a long run of OR as `column IN (...)`"
        )));
    }
    for pair in tokens.windows(2) {
        if let [Token::Word(word), Token::LParen] = pair
            && UNBOUNDED_FUNCTIONS.contains(&word.value.to_lowercase().as_str())
        {
            return Err(Error::invalid(format!(
                "the function {} is not available on the server; send the list itself",
                word.value
            )));
        }
    }
    // Lance would run `id > 1 id < 5` as `id > 1`, and a delete would take too much.
    let mut parser = Parser::new(&dialect).with_tokens(tokens);
    if parser.parse_expr().is_ok() && parser.peek_token().token != Token::EOF {
        return Err(Error::invalid(format!(
            "the expression ends before `{}`; send one expression, and join conditions with AND or OR",
            parser.peek_token()
        )));
    }
    Ok(expression)
}

/// An upper bound on the depth of the expression's tree.
fn longest_chain(tokens: &[Token]) -> usize {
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
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn a_list_may_be_long_but_a_chain_may_not(count in 1..3000usize, brackets in 0..5usize) {
            let within = |inner: String| "(".repeat(brackets) + &inner + &")".repeat(brackets);
            let list = within(format!("a IN ({})", vec!["-1"; count].join(", ")));
            prop_assert!(checked(&list).is_ok());
            let chain = within(vec!["a"; count].join(" + "));
            let tokens = 2 * count - 1 + brackets;
            prop_assert_eq!(checked(&chain).is_ok(), tokens <= MAX_CHAINED_TOKENS);
        }

        #[test]
        fn what_is_in_a_string_is_only_text(text in "[a-z ();,'=-]{0,40}") {
            let literal = format!("a = '{} range(1)'", text.replace('\'', "''"));
            prop_assert!(checked(&literal).is_ok());
            let followed = format!("{literal} b = 1");
            prop_assert!(checked(&followed).is_err());
        }
    }
}
