//! Numbers as spreadsheets show them: with either decimal mark, and with their thousands apart.

const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// What a cell means under each decimal mark, in plain digits. Both are `None` for what is no
/// number, and for bare digits, which need no help.
#[derive(Debug, Default)]
pub struct Spelling {
    with_point: Option<String>,
    with_comma: Option<String>,
}

impl Spelling {
    pub fn of(text: &str) -> Self {
        if text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            return Self::default();
        }
        Self { with_point: plain(text, '.', ','), with_comma: plain(text, ',', '.') }
    }

    /// The decimal mark, if the cell is a number with only one of them.
    pub fn proves(&self) -> Option<DecimalMark> {
        match (&self.with_point, &self.with_comma) {
            (Some(_), None) => Some(DecimalMark::Point),
            (None, Some(_)) => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    pub fn read(self, mark: Option<DecimalMark>) -> Result<Option<String>, &'static str> {
        match (self.with_point, self.with_comma, mark) {
            (Some(one), Some(other), None) if one != other => Err(
                "its mark may start a fraction or set thousands apart; give --decimal point or --decimal comma",
            ),
            (point, comma, Some(DecimalMark::Comma)) => Ok(comma.or(point)),
            (point, comma, _) => Ok(point.or(comma)),
        }
    }
}

fn plain(text: &str, decimal: char, thousands: char) -> Option<String> {
    let are_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.trim();
    // Accounts put a negative number in brackets, or its sign last.
    let negated = (text.strip_prefix(['-', '−']).or_else(|| text.strip_suffix('-')))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negated.or(text.strip_prefix('+')).unwrap_or(text);
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let is_exponent = exponent.is_empty() || exponent[1..].parse::<i32>().is_ok();
    if !are_digits(fraction) || !is_exponent || whole.len() + fraction.len() == 0 {
        return None;
    }
    let mut digits = String::with_capacity(text.len());
    digits.extend(negated.map(|_| '-'));
    match whole.chars().find(|character| !character.is_ascii_digit()) {
        None => digits.push_str(whole),
        Some(mark) if exponent.is_empty() && (mark == thousands || GROUP_MARKS.contains(&mark)) => {
            for (index, group) in whole.split(mark).enumerate() {
                let fits = match index {
                    0 => (1..=3).contains(&group.len()) && !group.starts_with('0'),
                    _ => group.len() == 3,
                };
                digits.push_str(Some(group).filter(|group| fits && are_digits(group))?);
            }
        }
        Some(_) => return None,
    }
    digits.extend([if fraction.is_empty() { "" } else { "." }, fraction, exponent]);
    Some(digits)
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::Spelling;

    #[test]
    fn only_a_number_with_two_readings_needs_its_mark_named() {
        for (text, digits) in [
            ("1,5", "1.5"),
            ("0,125", "0.125"),
            ("1234.567", "1234.567"),
            ("−1.234,50", "-1234.50"),
            ("1,234,567", "1234567"),
            ("1\u{a0}234,5", "1234.5"),
            ("1'234.5", "1234.5"),
            ("1 234", "1234"),
            ("(19.99)", "-19.99"),
            ("5-", "-5"),
            ("1,234E+5", "1.234E+5"),
        ] {
            for mark in [None, Some(Point), Some(Comma)] {
                assert_eq!(Spelling::of(text).read(mark), Ok(Some(digits.into())), "{text}");
            }
        }
        for text in
            ["1,2,3", "12,34.5", "1 234,567.8", "$5", "5%", "(-5)", "5-3", "1.2.2024", ",", "1e"]
        {
            assert_eq!(Spelling::of(text).read(None), Ok(None), "{text}");
        }
        for (text, point, comma) in [("1,234", "1234", "1.234"), ("12.000", "12.000", "12000")] {
            assert!(Spelling::of(text).read(None).is_err());
            assert_eq!(Spelling::of(text).read(Some(Point)), Ok(Some(point.into())));
            assert_eq!(Spelling::of(text).read(Some(Comma)), Ok(Some(comma.into())));
        }
    }
}
