//! Copies a value out of its context. The CEL crate's own copy may still borrow from it.

use std::collections::HashMap;

use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional,
    CelString, CelUInt,
};
use cel::common::value::{CowVal, StaticVal, Val};

use super::library::Object;

/// The value must have been charged, which bounds its depth.
pub fn copy(value: &dyn Val) -> Box<dyn Val> {
    if let Some(text) = value.downcast_ref::<CelString>() {
        Box::new(CelString::from(text.inner().to_owned()))
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        Box::new(CelBytes::from(bytes.inner().to_vec()))
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        let items = list.inner().iter().map(|item| copy(item.as_ref()));
        Box::new(CelList::from(items.collect::<Vec<_>>()))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.inner().iter().filter_map(|(key, value)| {
            let key = CelMapKey::try_from(CowVal::Owned(copy(key.inner()))).ok()?;
            Some((key, copy(value.as_ref())))
        });
        Box::new(CelMap::from(entries.collect::<HashMap<_, _>>()))
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        Box::new(optional.inner().map(copy).map_or_else(CelOptional::none, CelOptional::of))
    } else {
        scalar::<CelBool>(value)
            .or_else(|| scalar::<CelInt>(value))
            .or_else(|| scalar::<CelUInt>(value))
            .or_else(|| scalar::<CelDouble>(value))
            .or_else(|| scalar::<Object>(value))
            .unwrap_or_else(|| Box::new(CelNull))
    }
}

fn scalar<T: StaticVal>(value: &dyn Val) -> Option<Box<dyn Val>> {
    value.downcast_ref::<T>().map(|it| it.clone_as_boxed())
}
