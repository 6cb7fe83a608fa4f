//! Lengths of time.

use std::fmt;

use super::{Call, Function, Literals, Object, Outcome};
use crate::cluster::text;

pub const FUNCTIONS: &[Function] =
    &[Function::global("duration", 1..=1, duration).with(Literals::Parsed)];

pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1000 * MILLISECOND;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
/// Later digits of a fraction are worth less than a nanosecond.
const FRACTION_DIGITS: usize = 18;

/// In nanoseconds, so about 292 years either way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Duration(pub i64);

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}s", (self.0 / SECOND) as f64 + (self.0 % SECOND) as f64 / SECOND as f64)
    }
}

fn duration(call: &Call) -> Outcome {
    if let Some(same @ Object::Duration(_)) = call.value(0)?.downcast_ref() {
        return same.clone().boxed();
    }
    let refusal = |source: &str| {
        let units = "the units are h, m, s, ms, us and ns";
        format!("{} is not a duration such as 1h30m; {units}", text::quoted(source))
    };
    Object::Duration(call.parse(0, |source| parse(source).ok_or_else(|| refusal(source)))?).boxed()
}

/// Kubernetes takes units in any order and a fraction in each, which `jiff` does not.
fn parse(source: &str) -> Option<Duration> {
    let mut rest = source.strip_prefix(['-', '+']).unwrap_or(source);
    if rest == "0" {
        return Some(Duration(0));
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !in_number(c))?);
        let unit;
        (unit, rest) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        total = total.checked_add(term(number, unit)?)?;
        if rest.is_empty() {
            let signed = if source.starts_with('-') { -total } else { total };
            return i64::try_from(signed).ok().map(Duration);
        }
    }
}

fn term(number: &str, unit: &str) -> Option<i128> {
    let unit = i128::from(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    });
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
        return None;
    }
    let fraction = fraction.get(..FRACTION_DIGITS).unwrap_or(fraction);
    let value = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
    let part = i128::from(value(fraction)?) * unit / 10_i128.pow(fraction.len() as u32);
    Some(i128::from(value(whole)?) * unit + part)
}
