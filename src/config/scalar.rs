//! Settings that are written as one string: durations, dates and versions.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::SpanRelativeTo;

use crate::cluster::text;

/// Reads a type from a string with `FromStr`, and describes it as one in JSON Schema.
macro_rules! from_string {
    ($type:ident, $json_type:expr) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": $json_type })
            }
        }
    };
}
pub(super) use from_string;

/// A length of time such as `30s`, `1h30m` or `7d`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct HumanDuration(pub Duration);
from_string!(HumanDuration, "string");

impl FromStr for HumanDuration {
    type Err = String;

    fn from_str(period: &str) -> Result<Self, String> {
        const TEN_YEARS: Duration = Duration::from_hours(10 * 366 * 24);
        let span = period.parse::<jiff::Span>().ok();
        let signed =
            span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        match signed.and_then(|signed| Duration::try_from(signed).ok()) {
            Some(duration) if duration <= TEN_YEARS => Ok(Self(duration)),
            Some(_) => {
                Err(format!("{} is longer than the limit of ten years", text::quoted(period)))
            }
            None => Err(format!("{} is not a duration such as 30s or 1h", text::quoted(period))),
        }
    }
}

/// A calendar day in UTC.
#[derive(Debug, Clone, Copy)]
pub struct Day(pub jiff::civil::Date);
from_string!(Day, "string");

impl Day {
    pub fn has_ended(self, now: jiff::Timestamp) -> bool {
        jiff::tz::Offset::UTC.to_datetime(now).date() > self.0
    }
}

impl FromStr for Day {
    type Err = String;

    fn from_str(day: &str) -> Result<Self, String> {
        let date = day.parse().or_else(|_| day.trim_end_matches('Z').parse());
        date.map(Self)
            .map_err(|_| format!("{} is not a date such as 2027-03-01", text::quoted(day)))
    }
}

/// An Argo CD version, to the minor release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u16, pub u16);
from_string!(Version, ["string", "number"]);

impl FromStr for Version {
    type Err = String;

    fn from_str(version: &str) -> Result<Self, String> {
        let mut parts = version.trim_start_matches('v').split('.').map(str::parse);
        match (parts.next(), parts.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => Ok(Self(major, minor)),
            _ => Err(format!("{} is not a version such as \"3.4\"", text::quoted(version))),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_periods() {
        assert_eq!("1h30m".parse(), Ok(HumanDuration(Duration::from_mins(90))));
        assert_eq!("7d".parse(), Ok(HumanDuration(Duration::from_hours(168))));
        for wrong in ["30", "-1s", "soon"] {
            assert!(
                wrong.parse::<HumanDuration>().unwrap_err().contains("not a duration"),
                "{wrong}"
            );
        }
        assert!("99999d".parse::<HumanDuration>().unwrap_err().contains("ten years"));
    }
}
