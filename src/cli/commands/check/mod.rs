//! `clusterwarden check`: judges manifests as the webhook would judge their creation, or with
//! `--live` the change that they make to a hub.

mod applied;
mod candidate;
mod exclude;
mod input;
mod live;
mod parallel;
pub mod registration;
mod source;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use jiff::Timestamp;

use self::candidate::Candidate;
use self::input::Input;
use crate::cli::choose_policy::PolicyArgs;
use crate::cli::hub::{self, HubArgs};
use crate::cli::report::{Failure, Format, Report};
use crate::cli::terminal::output;
use crate::cli::{Outcome, block_on, choose_policy};
use crate::cluster::{Requester, text};
use crate::config::Mode;
use crate::controllers::preview;
use crate::manifest::Coverage;
use crate::policy::{Facts, Policy, UniquenessIndex};

/// Check the cluster Secrets and ClusterRegistrations in manifests, offline or against a hub
///
/// For a source object that the policy has expressions for, it shows what they would produce.
/// Exits with 0 if nothing is denied, 1 if something is, and 2 if a file could not be checked.
#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input. Duplicates are sought within each PATH
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Leave out the files and folders that match, as a line of .clusterwardenignore does; can be
    /// repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Exit with 2 also if there is no cluster to check, or if a named file is empty
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Judge as if the Policy and every Guardrail had this mode
    #[arg(long)]
    mode: Option<Mode>,
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// The namespace of manifests that name none [default: the policy's first instance]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Judge the manifests as if this user applied them
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of that user; can be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
    /// Judge them as changes to the hub, and forecast the effect on Applications. Only reads
    #[arg(long)]
    live: bool,
    /// The manifests as they were before: a Secret that is only here is judged as a deletion
    #[arg(long, value_name = "PATH", requires = "live")]
    base: Vec<PathBuf>,
}

pub fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    if !args.live {
        return offline(&args, &args.policy.offline()?.policy.with_mode(args.mode));
    }
    let chosen = args.policy.given()?;
    block_on(async {
        let client = hub::client(hub.config().await?)?;
        let policy =
            choose_policy::given_or_installed(chosen, &client).await.policy.with_mode(args.mode);
        let namespace = args.namespace(&policy);
        let mut report = Report::default();
        let mut base = Input::read(&args.base, &args.exclude, namespace, &|_, _| false)?;
        report.failures.append(&mut base.failures);
        let candidates = candidates(&args, &policy, &mut report)?;
        let review = live::Review { client, policy: &policy, facts: args.facts(), namespace };
        review.run(&candidates, &base.candidates, &mut report).await?;
        finish(&args, report)
    })
}

impl Args {
    fn namespace<'a>(&'a self, policy: &'a Policy) -> &'a str {
        self.namespace.as_ref().unwrap_or(&policy.first_instance().namespace)
    }

    fn facts(&self) -> Facts {
        let requester =
            |username| Requester { username, groups: self.groups.clone(), is_us: false };
        Facts { requester: self.user.clone().map(requester), ..Facts::at(Timestamp::now()) }
    }
}

fn offline(args: &Args, policy: &Policy) -> anyhow::Result<Outcome> {
    let facts = args.facts();
    let mut report = Report::default();
    let candidates = candidates(args, policy, &mut report)?;
    let mut indexes: HashMap<_, UniquenessIndex> = HashMap::new();
    let mut indexed = HashSet::new();
    for candidate in candidates.iter().filter(|it| it.manifest.is_cluster()) {
        report.clusters += 1;
        // An object that is defined many times holds each of its keys once.
        let mut identity = candidate.identity(&candidate.manifest.secret);
        for key in [&mut identity.server, &mut identity.name] {
            key.take_if(|key| {
                !indexed.insert((candidate.duplicate_scope(), *key, identity.holder.name.clone()))
            });
        }
        indexes.entry(candidate.duplicate_scope()).or_default().insert(&identity);
    }
    let judged = parallel::map(candidates.iter().collect(), |candidate| {
        let mut facts = facts.clone();
        if let Some(index) = indexes.get(&candidate.duplicate_scope()) {
            index.add_neighbours(&candidate.identity(&candidate.manifest.secret), &mut facts);
        }
        candidate.judge(policy, facts)
    });
    report.entries.extend(judged.into_iter().flatten());
    finish(args, report)
}

/// Gathers the Secrets to check. Other objects are dealt with at once, since none bears on another.
fn candidates(args: &Args, policy: &Policy, report: &mut Report) -> anyhow::Result<Vec<Candidate>> {
    let is_source = |group: &str, kind: &str| {
        preview::has_expressions_for(group, kind, policy)
            || preview::near_miss(group, kind, policy).is_some()
    };
    let input = Input::read(&args.paths, &args.exclude, args.namespace(policy), &is_source)?;
    input.note_what_was_left_out();
    note_redefinitions(&input.candidates);
    report.scope = text::count(input.files, "file");
    report.failures.extend(input.failures);
    if args.strict {
        let message = "the input is empty; if a command was to render it, see why that failed";
        let failure = |file| Failure { file: Some(file), line: None, message: message.into() };
        report.failures.extend(input.empty.into_iter().map(failure));
    }
    report.registrations = input.registrations.len();
    let facts = args.facts();
    for (file, manifest) in &input.registrations {
        report.entries.extend(registration::judge(file, manifest, policy, &facts));
    }
    let sources = input.sources.into_iter();
    report.sources.extend(sources.filter_map(|(file, it)| source::preview(file, it, policy)));
    Ok(input.candidates)
}

/// This breaks no rule, but a clean result would mislead.
fn note_redefinitions(candidates: &[Candidate]) {
    let mut defined = HashMap::new();
    for candidate in candidates.iter().filter(|it| it.manifest.coverage == Coverage::Whole) {
        let secret = &candidate.manifest.secret;
        let place = (candidate.argument, &secret.namespace, candidate.holder());
        if secret.is_cluster()
            && defined
                .insert(place, secret.server())
                .is_some_and(|server| server != secret.server())
        {
            let file = &candidate.file;
            let line = candidate.manifest.lines.object;
            let id = secret.id();
            output::note(format_args!(
                "{file}:{line}: Secret {id} is defined again with another server, and only one would be stored"
            ));
        }
    }
}

fn finish(args: &Args, mut report: Report) -> anyhow::Result<Outcome> {
    let (cause, fix) = if report.entries.is_empty() {
        ("there are no cluster Secrets in the input", "check the path, or render the files first")
    } else {
        ("the input holds no whole cluster Secret", "render the files first")
    };
    report.say_if_nothing_was_checked(args.strict, cause, fix);
    report.print(args.output)
}
