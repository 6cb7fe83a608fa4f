//! The settings of the ApplicationSet controller that decide whether it deletes and updates.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{items, string};

pub const PARAMETERS_CONFIG_MAP: &str = "argocd-cmd-params-cm";
pub const DEPLOYMENT_SELECTOR: &str = "app.kubernetes.io/name=argocd-applicationset-controller";

/// What the controller may do to Applications.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SyncPolicy {
    Sync,
    CreateOnly,
    CreateUpdate,
    CreateDelete,
}

impl SyncPolicy {
    pub(super) fn parse(text: &str) -> Option<Self> {
        Self::deserialize(Value::from(text)).ok()
    }

    pub(super) fn deletes(self) -> bool {
        matches!(self, Self::Sync | Self::CreateDelete)
    }

    pub(super) fn updates(self) -> bool {
        matches!(self, Self::Sync | Self::CreateUpdate)
    }
}

/// How the ApplicationSet controller was started. Leave a field out if the controller has none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ControllerSettings {
    /// Its applicationsetcontroller.policy.
    pub policy: Option<SyncPolicy>,
    /// Its applicationsetcontroller.enable.policy.override. Default: true unless it has a policy.
    pub enable_policy_override: Option<bool>,
    /// Unlike the variable, `--policy` does not change the default of the override.
    #[serde(skip)]
    policy_flag: Option<SyncPolicy>,
}

impl ControllerSettings {
    pub fn from_config_map(data: &Value) -> Self {
        Self::parse(
            string(&data["applicationsetcontroller.policy"]),
            string(&data["applicationsetcontroller.enable.policy.override"]),
        )
    }

    /// What a Deployment's spec states itself. Its flags win over its variables.
    pub fn from_deployment(spec: &Value) -> Self {
        let containers = || items(&spec["template"]["spec"]["containers"]);
        let variable = |name: &str| {
            let mut all = containers().flat_map(|container| items(&container["env"]));
            all.find(|it| it["name"] == name).map_or("", |it| string(&it["value"]))
        };
        let lines = containers().flat_map(|it| items(&it["command"]).chain(items(&it["args"])));
        let words: Vec<_> = lines.flat_map(|line| string(line).split_whitespace()).collect();
        let flag = |name: &str, bare: Option<&'static str>| {
            words.iter().enumerate().rev().find_map(|(at, word)| match word.strip_prefix(name)? {
                "" => bare.or(words.get(at + 1).copied()),
                rest => rest.strip_prefix('='),
            })
        };
        let flags = Self::parse(
            flag("--policy", None).unwrap_or_default(),
            flag("--enable-policy-override", Some("true")).unwrap_or_default(),
        );
        Self { policy: None, policy_flag: flags.policy, ..flags }.over(Self::parse(
            variable("ARGOCD_APPLICATIONSET_CONTROLLER_POLICY"),
            variable("ARGOCD_APPLICATIONSET_CONTROLLER_ENABLE_POLICY_OVERRIDE"),
        ))
    }

    fn parse(policy: &str, enable_override: &str) -> Self {
        let enable_policy_override = enable_override.to_lowercase().parse().ok();
        Self { policy: SyncPolicy::parse(policy), enable_policy_override, policy_flag: None }
    }

    fn over(self, other: Self) -> Self {
        Self {
            policy: self.policy.or(other.policy),
            policy_flag: self.policy_flag.or(other.policy_flag),
            enable_policy_override: self.enable_policy_override.or(other.enable_policy_override),
        }
    }
}

/// What is known of one Argo CD's controller.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Controller {
    /// Major and minor.
    pub version: (u16, u16),
    /// From our policy. It wins over what was read.
    pub stated: Option<ControllerSettings>,
    pub from_deployment: Option<ControllerSettings>,
    pub from_config_map: Option<ControllerSettings>,
}

impl Default for Controller {
    /// The newest behaviour, with settings that are not known.
    fn default() -> Self {
        Self { version: (u16::MAX, 0), stated: None, from_deployment: None, from_config_map: None }
    }
}

impl Controller {
    /// The policies that may apply to a set that asks for `own`, the most destructive first.
    pub(super) fn policies(&self, own: Option<SyncPolicy>) -> [SyncPolicy; 2] {
        // A Deployment that states nothing takes its settings from the ConfigMap.
        let flags = self.from_deployment.filter(|it| *it != ControllerSettings::default());
        let read = match (flags, self.from_config_map) {
            (Some(flags), Some(parameters)) => Some(flags.over(parameters)),
            // The ConfigMap that was not read may turn the override off.
            (Some(ControllerSettings { policy: None, enable_policy_override: None, .. }), None) => {
                None
            }
            (flags, parameters) => flags.or(parameters),
        };
        let Some(settings) = self.stated.or(read) else {
            return [SyncPolicy::Sync, own.unwrap_or(SyncPolicy::Sync)];
        };
        let may_override = settings.enable_policy_override.unwrap_or(settings.policy.is_none());
        let policy = own.filter(|_| may_override).or(settings.policy_flag).or(settings.policy);
        [policy.unwrap_or(SyncPolicy::Sync); 2]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::SyncPolicy::*;
    use super::*;

    #[test]
    fn flags_win_over_variables_and_those_over_the_config_map() {
        let policy = |value| json!({"applicationsetcontroller.policy": value});
        let variable =
            json!([{"name": "ARGOCD_APPLICATIONSET_CONTROLLER_POLICY", "value": "sync"}]);
        for (container, data, expected) in [
            (None, None, [Sync, CreateOnly]),
            (Some(json!({})), None, [Sync, CreateOnly]),
            (None, Some(json!({})), [CreateOnly; 2]),
            (None, Some(policy("")), [CreateOnly; 2]),
            (Some(json!({})), Some(policy("sync")), [Sync; 2]),
            (
                Some(json!({"args": ["--enable-policy-override"]})),
                Some(policy("sync")),
                [CreateOnly; 2],
            ),
            (Some(json!({"args": ["--enable-policy-override=false"]})), Some(json!({})), [Sync; 2]),
            (Some(json!({"env": variable})), Some(policy("create-only")), [Sync; 2]),
            (
                Some(json!({"env": variable, "args": ["--policy=create-update"]})),
                None,
                [CreateUpdate; 2],
            ),
            (Some(json!({"args": ["--policy=sync"]})), Some(json!({})), [CreateOnly; 2]),
            (Some(json!({"args": ["--policy=sync"]})), None, [Sync, CreateOnly]),
            (
                Some(json!({"command": ["sh", "-c", "controller --policy create-delete"]})),
                Some(policy("sync")),
                [CreateDelete; 2],
            ),
        ] {
            let spec =
                container.as_ref().map(|it| json!({"template": {"spec": {"containers": [it]}}}));
            let controller = Controller {
                from_deployment: spec.as_ref().map(ControllerSettings::from_deployment),
                from_config_map: data.as_ref().map(ControllerSettings::from_config_map),
                ..Controller::default()
            };
            assert_eq!(controller.policies(Some(CreateOnly)), expected, "{container:?} {data:?}");
            let stated = Controller { stated: Some(ControllerSettings::default()), ..controller };
            assert_eq!(stated.policies(Some(CreateOnly)), [CreateOnly; 2]);
        }
    }
}
