//! A short cut for the commonest spellings of a time, several times as quick as the general reading.

use jiff::civil::{Date, Time};

use super::calendar::{MAX_OFFSET_SECONDS, Moment};

/// Reads `2026-01-02T03:04:05.678+01:00`, with or without the fraction and the offset.
/// `None` says nothing against the text: the general reading decides.
#[inline]
pub fn parse(text: &str) -> Option<Moment> {
    let number = |digits: &[u8]| {
        let add =
            |sum, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i32::from(digit - b'0'));
        digits.iter().try_fold(0, add)
    };
    let (wall, mut rest) = text.as_bytes().split_first_chunk::<19>()?;
    let [b'-' | b'/', b'-' | b'/', b'T' | b' ', b':', b':'] = [4, 7, 10, 13, 16].map(|at| wall[at])
    else {
        return None;
    };
    let mut nanos = 0;
    if let [b'.', fraction @ ..] = rest {
        let length = fraction.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        nanos = number(&fraction[..length]).filter(|_| length > 0)? * 10_i32.pow(9 - length as u32);
        rest = &fraction[length..];
    }
    let offset = match *rest {
        [] => None,
        [b'Z'] | [b' ', b'U', b'T', b'C'] => Some(0),
        [sign @ (b'+' | b'-'), h1, h2, b':', m1 @ ..b'6', m2] => {
            let seconds = 60 * (60 * number(&[h1, h2])? + number(&[m1, m2])?);
            let seconds = Some(seconds).filter(|seconds| *seconds <= MAX_OFFSET_SECONDS)?;
            Some(if sign == b'+' { seconds } else { -seconds })
        }
        _ => return None,
    };
    let part = |at: usize| number(&wall[at..at + 2]).map(|part| part as i8);
    let date = Date::new(number(&wall[..4])? as i16, part(5)?, part(8)?).ok()?;
    let time = Time::new(part(11)?, part(14)?, part(17)?, nanos).ok()?;
    Some(Moment { offset, ..Moment::new(date.to_datetime(time), None) })
}

#[cfg(test)]
mod tests {
    use super::super::calendar;
    use super::*;

    #[test]
    fn the_short_cut_agrees_with_the_general_reading() {
        let samples = [
            "2024-02-29T23:59:59.123456789Z",
            "0001-01-01 00:00:00",
            "2026-10-30T19:50:50.5-17:50",
            "2026/03/04 12:13:59.60 UTC",
            "9999-12-31 03:04:05+18:00",
        ];
        assert!(samples.iter().all(|text| parse(text).is_some()));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text = random.choice(samples).unwrap().to_owned();
            for _ in 0..random.usize(..3) {
                let (at, piece) =
                    (random.usize(..text.len()), random.choice(b"0123469-+:./ ZT").unwrap());
                let piece =
                    char::from(*piece).to_string().repeat(random.choice([0, 1, 1, 1, 2]).unwrap());
                text.replace_range(at..=at, &piece);
            }
            if let Some(moment) = parse(&text) {
                assert_eq!(Ok(moment), calendar::parse(&text), "{text}");
            }
        }
    }
}
