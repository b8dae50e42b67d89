//! Decides whose fault a ClickHouse error is. An unknown error is never the rows' fault.
//!
//! Only this file reads an error's words, and only where the server gives two faults one code.

use std::error::Error;

use http::StatusCode;
use rowmill_engine::failure::{Cause, Failure};
use rowmill_rows::rejection::shorten;
use url::Url;

use super::connector::is_tls_error;

pub const SYNTAX_ERROR: u16 = 62;
/// What DDL fails with for a column's name, its type or a change to it. An option can cause them too.
pub const UNFIT_COLUMN: [u16; 4] = [36, 44, 455, 524];

const TOO_MANY_PARTS: u16 = 252;

/// Timeouts, the network, Keeper, load, memory, disk, quorums, cancelled and still-running queries.
const PASSING: &[u16] = &[
    3, 32, 33, 159, 202, 203, 209, 210, 216, 225, 236, 241, 242, 243, 244, 252, 279, 285, 286, 319,
    394, 415, 425, 439, 473, 499, 574, 667, 722, 735, 745, 999, 1000,
];
/// A column is gone, is computed, or has another type.
const TABLE_CHANGED: &[u16] = &[8, 10, 16, 44, 53];
/// Constraints, `throwIf`, unequal Nested arrays, and values that cannot be parsed, held or divided by.
const ROWS: &[u16] = &[
    6, 25, 26, 27, 38, 41, 69, 72, 117, 128, 131, 153, 190, 321, 349, 376, 395, 407, 467, 469, 675,
    676, 691,
];

/// A refused certificate is for the operator to mend. Other network errors pass.
pub fn of_network(server: &Url, error: impl Error + Send + Sync + 'static) -> Failure {
    let cause = if is_tls_error(&error) { Cause::Operator } else { Cause::Passing };
    Failure::new(cause, format!("{server}: {:#}", anyhow::Error::from(error)))
}

/// An answer from something other than ClickHouse, such as a proxy.
pub fn of_stranger(status: StatusCode, text: &str) -> Failure {
    let passes =
        status.is_server_error() || status.is_success() || [408, 429].contains(&status.as_u16());
    Failure::new(
        if passes { Cause::Passing } else { Cause::Operator },
        format!("the answer is not ClickHouse's: HTTP {status}: {}", shorten(text.trim(), 200)),
    )
}

pub fn of_exception(code: u16, text: &str) -> Failure {
    Failure { code: Some(code), ..classify(code, text.trim()) }
}

fn classify(code: u16, text: &str) -> Failure {
    if let Some(view) = failed_view(text) {
        // The rest of the text may quote values.
        let view = shorten(view.lines().next().unwrap_or_default(), 200);
        let message = format!("error {code} in the materialized view {view}");
        return Failure { in_view: true, ..Failure::operator(message) };
    }
    let cause = match code {
        TOO_MANY_PARTS if text.contains("Too many partitions") => Cause::Rows,
        _ if advice(code).is_some() => Cause::Operator,
        _ if PASSING.contains(&code) => Cause::Passing,
        _ if ROWS.contains(&code) => Cause::Rows,
        // A DEFAULT, a key or an index threw on some value.
        _ if text.contains("while executing 'FUNCTION") && !text.contains("FUNCTION dict") => {
            Cause::Rows
        }
        _ if TABLE_CHANGED.contains(&code) => Cause::TableChanged,
        _ => Cause::Operator,
    };
    let advice = advice(code).map(|advice| format!(" To mend it, {advice}."));
    Failure::new(cause, shorten(text, 2000) + &advice.unwrap_or_default())
}

/// A 200 can still end in an exception.
pub fn after_success(body: &[u8]) -> Failure {
    let text = String::from_utf8_lossy(body);
    match code_in(&text) {
        Some(code) => of_exception(code, &text),
        None => of_stranger(StatusCode::OK, &text),
    }
}

/// The view's name and all that follows. A quoted value may hold the same words, but its closing
/// quote then comes after them.
fn failed_view(text: &str) -> Option<&str> {
    let (_, view) = text.rsplit_once("while pushing to view ")?;
    let mut outside_names = view.split('`').step_by(2);
    let is_whole = view.matches('`').count().is_multiple_of(2);
    (is_whole && outside_names.all(|words| !words.contains('\''))).then_some(view)
}

fn advice(code: u16) -> Option<&'static str> {
    Some(match code {
        60 => "create the table, or correct clickhouse.table",
        81 => "create the database, or correct clickhouse.database",
        192..=195 | 516 => "check clickhouse.user and clickhouse.password",
        497 => "give the user the grant that is named",
        115 | 164 | 452 => "check clickhouse.settings, and that the user may change settings",
        _ => return None,
    })
}

/// The code of an exception that a body starts with, or ends in.
pub fn code_in(body: &str) -> Option<u16> {
    let code = match body.split_once(". DB::") {
        Some((before, _)) => before.rsplit_once("Code: ")?.1,
        // The crate gives the code alone if the rest is not UTF-8.
        None => body.strip_prefix("Code: ")?,
    };
    code.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_error_finds_its_cause() {
        for (text, cause) in [
            ("Code: 252. DB::Exception: Too many parts (3001)", Cause::Passing),
            ("Code: 252. DB::Exception: Too many partitions for single INSERT block", Cause::Rows),
            ("Code: 36. DB::Exception: Bad: while executing 'FUNCTION f(x)'", Cause::Rows),
            ("Code: 241. DB::Exception: Memory: while executing 'FUNCTION f(x)'", Cause::Passing),
            (
                "Code: 36. DB::Exception: No dictionary: while executing 'FUNCTION dictGet(x)'",
                Cause::Operator,
            ),
            (
                "Code: 469. DB::Exception: Column values: s = 'while pushing to view v'.",
                Cause::Rows,
            ),
            (
                "Code: 469. DB::Exception: Column values: s = 'while pushing to view `'.",
                Cause::Rows,
            ),
            ("Code: 469. DB::Exception: s = 'x': while pushing to view d.`it's`.", Cause::Operator),
            ("Code: 53. DB::Exception: Cannot convert", Cause::TableChanged),
            ("Code: 516. DB::Exception: Authentication failed", Cause::Operator),
            ("Code: 12345. DB::Exception: Something new", Cause::Operator),
            ("<html>Welcome</html>", Cause::Passing),
            ("upstream timed out. Status Code: 407", Cause::Passing),
            ("Code: 60", Cause::Operator),
        ] {
            assert_eq!(after_success(text.as_bytes()).cause, cause, "{text}");
        }
    }

    #[test]
    fn a_view_error_quotes_no_value() {
        let text = "Code: 6. DB::Exception: Cannot parse 'secret': while pushing to view d.v. (CANNOT_PARSE_TEXT)";
        let failure = after_success(text.as_bytes());
        assert_eq!(failure.cause, Cause::Operator);
        assert_eq!(failure.message, "error 6 in the materialized view d.v. (CANNOT_PARSE_TEXT)");
    }
}
