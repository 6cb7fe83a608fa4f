//! IP addresses.

use std::net::IpAddr;

use super::call::{boolean, int};
use super::{Call, Function, Literals, Object, Outcome};
use crate::cluster::text;

pub const FUNCTIONS: &[Function] = &[
    Function::global("ip", 1..=1, |call| Object::Ip(call.parse(0, parse)?).boxed())
        .with(Literals::Parsed),
    Function::global("isIP", 1..=1, |call| call.accepts(parse)),
    Function::global("ip.isCanonical", 1..=1, |call| {
        boolean(call.parse(0, parse)?.to_string() == call.text(0)?)
    })
    .with(Literals::Parsed),
    Function::method("family", 1..=1, |call| int(if receiver(call)?.is_ipv4() { 4 } else { 6 })),
    Function::method("isUnspecified", 1..=1, |call| boolean(receiver(call)?.is_unspecified())),
    Function::method("isLoopback", 1..=1, |call| boolean(receiver(call)?.is_loopback())),
    Function::method("isLinkLocalMulticast", 1..=1, is_link_local_multicast),
    Function::method("isLinkLocalUnicast", 1..=1, |call| boolean(is_link_local(receiver(call)?))),
    Function::method("isGlobalUnicast", 1..=1, is_global_unicast),
];

/// Like Kubernetes, this refuses leading zeros, zones and IPv4-mapped addresses.
pub fn parse(source: &str) -> Result<IpAddr, String> {
    match source.parse() {
        Ok(IpAddr::V6(ip)) if ip.to_ipv4_mapped().is_some() => {
            Err(format!("{} is IPv4-mapped; write it as an IPv4 address", text::quoted(source)))
        }
        Ok(ip) => Ok(ip),
        Err(_) => Err(format!("{} is not an IP address", text::quoted(source))),
    }
}

fn receiver(call: &Call) -> super::call::Result<IpAddr> {
    match call.object(0)? {
        Object::Ip(ip) => Ok(*ip),
        _ => Err(call.wrong_types()),
    }
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(call: &Call) -> Outcome {
    boolean(match receiver(call)? {
        IpAddr::V4(ip) => matches!(ip.octets(), [224, 0, 0, _]),
        // The third digit holds flags, and the fourth is the scope.
        IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
    })
}

/// Private ranges count as global, as in Kubernetes.
fn is_global_unicast(call: &Call) -> Outcome {
    let ip = receiver(call)?;
    let is_broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
    let is_local = ip.is_unspecified() || ip.is_loopback() || is_link_local(ip);
    boolean(!(is_local || is_broadcast || ip.is_multicast()))
}
