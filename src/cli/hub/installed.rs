//! Reads the Policy and the Guardrails that a hub enforces.
//!
//! Whatever cannot be read is said, and the command goes on without it.

use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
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

const USUAL_NAMESPACE: &str = "clusterwarden";
/// A hub that is silent fails the command's own reads too, which say more about it.
const DEADLINE: Duration = Duration::from_secs(10);

pub async fn read(client: &Client) -> Chosen {
    let both = async { tokio::join!(read_policy(client), read_guardrails(client)) };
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
        Ok(Some((policy, name))) => (policy, "hub", vec![name]),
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

/// With its ConfigMap, as `namespace/name`.
async fn read_policy(client: &Client) -> Result<Option<(Policy, String)>, String> {
    let namespace = our_namespace(client).await;
    let api = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
    let get = async |name| api.get_opt(name).await.map_err(|error| api_error::describe(&error));
    let Some(installed) = get(keys::POLICY_CONFIG_MAP).await? else { return Ok(None) };
    let cause = match Policy::parse_unless_blank(&file(installed, keys::POLICY_FILE)) {
        Ok(Some(policy)) => {
            return Ok(Some((policy, format!("{namespace}/{}", keys::POLICY_CONFIG_MAP))));
        }
        Ok(None) => "it is empty".to_owned(),
        Err(error) => error.to_string(),
    };
    // The replicas are then enforcing the last one that loaded.
    let saved = get(keys::LAST_GOOD_CONFIG_MAP).await.ok().flatten().unwrap_or_default();
    let Ok(Some(policy)) = Policy::parse_unless_blank(&file(saved, "policy")) else {
        return Err(cause);
    };
    output::warning(format_args!("the hub's Policy does not load: {cause}"));
    Ok(Some((policy, format!("{namespace}/{}", keys::LAST_GOOD_CONFIG_MAP))))
}

/// The webhook's configuration says where we are installed, to those who may read it.
async fn our_namespace(client: &Client) -> String {
    let api = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    let webhooks = api.get(keys::WEBHOOK_CONFIGURATION).await.ok().and_then(|it| it.webhooks);
    let service = webhooks.into_iter().flatten().find_map(|webhook| webhook.client_config.service);
    service.map_or(USUAL_NAMESPACE.into(), |service| service.namespace)
}

fn file(config_map: ConfigMap, key: &str) -> Vec<u8> {
    let text = config_map.data.and_then(|mut data| data.remove(key)).map(Vec::from);
    text.or_else(|| Some(config_map.binary_data?.remove(key)?.0)).unwrap_or_default()
}

async fn read_guardrails(client: &Client) -> Result<Guardrails, String> {
    let mut all = Guardrails::default();
    let listed =
        list::paged(guardrails::api(client), ListParams::default()).try_for_each(|object| {
            all.apply(object.map_or_else(Change::Undecodable, Change::Put));
            std::future::ready(Ok(()))
        });
    kinds::optional(listed.await).map_err(|error| api_error::describe(&error))?;
    Ok(all)
}
