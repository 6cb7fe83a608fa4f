//! What each reason of a status means, for `explain`, `get` and the reference.

use strum::{EnumMessage, VariantArray};

use crate::api::{self, gke};
use crate::cluster::record::Hold;
use crate::workload::connectivity::State;

pub const TYPE_LABEL_MISSING: &str = "TypeLabelMissing";
pub const NOT_DISCOVERED: &str = "NotDiscovered";
pub const NOT_RECONCILED: &str = "NotReconciled";

pub struct Explained {
    pub reason: &'static str,
    pub meaning: String,
    pub next_step: Option<&'static str>,
}

/// The reasons by where they appear.
pub fn all() -> [(&'static str, Vec<Explained>); 5] {
    [
        ("ClusterRegistration", of::<api::Reason>()),
        ("Missing cluster", of_missing()),
        ("Connection", of::<State>()),
        ("Held removal", of_holds()),
        ("GKECluster", of::<gke::Reason>()),
    ]
}

pub fn next_step(reason: &str) -> Option<&'static str> {
    all().into_iter().flat_map(|(_, reasons)| reasons).find(|it| it.reason == reason)?.next_step
}

fn of<T: Copy + VariantArray + EnumMessage + Into<&'static str>>() -> Vec<Explained> {
    let explain = |reason: &T| Explained {
        reason: (*reason).into(),
        meaning: reason.get_documentation().unwrap_or_default().trim().replace('\n', " "),
        next_step: reason.get_message(),
    };
    T::VARIANTS.iter().map(explain).collect()
}

fn of_holds() -> Vec<Explained> {
    let explain = |hold: &Hold| Explained {
        reason: hold.into(),
        meaning: format!("The Secret is kept, because {}.", hold.explanation()),
        next_step: Some(match hold {
            Hold::Protected => "Set the annotation `clusterwarden.io/protected` to `false`",
            _ => "Run `clusterwarden release`, or bring the source back",
        }),
    };
    Hold::VARIANTS.iter().map(explain).collect()
}

/// `get` and `list` give these where no status has a reason.
fn of_missing() -> Vec<Explained> {
    let reasons = [
        (
            TYPE_LABEL_MISSING,
            "A Secret has a cluster's keys, but Argo CD ignores it without the type label.",
            "Label the Secret `argocd.argoproj.io/secret-type=cluster`, or delete it with kubectl",
        ),
        (
            NOT_DISCOVERED,
            "A kubeconfig Secret is labelled to be registered, but the value or its namespace is wrong.",
            "Correct the label or the policy, as the message says",
        ),
        (
            NOT_RECONCILED,
            "The registration has no status yet, or its Secret has gone and is not back.",
            "If it lasts more than a few seconds, run `clusterwarden doctor`",
        ),
    ];
    let explain = |(reason, meaning, next_step): (_, &str, _)| Explained {
        reason,
        meaning: meaning.into(),
        next_step: Some(next_step),
    };
    reasons.map(explain).into()
}
