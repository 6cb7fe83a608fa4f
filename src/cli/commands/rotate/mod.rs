//! `clusterwarden rotate`: replaces a cluster's token, and revokes the old one.

mod added;
mod generated;

use anyhow::{Result, bail};

use crate::cli::Outcome;
use crate::cli::bulk::{Operation, Plan, TargetArgs};
use crate::cli::hub::HubArgs;
use crate::cli::hub::writer::{Change, Writer, WriterArgs};
use crate::cli::summary::collect::ProbeArgs;
use crate::cli::terminal::interrupt::Interrupt;
use crate::cluster::grant::{AddedGrant, Grant};
use crate::cluster::{ClusterSecret, Endpoint, keys};
use crate::config::scalar::HumanDuration;
use crate::k8s::StoredSecret;
use crate::source::join;
use crate::workload::Network;
use crate::workload::token::{Confirmation, confirm};

/// Replace a cluster's token, and revoke the old one
///
/// The new token is tried before it is stored, and the old one is revoked only afterwards. The
/// command then waits about 10 s until the cluster refuses the old token. It works for a generated
/// cluster with a minted token, and for a cluster that `add` registered.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: TargetArgs,
    /// For an added cluster whose own token cannot mint another, an admin's context [default: the
    /// one that it was added from]
    #[arg(long, value_name = "NAME", conflicts_with = "selector")]
    cluster_context: Option<String>,
    /// How long to wait for the reconciler. After that, the request stands
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    wait: HumanDuration,
    #[command(flatten)]
    writer: WriterArgs,
    #[command(flatten)]
    probing: ProbeArgs,
}

pub async fn run(args: Args, hub: &HubArgs) -> Result<Outcome> {
    let writer = &args.writer.open(hub).await?;
    args.targets.run(writer, &Rotate { args: &args, writer, hub }).await
}

struct Rotate<'a> {
    args: &'a Args,
    writer: &'a Writer,
    hub: &'a HubArgs,
}

/// Who mints the next token.
enum Minter {
    Reconciler(Grant),
    ThisCommand(AddedGrant),
}

/// The error completes "cluster edge ...".
fn minter(stored: &StoredSecret) -> Result<Minter, String> {
    let secret = &stored.secret;
    let Some(record) = secret.record() else {
        let token = secret.reading.config.token.expose();
        let added = AddedGrant::of(secret)
            .filter(|it| it.grant.has_token(token) && it.grant.renewal.is_none());
        return added.map(Minter::ThisCommand).ok_or_else(|| {
            "has no token that clusterwarden can replace; to give it one, run `clusterwarden add CONTEXT --upsert`".into()
        });
    };
    let source = &record.source;
    match record.grant.filter(Grant::is_well_formed) {
        _ if secret.is_marked(keys::PAUSED) => {
            Err("is paused; run `clusterwarden resume` first".into())
        }
        _ if record.gone_since.is_some() => Err(format!("is leaving, because {source} is gone")),
        Some(grant) if source.namespace == join::NAMESPACE && grant.made_with.is_none() => Err(
            "has the token that it joined with. To replace it, `pause` the cluster, delete its \
                 ClusterRegistration, `invite` and `join` again, and `resume` it"
                .into(),
        ),
        Some(grant) => Ok(Minter::Reconciler(grant)),
        None => Err(format!(
            "has no minted token; rotate the credential of {source}, or set `credentials: ServiceAccount` in its registration"
        )),
    }
}

impl Operation for Rotate<'_> {
    type Change = Minter;

    fn done(&self) -> &'static str {
        "rotated"
    }

    async fn plan(&self, stored: &StoredSecret) -> Result<Plan<Minter>> {
        let minter = match minter(stored) {
            Ok(minter) => minter,
            Err(why) => return Ok(Plan::NotApplicable(why)),
        };
        if let Some(why) = generated::why_stopped(self, stored).await {
            return Ok(Plan::NotApplicable(format!("cannot be rotated while {why}")));
        }
        // The dry run shows whether the hub would take a write, before anything is minted.
        let review = self.writer.review_silently(Change::Update(stored, &stored.secret)).await?;
        Ok(Plan::Change(minter, review))
    }

    async fn apply(
        &self,
        stored: &StoredSecret,
        minter: Minter,
        interrupt: &Interrupt,
    ) -> Result<String> {
        if self.writer.dry_run {
            return Ok("rotated".into());
        }
        let (grant, reached) = match minter {
            Minter::Reconciler(grant) => {
                let rotated = generated::rotate(self, stored, &grant, interrupt).await?;
                (grant, self.address_that_answers(&rotated).await)
            }
            Minter::ThisCommand(added) => {
                (added.grant.clone(), Some(added::rotate(self, stored, added, interrupt).await?))
            }
        };
        let old = reached.map(|it| it.with_token(stored.secret.reading.config.token.clone()));
        let Some(old) = old else {
            return Ok(
                "rotated; whether the old token is refused cannot be tested from here".into()
            );
        };
        match interrupt.or_fail(async { Ok(confirm(&Network, &old).await) }).await {
            Ok(Confirmation::Refused) => Ok("rotated: the cluster refuses the old token".into()),
            Ok(Confirmation::Unknown(failure)) => {
                Ok(format!("rotated; the old token's refusal is not confirmed: {failure}"))
            }
            Err(_) => {
                Ok("rotated; interrupted before the old token's refusal was confirmed".into())
            }
            Ok(Confirmation::StillAccepted) => bail!(
                "Secret {} has a new token, but the cluster still accepts the old one. Another Secret may \
                 use it, or the API server may lack --service-account-lookup=true. To revoke it, {}",
                stored.secret.id(),
                grant.how_to_revoke(old.config.token.expose())
            ),
        }
    }
}

impl Rotate<'_> {
    /// The Secret's own address, if the cluster can be reached there from this machine.
    async fn address_that_answers(&self, secret: &ClusterSecret) -> Option<Endpoint> {
        let probing = &self.args.probing;
        let endpoint =
            Endpoint::of(secret).filter(|_| !probing.no_probe && !secret.is_in_cluster())?;
        probing.probe().run_anonymously(&endpoint).await.state.is_success().then_some(endpoint)
    }
}
