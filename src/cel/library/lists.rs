//! Helpers for lists.

use std::cmp::Ordering;

use cel::common::types::{CelDouble, CelInt, CelOptional, CelUInt};
use cel::common::value::Val;

use super::call::{Result, boolean, int, items, list, position, string};
use super::sets::Set;
use super::{Call, Function, Object, Outcome, strings};
use crate::cel::copy::copy;
use crate::cel::meter::weight;

pub const FUNCTIONS: &[Function] = &[
    Function::method("isSorted", 1..=1, |call| {
        boolean(comparable(call)?.is_sorted_by(|a, b| order(*a, *b).is_le()))
    }),
    Function::method("sum", 1..=1, sum),
    Function::method("min", 1..=1, |call| extreme(call, Ordering::Less)),
    Function::method("max", 1..=1, |call| extreme(call, Ordering::Greater)),
    Function::method("indexOf", 2..=3, |call| match items(call.value(0)?) {
        Some(items) => position(items.into_iter().position(sought(call)?)),
        None => strings::index_of(call),
    }),
    Function::method("lastIndexOf", 2..=3, |call| match items(call.value(0)?) {
        Some(items) => position(items.into_iter().rposition(sought(call)?)),
        None => strings::last_index_of(call),
    }),
    Function::method("reverse", 1..=1, |call| match items(call.value(0)?) {
        Some(items) => copies(items.into_iter().rev()),
        None => string(call.text(0)?.chars().rev().collect::<String>()),
    }),
    Function::method("distinct", 1..=1, distinct),
    Function::method("flatten", 1..=2, flatten),
    Function::method("slice", 3..=3, slice),
    Function::method("sort", 1..=1, sort),
    Function::method("first", 1..=1, |call| optional(call.list(0)?.first().copied())),
    Function::method("last", 1..=1, |call| optional(call.list(0)?.last().copied())),
    Function::global("lists.range", 1..=1, range),
];

fn copies<'a>(items: impl IntoIterator<Item = &'a dyn Val>) -> Outcome {
    list(items.into_iter().map(|item| Ok(copy(item))))
}

fn optional(item: Option<&dyn Val>) -> Outcome {
    Ok(Box::new(item.map(copy).map_or_else(CelOptional::none, CelOptional::of)))
}

fn sought<'a>(call: &Call<'a>) -> Result<impl Fn(&dyn Val) -> bool + 'a> {
    let sought = if call.has(2) { Err(call.wrong_types()) } else { call.value(1) }?;
    Ok(move |item: &dyn Val| item.equals(sought))
}

/// The receiver's items, if they have a total order. Sorting panics without one.
fn comparable<'a>(call: &Call<'a>) -> Result<Vec<&'a dyn Val>> {
    let items = call.list(0)?;
    for item in &items {
        let comparer = item.as_comparer().ok_or_else(|| call.wrong_types())?;
        if items.first().is_some_and(|first| first.get_type() != item.get_type()) {
            return Err(call.error("the items are of different types"));
        }
        comparer.compare(*item).map_err(|_| call.error("an item has no order"))?;
    }
    Ok(items)
}

fn order(a: &dyn Val, b: &dyn Val) -> Ordering {
    a.as_comparer().and_then(|a| a.compare(b).ok()).unwrap_or(Ordering::Equal)
}

fn extreme(call: &Call, wanted: Ordering) -> Outcome {
    let better = |best, item| if order(item, best) == wanted { item } else { best };
    let best = comparable(call)?.into_iter().reduce(better);
    best.map(copy).ok_or_else(|| call.error("the list is empty"))
}

fn sum(call: &Call) -> Outcome {
    let items = call.list(0)?;
    let Some((first, rest)) = items.split_first() else { return int(0) };
    // Strings and lists can be added too, but in quadratic time.
    let is_amount = first.downcast_ref::<CelInt>().is_some()
        || first.downcast_ref::<CelUInt>().is_some()
        || first.downcast_ref::<CelDouble>().is_some()
        || matches!(first.downcast_ref(), Some(Object::Duration(_)));
    if !is_amount {
        return Err(call.wrong_types());
    }
    rest.iter().try_fold(copy(*first), |total, item| {
        let adder = total.as_ref().as_adder().ok_or_else(|| call.wrong_types())?;
        Ok(copy(adder.add(*item)?.as_ref()))
    })
}

fn distinct(call: &Call) -> Outcome {
    let (mut seen, mut kept) = (Set::default(), Vec::new());
    for item in call.list(0)? {
        if !seen.contains(item, call.meter)? {
            seen.insert(item);
            kept.push(item);
        }
    }
    copies(kept)
}

fn flatten(call: &Call) -> Outcome {
    let levels = if call.has(1) { call.int(1)? } else { 1 };
    if levels < 0 {
        return Err(call.error("the depth is negative"));
    }
    let mut flat = Vec::new();
    let mut pending: Vec<_> = call.list(0)?.into_iter().rev().map(|item| (item, levels)).collect();
    while let Some((item, levels)) = pending.pop() {
        match items(item).filter(|_| levels > 0) {
            Some(inner) => pending.extend(inner.into_iter().rev().map(|item| (item, levels - 1))),
            None => flat.push(item),
        }
    }
    copies(flat)
}

fn slice(call: &Call) -> Outcome {
    let (items, start, end) = (call.list(0)?, call.int(1)?, call.int(2)?);
    let bounds = usize::try_from(start).ok().zip(usize::try_from(end).ok());
    match bounds.and_then(|(start, end)| items.get(start..end)) {
        Some(part) => copies(part.iter().copied()),
        None => Err(call.error(format!("a list of {} has no part {start} to {end}", items.len()))),
    }
}

fn sort(call: &Call) -> Outcome {
    let mut items = comparable(call)?;
    let rounds = items.len().checked_ilog2().unwrap_or(0) as usize;
    call.meter.spend(weight(call.value(0)?).saturating_mul(rounds))?;
    items.sort_by(|a, b| order(*a, *b));
    copies(items)
}

fn range(call: &Call) -> Outcome {
    let end = call.int(0)?;
    call.meter.spend(usize::try_from(end).map_err(|_| call.error("the size is negative"))?)?;
    list((0..end).map(int))
}
