//! Finds out, by live reads, whether what a Secret was generated from still exists.

use kube::{Api, CustomResourceExt};

use super::Remover;
use super::apis::ApiChecks;
use super::decide::Presence;
use crate::api::ClusterRegistration;
use crate::cluster::text;
use crate::k8s::{StoredSecret, decode};
use crate::policy::Policy;
use crate::source::{Lookup, Tombstone, registry};

impl Remover {
    pub(super) async fn presence(
        &self,
        policy: &Policy,
        apis: &ApiChecks,
        stored: &StoredSecret,
    ) -> kube::Result<Presence> {
        let record = stored.record();
        let source = &record.source;
        let kind = registry::named(&record.source_kind, source, policy);
        // Anyone who can create a Secret can write a record, so it names nothing that we would not.
        let is_plausible = text::is_dns_subdomain(&source.name)
            && (source.group.is_empty() || text::is_dns_subdomain(&source.group));
        let key =
            stored.registration().filter(|key| is_plausible && key.namespace == source.namespace);
        let Some(key) = key else { return Ok(Presence::Present) };

        let api = Api::<ClusterRegistration>::namespaced(self.client.clone(), &key.namespace);
        let Ok(registration) = decode::get(api, &key.name).await?.transpose() else {
            return Ok(Presence::Present);
        };
        let last = registration
            .as_ref()
            .map_or_else(|| self.triggers.tombstones.get(&key), Tombstone::of_registration);
        let registration = registration.filter(|found| found.metadata.deletion_timestamp.is_none());
        match &registration {
            Some(_) if record.unlisted => return Ok(Presence::Gone(last)),
            // It names another source now, or is a person's and outlives its kubeconfig Secret.
            Some(found) if found.source().as_ref() != Some(source) => return Ok(Presence::Present),
            Some(found)
                if kind.is_some_and(|it| it.is_credential_only()) && !found.is_discovered() =>
            {
                return Ok(Presence::Present);
            }
            _ => {}
        }

        // Without its definition, a source is taken to be there.
        let (flags, served) = match kind {
            None => (Some(Default::default()), None),
            Some(kind) => match self.sources.look_up(kind, source).await? {
                Lookup::Found(object, served) => (Some(kind.flags(&object)), served),
                Lookup::Missing(served) => (None, served),
                Lookup::Undecodable(_) => (Some(Default::default()), None),
                Lookup::NotServed => return Ok(Presence::CrdGone),
            },
        };
        let last = last.merge(
            flags
                .as_ref()
                .map_or_else(|| self.sources.tombstones.get(source), Tombstone::of_source),
        );
        let source_stays = flags.is_some_and(|flags| !flags.deleting);
        // Discovery makes its own registrations again; deleting a person's is how they deregister.
        let is_rediscovered = record.discovered && !record.unlisted;
        if source_stays && (registration.is_some() || is_rediscovered) {
            return Ok(Presence::Present);
        }
        let client = &self.client;
        if let Some(served) = served.filter(|_| !source_stays)
            && !apis
                .kind_is_intact(client, &served, &source.namespace, record.source_created)
                .await?
        {
            return Ok(Presence::CrdGone);
        }
        let ours = ClusterRegistration::crd_name();
        if registration.is_none()
            && !apis.crd_is_intact(client, ours, record.registration_created).await?
        {
            return Ok(Presence::CrdGone);
        }
        Ok(Presence::Gone(last))
    }
}
