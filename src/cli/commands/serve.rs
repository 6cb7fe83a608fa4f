//! `clusterwarden serve`.

use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::app;
use crate::cli::hub::{self, HubArgs};
use crate::cli::{Outcome, choose_policy};
use crate::cluster::address::Url;
use crate::config::scalar::HumanDuration;
use crate::controllers::gke;
use crate::k8s::{Scope, reload};
use crate::source::ProviderFile;
use crate::telemetry::logging;
use crate::webhook::pki;

/// Shorter than this, a certificate could end before every replica had replaced it.
const SHORTEST_CERTIFICATE: Duration = Duration::from_secs(10);
const GOOGLE_API: &str = "https://container.googleapis.com";

/// Run the admission webhook and the reconciler
#[derive(clap::Args)]
pub struct Args {
    /// A file or folder with at most one Policy, and any Guardrails; can be repeated. Changes take
    /// effect without a restart
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// A ConfigMap in --install-namespace that keeps the last policy that loaded. If the file does not
    /// load at start, that policy is enforced
    #[arg(long, value_name = "NAME", requires = "policy")]
    last_good_policy: Option<String>,
    /// Where to serve the webhook, over TLS
    #[arg(long, value_name = "ADDRESS", default_value = ":10250", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = address)]
    metrics_listen: SocketAddr,
    /// The namespace that clusterwarden itself is installed in. --namespace means the same
    #[arg(long, alias = "namespace", value_name = "NAME", default_value = "clusterwarden")]
    install_namespace: String,
    /// The serving certificate, in PEM [default: issue one, and keep it in a Secret]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The serving certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How long a CA that clusterwarden issues lasts
    #[arg(long, value_name = "DURATION", default_value = "365d", conflicts_with = "tls_cert")]
    ca_lifetime: HumanDuration,
    /// How long a serving certificate that clusterwarden issues lasts
    #[arg(long, value_name = "DURATION", default_value = "30d", conflicts_with = "tls_cert")]
    cert_lifetime: HumanDuration,
    /// Run one part alone. The GKE controller runs only this way
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// With --only webhook, says that a reconciler runs apart, as this user. The webhook then
    /// leaves the leader's Lease and the audit to it
    #[arg(long, value_name = "USER", requires = "only")]
    reconciler_user: Option<String>,
    /// Look for sources and registrations only in these namespaces [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    /// The standard file that maps ClusterProfile access providers to exec plugins
    #[arg(long, value_name = "FILE")]
    clusterprofile_provider_file: Option<PathBuf>,
    /// With --only gke, the URL of Google's API [default: https://container.googleapis.com]
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    gke_endpoint: Option<String>,
    /// With --only gke, the namespaces whose GCPProviders may use the controller's own Google
    /// identity [default: none]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    workload_identity_namespaces: Vec<String>,
    /// How long to go on serving after SIGTERM, while the Service stops sending requests
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    shutdown_delay: HumanDuration,
    /// Load the policy and the provider file, and exit
    #[arg(long)]
    dry_run: bool,
    /// The format of the logs. RUST_LOG sets their level
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    log_format: logging::Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Webhook,
    Reconciler,
    Gke,
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    ensure!(
        args.reconciler_user.is_none() || args.only == Some(Part::Webhook),
        "--reconciler-user needs --only webhook"
    );
    if args.only == Some(Part::Gke) {
        return run_gke(args, hub).await;
    }
    ensure!(
        args.gke_endpoint.is_none() && args.workload_identity_namespaces.is_empty(),
        "--gke-endpoint and --workload-identity-namespaces need --only gke"
    );
    // A bad policy is the likelier mistake, so it is reported before a missing kubeconfig.
    if args.last_good_policy.is_none() || args.dry_run {
        choose_policy::load(&args.policy)?;
    }
    // The webhook never uses it, and must not fail for it.
    let provider_file =
        args.clusterprofile_provider_file.filter(|_| args.only != Some(Part::Webhook));
    if args.dry_run {
        for file in reload::read_all(provider_file.as_slice())? {
            ProviderFile::parse(&file.bytes).with_context(|| format!("providers {}", file.name))?;
        }
        return Ok(Outcome::Fine);
    }
    let lifetimes = pki::Lifetimes { ca: args.ca_lifetime.0, leaf: args.cert_lifetime.0 };
    ensure!(lifetimes.leaf >= SHORTEST_CERTIFICATE, "--cert-lifetime must be at least 10s");
    ensure!(lifetimes.ca >= lifetimes.leaf, "--ca-lifetime must be at least --cert-lifetime");
    let certificate = match args.tls_cert.zip(args.tls_key) {
        Some((cert, key)) => pki::Mode::Files { cert, key },
        None => pki::Mode::SelfManaged(lifetimes),
    };
    let config = hub_config(hub).await?;
    logging::init(args.log_format);
    let options = app::Options {
        policy: args.policy,
        last_good_policy: args.last_good_policy,
        reconciler_user: args.reconciler_user,
        provider_file,
        webhook: (args.only != Some(Part::Reconciler)).then_some((args.listen, certificate)),
        reconcile: args.only != Some(Part::Webhook),
        metrics_address: args.metrics_listen,
        namespace: args.install_namespace,
        scope: Scope::new(args.watch_namespaces),
        shutdown_delay: args.shutdown_delay.0,
    };
    app::run(move || hub::client(config.clone()), options).await?;
    Ok(Outcome::Fine)
}

async fn run_gke(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    if args.dry_run {
        return Ok(Outcome::Fine);
    }
    let config = hub_config(hub).await?;
    logging::init(args.log_format);
    let options = app::gke::Options {
        settings: gke::Settings {
            endpoint: args.gke_endpoint.unwrap_or_else(|| GOOGLE_API.into()),
            workload_identity_namespaces: args.workload_identity_namespaces,
        },
        metrics_address: args.metrics_listen,
        namespace: args.install_namespace,
        scope: Scope::new(args.watch_namespaces),
    };
    app::gke::run(move || hub::client(config.clone()), options).await?;
    Ok(Outcome::Fine)
}

async fn hub_config(hub: &HubArgs) -> anyhow::Result<kube::Config> {
    let mut config = hub.config().await?;
    // Every caller has a deadline and a backoff of its own.
    config.default_retry = false;
    Ok(config)
}

/// Tokens are sent there, so only this machine may be reached without TLS.
fn endpoint(text: &str) -> Result<String, String> {
    let url = Url::parse(text).ok().filter(|url| url.scheme == "https" || url.is_loopback());
    let url = url.filter(|_| text.contains("://"));
    url.map(|_| text.trim_end_matches('/').into()).ok_or_else(|| "write it as https://HOST".into())
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok((Ipv6Addr::UNSPECIFIED, port).into());
    }
    let resolved = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    resolved.ok_or_else(|| "write it as HOST:PORT, or :PORT for every address".into())
}
