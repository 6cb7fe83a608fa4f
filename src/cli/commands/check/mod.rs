//! `clusterwarden check`: judges manifests as the webhook would judge their creation, or with
//! `--live` the change that they make to a hub.

mod applied;
mod live;
mod parallel;
pub mod registration;
mod source;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::cli::choose_policy::PolicyArgs;
use crate::cli::hub::{self, HubArgs};
use crate::cli::report::{Entry, Failure, Format, Report};
use crate::cli::{Outcome, block_on, choose_policy, files};

use crate::cli::terminal::output;
use crate::cluster::{ClusterSecret, RawSecret, Requester, text};
use crate::config::Mode;
use crate::controllers::preview;
use crate::manifest::{self, Contents, IsSource, JsonManifest, Manifest};
use crate::policy::{self, Facts, Finding, Identity, Policy, UniquenessIndex};

/// A smaller file is not worth threads of its own.
const LARGE_FILE_BYTES: usize = 1 << 20;

/// Check the cluster Secrets and ClusterRegistrations in manifests, offline or against a hub
///
/// For a source object that the policy has expressions for, it shows what they would produce.
/// Exits with 0 if nothing is denied, 1 if something is, and 2 if a file could not be checked.
#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input. Duplicates are sought within each PATH
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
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

/// A Secret in a file.
struct Candidate {
    /// Which path argument led to it. Each is a hub of its own.
    argument: usize,
    file: String,
    manifest: Manifest,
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
        let (base, _) = gather(&args.base, namespace, &|_, _| false, &mut report);
        let candidates = candidates(&args, &policy, &mut report);
        let review = live::Review { client, policy: &policy, facts: args.facts(), namespace };
        review.run(&candidates, &base, &mut report).await?;
        report.print(args.output)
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
    let candidates = candidates(args, policy, &mut report);
    let mut indexes: Vec<_> = args.paths.iter().map(|_| UniquenessIndex::default()).collect();
    let mut indexed = HashSet::new();
    for candidate in &candidates {
        if candidate.manifest.secret.is_cluster() {
            report.clusters += 1;
            // An object that is defined many times holds each of its keys once.
            let mut identity = candidate.identity();
            for key in [&mut identity.server, &mut identity.name] {
                key.take_if(|key| {
                    !indexed.insert((candidate.argument, *key, identity.holder.name.clone()))
                });
            }
            indexes[candidate.argument].insert(&identity);
        }
    }
    let judged = parallel::map(candidates, |candidate| {
        let mut facts = facts.clone();
        indexes[candidate.argument].add_neighbours(&candidate.identity(), &mut facts);
        candidate.judge(policy, &facts)
    });
    report.entries.extend(judged.into_iter().flatten());
    report.print(args.output)
}

/// These break no rule, but a clean result would mislead.
fn note_misleading_input(candidates: &[Candidate], report: &Report) {
    let mut defined = HashMap::new();
    for candidate in candidates.iter().filter(|candidate| candidate.manifest.secret.is_cluster()) {
        let secret = &candidate.manifest.secret;
        let place = (candidate.argument, &secret.namespace, candidate.holder());
        if defined.insert(place, secret.server()).is_some_and(|server| server != secret.server()) {
            let file = &candidate.file;
            let line = candidate.manifest.lines.object;
            let id = secret.id();
            output::note(format_args!(
                "{file}:{line}: Secret {id} is defined again with another server, and only one would be stored"
            ));
        }
    }
    if defined.is_empty()
        && report.registrations == 0
        && report.sources.is_empty()
        && report.failures.is_empty()
    {
        output::note("there are no cluster Secrets in the input");
    }
}

/// The registrations and the sources, each with its file.
#[derive(Default)]
struct OtherObjects {
    registrations: Vec<(String, JsonManifest)>,
    sources: Vec<(String, JsonManifest)>,
}

