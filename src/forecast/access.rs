//! Whether an Application that stays on its cluster may still deploy there.

use super::application::Application;
use super::outcome::Effect;
use super::project::Project;
use crate::cluster::{RawSecret, field};

/// The fields of a cluster Secret that decide who may deploy where.
pub struct Access {
    name: String,
    server: String,
    project: String,
    /// Empty means all.
    namespaces: Vec<String>,
    has_cluster_resources: bool,
}

impl Access {
    pub fn of(secret: &RawSecret) -> Self {
        Self {
            name: secret.text(field::NAME).into(),
            server: secret.server(),
            project: secret.text(field::PROJECT).into(),
            namespaces: secret.namespaces(),
            has_cluster_resources: secret.cluster_resources(),
        }
    }

    /// `project` is the Application's AppProject, if that can be seen.
    pub fn effect(
        &self,
        after: &Self,
        application: &Application,
        project: Option<&Project>,
    ) -> Option<Effect> {
        let namespace = &*application.namespace;
        let is_scoped = |it: &Self| !it.project.is_empty() && *it.project == *application.project;
        let is_permitted = |it: &Self| {
            is_scoped(it) || project.is_some_and(|own| own.permits(&it.name, &it.server, namespace))
        };
        let loses_project = is_permitted(self) && !is_permitted(after);
        let loses_namespace = self.manages(namespace) && !after.manages(namespace);
        if (loses_project && project.is_some()) || (loses_namespace && !namespace.is_empty()) {
            return Some(Effect::CutOff);
        }
        // Only Argo CD knows the namespaces and the scope of an Application's resources.
        let may_lose_namespace = namespace.is_empty()
            && (loses_namespace || self.namespaces.iter().any(|it| !after.manages(it)));
        let loses_cluster_resources = self.has_cluster_resources
            && !after.has_cluster_resources
            && !after.namespaces.is_empty();
        (loses_project || may_lose_namespace || loses_cluster_resources)
            .then_some(Effect::MayBeCutOff)
    }

    fn manages(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|it| it == namespace)
    }
}
