//! Points in time, and the accessors that they share with durations.

use std::fmt;

use cel::common::types::CelInt;
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::call::int;
use super::duration::{HOUR, MILLISECOND, MINUTE, SECOND};
use super::{Call, Function, Literals, Object, Outcome};
use crate::cluster::text;

pub const FUNCTIONS: &[Function] = &[
    Function::global("timestamp", 1..=1, timestamp).with(Literals::Parsed),
    accessor("getFullYear", |call| field(call, |time| time.year())),
    accessor("getMonth", |call| field(call, |time| time.month() - 1)),
    accessor("getDayOfYear", |call| field(call, |time| time.day_of_year() - 1)),
    accessor("getDayOfMonth", |call| field(call, |time| time.day() - 1)),
    accessor("getDate", |call| field(call, |time| time.day())),
    accessor("getDayOfWeek", |call| field(call, |time| time.weekday().to_sunday_zero_offset())),
    accessor("getHours", |call| total(call, HOUR).unwrap_or_else(|| field(call, DateTime::hour))),
    accessor("getMinutes", |call| {
        total(call, MINUTE).unwrap_or_else(|| field(call, DateTime::minute))
    }),
    accessor("getSeconds", |call| {
        total(call, SECOND).unwrap_or_else(|| field(call, DateTime::second))
    }),
    accessor("getMilliseconds", |call| {
        total(call, MILLISECOND).unwrap_or_else(|| field(call, DateTime::millisecond))
    }),
];

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const NANOS: i128 = SECOND as i128;
/// The start of the year 10000.
const END: i128 = 253_402_300_800 * NANOS;

/// CEL's range ends a day later than that of `jiff::Timestamp`.
#[derive(Clone, Copy, Debug)]
pub struct Timestamp {
    /// Since 1970.
    pub nanos: i128,
    /// The offset that it was written with, in minutes. Only `string()` shows it.
    offset: i64,
}

impl PartialEq for Timestamp {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Timestamp {
    /// The start of the year 1.
    pub const FIRST: Self = Self { nanos: -62_135_596_800 * NANOS, offset: 0 };

    /// Takes RFC 3339 only. `jiff` also takes spaces, leap seconds and zone names.
    pub fn parse(source: &str) -> Option<Self> {
        let (local, offset) = match source.strip_suffix('Z') {
            Some(local) => (local, 0),
            None => {
                let (local, offset) = source.split_at_checked(source.len().checked_sub(6)?)?;
                (local, parse_offset(offset).filter(|_| offset.starts_with(['+', '-']))?)
            }
        };
        let (whole, fraction) = local.split_once('.').unwrap_or((local, "0"));
        let shape = whole.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        if !shape.eq(*b"0000-00-00T00:00:00") || whole.ends_with("60") || !is_digits(fraction) {
            return None;
        }
        let fraction: i128 = format!("{fraction:0<9.9}").parse().ok()?;
        let local = whole.parse::<DateTime>().ok()?.duration_since(EPOCH).as_nanos();
        Self { nanos: local, offset }.shifted(fraction - i128::from(offset * MINUTE))
    }

    /// `None` outside the years 1 to 9999.
    pub fn shifted(self, by: i128) -> Option<Self> {
        let nanos = self.nanos + by;
        (Self::FIRST.nanos..END).contains(&nanos).then_some(Self { nanos, ..self })
    }

    pub fn seconds(self) -> i64 {
        self.nanos.div_euclid(NANOS) as i64
    }

    fn local(self, offset: i64) -> Option<DateTime> {
        let since = SignedDuration::new(self.seconds() + 60 * offset, 0);
        let fraction = self.nanos.rem_euclid(NANOS) as i32;
        EPOCH.checked_add(since).ok()?.with().subsec_nanosecond(fraction).build().ok()
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, minutes) = (if self.offset < 0 { '-' } else { '+' }, self.offset.abs());
        match self.local(self.offset).filter(|_| minutes != 0) {
            Some(local) => write!(f, "{local}{sign}{:02}:{:02}", minutes / 60, minutes % 60),
            None => write!(f, "{}Z", self.local(0).unwrap_or(EPOCH)),
        }
    }
}

fn timestamp(call: &Call) -> Outcome {
    let operand = call.value(0)?;
    let time = if let Some(Object::Timestamp(same)) = operand.downcast_ref() {
        *same
    } else if let Some(seconds) = operand.downcast_ref::<CelInt>() {
        let time = Timestamp { nanos: 0, offset: 0 }.shifted(i128::from(*seconds.inner()) * NANOS);
        time.ok_or_else(|| call.error("the time is outside the years 1 to 9999"))?
    } else {
        let refusal = |source: &str| {
            format!("{} is not a time such as 2030-01-31T12:00:00Z", text::quoted(source))
        };
        call.parse(0, |source| Timestamp::parse(source).ok_or_else(|| refusal(source)))?
    };
    Object::Timestamp(time).boxed()
}

const fn accessor(name: &'static str, run: fn(&Call) -> Outcome) -> Function {
    Function::method(name, 1..=2, run).with(Literals::At(1, |zone| parse_zone(zone).map(drop)))
}

/// A duration's length in whole units. `None` if the call is not for one.
fn total(call: &Call, unit: i64) -> Option<Outcome> {
    match call.operands {
        [only] => match only.downcast_ref()? {
            Object::Duration(duration) => Some(int(duration.0 / unit)),
            _ => None,
        },
        _ => None,
    }
}

fn field<T: Into<i64>>(call: &Call, read: fn(DateTime) -> T) -> Outcome {
    let Object::Timestamp(time) = call.object(0)? else { return Err(call.wrong_types()) };
    let offset = if call.has(1) { call.parse(1, parse_zone)? } else { 0 };
    int(read(time.local(offset).ok_or_else(|| call.error("the year is after 9999"))?))
}

/// Named zones need a database, and a verdict would then depend on the machine.
fn parse_zone(zone: &str) -> Result<i64, String> {
    let offset = if matches!(zone, "" | "UTC") { Some(0) } else { parse_offset(zone) };
    offset.ok_or_else(|| {
        format!("the time zone {} is not UTC or an offset such as +02:00", text::quoted(zone))
    })
}

/// In minutes.
fn parse_offset(source: &str) -> Option<i64> {
    let (hours, minutes) = source.strip_prefix(['+', '-']).unwrap_or(source).split_once(':')?;
    let below = |limit: i64, digits: &str| {
        digits.parse::<i64>().ok().filter(|number| is_digits(digits) && *number < limit)
    };
    let offset = 60 * below(24, hours)? + below(60, minutes.get(..2).filter(|it| *it == minutes)?)?;
    Some(if source.starts_with('-') { -offset } else { offset })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
