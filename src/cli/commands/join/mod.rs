//! `clusterwarden join`: gives Argo CD an account in this cluster, and submits it to the hub.
//!
//! The hub is asked first, so a dead invitation changes nothing here. If it refuses later, what
//! was set up is taken back.

pub mod file;
mod inbox;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use self::file::JoinFile;
use super::invite::ca_bundle;
use crate::cli::Outcome;
use crate::cli::hub::instance::{namespace, timed_config};
use crate::cli::hub::{HubArgs, client};
use crate::cli::summary::collect::ProbeArgs;
use crate::cli::terminal::{interrupt, output};
use crate::cluster::address::{self, Url};
use crate::cluster::{Endpoint, Redacted, grant, keys};
use crate::source::join::{NAMESPACE, Submission};
use crate::workload::connectivity::State;
use crate::workload::token::Setup;
use crate::workload::{Failure, Network, Request, within_deadline};
use inbox::{Inbox, Rejection};

const DEADLINE: Duration = Duration::from_secs(30);
const CANNOT_SET_UP: &str = "cannot set up argocd-manager in this cluster";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Register this cluster with a hub, using a join file from `invite`
///
/// Here --kubeconfig and --context name the joining cluster. It gets the account argocd-manager,
/// whose token goes to the hub. Your own credential does not.
#[derive(clap::Args)]
pub struct Args {
    /// The join file, or - for standard input
    file: PathBuf,
    /// This cluster's API server, as the hub reaches it [default: the kubeconfig's]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The CA that verifies that address [default: the kubeconfig's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The namespace for the account and its token
    #[arg(long, value_name = "NAME", value_parser = namespace, default_value = grant::DEFAULT_NAMESPACE)]
    system_namespace: String,
    #[command(flatten)]
    probing: ProbeArgs,
}

pub async fn run(args: Args, cluster: &HubArgs) -> Result<Outcome> {
    let file = read(&args.file)?;
    let config = timed_config(cluster).await?;
    let server = server(&args, &config)?;
    if args.server.is_none() && address::is_same_server(&server, &file.hub()?.0.exact()) {
        bail!("this context is the hub itself; name the joining cluster with --context");
    }
    let mut submission = Submission {
        server: server.clone().into(),
        ca: ca_bundle(args.ca.as_deref(), &config)?.into(),
        // For the trial. The real one is made only if that passes.
        token: "trial".to_owned().into(),
    };
    if submission.ca.is_empty() && config.accept_invalid_certs {
        bail!("the kubeconfig skips TLS verification, and the hub will not; name the CA with --ca");
    }
    let trial = trial_address(&submission, &args.probing).await?;
    let cluster = client(config)?;

    let inbox = Inbox::connect(&file).await?;
    if let Err(rejection) = inbox.dry_run(&submission).await {
        return inbox.report(rejection);
    }
    let request = Request::non_expiring(&args.system_namespace, file.namespaces.clone());
    let setup = Setup::plan(cluster, request, &file.uid).await.context(CANNOT_SET_UP)?;
    let how_to_revoke = setup.grant.how_to_revoke("");
    let undo = async || {
        if let Err(failure) = setup.undo().await {
            output::note(format_args!(
                "could not clean up: {failure}; if it exists, {how_to_revoke}"
            ));
        }
    };
    submission.token =
        match interrupt::or_fail(mint(&setup, &file, trial.as_ref(), &args.probing)).await {
            Ok(token) => token,
            Err(error) => {
                undo().await;
                return Err(error.context(CANNOT_SET_UP));
            }
        };
    match inbox.submit(&submission, false).await {
        Ok(()) => {}
        // The hub may have taken it, and revoking the token would then strand the cluster.
        Err(Rejection::Unknown(failure)) => bail!(
            "cannot tell whether the hub took the submission: {failure}; run this again, and if the \
             invitation is then used, its digest should be {}. To give up, {how_to_revoke}",
            submission.digest(),
        ),
        Err(rejection) => {
            undo().await;
            return inbox.report(rejection);
        }
    }
    let server = address::redact(&server);
    output::print(format!(
        "submitted {server} as {}\ndigest {}\n",
        file.name,
        submission.digest()
    ))?;
    output::note("the hub now checks it; give the digest to whoever invited you");
    output::note(format_args!("to withdraw the token, {how_to_revoke}"));
    Ok(Outcome::Fine)
}

fn read(path: &Path) -> Result<JoinFile> {
    let name = path.display();
    let mut bytes = Vec::new();
    let mut take = |input: &mut dyn Read| input.take(MAX_FILE_BYTES).read_to_end(&mut bytes);
    let read = match path.to_str() {
        Some("-") => take(&mut std::io::stdin()),
        _ => std::fs::File::open(path).and_then(|mut file| take(&mut file)),
    };
    read.with_context(|| format!("cannot read {name}"))?;
    JoinFile::parse(&bytes).map_err(|cause| {
        anyhow!("{name} is not a join file: {cause}; use all that `clusterwarden invite` printed")
    })
}

/// An invitation works once, so an address that no hub would take is caught here.
fn server(args: &Args, config: &kube::Config) -> Result<String> {
    let address = args.server.clone().unwrap_or_else(|| config.cluster_url.to_string());
    let url = Url::parse(&address).ok().filter(|url| url.scheme == "https" && !url.has_userinfo);
    let cause = match url {
        None => "is not an https URL, or has a user or password",
        Some(url) if url.may_be_hub() => "would mean the hub itself",
        Some(url) if url.is_link_local() => "is link-local",
        Some(url) => {
            if url.is_loopback() && args.server.is_none() {
                output::note(format_args!("{url} is a loopback address, which few hubs can use"));
            }
            // Argo CD tells clusters apart by their query too.
            return Ok(url.exact() + address::query(&address));
        }
    };
    bail!("the cluster's address {cause}; give the one that the hub should use with --server")
}

/// An address may well be out of reach from here, but one that answers has to fit the CA, and will
/// have to accept the token.
async fn trial_address(submission: &Submission, probing: &ProbeArgs) -> Result<Option<Endpoint>> {
    if probing.no_probe {
        return Ok(None);
    }
    let endpoint = submission.endpoint();
    let found = probing.probe().run_anonymously(&endpoint).await;
    if found.state == State::Tls {
        let server = address::redact(submission.server.expose());
        bail!(
            "the hub could not verify {server}: {}; correct --server or --ca, or pass --no-probe",
            found.message
        );
    }
    Ok(found.state.is_success().then_some(endpoint))
}

async fn mint(
    setup: &Setup,
    file: &JoinFile,
    trial: Option<&Endpoint>,
    probing: &ProbeArgs,
) -> Result<Redacted<String>> {
    let registration = format!("{NAMESPACE}/{}", file.name);
    let annotations =
        [(keys::HUB.into(), file.hub()?.0.to_string()), (keys::REGISTRATION.into(), registration)];
    let minted = setup.mint(annotations.into()).await?;
    if let Some(endpoint) = trial {
        match within_deadline(probing.trial_deadline(), minted.try_at(&Network, endpoint)).await {
            Ok(token) => return Ok(token.value),
            Err(failure @ Failure::TokenRefused) => {
                bail!("{failure}; give the API server's own address with --server")
            }
            Err(failure) => output::note(format_args!("the token is not tested: {failure}")),
        }
    }
    Ok(minted.without_trial().value)
}
