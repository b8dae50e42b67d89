//! JSON Lines, arrays of any size, and values that span lines.

use anyhow::{Result, bail, ensure};
use jiter::{Jiter, JiterErrorType, JsonErrorType};
use rowmill_rows::decode::Encoding;

use super::text::{Found, cut_text};
use crate::records::Jobs;
use crate::window::Window;

pub fn cut(window: Window, jobs: Jobs) -> Result<()> {
    let mut cutter = Cutter::default();
    cut_text(window, &Encoding::Json, b'\n', jobs, |text, is_last| cutter.find(text, is_last))?;
    ensure!(!cutter.is_in_array, "it ends before its array does");
    Ok(())
}

#[derive(Default)]
struct Cutter {
    is_in_array: bool,
    /// Whether the last value filled exactly one line. Then the next is not scanned, but trusted to.
    has_lines: bool,
}

impl Cutter {
    fn find(&mut self, text: &[u8], is_last: bool) -> Result<Found> {
        let between =
            text.iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',').count();
        if between > 0 {
            return Ok(Found::Filler(between));
        }
        if text[0] == if self.is_in_array { b']' } else { b'[' } && !self.has_lines {
            self.is_in_array = !self.is_in_array;
            return Ok(Found::Filler(1));
        }
        let first_line = || {
            let end = memchr::memchr(b'\n', text).or(is_last.then_some(text.len()))?;
            Some(text[..end].trim_ascii_end())
        };
        if self.has_lines {
            match first_line() {
                None => return Ok(Found::Unknown),
                Some(line) if line.ends_with(b"}") => return Ok(Found::Record(line.len())),
                Some(_) => {}
            }
        }
        // Python writes NaN, which is for the worker to reject, and no reason to lose the thread.
        let mut scanner = Jiter::new(text).with_allow_inf_nan();
        let error = match scanner.next_skip().map(|()| text.split_at(scanner.current_index())) {
            Ok((_, [] | [b'\r'])) if !is_last => return Ok(Found::Unknown),
            // Outside an array, a line such as `2026-01-01 started` is one bad record, not several.
            Ok((value, rest)) if self.is_in_array || matches!(text[0], b'{' | b'[') => {
                self.has_lines = !self.is_in_array
                    && matches!(rest, [b'\n', ..] | [b'\r', b'\n', ..])
                    && !value.contains(&b'\n');
                return Ok(Found::Record(value.len()));
            }
            Ok(_) => JiterErrorType::JsonError(JsonErrorType::ExpectedSomeValue),
            // An error this close to the window's end may be a token that the window cuts.
            Err(error) if !is_last && error.index + 16 >= text.len() => return Ok(Found::Unknown),
            Err(error) => error.error_type,
        };
        match first_line() {
            _ if self.is_in_array => {
                bail!("invalid JSON in an array, so its later items cannot be found: {error}")
            }
            None => Ok(Found::Unknown),
            // The objects inside it must not be taken for records.
            Some(line @ [b'{', ..])
                if line.len() == 1
                    || !self.has_lines && matches!(line, [.., b'{' | b'[' | b',']) =>
            {
                bail!("invalid JSON in a value of several lines: {error}")
            }
            Some(line) => Ok(Found::Record(line.len())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn records(text: String) -> Result<Vec<String>> {
        let mut all = Vec::new();
        cut(Window::new(Box::new(Cursor::new(text)))?, &mut |job| {
            let show = |(at, text): (crate::records::Position, bytes::Bytes)| {
                format!("{}.{} {}", at.number, at.earlier, String::from_utf8_lossy(&text))
            };
            all.extend(job()?.all.into_iter().map(show));
            Ok(())
        })?;
        Ok(all)
    }

    #[test]
    fn a_broken_line_takes_no_other_with_it() -> Result<()> {
        let found =
            records("{\"a\":\n{\"a\":2}\r\n\n{\"a\":\"3\n4 x\n{\n \"a\": 5\n}\n{\"a\":6}".into())?;
        let expected = [
            "1.0 {\"a\":",
            "2.0 {\"a\":2}",
            "4.0 {\"a\":\"3",
            "5.0 4 x",
            "6.0 {\n \"a\": 5\n}",
            "9.0 {\"a\":6}",
        ];
        assert_eq!(found, expected);
        Ok(())
    }

    #[test]
    fn the_end_of_the_window_may_fall_anywhere() -> Result<()> {
        let tail = r#"[{"a":"\ud83d\ude00]","b":[-1.5e3,true,null,-Infinity]},12]"#;
        for inside in 0..tail.len() + 2 {
            let found = records(" ".repeat((512 << 10) - inside) + tail)?;
            assert_eq!(found, [format!("1.0 {}", &tail[1..tail.len() - 4]), "1.1 12".into()]);
        }
        Ok(())
    }

    #[test]
    fn a_broken_structure_is_an_error() {
        for text in ["[{\"a\":1},", "[{\"a\":},{\"a\":2}]", "{\"a\":[\n{\"b\":1}\n"] {
            assert!(records(text.into()).is_err(), "{text}");
        }
    }
}
