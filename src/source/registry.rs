//! Finds the kind of a source: one that is built in, or one that the policy defines.

use super::Source;
use super::capi::Capi;
use super::crossplane::Crossplane;
use super::gardener::Gardener;
use super::gke::Gke;
use super::profile::Profile;
use super::secret::KubeconfigSecret;
use crate::api::{Problem, Reason, SourceSpec};
use crate::cluster::record::SourceRef;
use crate::cluster::text;
use crate::policy::Policy;

const BUILT_IN: [&dyn Source; 6] =
    [&Capi, &Profile, &KubeconfigSecret, &Gardener, &Gke, &Crossplane];

/// The policy's definitions come first.
pub fn all(policy: &Policy) -> impl Iterator<Item = &dyn Source> {
    policy.source_definitions().iter().map(|it| it as &dyn Source).chain(BUILT_IN)
}

/// The kind that a registration names. Only `source.object` reaches a definition.
pub fn of_spec<'a>(
    spec: &SourceSpec,
    source: &SourceRef,
    policy: &'a Policy,
) -> Result<&'a dyn Source, Problem> {
    let mut reachable = all(policy).filter(|it| spec.object.is_some() || it.definition().is_none());
    reachable.find(|it| it.serves(source, policy)).ok_or_else(|| {
        Reason::SpecInvalid.because(if spec.object.is_some() {
            let kind =
                text::quoted(format!("{}.{}", source.kind, source.group).trim_end_matches('.'));
            format!(
                "spec.source.object: the policy has no definition of {kind}; add one under \
                 sources.custom or sources.presets"
            )
        } else {
            "spec.source.crossplane: list this kind under sources.crossplane.kinds in the policy"
                .into()
        })
    })
}

/// The kind that a record or a watch knows by this name. `None` if the policy no longer has it.
///
/// A definition is found by its group and kind, so that renaming it loses no cluster.
pub fn named<'a>(name: &str, source: &SourceRef, policy: &'a Policy) -> Option<&'a dyn Source> {
    let name = if name.is_empty() { implied_name(source) } else { name };
    match BUILT_IN.into_iter().find(|it| it.name() == name) {
        // A Crossplane resource is read alike whether or not its kind is still listed.
        Some(kind) => (name == Crossplane.name() || kind.serves(source, policy)).then_some(kind),
        None => policy.source_definitions().iter().find(|it| it.defines(source)).map(|it| it as _),
    }
}

/// The kind of a record that names none. Format version 1 took any other group for Crossplane's.
pub fn implied_name(source: &SourceRef) -> &'static str {
    let kind: &dyn Source = match &*source.group {
        "" => &KubeconfigSecret,
        super::capi::GROUP => &Capi,
        super::profile::GROUP => &Profile,
        _ => &Crossplane,
    };
    kind.name()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::BUILT_IN_SOURCES;
    use crate::tests::support::policy;

    #[test]
    fn the_policy_knows_every_built_in_name() {
        assert_eq!(BUILT_IN.map(Source::name), BUILT_IN_SOURCES.map(|(name, ..)| name));
    }

    #[test]
    fn a_record_finds_its_kind_unless_the_definition_is_gone() {
        let (with, without) = (policy("sources: {presets: [kamaji, vcluster]}"), policy(""));
        for (recorded, group, kind, expected) in [
            ("", "cluster.x-k8s.io", "Cluster", [Some("capi"); 2]),
            ("", "", "Secret", [Some("secret"); 2]),
            ("", "unlisted.example.com", "Cluster", [Some("crossplane"); 2]),
            ("vcluster", "", "Secret", [Some("vcluster"), None]),
            ("kamaji", "kamaji.clastix.io", "TenantControlPlane", [Some("kamaji"), None]),
            ("renamed", "kamaji.clastix.io", "TenantControlPlane", [Some("kamaji"), None]),
            ("gardener", "core.gardener.cloud", "Shoot", [None; 2]),
        ] {
            let source =
                SourceRef { group: group.into(), kind: kind.into(), ..SourceRef::default() };
            let found = [&with, &without].map(|it| named(recorded, &source, it).map(Source::name));
            assert_eq!(found, expected, "{recorded} {group}");
        }
    }
}
