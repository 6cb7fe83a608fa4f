//! `clusterwarden adopt`: hands a Secret over to a ClusterRegistration.
//!
//! The offer is an annotation on the Secret, so it takes the right to write that Secret. The
//! reconciler then takes over in place.

use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::TryStreamExt;
use kube::Api;
use kube::api::ListParams;
use tokio::time::{Instant, sleep};

use crate::api::{ClusterRegistration, Reason};
use crate::cli::hub::HubArgs;
use crate::cli::hub::instance::{Instance, InstanceArgs, failed};
use crate::cli::terminal::output;
use crate::cli::{Outcome, refuse};
use crate::cluster::address::{self, is_same_server};
use crate::cluster::grant::AddedGrant;
use crate::cluster::{RawSecret, keys};
use crate::config::scalar::HumanDuration;
use crate::k8s::{Key, list};

const POLL: Duration = Duration::from_millis(200);

/// Hand an existing cluster Secret over to a ClusterRegistration
///
/// The Secret keeps its UID, name, server and labels, so no Application is recreated.
#[derive(clap::Args)]
pub struct Args {
    /// The cluster, by name, server or Secret
    cluster: String,
    /// The registration that takes it over [default: the one whose source has its server]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = key)]
    registration: Option<Key>,
    /// How long to wait for the reconciler. After that, the offer stands
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: HumanDuration,
    #[command(flatten)]
    instance: InstanceArgs,
}

fn key(text: &str) -> Result<Key, &'static str> {
    Key::parse(text).ok_or("write it as NAMESPACE/NAME")
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let instance = args.instance.connect(hub).await?;
    let secrets = instance.secrets().await?;
    let secret = instance.find(&secrets, &args.cluster)?;
    let id = secret.id();
    let owner = secret.annotation(keys::REGISTRATION).filter(|_| secret.is_generated());
    if let Some(owner) = owner {
        if args.registration.is_some_and(|wanted| wanted.to_string() != owner) {
            refuse!("Secret {id} is already generated, by registration {owner}");
        }
        output::print(format!("{id} already belongs to registration {owner}\n"))?;
        return Ok(Outcome::Fine);
    }
    if AddedGrant::of(secret).is_some_and(|added| !added.unused.is_empty()) {
        refuse!("a rotation of Secret {id} was interrupted; run `clusterwarden rotate` first");
    }
    let key = match args.registration {
        Some(key) => key,
        None => by_server(&instance, secret).await?,
    };
    let api = Api::<ClusterRegistration>::namespaced(instance.client.clone(), &key.namespace);
    let read = async || {
        api.get(&key.name).await.map_err(failed(format!("read ClusterRegistration {key}")))
    };
    let server = read().await?.status.and_then(|status| status.server);
    if let Some(server) = server.filter(|server| !is_same_server(server, &secret.server())) {
        refuse!(
            "registration {key} is for {server}, and Secret {id} for {}; if they are one cluster, set spec.server to the Secret's",
            address::redact(&secret.server())
        );
    }
    instance.annotate(&secret.name, keys::ADOPT, &key.to_string()).await?;

    let deadline = Instant::now() + args.timeout.0;
    loop {
        let stored =
            instance.api().get(&secret.name).await.map_err(failed(format!("read Secret {id}")))?;
        if RawSecret::from(stored).is_generated() {
            output::print(format!("{id} adopted by registration {key}\n"))?;
            return Ok(Outcome::Fine);
        }
        let registration = read().await?;
        let ready = registration.ready();
        let state =
            ready.map_or("it has no status; run `clusterwarden doctor`", |ready| &ready.message);
        if ready.is_some_and(|ready| ready.reason == Reason::Observed.as_str()) {
            output::print(format!("{id} offered to registration {key}, which is {state}\n"))?;
            return Ok(Outcome::Fine);
        }
        if Instant::now() >= deadline {
            refuse!(
                "the offer stands, but registration {key} has not taken the Secret over: {state}"
            );
        }
        sleep(POLL).await;
    }
}

async fn by_server(instance: &Instance, secret: &RawSecret) -> anyhow::Result<Key> {
    let server = secret.server();
    let api = Api::<ClusterRegistration>::all(instance.client.clone());
    let matching =
        list::decodable(api, ListParams::default()).try_filter_map(async |registration| {
            let theirs = registration.status.as_ref().and_then(|status| status.server.as_ref());
            Ok(theirs
                .filter(|theirs| is_same_server(theirs, &server))
                .map(|_| Key::of(&registration)))
        });
    let found: Vec<_> =
        matching.try_collect().await.map_err(failed("list ClusterRegistrations".into()))?;
    match &found[..] {
        [only] => Ok(only.clone()),
        [] => Err(anyhow!(
            "no ClusterRegistration is for {}; create one that names the cluster's source, or name one with --registration",
            address::redact(&server)
        )),
        [first, second, ..] => {
            bail!("both {first} and {second} are for this server; choose with --registration")
        }
    }
}
