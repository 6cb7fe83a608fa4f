//! The values that the libraries add to CEL, and the operators that work on them.

use std::any::Any;
use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::Arc;

use cel::common::traits::{Adder, Comparer, Subtractor, Zeroer};
use cel::common::types::{DYN_TYPE, Kind, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use ipnet::IpNet;

use super::call::{Outcome, Result, int, string};
use super::duration::Duration;
use super::timestamp::Timestamp;
use super::url::Url;

static IP: Type = Type::simple_type(Kind::Opaque, "net.IP");
static CIDR: Type = Type::simple_type(Kind::Opaque, "net.CIDR");
static URL: Type = Type::simple_type(Kind::Opaque, "kubernetes.URL");
static SEMVER: Type = Type::simple_type(Kind::Opaque, "kubernetes.Semver");
static TIMESTAMP: Type = Type::simple_type(Kind::Opaque, "timestamp");
static DURATION: Type = Type::simple_type(Kind::Opaque, "duration");

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Ip(IpAddr),
    Cidr(IpNet),
    Url(Arc<Url>),
    /// Without build metadata, which no function reads and comparisons ignore.
    Semver(Arc<semver::Version>),
    Timestamp(Timestamp),
    Duration(Duration),
}

impl Object {
    pub fn boxed(self) -> Outcome {
        Ok(Box::new(self))
    }

    /// The bytes of text that a comparison or a method may read.
    pub fn size(&self) -> usize {
        match self {
            Self::Url(url) => url.size(),
            Self::Semver(version) => version.pre.len(),
            _ => 0,
        }
    }

    /// What `string()` gives.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Ip(ip) => Some(ip.to_string()),
            Self::Cidr(cidr) => Some(cidr.to_string()),
            Self::Timestamp(timestamp) => Some(timestamp.to_string()),
            Self::Duration(duration) => Some(duration.to_string()),
            Self::Url(_) | Self::Semver(_) => None,
        }
    }

    fn is_time(&self) -> bool {
        matches!(self, Self::Timestamp(_) | Self::Duration(_))
    }

    fn wrong_types(&self, operator: &str, other: &dyn Val) -> ExecutionError {
        let types = [self.get_type(), other.get_type()].map(|it| it.name().to_owned());
        ExecutionError::no_such_overload(operator, types.into())
    }
}

impl StaticVal for Object {}

impl Val for Object {
    fn get_type(&self) -> &Type {
        match self {
            Self::Ip(_) => &IP,
            Self::Cidr(_) => &CIDR,
            Self::Url(_) => &URL,
            Self::Semver(_) => &SEMVER,
            Self::Timestamp(_) => &TIMESTAMP,
            Self::Duration(_) => &DURATION,
        }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)> {
        Some(self)
    }

    fn as_subtractor<'b, 'v>(&'b self) -> Option<&'b (dyn Subtractor + 'v)> {
        Some(self)
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        self.is_time().then_some(self)
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>() == Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Zeroer for Object {
    fn is_zero_value(&self) -> bool {
        *self == Self::Duration(Duration(0)) || *self == Self::Timestamp(Timestamp::FIRST)
    }
}

impl Comparer for Object {
    fn compare(&self, other: &dyn Val) -> Result<Ordering> {
        match (self, other.downcast_ref::<Self>()) {
            (Self::Timestamp(a), Some(Self::Timestamp(b))) => Ok(a.nanos.cmp(&b.nanos)),
            (Self::Duration(a), Some(Self::Duration(b))) => Ok(a.0.cmp(&b.0)),
            _ => Err(self.wrong_types("_<_", other)),
        }
    }
}

impl Adder for Object {
    fn add<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>>
    where
        Self: 'v,
    {
        let sum = match (self, other.downcast_ref::<Self>()) {
            (Self::Timestamp(time), Some(Self::Duration(span)))
            | (Self::Duration(span), Some(Self::Timestamp(time))) => {
                time.shifted(span.0.into()).map(Self::Timestamp)
            }
            (Self::Duration(a), Some(Self::Duration(b))) => {
                a.0.checked_add(b.0).map(Duration).map(Self::Duration)
            }
            _ => return Err(self.wrong_types("_+_", other)),
        };
        in_range("+", sum)
    }
}

impl Subtractor for Object {
    fn sub<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>>
    where
        Self: 'v,
    {
        let difference = match (self, other.downcast_ref::<Self>()) {
            (Self::Timestamp(time), Some(Self::Duration(span))) => {
                time.shifted(-i128::from(span.0)).map(Self::Timestamp)
            }
            (Self::Timestamp(a), Some(Self::Timestamp(b))) => {
                i64::try_from(a.nanos - b.nanos).ok().map(Duration).map(Self::Duration)
            }
            (Self::Duration(a), Some(Self::Duration(b))) => {
                a.0.checked_sub(b.0).map(Duration).map(Self::Duration)
            }
            _ => return Err(self.wrong_types("_-_", other)),
        };
        in_range("-", difference)
    }
}

fn in_range<'b, 'v>(operator: &str, result: Option<Object>) -> Result<CowVal<'b, 'v>> {
    let error = || ExecutionError::function_error(operator, "the result is out of range");
    result.map(CowVal::owned).ok_or_else(error)
}

/// Teaches `string()` and `int()` these types.
pub fn add_conversions(env: &mut Env) -> std::result::Result<(), DeclarationError> {
    for from in [&IP, &CIDR, &TIMESTAMP, &DURATION] {
        env.add_overload("string", from.name(), vec![from.to_owned()], to_string)?;
    }
    for from in [&TIMESTAMP, &DURATION] {
        env.add_overload("int", from.name(), vec![from.to_owned()], to_int)?;
    }
    Ok(())
}

fn to_string<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>> {
    let text = args.first().and_then(|it| it.downcast_ref::<Object>()?.text());
    Ok(CowVal::Owned(string(text.ok_or(ExecutionError::MissingArgumentOrTarget)?)?))
}

fn to_int<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>> {
    match args.first().and_then(|it| it.downcast_ref::<Object>()) {
        Some(Object::Timestamp(time)) => Ok(CowVal::Owned(int(time.seconds())?)),
        Some(Object::Duration(span)) => Ok(CowVal::Owned(int(span.0)?)),
        _ => Err(ExecutionError::MissingArgumentOrTarget),
    }
}
