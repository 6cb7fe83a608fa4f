//! Creating, repairing and deleting single objects, in ways that are safe to repeat.

use std::fmt::Debug;

use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{api_error, kinds};

pub trait Object:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

/// What to do with an object that exists.
#[derive(PartialEq)]
pub enum Repair {
    None,
    /// The callback has changed it.
    Update,
    /// It differs in what cannot be changed.
    Recreate,
}

impl Repair {
    pub fn update_if(is_changed: bool) -> Self {
        if is_changed { Self::Update } else { Self::None }
    }
}

/// Creates the object if it is missing, and otherwise does what `repair` says.
pub async fn ensure<K: Object>(
    api: &Api<K>,
    wanted: &K,
    repair: impl Fn(&mut K) -> Repair,
) -> kube::Result<K> {
    let name = wanted.name_any();
    let params = PostParams::default();
    let attempt = async || {
        let Some(mut found) = api.get_opt(&name).await? else {
            return api.create(&params, wanted).await;
        };
        match repair(&mut found) {
            Repair::None => Ok(found),
            Repair::Update => api.replace(&name, &params, &found).await,
            Repair::Recreate => {
                delete(api, &name, found.uid()).await?;
                api.create(&params, wanted).await
            }
        }
    };
    match attempt().await {
        // Someone else was doing the same.
        Err(error) if api_error::is_conflict(&error) => attempt().await,
        result => result,
    }
}

/// With a `uid`, this spares a successor of the same name. An object that is gone is no error.
pub async fn delete<K: Object>(api: &Api<K>, name: &str, uid: Option<String>) -> kube::Result<()> {
    let params =
        DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
    kinds::optional(api.delete(name, &params).await).map(drop)
}
