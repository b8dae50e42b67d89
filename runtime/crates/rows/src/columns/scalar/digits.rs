//! A decimal number as it was written, so that no value passes through a float.

use ethnum::U256;

/// All that 128 bits hold.
const POWERS_OF_TEN: [u128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// `whole.fraction × 10^exponent`.
#[derive(Clone, Copy, Debug)]
pub struct Digits<'a> {
    pub negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
    has_exponent: bool,
}

/// A number's magnitude, moved by a power of ten and cut to an integer.
#[derive(Debug, PartialEq, Eq)]
pub struct Scaled {
    pub magnitude: U256,
    /// Whether only zeros were cut.
    pub exact: bool,
}

impl<'a> Digits<'a> {
    /// Reads JSON's syntax, and also `+1`, `007`, `.5` and `5.`, with spaces around.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let rest = &mut text.trim_ascii();
        let negative = take_sign(rest);
        let whole = take_digits(rest);
        let fraction = if take_any(rest, b".") { take_digits(rest) } else { &[] };
        let mut exponent = 0;
        let has_exponent = take_any(rest, b"eE");
        if has_exponent {
            let negative = take_sign(rest);
            let digits = Some(take_digits(rest)).filter(|digits| !digits.is_empty())?;
            let add =
                |sum: i64, digit: &u8| (sum * 10 + i64::from(digit - b'0')).min(i32::MAX.into());
            exponent = digits.iter().fold(0, add) * if negative { -1 } else { 1 };
        }
        let complete = rest.is_empty() && whole.len() + fraction.len() > 0;
        complete.then_some(Self { negative, whole, fraction, exponent, has_exponent })
    }

    /// The magnitude times 10^scale. `None` if that needs more than 256 bits.
    #[inline]
    pub fn scaled(&self, scale: i64) -> Option<Scaled> {
        let written = (self.whole.len() + self.fraction.len()) as i64;
        let length = self.whole.len() as i64 + self.exponent + scale;
        let kept = length.clamp(0, written) as usize;
        let (whole, cut_whole) = self.whole.split_at(kept.min(self.whole.len()));
        let (fraction, cut_fraction) = self.fraction.split_at(kept - whole.len());
        let exact = cut_whole.iter().chain(cut_fraction).all(|digit| *digit == b'0');
        let zeros = (length - written).max(0);
        let mut digits = whole.iter().chain(fraction).map(|digit| digit - b'0');
        let magnitude = if length < POWERS_OF_TEN.len() as i64 {
            let value = digits.fold(0, |sum, digit| sum * 10 + u128::from(digit));
            U256::new(value * POWERS_OF_TEN[zeros as usize])
        } else {
            let add =
                |sum: U256, digit: u8| sum.checked_mul(U256::new(10))?.checked_add(digit.into());
            match digits.try_fold(U256::ZERO, add)? {
                U256::ZERO => U256::ZERO,
                value => value.checked_mul(power_of_ten(zeros)?)?,
            }
        };
        Some(Scaled { magnitude, exact })
    }

    pub fn is_zero(&self) -> bool {
        self.all().all(|digit| digit == b'0')
    }

    /// Whether it has neither a fraction nor an exponent.
    pub fn is_plain_integer(&self) -> bool {
        self.fraction.is_empty() && !self.has_exponent
    }

    /// The digits after the point, once the exponent is applied.
    pub fn decimal_places(&self) -> i64 {
        (self.fraction.len() as i64 - self.exponent).max(0)
    }

    /// Whether these digits are how some printer would write `float`, the float nearest to them.
    pub fn survive_as<F: zmij::Float + std::fmt::LowerExp>(&self, float: F) -> bool {
        let always_survive = if size_of::<F>() == 8 { f64::DIGITS } else { f32::DIGITS };
        if !self.has_exponent && self.whole.len() + self.fraction.len() <= always_survive as usize {
            return true;
        }
        let ours = self.significant();
        let same =
            |text: &str| Digits::parse(text.as_bytes()).is_some_and(|d| d.significant() == ours);
        same(zmij::Buffer::new().format(float))
            || same(&format!("{float:.*e}", ours.len().clamp(1, 800) - 1))
    }

    fn significant(&self) -> Vec<u8> {
        let mut digits: Vec<_> = self.all().skip_while(|digit| *digit == b'0').collect();
        while digits.pop_if(|digit| *digit == b'0').is_some() {}
        digits
    }

    fn all(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).copied()
    }
}

pub fn power_of_ten(exponent: i64) -> Option<U256> {
    U256::new(10).checked_pow(exponent.try_into().ok()?)
}

/// The common case: an integer of up to 19 digits, with nothing around it.
#[inline(always)]
pub fn small_integer(text: &[u8]) -> Option<i128> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if !(1..=19).contains(&digits.len()) {
        return None;
    }
    let mut magnitude = 0_u64;
    for digit in digits {
        let digit = digit.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit);
    }
    Some(if digits.len() < text.len() { -i128::from(magnitude) } else { magnitude.into() })
}

fn take_any(rest: &mut &[u8], any_of: &[u8]) -> bool {
    let found = rest.first().is_some_and(|first| any_of.contains(first));
    *rest = &rest[usize::from(found)..];
    found
}

fn take_sign(rest: &mut &[u8]) -> bool {
    !take_any(rest, b"+") && take_any(rest, b"-")
}

fn take_digits<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let digits;
    (digits, *rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    digits
}
