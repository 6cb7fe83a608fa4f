//! Judges one case as the webhook would judge its write.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;

use crate::cli::commands::check::registration;
use crate::cli::files;
use crate::cluster::{ClusterSecret, RawSecret, Requester, keys, text};
use crate::config::Operation;
use crate::config::policy_test::{Case, ManifestOrPath};
use crate::forecast::Impact;
use crate::manifest::{self, Contents, Coverage};
use crate::policy::{self, Facts, Finding, Identity, Policy, UniquenessIndex, defaults};

#[derive(Default)]
pub struct Judged {
    pub findings: Vec<Finding>,
    /// The custom rules that did not run, because the case has no requester.
    pub skipped: Vec<String>,
}

/// Paths are relative to `folder`.
pub fn judge(case: &Case, folder: &Path, policy: &Policy) -> anyhow::Result<Judged> {
    let load = |field: &'static str, manifest| read(manifest, folder, policy).context(field);
    let mut facts = Facts {
        requester: case.requester.as_ref().map(|who| Requester {
            username: who.username.clone(),
            groups: who.groups.clone(),
            is_us: who.is_reconciler,
        }),
        // A test has no Applications, which is not the same as being unable to see them.
        impact: Some(Impact::default()),
        ..Facts::at(case.now.unwrap_or_else(Timestamp::now))
    };
    let secret = case.secret.as_ref().map(|it| load("secret", it)).transpose()?;
    if let Some([registration]) = secret.as_ref().map(|it| &it.registrations[..]) {
        let is_create = case.operation.is_none_or(|operation| operation == Operation::Create);
        ensure!(
            is_create && case.previous.is_none(),
            "a ClusterRegistration is tested only as a CREATE"
        );
        ensure!(
            case.requester.is_none(),
            "the reconciler writes a ClusterRegistration's Secret; remove requester"
        );
        let findings = registration::findings(&registration.object, policy, &facts);
        return Ok(Judged { findings, skipped: Vec::new() });
    }
    let secret = secret.map(the_one_secret).transpose().context("secret")?;
    let previous = case.previous.as_ref().map(|it| load("previous", it)).transpose()?;
    let previous = previous.map(the_one_secret).transpose().context("previous")?;
    let (new, old) = match (case.operation, secret, previous) {
        (None | Some(Operation::Create), Some(new), None) => (Some(new), None),
        (None | Some(Operation::Update), Some(new), Some(old)) => (Some(new), Some(old)),
        (Some(Operation::Delete), Some(old), None) | (Some(Operation::Delete), _, Some(old)) => {
            (None, Some(old))
        }
        (_, None, _) => bail!("give the case a secret"),
        (Some(Operation::Create), ..) => bail!("a CREATE has no previous"),
        (Some(Operation::Update), ..) => bail!("an UPDATE needs previous"),
    };

    // To Argo CD, gaining the type label is a creation and losing it a deletion.
    let old = old.filter(RawSecret::is_cluster).map(ClusterSecret::from_template);
    let skipped = |secret: &RawSecret, operation| match case.requester {
        None => policy.rules_needing_requester(secret, operation),
        Some(_) => Vec::new(),
    };
    match (new.filter(RawSecret::is_cluster), old) {
        (Some(mut new), old) => {
            let mut others = Vec::new();
            for other in &case.others {
                others.extend(load("others", other)?.manifests.into_iter().map(|it| it.secret));
            }
            others.retain(|other| other.is_cluster() && other.namespace == new.namespace);
            UniquenessIndex::of(&others).add_neighbours(&Identity::of(&new), &mut facts);
            let before = old.as_ref().map(ClusterSecret::raw);
            defaults::apply(&mut new, before, policy, facts.requester.as_ref());
            let skipped =
                skipped(&new, if old.is_some() { Operation::Update } else { Operation::Create });
            let findings =
                policy::evaluate(&ClusterSecret::from_template(new), old.as_ref(), policy, &facts);
            Ok(Judged { findings, skipped })
        }
        (None, Some(old)) => Ok(Judged {
            findings: policy::evaluate_deletion(&old, policy, &facts),
            skipped: skipped(&old, Operation::Delete),
        }),
        (None, None) => bail!("no rule would see this Secret; label it {}: cluster", keys::TYPE),
    }
}

fn read(manifest: &ManifestOrPath, folder: &Path, policy: &Policy) -> anyhow::Result<Contents> {
    let bytes = match manifest {
        ManifestOrPath::String(path) => {
            files::read(&folder.join(path)).map_err(|failure| anyhow!("{failure}"))?
        }
        ManifestOrPath::Object(_) => manifest.to_string().into(),
        _ => bail!("write a path, or the manifest itself"),
    };
    let text = text::decode(&bytes)?;
    let mut contents: Contents = manifest::split(&text)
        .into_iter()
        .map(|it| manifest::read(it, Coverage::Whole, &|_, _| false))
        .collect();
    contents.manifests.retain(|it| it.coverage == Coverage::Whole);
    if let Some(problem) = contents.problems.iter().chain(&contents.parse_problems).next() {
        let place = manifest.as_str().map(|path| format!("{path}:{}: ", problem.line));
        bail!("{}{}", place.unwrap_or_default(), problem.message);
    }
    ensure!(
        !contents.manifests.is_empty() || !contents.registrations.is_empty(),
        "it holds no Secret; a manifest needs apiVersion: v1 and kind: Secret"
    );
    for secret in contents.manifests.iter_mut().map(|it| &mut it.secret) {
        if secret.namespace.is_empty() {
            secret.namespace.clone_from(&policy.first_instance().namespace);
        }
    }
    Ok(contents)
}

fn the_one_secret(mut contents: Contents) -> anyhow::Result<RawSecret> {
    let count = contents.manifests.len();
    let only = contents.manifests.pop().filter(|_| count == 1);
    Ok(only.with_context(|| format!("it holds {count} Secrets, and a case is about one"))?.secret)
}
