//! `clusterwarden join`: gives Argo CD an account in this cluster, and submits it to the hub.
//!
//! The hub is asked first, so a dead invitation changes nothing here. If it refuses later, what
//! was set up is taken back.

mod inbox;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::Client;

use super::hub::{HubArgs, client};
use super::invite::authorities;
use super::join_file::JoinFile;
use super::survey::ProbeArgs;
use super::{Outcome, interrupt, output};
use crate::cluster::address::Url;
use crate::cluster::config::{Config, Tls};
use crate::cluster::record::Grant;
use crate::cluster::{RawSecret, Redacted, field};
use crate::register::is_same_server;
use crate::remote::probe::State;
use crate::remote::{Failure, Footprint, access};
use crate::source::join::Submission;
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
    #[command(flatten)]
    probing: ProbeArgs,
}

pub async fn run(args: Args, cluster: &HubArgs) -> anyhow::Result<Outcome> {
    let file = read(&args.file)?;
    let mut config = cluster.config().await?;
    config.read_timeout = Some(DEADLINE);
    let server = server(&args, &config)?;
    if args.server.is_none() && is_same_server(&server.to_string(), &file.hub()?.0.to_string()) {
        bail!("this context is the hub itself; name the joining cluster with --context");
    }
    let mut submission = Submission {
        server: server.to_string().into(),
        ca: authorities(args.ca.as_deref(), &config)?.into(),
        // For the trial. The real one is made only if that passes.
        token: "trial".to_owned().into(),
    };
    if submission.ca.is_empty() && config.accept_invalid_certs {
        bail!("the kubeconfig skips TLS verification, and the hub will not; name the CA with --ca");
    }
    if !args.probing.no_probe {
        verify(&submission, &args.probing).await?;
    }
    let cluster = client(config)?;

    let inbox = Inbox::connect(&file).await?;
    if let Err(rejection) = inbox.try_out(&submission).await {
        return inbox.report(rejection);
    }
    let setup = Setup::survey(&cluster, &file).await.context(CANNOT_SET_UP)?;
    submission.token = match interrupt::or_fail(setup.install()).await {
        Ok(token) => token,
        Err(error) => {
            setup.undo().await;
            return Err(error.context(CANNOT_SET_UP));
        }
    };
    match inbox.submit(&submission, false).await {
        Ok(()) => {}
        // The hub may have taken it, and revoking the token would then strand the cluster.
        Err(Rejection::Unknown(failure)) => bail!(
            "cannot tell whether the hub took the submission: {failure}; run this again, and if the \
             invitation is then used, its digest should be {}. To give up, {}",
            submission.digest(),
            setup.removal_by_hand()
        ),
        Err(rejection) => {
            setup.undo().await;
            return inbox.report(rejection);
        }
    }
    output::print(format!(
        "submitted {server} as {}\ndigest {}\n",
        file.name,
        submission.digest()
    ))?;
    output::note("the hub now checks it; give the digest to whoever invited you");
    output::note(format_args!(
        "to withdraw the token, or if the hub turns it down, {}",
        setup.removal_by_hand()
    ));
    Ok(Outcome::Fine)
}

fn read(path: &Path) -> anyhow::Result<JoinFile> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let opened: std::io::Result<Box<dyn Read>> = match path.to_str() {
        Some("-") => Ok(Box::new(std::io::stdin())),
        _ => std::fs::File::open(path).map(|file| Box::new(file) as _),
    };
    opened
        .and_then(|input| input.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    JoinFile::parse(&bytes).map_err(|cause| {
        anyhow!("{name} is not a join file: {cause}; use all that `clusterwarden invite` printed")
    })
}

/// An invitation works once, so an address that no hub would take is caught here.
fn server(args: &Args, config: &kube::Config) -> anyhow::Result<Url> {
    let address = args.server.clone().unwrap_or_else(|| config.cluster_url.to_string());
    let url = Url::parse(&address).ok().filter(|url| url.scheme == "https" && !url.has_userinfo);
    let cause = match url {
        None => "is not an https URL, or has a user or password",
        Some(url) if url.is_hub() => "would mean the hub itself",
        Some(url) if url.is_link_local() => "is link-local",
        Some(url) => {
            if url.is_loopback() && args.server.is_none() {
                output::note(format_args!("{url} is a loopback address, which few hubs can use"));
            }
            return Ok(url);
        }
    };
    bail!("the cluster's address {cause}; give the one that the hub should use with --server")
}

/// An address may well be out of reach from here, but one that answers has to fit the CA.
async fn verify(submission: &Submission, probing: &ProbeArgs) -> anyhow::Result<()> {
    let config =
        Config { tls: Tls { ca: submission.ca.clone(), ..Tls::default() }, ..Config::default() };
    let (server, mut secret) = (submission.server.expose(), RawSecret::default());
    secret.set(field::SERVER, server.clone());
    secret.set(field::CONFIG, config.to_json().expose().to_string());
    let found = probing.probe().run_anonymously(&secret.into()).await;
    if found.state == State::Tls {
        bail!(
            "the hub could not verify {server}: {}; correct --server or --ca, or pass --no-probe",
            found.message
        );
    }
    Ok(())
}

/// Argo CD's account in the joining cluster.
struct Setup<'a> {
    client: &'a Client,
    request: access::Request,
    grant: Grant,
    /// `None` if another run made the token, which the hub may hold by now.
    footprint: Option<Footprint>,
}

impl<'a> Setup<'a> {
    async fn survey(client: &'a Client, file: &JoinFile) -> Result<Self, Failure> {
        let (request, grant) = file.invitation().access(&file.namespaces);
        let footprint = match access::has_token(client, &grant).await? {
            true => None,
            false => Some(Footprint::survey(client, &grant, &request).await?),
        };
        Ok(Self { client, request, grant, footprint })
    }

    async fn install(&self) -> anyhow::Result<Redacted<String>> {
        Ok(access::ensure(self.client, &self.grant, &self.request, None).await?)
    }

    async fn undo(&self) {
        if let Some(footprint) = &self.footprint
            && let Err(failure) = footprint.erase(self.client, &self.grant).await
        {
            let remedy = self.removal_by_hand();
            output::note(format_args!("could not clean up: {failure}; {remedy}, if it exists"));
        }
    }

    fn removal_by_hand(&self) -> String {
        format!("delete Secret kube-system/{}", access::token_secret_name(&self.grant))
    }
}
