//! Kubernetes quantities (`500m`, `1.5Gi`, `2e3`) as integers.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};

const NANOS_PER_UNIT: i128 = 1_000_000_000;
/// Kubernetes caps quantities here too.
const LARGEST: i128 = i64::MAX as i128 * NANOS_PER_UNIT;

/// A non-negative quantity, exact to a billionth as in Kubernetes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity {
    nanos: i128,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error(
        "{0:?} is not a quantity; write a number with an optional suffix, such as 2, 500m or 4Gi"
    )]
    Malformed(String),
    #[error(
        "{text:?} has the unknown suffix {suffix:?}; the suffixes are m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi and Ei"
    )]
    UnknownSuffix { text: String, suffix: String },
    #[error("{0:?} is negative")]
    Negative(String),
}

impl Quantity {
    /// Parses Kubernetes' notation. Values above 2^63 - 1 are capped, as Kubernetes caps them.
    pub fn parse(text: &str) -> Result<Self, QuantityError> {
        let trimmed = text.trim();
        let shown = || text.chars().take(40).collect::<String>();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        let number_ends = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(number_ends.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(QuantityError::Malformed(shown()));
        }
        let (twos, tens) = powers_of(suffix).ok_or_else(|| QuantityError::UnknownSuffix {
            text: shown(),
            suffix: suffix.chars().take(40).collect(),
        })?;
        let nanos = to_nanos(whole, fraction, twos, tens);
        if nanos > 0 && trimmed.starts_with('-') {
            return Err(QuantityError::Negative(shown()));
        }
        Ok(Self { nanos })
    }

    /// Whole units, rounded up.
    pub fn units(self) -> i128 {
        (self.nanos + NANOS_PER_UNIT - 1) / NANOS_PER_UNIT
    }

    /// Thousandths of a unit, rounded up.
    pub fn millis(self) -> i128 {
        (self.nanos + 999_999) / 1_000_000
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { nanos: (self.nanos + other.nanos).min(LARGEST) }
    }
}

/// The powers of two and of ten that a suffix stands for.
fn powers_of(suffix: &str) -> Option<(u32, i64)> {
    Some(match suffix {
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
    })
}

/// `whole.fraction` x 2^twos x 10^tens in billionths, rounded up and capped, for any number of digits.
fn to_nanos(whole: &str, fraction: &str, twos: u32, tens: i64) -> i128 {
    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0'));
    let count = (whole.len() + fraction.len()) as i64;
    let point = whole.len() as i64 + tens + 9;
    let before_point = point.clamp(0, count) as usize;

    let leading = digits.clone().take(before_point);
    let mut nanos = leading.fold(0, |sum, digit| (sum * 10 + digit).min(LARGEST));
    for _ in 0..(point - count).clamp(0, 30) {
        nanos = (nanos * 10).min(LARGEST);
    }
    // Long multiplication of what lies below a billionth, from the last digit up.
    let zeros = std::iter::repeat_n(0, (-point).clamp(0, 30) as usize);
    let (mut carry, mut inexact) = (0, false);
    for digit in digits.rev().take(count as usize - before_point).chain(zeros) {
        let product = (digit << twos) + carry;
        inexact |= product % 10 != 0;
        carry = product / 10;
    }
    nanos.saturating_mul(1 << twos).saturating_add(carry + i128::from(inexact)).min(LARGEST)
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringOrNumber)
    }
}

struct StringOrNumber;

impl Visitor<'_> for StringOrNumber {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a quantity such as 2, \"500m\" or \"4Gi\"")
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        Quantity::parse(text).map_err(E::custom)
    }
    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(text: &str) -> i128 {
        Quantity::parse(text).unwrap().millis()
    }

    #[test]
    fn every_notation_is_read() {
        assert_eq!(millis("2"), 2000);
        assert_eq!(millis("500m"), 500);
        assert_eq!(millis(".5"), 500);
        assert_eq!(millis("+5."), 5000);
        assert_eq!(millis("2e3"), 2_000_000);
        assert_eq!(millis("25E-2"), 250);
        assert_eq!(millis("1.5Gi"), 1_610_612_736_000);
        assert_eq!(millis("1E"), 10_i128.pow(21));
        assert_eq!(millis("0.0000000000009094947017729282379150390625Ti"), 1000);
    }

    #[test]
    fn fractions_round_up_and_huge_values_are_capped() {
        assert_eq!(millis("1n"), 1);
        assert_eq!(millis("1e-2000000000"), 1);
        assert_eq!(millis("0e2000000000"), 0);
        assert_eq!(Quantity::parse("1100m").unwrap().units(), 2);
        for huge in ["9Ei", "1e2000000000", &"9".repeat(500)] {
            assert_eq!(Quantity::parse(huge).unwrap().units(), i64::MAX.into());
        }
    }

    #[test]
    fn mistakes_are_named() {
        for text in ["", "Gi", ".", "1.2.3", "--1"] {
            assert_eq!(Quantity::parse(text), Err(QuantityError::Malformed(text.into())));
        }
        assert!(Quantity::parse("4GB").unwrap_err().to_string().contains("suffix \"GB\""));
        assert_eq!(Quantity::parse("-1"), Err(QuantityError::Negative("-1".into())));
    }
}
