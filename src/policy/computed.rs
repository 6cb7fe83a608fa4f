//! Default labels and annotations whose values depend on the Secret.
//!
//! They see only the Secret, and none sees another's result. So the same Secret always gains the
//! same metadata, and applying them again adds nothing.

use serde_json::json;

use super::Policy;
use super::custom::reads_unseen;
use crate::cel::{Budget, Expression, Inputs, Returns, Scope, view};
use crate::cluster::config::UNSEEN;
use crate::cluster::{ClusterSecret, RawSecret, text};
use crate::config::MetadataRules;
use crate::config::read::Invalid;

const LABELS: &str = "labels";
const ANNOTATIONS: &str = "annotations";
const MAX_DEFAULTS: usize = 32;
const MAX_PATTERNS_EACH: usize = 8;
const MAX_ANNOTATION_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub struct ComputedDefaults(Vec<ComputedDefault>);

#[derive(Debug)]
struct ComputedDefault {
    /// [`LABELS`] or [`ANNOTATIONS`].
    map: &'static str,
    key: String,
    expression: Expression,
}

impl ComputedDefaults {
    /// Each set of rules comes with its path in the policy.
    pub(super) fn compile(
        labels: (&str, &MetadataRules),
        annotations: (&str, &MetadataRules),
    ) -> Result<Self, Invalid> {
        let maps = [(LABELS, labels), (ANNOTATIONS, annotations)];
        let is_computed = |read: &Vec<String>| {
            maps.iter().any(|(map, (_, rules))| {
                let mut keys = rules.computed.keys();
                read.get(1).is_none_or(|name| name == map)
                    && keys.any(|key| read.get(2).is_none_or(|name| name == key))
            })
        };
        let scope = Scope::new(json!({ view::CLUSTER: view::sample()[view::CLUSTER] }));
        let mut all = Vec::new();
        for (map, (path, rules)) in maps {
            for (key, source) in &rules.computed {
                let invalid =
                    |problem: String| Invalid::in_spec(format!("{path}.computed.{key}"), problem);
                if all.len() == MAX_DEFAULTS {
                    return Err(invalid(format!(
                        "at most {MAX_DEFAULTS} defaults can be computed"
                    )));
                }
                let expression = scope.compile(source, Returns::OptionalText).map_err(invalid)?;
                if expression.pattern_weight() > MAX_PATTERNS_EACH {
                    return Err(invalid("it has too many regular expressions; use fewer".into()));
                }
                if let Some(read) = expression.reads().iter().find(|read| is_computed(read)) {
                    let read = read.join(".");
                    return Err(invalid(format!(
                        "{read} can hold a computed default; read only keys that are not computed"
                    )));
                }
                all.push(ComputedDefault { map, key: key.clone(), expression });
            }
        }
        Ok(Self(all))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A default that fails, or whose value Kubernetes would refuse, adds nothing.
    pub(super) fn add_absent(&self, secret: &mut RawSecret, policy: &Policy) {
        let is_absent = |default: &&ComputedDefault| {
            let map = if default.map == LABELS { &secret.labels } else { &secret.annotations };
            !map.contains_key(&default.key)
        };
        let absent: Vec<_> = self.0.iter().filter(is_absent).collect();
        if absent.is_empty() {
            return;
        }
        let parsed = ClusterSecret::from_template(secret.clone());
        let cluster = view::cluster(&parsed, &|namespace| policy.tenant_name(namespace));
        let inputs = Inputs::new(&json!({ view::CLUSTER: cluster }));
        let budget = Budget::new(Budget::DEFAULT);
        for ComputedDefault { map, key, expression } in absent {
            let is_usable = |value: &String| match *map {
                LABELS => !value.is_empty() && text::is_label_value(value),
                _ => !value.is_empty() && value.len() <= MAX_ANNOTATION_BYTES,
            };
            let value = if reads_unseen(expression, &parsed.unseen) {
                Some(UNSEEN.to_owned())
            } else {
                expression.text(&inputs, &budget).ok().flatten().filter(is_usable)
            };
            let map = if *map == LABELS { &mut secret.labels } else { &mut secret.annotations };
            map.extend(value.map(|value| (key.clone(), value)));
        }
    }
}
