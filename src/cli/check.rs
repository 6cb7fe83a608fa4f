//! `clusterwarden check`: judges manifests as the webhook would judge their creation.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::report::{Entry, Failure, Format, Report};
use super::{Outcome, files, parallel};
use crate::cluster::{ClusterSecret, text};
use crate::manifest::{self, Contents, Manifest};
use crate::policy::{self, Facts, Identity, Policy, Requester, Roster};
use crate::runtime::policy_file;

/// A smaller file is not worth threads of its own.
const LARGE_FILE_BYTES: usize = 1 << 20;

/// Check the cluster Secrets in manifests, offline
///
/// Exits with 0 if nothing is denied, 1 if something is, and 2 if a file could not be checked.
#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input. Duplicates are sought within each PATH
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The policy file [default: the baseline profile]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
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
}

/// A Secret in a file.
struct Candidate {
    /// Which path argument led to it. Each is a hub of its own.
    argument: usize,
    file: String,
    manifest: Manifest,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let policy = policy_file::load(args.policy.as_deref())?;
    let requester =
        args.user.map(|username| Requester { username, groups: args.groups, is_us: false });
    let facts = Facts { requester, ..Facts::at(Timestamp::now()) };
    let namespace = args.namespace.as_ref().unwrap_or(&policy.first_instance().namespace);

    let mut report = Report::default();
    let mut candidates = gather(&args.paths, &mut report);
    let mut rosters: Vec<_> = args.paths.iter().map(|_| Roster::default()).collect();
    let mut enrolled = HashSet::new();
    for candidate in &mut candidates {
        let secret = &mut candidate.manifest.secret;
        if secret.namespace.is_empty() {
            secret.namespace.clone_from(namespace);
        }
        if secret.is_cluster() {
            report.clusters += 1;
            // An object that is defined many times holds each of its keys once.
            let mut identity = candidate.identity();
            for key in [&mut identity.server, &mut identity.name] {
                key.take_if(|key| {
                    !enrolled.insert((candidate.argument, *key, identity.holder.name.clone()))
                });
            }
            rosters[candidate.argument].insert(&identity);
        }
    }
    let judged = parallel::map(candidates, |candidate| {
        let mut facts = facts.clone();
        rosters[candidate.argument].add_neighbours(&candidate.identity(), &mut facts);
        candidate.judge(&policy, &facts)
    });
    report.entries.extend(judged.into_iter().flatten());
    report.print(args.output)
}

fn gather(paths: &[PathBuf], report: &mut Report) -> Vec<Candidate> {
    let mut found = Vec::new();
    for (argument, path) in paths.iter().enumerate() {
        let files = files::find(path, &mut report.failures);
        found.extend(files.into_iter().map(|file| (argument, file)));
    }
    report.scope = text::count(found.len(), "file");
    let read = parallel::map(found, |(argument, path)| (argument, files::name(&path), read(&path)));
    let mut candidates = Vec::new();
    for (argument, file, contents) in read {
        let Contents { manifests, problems } = contents.unwrap_or_else(|failure| {
            report.failures.push(failure);
            Contents::default()
        });
        report.failures.extend(problems.into_iter().map(|problem| Failure {
            file: Some(file.clone()),
            line: Some(problem.line),
            message: problem.message,
        }));
        let candidate = |manifest| Candidate { argument, file: file.clone(), manifest };
        candidates.extend(manifests.into_iter().map(candidate));
    }
    candidates
}

fn read(path: &Path) -> Result<Contents, Failure> {
    let bytes = files::read(path)?;
    Ok(match text::decode(&bytes) {
        Ok(text) if text.len() < LARGE_FILE_BYTES => {
            manifest::split(&text).into_iter().map(manifest::read).collect()
        }
        Ok(text) => parallel::map(manifest::split(&text), manifest::read).into_iter().collect(),
        Err(error) => Contents { manifests: Vec::new(), problems: vec![error.into()] },
    })
}

impl Candidate {
    fn identity(&self) -> Identity {
        let Manifest { secret, lines, is_anonymous, .. } = &self.manifest;
        let mut identity = Identity::of(secret);
        if *is_anonymous {
            identity.holder.name = format!("{} at {}:{}", secret.name, self.file, lines.object);
        }
        identity
    }

    fn judge(self, policy: &Policy, facts: &Facts) -> Vec<Entry> {
        let Manifest { mut secret, lines, has_unseen, .. } = self.manifest;
        let is_cluster = secret.is_cluster();
        if is_cluster {
            policy::defaults::apply(&mut secret, None, policy, facts.requester.as_ref());
        }
        let secret = if has_unseen { ClusterSecret::from_template(secret) } else { secret.into() };
        let findings = if is_cluster {
            policy::evaluate(&secret, None, policy, facts)
        } else {
            policy::report_unlabelled(&secret, policy, facts)
        };
        let entries = findings.into_iter().map(|finding| Entry {
            file: Some(self.file.clone()),
            line: Some(lines.find(&finding.field, &secret)),
            ..Entry::new(&secret, finding)
        });
        entries.collect()
    }
}
