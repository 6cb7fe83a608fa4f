//! The merge generator: a row of the base takes on the parameters of one with the same keys.

use std::collections::HashMap;

use super::RowBudget;
use crate::forecast::clusters::is_from_secret;
use crate::forecast::outcome::Uncertainty;
use crate::forecast::row::Row;
use crate::forecast::term::{Term, UnknownId};

type Key = Vec<Option<Term>>;

pub fn apply(
    base: Vec<Row>,
    overrides: &[Row],
    paths: &[String],
    budget: &mut RowBudget,
) -> Result<Vec<Row>, Uncertainty> {
    let key_of = |row: &Row| -> Key {
        paths.iter().map(|path| row.get(path).map(|value| value.into_owned())).collect()
    };
    let keyed: Vec<_> = overrides.iter().map(|row| (key_of(row), row)).collect();
    let (certain, uncertain): (Vec<_>, Vec<_>) = keyed
        .iter()
        .partition(|(key, row)| is_known(key) && row.open.is_none() && row.conditions.is_empty());
    let by_key: HashMap<_, _> = certain.iter().map(|(key, row)| (key, *row)).collect();
    let merge = |mut row: Row| {
        let key = key_of(&row);
        if let Some(other) = by_key.get(&key) {
            let origin = row.origin;
            row = other.over(&row);
            row.origin = origin;
            return Ok(row);
        }
        let certain = if is_known(&key) { &[] } else { &certain[..] };
        budget.spend(certain.len() + uncertain.len())?;
        for (other_key, other) in certain.iter().chain(&uncertain) {
            if could_match(&key, other_key) {
                let match_id = UnknownId::of((&key, other_key, &other.conditions));
                row = perhaps_override(row, other, match_id, paths);
            }
        }
        Ok(row)
    };
    base.into_iter().map(merge).collect()
}

fn is_known(key: &Key) -> bool {
    key.iter().flatten().all(|value| value.known().is_some())
}

fn could_match(a: &Key, b: &Key) -> bool {
    a.iter().zip(b).all(|pair| match pair {
        (Some(a), Some(b)) => a.equals(b) != Some(false),
        (Some(value), None) | (None, Some(value)) => value.known().is_none(),
        (None, None) => true,
    })
}

/// Makes unknown whatever `other` would change.
fn perhaps_override(mut row: Row, other: &Row, match_id: UnknownId, keys: &[String]) -> Row {
    // A file in Git can override any value, but is not expected to rename the cluster.
    let exposed = row.within("").filter(|(path, _)| other.open.is_some() && !is_from_secret(path));
    let uncertain = other.within("").chain(exposed).filter_map(|(path, _)| {
        let (old, new) = (row.get(path), other.get(path));
        let differs = old != new && !keys.contains(path);
        differs.then(|| (path.clone(), Term::unknown((match_id, old, new))))
    });
    let uncertain = uncertain.collect();
    if other.open.is_some() {
        row.open = Some(UnknownId::of((row.open, other.open, match_id)));
    }
    row.overridden(uncertain)
}
