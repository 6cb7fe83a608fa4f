//! `clusterwarden invite`: opens an invitation, and prints its join file.
//!
//! The token is requested here, with the inviter's own rights, and goes only to standard output.
//! Nothing on the hub stores it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep};

use super::join::file::JoinFile;
use crate::api::{ClusterRegistration, JoinSource, Reason, SourceSpec, Spec};
use crate::cli::hub::instance::{failed, namespace, timed_config};
use crate::cli::hub::{HubArgs, client};
use crate::cli::terminal::{interrupt, output};
use crate::cli::{Outcome, refuse};
use crate::cluster::{pem, text};
use crate::config::scalar::HumanDuration;
use crate::source::join::{self, Invitation, NAMESPACE};
use crate::workload::token::bound_request;

const POLL: Duration = Duration::from_millis(100);
/// Kubernetes issues none shorter. An earlier expiry is kept by deleting the account.
const SHORTEST_TOKEN_SECONDS: i64 = 600;

/// Invite a cluster to register itself, and print its join file
///
/// The file lets its holder submit one cluster, once, and gives no other access to the hub. Run
/// again while the invitation is open, this prints another file for it.
#[derive(clap::Args)]
pub struct Args {
    /// The cluster's name
    #[arg(value_parser = name)]
    name: String,
    /// A label for the cluster; repeat for more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// The AppProject that the cluster is scoped to
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Limit Argo CD, and its account in the cluster, to these namespaces
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<String>,
    /// Argo CD's namespace [default: as the policy says]
    #[arg(short = 'n', long = "namespace", value_name = "NAMESPACE", value_parser = namespace)]
    instance: Option<String>,
    /// How long the invitation stays open [default: as the policy says, or 1h]
    #[arg(long, value_name = "DURATION", value_parser = ttl)]
    ttl: Option<String>,
    /// Hold what is submitted until `clusterwarden approve`
    #[arg(long)]
    require_approval: bool,
    /// The hub's API server, as the joiner reaches it [default: as the policy says]
    #[arg(long, value_name = "URL")]
    hub_url: Option<String>,
    /// The CA that the joiner pins for that address [default: the kubeconfig's]
    #[arg(long, value_name = "FILE")]
    hub_ca: Option<PathBuf>,
    /// How long to wait for the reconciler
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: HumanDuration,
}

pub fn name(name: &str) -> Result<String, &'static str> {
    let valid = text::is_dns_subdomain(name).then(|| name.to_owned());
    valid.ok_or("use lower-case letters, digits, dashes and dots")
}

fn label(pair: &str) -> Result<(String, String), &'static str> {
    let (key, value) = pair.split_once('=').ok_or("write it as KEY=VALUE")?;
    let valid = text::is_metadata_key(key) && text::is_label_value(value);
    valid.then(|| (key.into(), value.into())).ok_or("Kubernetes refuses that key or value")
}

fn ttl(period: &str) -> Result<String, String> {
    match period.parse::<HumanDuration>()?.0.as_secs() {
        0 => Err("it would expire at once; give it a second or more".into()),
        _ => Ok(period.to_owned()),
    }
}

impl Args {
    /// `spec` with what the flags say.
    fn over(&self, mut spec: Spec) -> Spec {
        let join = spec.source.join.take().unwrap_or_default();
        let join = JoinSource {
            ttl: self.ttl.clone().or(join.ttl),
            hub_url: self.hub_url.clone().or(join.hub_url),
            require_approval: self.require_approval.then_some(true).or(join.require_approval),
            ..join
        };
        for (key, value) in &self.labels {
            spec.labels.get_or_insert_default().insert(key.clone(), value.clone());
        }
        let namespaces = Some(self.namespaces.clone()).filter(|list| !list.is_empty());
        Spec {
            source: SourceSpec { join: Some(join), ..SourceSpec::default() },
            project: self.project.clone().or(spec.project),
            namespaces: namespaces.or(spec.namespaces),
            instances: self.instance.clone().map(|one| vec![one]).or(spec.instances),
            ..spec
        }
    }
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    if let Some(Err(fix)) = args.hub_url.as_deref().map(join::hub_url) {
        bail!("--hub-url: {fix}");
    }
    let config = timed_config(hub).await?;
    let ca = ca_bundle(args.hub_ca.as_deref(), &config)?;
    if ca.is_empty() {
        bail!("the kubeconfig has no CA for the joiner to pin; name the hub's with --hub-ca");
    }
    let client = client(config)?;
    let api = Api::namespaced(client.clone(), NAMESPACE);
    let name = &args.name;
    let created = ensure_registration(&api, &args).await?;
    let opened = interrupt::or_fail(async {
        let (registration, state) = await_status(&api, name, args.timeout.0).await?;
        let Some(file) = join_file(client, &registration, &ca).await? else {
            if registration.ready().is_some_and(|it| it.reason == Reason::Registered.as_str()) {
                refuse!(
                    "cluster {name} has already joined; to invite it again, `pause` it and delete its ClusterRegistration first"
                );
            }
            refuse!("invitation {name} is not open: {state}");
        };
        output::print(file.render())?;
        Ok(file.expires)
    });
    let opened = opened.await;
    if let Some(created) = created.filter(|_| opened.is_err())
        && let Err(error) = withdraw(&api, &created).await
    {
        output::warning(format_args!("{error}; to withdraw it, run `clusterwarden rm {name}`"));
    }
    output::note(format_args!("invitation {name} works once, until {}", opened?));
    Ok(Outcome::Fine)
}

