//! Reads the Policy and the Guardrails that a hub enforces.
//!
//! Whatever cannot be read is said, and the command goes on without it.

use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::cli::choose_policy::Chosen;
use crate::cli::terminal::output;
use crate::cluster::keys;
use crate::index::guardrails::{self, Guardrails};
use crate::k8s::mirror::Change;
use crate::k8s::{api_error, kinds, list};
use crate::policy::Policy;
use crate::webhook::pki;

const USUAL_NAMESPACE: &str = "clusterwarden";
/// A hub that is silent fails the command's own reads too, which say more about it.
const DEADLINE: Duration = Duration::from_secs(10);

pub async fn read(client: &Client) -> Chosen {
    let policy =
        async { read_policy(client, &namespace(client).await).await.map_err(|it| it.to_string()) };
    let guardrails = async { read_guardrails(client).await.map_err(|it| api_error::describe(&it)) };
    let both = async { tokio::join!(policy, guardrails) };
    let silence = || "the hub did not answer in time".to_owned();
    let both = tokio::time::timeout(DEADLINE, both).await;
    let (policy, guardrails) = both.unwrap_or_else(|_| (Err(silence()), Err(silence())));
    let guardrails = guardrails.unwrap_or_else(|cause| {
        output::warning(format_args!("cannot read the hub's Guardrails, so none is used: {cause}"));
        Guardrails::default()
    });
    for (name, _, state) in guardrails.all() {
        if let Err(why) = state {
            output::warning(format_args!("Guardrail {name} is not in force: {}", why.message));
        }
    }
    let (policy, source, names) = match policy {
        Ok(Some(Installed { policy, config_map, rejection })) => {
            if let Some(cause) = rejection {
                output::warning(format_args!("the hub's Policy does not load: {cause}"));
            }
            (policy, "hub", vec![config_map])
        }
        Ok(None) => {
            output::note("the hub has no Policy of clusterwarden's");
            (Policy::default(), "built-in", Vec::new())
        }
        Err(cause) => {
            output::warning(format_args!(
                "cannot read the hub's Policy, so results may differ from its own: {cause}; \
                 pass --policy, or --default-policy"
            ));
            (Policy::default(), "built-in", Vec::new())
        }
    };
    Chosen::new(policy.with_guardrails(guardrails.in_force()), source, names)
}

pub struct Installed {
    pub policy: Policy,
    /// As `namespace/name`.
    pub config_map: String,
    /// Why the hub's Policy does not load, if this is the last one that did.
    pub rejection: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoPolicy {
    #[error("{}", api_error::describe(.0))]
    Unreadable(Box<kube::Error>),
    #[error("{0}")]
    Invalid(String),
}

pub async fn read_policy(client: &Client, namespace: &str) -> Result<Option<Installed>, NoPolicy> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let get = async |name| api.get_opt(name).await.map_err(|it| NoPolicy::Unreadable(it.into()));
    let found = |policy, name, rejection| {
        Ok(Some(Installed { policy, config_map: format!("{namespace}/{name}"), rejection }))
    };
    let Some(installed) = get(keys::POLICY_CONFIG_MAP).await? else { return Ok(None) };
    let cause = match Policy::parse_unless_blank(&file(installed, keys::POLICY_FILE)) {
        Ok(Some(policy)) => return found(policy, keys::POLICY_CONFIG_MAP, None),
        Ok(None) => "it is empty".to_owned(),
        Err(error) => error.to_string(),
    };
    // The replicas are then enforcing the last one that loaded.
    let saved = get(keys::LAST_GOOD_CONFIG_MAP).await.ok().flatten().unwrap_or_default();
    match Policy::parse_unless_blank(&file(saved, "policy")) {
        Ok(Some(policy)) => found(policy, keys::LAST_GOOD_CONFIG_MAP, Some(cause)),
        _ => Err(NoPolicy::Invalid(cause)),
    }
}

/// A webhook configuration says where we are installed, to those who may read it.
pub async fn namespace(client: &Client) -> String {
    for api in pki::webhook_configurations(client) {
        let found = api.get(keys::WEBHOOK_CONFIGURATION).await.ok();
        let pointer = "/webhooks/0/clientConfig/service/namespace";
        if let Some(namespace) = found.as_ref().and_then(|it| it.data.pointer(pointer)?.as_str()) {
            return namespace.into();
        }
    }
    USUAL_NAMESPACE.into()
}

fn file(config_map: ConfigMap, key: &str) -> Vec<u8> {
    let text = config_map.data.and_then(|mut data| data.remove(key)).map(Vec::from);
    text.or_else(|| Some(config_map.binary_data?.remove(key)?.0)).unwrap_or_default()
}

pub async fn read_guardrails(client: &Client) -> kube::Result<Guardrails> {
    let mut all = Guardrails::default();
    let listed =
        list::paged(guardrails::api(client), ListParams::default()).try_for_each(|object| {
            all.apply(object.map_or_else(Change::Undecodable, Change::Put));
            std::future::ready(Ok(()))
        });
    kinds::optional(listed.await)?;
    Ok(all)
}
