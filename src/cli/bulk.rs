//! Changes one cluster or many: all are reviewed, then one question is asked, then all are changed.

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, stream};

use crate::cli::hub::live;
use crate::cli::hub::writer::{Review, Writer};
use crate::cli::terminal::interrupt::Interrupt;
use crate::cli::terminal::{output, prompt};
use crate::cli::{Outcome, refuse, report_error, summary};
use crate::cluster::{keys, text};
use crate::forecast::Impact;
use crate::k8s::StoredSecret;
use crate::policy::rules;

/// A rotation waits ten seconds for each cluster to refuse the old token.
const CONCURRENCY: usize = 16;

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The cluster, by name, server or Secret
    #[arg(required_unless_present = "selector")]
    cluster: Option<String>,
    /// Every cluster with these labels, as in env=prod,tier!=edge
    #[arg(short = 'l', long, conflicts_with = "cluster")]
    selector: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

/// What a command does to each cluster.
pub trait Operation {
    type Change;

    /// Completes "2 clusters ...".
    fn done(&self) -> &'static str;

    /// Changes nothing. An error keeps every cluster from being changed.
    async fn plan(&self, stored: &StoredSecret) -> Result<Plan<Self::Change>>;

    /// Returns what completes "cluster edge ...".
    async fn apply(
        &self,
        stored: &StoredSecret,
        change: Self::Change,
        interrupt: &Interrupt,
    ) -> Result<String>;
}

pub enum Plan<T> {
    Change(T, Review),
    /// The text follows the cluster's name, as in "is already paused".
    Unchanged(&'static str),
    /// The command is not for this kind of cluster. A selector skips it. The text follows its name.
    NotApplicable(String),
}

#[derive(Default)]
struct Tally {
    done: usize,
    unchanged: usize,
    skipped: usize,
    failed: usize,
    not_started: usize,
}

impl TargetArgs {
    pub async fn run<O: Operation>(&self, writer: &Writer, operation: &O) -> Result<Outcome> {
        match &self.cluster {
            Some(cluster) => self.run_on_one(&writer.find(cluster).await?, writer, operation).await,
            None => self.run_on_many(&self.selected(writer).await?, writer, operation).await,
        }
    }

    async fn selected(&self, writer: &Writer) -> Result<Vec<StoredSecret>> {
        // An unset shell variable must not select the fleet.
        let selector = self.selector.as_deref().filter(|selector| !selector.trim().is_empty());
        ensure!(
            selector.is_some(),
            "--selector is empty; for every cluster, pass -l {}",
            keys::TYPE
        );
        let namespace = &writer.instance.namespace;
        let found =
            live::read_cluster_secrets(&writer.instance.client, Some(namespace), selector).await?;
        if found.is_empty() {
            bail!(
                "no cluster in namespace {namespace} matches the selector; `clusterwarden list -o wide` shows their labels"
            );
        }
        Ok(found)
    }

    async fn run_on_one<O: Operation>(
        &self,
        stored: &StoredSecret,
        writer: &Writer,
        operation: &O,
    ) -> Result<Outcome> {
        let done = match operation.plan(stored).await? {
            Plan::NotApplicable(why) => refuse!("{} {why}", summary::title(&stored.secret)),
            Plan::Unchanged(state) => state.into(),
            Plan::Change(change, Review { impact, warnings }) => {
                warnings.iter().for_each(output::warning);
                let impact = impact.unwrap_or_default();
                prompt::show(&impact);
                if !impact.is_empty() && !self.yes && !writer.dry_run && prompt::can_ask() {
                    prompt::ask("Go ahead?")?;
                }
                operation.apply(stored, change, &Interrupt::listen()?).await?
            }
        };
        writer.announce(&stored.secret, &done)?;
        Ok(Outcome::Fine)
    }