/// Deletes this invitation, and no later one of its name.
pub async fn withdraw(
    api: &Api<ClusterRegistration>,
    invitation: &ClusterRegistration,
) -> anyhow::Result<()> {
    let name = invitation.name_any();
    let only_this = Preconditions { uid: invitation.uid(), resource_version: None };
    let deleted = api.delete(&name, &DeleteParams::default().preconditions(only_this)).await;
    deleted.map(drop).map_err(failed(format!("delete ClusterRegistration {NAMESPACE}/{name}")))
}

/// The certificates in `file`, or else those that a kubeconfig trusts, as PEM.
pub fn ca_bundle(file: Option<&Path>, config: &kube::Config) -> anyhow::Result<Vec<u8>> {
    let Some(path) = file.or(config.root_cert_file.as_deref()) else {
        return Ok(pem::bundle_of(config.root_cert.as_deref().unwrap_or_default()));
    };
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    match pem::certificates(text::decode(&bytes).unwrap_or_default().as_bytes()) {
        found if found.is_empty() => {
            bail!("{} {}; give a CA certificate as PEM", path.display(), pem::diagnose(&bytes))
        }
        found => Ok(pem::bundle_of(&found)),
    }
}

/// Creates the registration and returns it, or corrects one that has never opened.
async fn ensure_registration(
    api: &Api<ClusterRegistration>,
    args: &Args,
) -> anyhow::Result<Option<ClusterRegistration>> {
    let name = &args.name;
    let params = PostParams::default();
    let failure = |verb| failed(format!("{verb} ClusterRegistration {NAMESPACE}/{name}"));
    let Some(mut found) = api.get_opt(name).await.map_err(failure("read"))? else {
        let wanted = ClusterRegistration::new(name, args.over(Spec::default()));
        return api.create(&params, &wanted).await.map(Some).map_err(failure("create"));
    };
    let wanted = args.over(found.spec.clone());
    let has_opened = found.status.as_ref().is_some_and(|status| status.invitation.is_some());
    if wanted == found.spec {
        return Ok(None);
    } else if has_opened || found.spec.source.join.is_none() {
        refuse!(
            "registration {NAMESPACE}/{name} exists with other settings; delete it, or leave out the flags"
        );
    }
    found.spec = wanted;
    api.replace(name, &params, &found).await.map(|_| None).map_err(failure("update"))
}

/// The registration once the reconciler has seen its spec, and what it says of it.
pub async fn await_status(
    api: &Api<ClusterRegistration>,
    name: &str,
    timeout: Duration,
) -> anyhow::Result<(ClusterRegistration, String)> {
    let deadline = Instant::now() + timeout;
    loop {
        let found = api.get_opt(name).await;
        let found =
            found.map_err(failed(format!("read ClusterRegistration {NAMESPACE}/{name}")))?;
        let Some(found) = found else { return Err(no_such_invitation(api, name).await) };
        let ready = found.ready().filter(|r| r.observed_generation == found.metadata.generation);
        let late = Instant::now() >= deadline;
        match ready.filter(|ready| late || ready.reason != Reason::HubError.as_str()) {
            Some(ready) => {
                let state = format!("{}: {}", ready.reason, ready.message);
                return Ok((found, state));
            }
            None if late => bail!(
                "the reconciler has not looked at registration {NAMESPACE}/{name}; is clusterwarden running, and watching that namespace? `clusterwarden doctor` tells"
            ),
            None => sleep(POLL).await,
        }
    }
}

async fn no_such_invitation(api: &Api<ClusterRegistration>, name: &str) -> anyhow::Error {
    let all = api.list_metadata(&ListParams::default()).await;
    let names: Vec<_> = all.into_iter().flatten().map(|it| it.name_any()).collect();
    match text::closest(name, names.iter().map(String::as_str)) {
        Some(meant) => anyhow!("there is no invitation {name}; did you mean {meant}?"),
        None => {
            anyhow!("there is no invitation {name}; `clusterwarden list` shows those that wait")
        }
    }
}

/// `None` unless the invitation is open.
async fn join_file(
    client: Client,
    registration: &ClusterRegistration,
    ca: &[u8],
) -> anyhow::Result<Option<JoinFile>> {
    let status = registration.status.as_ref().and_then(|status| status.invitation.clone());
    let Some((url, status)) = status.and_then(|status| Some((status.url.clone()?, status))) else {
        return Ok(None);
    };
    let account = Invitation::of(registration).object_name();
    let remaining = status.expires.0.duration_since(Timestamp::now()).as_secs();
    let seconds = remaining.max(SHORTEST_TOKEN_SECONDS);
    // Bound to the inbox, the token dies with it.
    let request = bound_request(account.clone(), Some(status.inbox_uid), seconds);
    let api = Api::<ServiceAccount>::namespaced(client, NAMESPACE);
    let issued = api.create_token_request(&account, &PostParams::default(), &request).await;
    let issued = issued.map_err(failed(format!("request a token for {NAMESPACE}/{account}")))?;
    let token: Option<String> = issued.status.and_then(|status| status.token.into());
    let token = token.ok_or_else(|| anyhow!("the hub answered without a token"))?;
    // The API server may grant less than was asked for.
    let granted = crate::cluster::token::validity(&token).map(|validity| validity.end);
    Ok(Some(JoinFile {
        name: registration.name_any(),
        uid: registration.uid().unwrap_or_default(),
        url,
        expires: granted.map_or(status.expires.0, |end| end.min(status.expires.0)),
        namespaces: status.namespaces.unwrap_or_default(),
        ca_data: pem::encode_base64(ca),
        token: token.into(),
    }))
}
