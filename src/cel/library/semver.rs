//! Semantic versions.

use std::cmp::Ordering;

use semver::{BuildMetadata, Version};

use super::call::{self, boolean, int};
use super::{Call, Function, Literals, Object, Outcome};
use crate::cluster::text;

pub const FUNCTIONS: &[Function] = &[
    Function::global("semver", 1..=2, |call| {
        Object::Semver(call.parse(0, parser(call)?)?.into()).boxed()
    })
    .with(Literals::Parsed),
    Function::global("isSemver", 1..=2, |call| call.accepts(parser(call)?)),
    Function::method("major", 1..=1, |call| number(call, version(call, 0)?.major)),
    Function::method("minor", 1..=1, |call| number(call, version(call, 0)?.minor)),
    Function::method("patch", 1..=1, |call| number(call, version(call, 0)?.patch)),
    Function::method("isLessThan", 2..=2, |call| boolean(compare(call)?.is_lt())),
    Function::method("isGreaterThan", 2..=2, |call| boolean(compare(call)?.is_gt())),
    Function::method("compareTo", 2..=2, |call| int(compare(call)? as i8)),
];

fn parser(call: &Call) -> call::Result<impl Fn(&str) -> Result<Version, String>> {
    let is_lenient = call.has(1) && call.bool(1)?;
    Ok(move |source: &str| {
        let version = if is_lenient { parse(&normalize(source)) } else { parse(source) };
        version.ok_or_else(|| format!("{} is not a version such as 1.2.3", text::quoted(source)))
    })
}

fn parse(source: &str) -> Option<Version> {
    let version = Version::parse(source).ok()?;
    // Kubernetes holds a number in a pre-release in 64 bits too.
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    let fits = version.pre.split('.').filter(is_number).all(|part| part.parse::<u64>().is_ok());
    fits.then_some(Version { build: BuildMetadata::EMPTY, ..version })
}

/// Drops a leading `v` and leading zeros, and adds a missing minor or patch number.
fn normalize(source: &str) -> String {
    let mut parts = source.strip_prefix('v').unwrap_or(source).splitn(3, '.');
    let mut next = || match parts.next() {
        None => "0".to_owned(),
        Some(part) if part.len() <= 1 => part.to_owned(),
        Some(part) => match part.trim_start_matches('0') {
            rest if rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
            rest => format!("0{rest}"),
        },
    };
    [next(), next(), next()].join(".")
}

fn version<'a>(call: &Call<'a>, position: usize) -> call::Result<&'a Version> {
    match call.object(position)? {
        Object::Semver(version) => Ok(version),
        _ => Err(call.wrong_types()),
    }
}

fn number(call: &Call, number: u64) -> Outcome {
    int(i64::try_from(number).map_err(|_| call.error("the number is too large for an int"))?)
}

fn compare(call: &Call) -> call::Result<Ordering> {
    Ok(version(call, 0)?.cmp_precedence(version(call, 1)?))
}