/// Gathers the Secrets to check. Other objects are dealt with at once, since none bears on another.
fn candidates(args: &Args, policy: &Policy, report: &mut Report) -> Vec<Candidate> {
    let is_source = |group: &str, kind: &str| {
        preview::has_expressions_for(group, kind, policy)
            || preview::near_miss(group, kind, policy).is_some()
    };
    let (candidates, others) = gather(&args.paths, args.namespace(policy), &is_source, report);
    report.registrations = others.registrations.len();
    let facts = args.facts();
    for (file, manifest) in &others.registrations {
        report.entries.extend(registration::judge(file, manifest, policy, &facts));
    }
    report.sources.extend(
        others.sources.into_iter().filter_map(|(file, it)| source::preview(file, it, policy)),
    );
    note_misleading_input(&candidates, report);
    candidates
}

fn gather(
    paths: &[PathBuf],
    namespace: &str,
    is_source: IsSource,
    report: &mut Report,
) -> (Vec<Candidate>, OtherObjects) {
    let mut found = Vec::new();
    for (argument, path) in paths.iter().enumerate() {
        let files = files::find(path, &mut report.failures);
        found.extend(files.into_iter().map(|file| (argument, file)));
    }
    report.scope = text::count(found.len(), "file");
    let read = parallel::map(found, |(argument, path)| {
        (argument, files::name(&path), read(&path, is_source))
    });
    let mut candidates = Vec::new();
    let mut others = OtherObjects::default();
    for (argument, file, contents) in read {
        let Contents { manifests, registrations, sources, problems } =
            contents.unwrap_or_else(|failure| {
                report.failures.push(failure);
                Contents::default()
            });
        report.failures.extend(problems.into_iter().map(|problem| Failure {
            file: Some(file.clone()),
            line: Some(problem.line),
            message: problem.message,
        }));
        others.registrations.extend(registrations.into_iter().map(|it| (file.clone(), it)));
        others.sources.extend(sources.into_iter().map(|it| (file.clone(), it)));
        for mut manifest in manifests {
            if manifest.secret.namespace.is_empty() {
                namespace.clone_into(&mut manifest.secret.namespace);
            }
            candidates.push(Candidate { argument, file: file.clone(), manifest });
        }
    }
    (candidates, others)
}

fn read(path: &Path, is_source: IsSource) -> Result<Contents, Failure> {
    let read = |document| manifest::read(document, is_source);
    let bytes = files::read(path)?;
    Ok(match text::decode(&bytes) {
        Ok(text) if text.len() < LARGE_FILE_BYTES => {
            manifest::split(&text).into_iter().map(read).collect()
        }
        Ok(text) => parallel::map(manifest::split(&text), read).into_iter().collect(),
        Err(error) => Contents { problems: vec![error.into()], ..Contents::default() },
    })
}

impl Candidate {
    /// Tells it from other Secrets even where its name does not.
    fn holder(&self) -> String {
        let Manifest { secret, lines, is_anonymous, .. } = &self.manifest;
        if *is_anonymous {
            format!("{} at {}:{}", secret.name, self.file, lines.object)
        } else {
            secret.name.clone()
        }
    }

    fn identity(&self) -> Identity {
        live::identity(&self.manifest.secret, self.holder())
    }

    /// Reads a Secret that came of this manifest, and so may hold its placeholders.
    fn parse(&self, secret: RawSecret) -> ClusterSecret {
        if self.manifest.has_unseen { ClusterSecret::from_template(secret) } else { secret.into() }
    }

    fn entry(&self, finding: Finding) -> Entry {
        let Manifest { secret, lines, .. } = &self.manifest;
        Entry {
            file: Some(self.file.clone()),
            line: Some(lines.find(&finding.field, secret)),
            ..Entry::new(secret, finding)
        }
    }

    fn judge(&self, policy: &Policy, facts: &Facts) -> Vec<Entry> {
        let mut secret = self.manifest.secret.clone();
        let findings = if secret.is_cluster() {
            policy::defaults::apply(&mut secret, None, policy, facts.requester.as_ref());
            policy::evaluate(&self.parse(secret), None, policy, facts)
        } else {
            policy::report_unlabelled(&self.parse(secret), policy, facts)
        };
        findings.into_iter().map(|finding| self.entry(finding)).collect()
    }
}