    async fn run_on_many<O: Operation>(
        &self,
        all: &[StoredSecret],
        writer: &Writer,
        operation: &O,
    ) -> Result<Outcome> {
        let mut tally = Tally::default();
        let mut outcome = Outcome::Fine;
        let mut changes = Vec::new();
        let mut impacts = Vec::new();
        let mut plans =
            stream::iter(all).map(async |it| (it, operation.plan(it).await)).buffered(CONCURRENCY);
        while let Some((stored, plan)) = plans.next().await {
            let title = summary::title(&stored.secret);
            match plan {
                Ok(Plan::Change(change, Review { impact, warnings })) => {
                    let is_forecast =
                        |it: &&String| it.contains(&format!("[{}]", rules::APPS_AFFECTED));
                    let others = warnings.iter().filter(|it| !is_forecast(it));
                    others.for_each(|warning| output::warning(format_args!("{title}: {warning}")));
                    impacts.extend(impact);
                    changes.push((stored, change));
                }
                Ok(Plan::Unchanged(_)) => tally.unchanged += 1,
                Ok(Plan::NotApplicable(why)) => {
                    output::note(format_args!("skipping {title}, which {why}"));
                    tally.skipped += 1;
                }
                Err(error) => {
                    outcome = outcome.max(report_error(&about(error, stored)));
                    tally.failed += 1;
                }
            }
        }
        if tally.failed > 0 {
            let (failed, selected) = (tally.failed, text::count(all.len(), "cluster"));
            output::error(format_args!(
                "nothing was changed, because of {failed} of the {selected}; correct that, or narrow the selector"
            ));
            return Ok(outcome);
        } else if tally.skipped == all.len() {
            refuse!("none of the selected clusters can be {}", operation.done());
        }
        if !changes.is_empty() {
            self.confirm(&changes, &Impact::sum(impacts), writer, operation.done())?;
        }
        outcome = apply_all(changes, writer, operation, &mut tally).await?;
        output::print(tally.summary(operation.done(), writer.dry_run))?;
        Ok(outcome)
    }

    /// Without a terminal, only a change that affects Applications needs --yes.
    fn confirm<T>(
        &self,
        changes: &[(&StoredSecret, T)],
        impact: &Impact,
        writer: &Writer,
        done: &str,
    ) -> Result<()> {
        const MAX_NAMED: usize = 20;
        let names: Vec<_> =
            changes.iter().take(MAX_NAMED).map(|(it, _)| summary::name(&it.secret)).collect();
        let (count, more) = (
            text::count(changes.len(), "cluster"),
            if changes.len() > MAX_NAMED { ", ..." } else { "" },
        );
        output::note(format_args!("{count} will be {done}: {}{more}", names.join(", ")));
        if !impact.is_empty() {
            output::warning(impact);
            prompt::show(impact);
        }
        if !self.yes && !writer.dry_run && (prompt::can_ask() || !impact.is_empty()) {
            prompt::ask("Go ahead?")?;
        }
        Ok(())
    }
}

/// One failure does not stop the others.
async fn apply_all<O: Operation>(
    changes: Vec<(&StoredSecret, O::Change)>,
    writer: &Writer,
    operation: &O,
    tally: &mut Tally,
) -> Result<Outcome> {
    let (interrupt, total) = (&Interrupt::listen()?, changes.len());
    let apply = async |(stored, change)| match interrupt.has_come() {
        true => (stored, None),
        false => (stored, Some(operation.apply(stored, change, interrupt).await)),
    };
    let mut results = stream::iter(changes).map(apply).buffer_unordered(CONCURRENCY);
    let mut outcome = Outcome::Fine;
    while let Some((stored, result)) = results.next().await {
        match result {
            Some(Ok(done)) => {
                tally.done += 1;
                // A closed output must not abandon the changes that are under way.
                let _ = output::print(format!("[{}/{total}] ", tally.done + tally.failed))
                    .and_then(|()| writer.announce(&stored.secret, &done));
            }
            Some(Err(error)) => {
                tally.failed += 1;
                outcome = outcome.max(report_error(&about(error, stored)));
            }
            None => {
                tally.not_started += 1;
                outcome = Outcome::Failed;
            }
        }
    }
    Ok(outcome)
}

/// Names the cluster, unless the error does.
fn about(error: anyhow::Error, stored: &StoredSecret) -> anyhow::Error {
    if error.to_string().contains(&stored.secret.id()) {
        error
    } else {
        error.context(summary::title(&stored.secret))
    }
}

impl Tally {
    fn summary(&self, done: &str, is_dry_run: bool) -> String {
        let others = [
            (self.unchanged, "unchanged"),
            (self.skipped, "skipped"),
            (self.failed, "failed"),
            (self.not_started, "not started"),
        ];
        let others: String = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, state)| format!(", {count} {state}"))
            .collect();
        let suffix = if is_dry_run { " (dry run)" } else { "" };
        format!("{} {done}{others}{suffix}\n", text::count(self.done, "cluster"))
    }
}
