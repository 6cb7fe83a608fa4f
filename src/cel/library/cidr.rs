//! Ranges of IP addresses.

use ipnet::IpNet;

use super::call::{self, boolean, int};
use super::{Call, Function, Literals, Object, Outcome, ip};
use crate::cluster::text;

pub const FUNCTIONS: &[Function] = &[
    Function::global("cidr", 1..=1, |call| Object::Cidr(call.parse(0, parse)?).boxed())
        .with(Literals::Parsed),
    Function::global("isCIDR", 1..=1, |call| call.accepts(parse)),
    Function::method("containsIP", 2..=2, contains_ip)
        .with(Literals::At(1, |text| ip::parse(text).map(drop))),
    Function::method("containsCIDR", 2..=2, contains_cidr)
        .with(Literals::At(1, |text| parse(text).map(drop))),
    Function::method("ip", 1..=1, |call| Object::Ip(receiver(call)?.addr()).boxed()),
    Function::method("masked", 1..=1, |call| Object::Cidr(receiver(call)?.trunc()).boxed()),
    Function::method("prefixLength", 1..=1, |call| int(receiver(call)?.prefix_len())),
];

/// The parser in `ipnet` takes leading zeros, which Kubernetes refuses.
fn parse(source: &str) -> Result<IpNet, String> {
    let range = source.split_once('/').and_then(|(address, digits)| {
        let length = digits.parse::<u8>().ok().filter(|length| length.to_string() == digits)?;
        IpNet::new(ip::parse(address).ok()?, length).ok()
    });
    range.ok_or_else(|| format!("{} is not a CIDR range such as 10.0.0.0/8", text::quoted(source)))
}

fn receiver(call: &Call) -> call::Result<IpNet> {
    match call.object(0)? {
        Object::Cidr(range) => Ok(*range),
        _ => Err(call.wrong_types()),
    }
}

fn contains_ip(call: &Call) -> Outcome {
    let range = receiver(call)?;
    match call.value(1)?.downcast_ref() {
        Some(Object::Ip(address)) => boolean(range.contains(address)),
        _ => boolean(range.contains(&call.parse(1, ip::parse)?)),
    }
}

fn contains_cidr(call: &Call) -> Outcome {
    let range = receiver(call)?;
    match call.value(1)?.downcast_ref() {
        Some(Object::Cidr(other)) => boolean(range.contains(other)),
        _ => boolean(range.contains(&call.parse(1, parse)?)),
    }
}
