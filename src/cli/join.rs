//! `clusterwarden join`: gives Argo CD an account in this cluster, and submits it to the hub.
//!
//! The hub is asked first, so a dead invitation changes nothing here. If it refuses later, what
//! was set up is taken back.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep};

use super::hub::{HubArgs, client};
use super::invite::authorities;
use super::join_file::JoinFile;
use super::{Outcome, output};
use crate::cluster::address::Url;
use crate::cluster::record::Grant;
use crate::cluster::{Redacted, text};
use crate::remote::{self, Failure, Footprint, access};
use crate::runtime::api_error;
use crate::source::join::{NAMESPACE, Submission};

const DEADLINE: Duration = Duration::from_secs(30);
/// The hub's authorizer learns of a new RoleBinding a moment after it is written.
const RBAC_LAG: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);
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
}

pub async fn run(args: Args, cluster: &HubArgs) -> anyhow::Result<Outcome> {
    let file = read(&args.file)?;
    let mut config = cluster.config().await?;
    config.read_timeout = Some(DEADLINE);
    let server = server(&args, &config)?;
    let mut submission = Submission {
        server: server.to_string().into(),
        ca: authorities(args.ca.as_deref(), &config)?.into(),
        // For the trial. The real one is made only if that passes.
        token: "trial".to_owned().into(),
    };
    if submission.ca.is_empty() && config.accept_invalid_certs {
        bail!("the kubeconfig skips TLS verification, and the hub will not; name the CA with --ca");
    }
    let cluster = client(config)?;

    let inbox = Inbox::connect(&file).await?;
    if let Err(rejection) = inbox.try_out(&submission).await {
        return inbox.report(rejection);
    }
    let setup = Setup::survey(&cluster, &file).await.context("cannot look at this cluster")?;
    submission.token = match setup.install().await {
        Ok(token) => token,
        Err(failure) => {
            setup.undo().await;
            bail!("cannot set up argocd-manager in this cluster: {failure}");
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

/// The invitation's inbox on the hub.
struct Inbox<'a> {
    file: &'a JoinFile,
    hub: Url,
    api: Api<Secret>,
}

enum Rejection {
    Used,
    /// The account or the inbox is gone, and the hub will not tell a stranger why.
    Withdrawn,
    /// By some other admission control, in these words.
    Denied(String),
    /// There was no answer, or none that says whether anything was written.
    Unknown(Failure),
}

impl<'a> Inbox<'a> {
    async fn connect(file: &'a JoinFile) -> anyhow::Result<Self> {
        let (hub, config) = file.hub()?;
        let address = hub.to_string();
        let client = remote::within_deadline(DEADLINE, remote::connect(&address, &config)).await;
        let client = client.with_context(|| format!("cannot reach the hub at {hub}"))?;
        Ok(Self { file, hub, api: Api::namespaced(client, NAMESPACE) })
    }

    async fn try_out(&self, submission: &Submission) -> Result<(), Rejection> {
        let patience = Instant::now() + RBAC_LAG;
        loop {
            match self.submit(submission, true).await {
                Err(Rejection::Withdrawn) if Instant::now() < patience => sleep(POLL).await,
                result => return result,
            }
        }
    }

    async fn submit(&self, submission: &Submission, dry_run: bool) -> Result<(), Rejection> {
        let invitation = self.file.invitation();
        let (name, inbox) = (invitation.object_name(), invitation.filled_inbox(submission));
        let params = PostParams { dry_run, field_manager: Some("clusterwarden-join".into()) };
        let answer = tokio::time::timeout(DEADLINE, self.api.replace(&name, &params, &inbox)).await;
        let Err(error) = answer.map_err(|_| Rejection::Unknown(Failure::Timeout))? else {
            return Ok(());
        };
        let message = api_error::describe(&error);
        Err(match api_error::status(&error) {
            Some(422) if message.contains("is immutable") => Rejection::Used,
            Some(401 | 404) => Rejection::Withdrawn,
            Some(403) if message.contains("cannot update resource") => Rejection::Withdrawn,
            Some(400..500) => {
                Rejection::Denied(message.replace(submission.token.expose(), "[redacted]"))
            }
            _ => Rejection::Unknown(Failure::of(&error, "write the inbox")),
        })
    }

    fn report(&self, rejection: Rejection) -> anyhow::Result<Outcome> {
        let JoinFile { name, expires, .. } = self.file;
        let state = match rejection {
            Rejection::Used => "has already been used".into(),
            Rejection::Withdrawn if Timestamp::now() >= *expires => format!("expired at {expires}"),
            Rejection::Withdrawn => "has already been used, or was deleted or suspended".into(),
            Rejection::Denied(message) => {
                let message = text::shorten(&message, 500);
                output::error(format_args!("the hub refuses the submission: {message}"));
                return Ok(Outcome::Refused);
            }
            Rejection::Unknown(failure) => bail!(
                "cannot reach the hub at {}: {failure}; the inviter sets its address and CA with --hub-url and --hub-ca",
                self.hub
            ),
        };
        output::error(format_args!("invitation {name} {state}; ask the hub's admin for another"));
        Ok(Outcome::Refused)
    }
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
        let tokens = Api::<Secret>::namespaced(client.clone(), "kube-system");
        let earlier = tokens.get_metadata_opt(&access::token_secret_name(&grant)).await;
        let footprint = match earlier.map_err(|e| Failure::of(&e, "read Secrets in kube-system"))? {
            Some(_) => None,
            None => Some(Footprint::survey(client, &grant).await?),
        };
        Ok(Self { client, request, grant, footprint })
    }

    async fn install(&self) -> Result<Redacted<String>, Failure> {
        access::ensure(self.client, &self.grant, &self.request, None).await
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
