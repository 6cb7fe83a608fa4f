//! Lists read as sets.

use std::collections::HashSet;

use cel::common::types::CelString;
use cel::common::value::Val;

use super::call::{Result, boolean};
use super::{Call, Function};
use crate::cel::meter::{Meter, weight};

pub const FUNCTIONS: &[Function] = &[
    Function::global("sets.contains", 2..=2, |call| boolean(!any_is(call, 1, 0, false)?)),
    Function::global("sets.equivalent", 2..=2, |call| {
        boolean(!any_is(call, 1, 0, false)? && !any_is(call, 0, 1, false)?)
    }),
    Function::global("sets.intersects", 2..=2, |call| boolean(any_is(call, 1, 0, true)?)),
];

/// Strings are hashed. Other values can be equal across types, so they are compared one by one.
#[derive(Default)]
pub struct Set<'a> {
    strings: HashSet<&'a str>,
    others: Vec<&'a dyn Val>,
}

impl<'a> Set<'a> {
    pub fn insert(&mut self, value: &'a dyn Val) {
        match value.downcast_ref::<CelString>() {
            Some(text) => drop(self.strings.insert(text.inner())),
            None => self.others.push(value),
        }
    }

    pub fn contains(&self, value: &dyn Val, meter: &Meter) -> Result<bool> {
        if let Some(text) = value.downcast_ref::<CelString>() {
            return Ok(self.strings.contains(text.inner()));
        }
        meter.spend(weight(value).saturating_mul(self.others.len()))?;
        Ok(self.others.iter().any(|other| value.equals(*other)))
    }
}

/// Whether any item of one operand is present in the other, or absent from it.
fn any_is(call: &Call, items: usize, within: usize, present: bool) -> Result<bool> {
    let mut set = Set::default();
    call.list(within)?.into_iter().for_each(|item| set.insert(item));
    for item in call.list(items)? {
        if set.contains(item, call.meter)? == present {
            return Ok(true);
        }
    }
    Ok(false)
}
