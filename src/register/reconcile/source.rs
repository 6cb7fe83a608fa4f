//! From the source to a route, and on through the other steps.

use kube::api::DynamicObject;

use super::{Common, Pass, join};
use crate::cluster::record::{Grant, SourceRef};
use crate::fleet::Key;
use crate::policy::RegistrationSettings;
use crate::register::intent::{self, Intent, Sighting};
use crate::register::{Problem, Reason, credentials, sources};
use crate::remote::access;
use crate::source::{Kind, Secrets, Surroundings};

impl Pass<'_, '_> {
    pub(super) async fn follow_source(&mut self) -> Result<(), Problem> {
        let source = self
            .registration
            .source()
            .ok_or_else(|| Reason::SpecInvalid.because("spec.source names no source"))?;
        // A Secret that does not exist yet is in no watch of sources.
        if Kind::of(&source.group) == Kind::Secret {
            let secret = Key::new(&source.namespace, &source.name);
            self.context.triggers.depend(&Key::of(self.registration), secret);
        }
        let found = match self.registration.spec.source.join {
            Some(_) => Ok(Some(join::blank_source())),
            None => sources::read(self.context, &source, self.policy).await,
        };
        let object = match found {
            Ok(Some(object)) if object.metadata.deletion_timestamp.is_none() => object,
            Ok(found) => {
                self.without_source(&source).await?;
                return Err(match found {
                    Some(_) => Reason::SourceDeleting.because(format!("{source} is being deleted")),
                    None => Reason::SourceNotFound.because(format!("there is no {source}")),
                });
            }
            Err(problem) => {
                self.maintain(&self.recorded_settings(), |record, _| record).await?;
                return Err(problem);
            }
        };
        let settings = self.policy.registration(
            &source.namespace,
            &intent::selecting_labels(self.registration, &object, self.policy),
        );
        let sighting = Sighting::new(self.registration, &source, &object, &settings);
        let result = self.register(&source, &object, &settings, &sighting).await;
        if result.is_err() {
            // The Secret stays, but what removal will later rely on has to be kept current.
            self.maintain(&settings, |record, stored| match record.unlisted {
                true => record,
                false => sighting.update(record, &stored.uid()),
            })
            .await?;
        }
        result
    }

    async fn register(
        &mut self,
        source: &SourceRef,
        object: &DynamicObject,
        settings: &RegistrationSettings<'_>,
        sighting: &Sighting,
    ) -> Result<(), Problem> {
        let (context, registration, policy, kind) =
            (self.context, self.registration, self.policy, Kind::of(&source.group));
        // First, because an invitation has to expire whatever else is wrong.
        let (submitted, grant) = self.follow_invitation(source, settings).await?.unzip();
        if registration.is_suspended() {
            let expires = self.report.secrets.iter().any(|stored| stored.secret.expiry().is_some());
            let warning = if expires { ", so its expiring credential is not renewed" } else { "" };
            return Err(Reason::Suspended.because(format!("spec.suspend is set{warning}")));
        }
        if kind.traits(object).ignored {
            return Err(Reason::Ignored.because(format!(
                "{source} is labelled to be ignored; a Secret made earlier is retained"
            )));
        }
        let mut intent = Intent::new(registration, source, object, settings, policy)?;
        let registered = !self.report.secrets.is_empty();
        if let Some(older) = context.sources.older_twin(source, policy).filter(|_| !registered) {
            return Err(Reason::Duplicate
                .because(format!("{older} is an older profile of the same inventory member")));
        }
        let on_read = |secret| context.triggers.depend(&intent.registration, secret);
        let providers = context.providers.borrow().clone();
        let secrets = Secrets { client: &context.shared.client, on_read: &on_read };
        let around = Surroundings {
            spec: &registration.spec.source,
            namespace: &source.namespace,
            secrets: &secrets,
            policy,
            providers: &providers,
        };
        let connection = match submitted {
            Some(submitted) => submitted,
            None => kind.connection(object, &around, registered).await?,
        };
        self.report.server = Some(connection.server.expose().clone());
        let route = credentials::choose(connection, registration, &mut intent, settings, policy)?;
        self.report.server = Some(route.server.expose().clone());
        self.report.notes.append(&mut intent.notes);

        let mut common = Common { settings, sighting, route, grant, is_new_grant: false };
        if let Some(mint) = &common.route.mint {
            let holder = format!("{}/{}", context.hub_id().await?, intent.registration);
            common.grant =
                Some(Grant { made_with: mint.origin.clone(), ..mint.request.grant(&holder) });
            common.route.config.token =
                self.current_token(&common).unwrap_or_else(access::unminted);
        }
        // Nothing is dialled or minted for a Secret that would be refused.
        let mut targets = Vec::new();
        for instance in &intent.instances {
            match self.rehearse(instance, &intent, &common).await {
                Ok(target) => targets.extend(target),
                Err(problem) => self.report.problems.push(problem),
            }
        }
        if !targets.is_empty() {
            self.visit(&intent, &mut common, &targets).await?;
        }
        for target in targets {
            if let Err(problem) = self.apply(target, &common).await {
                self.report.problems.push(problem);
            }
        }
        // A write that got no answer may have succeeded all the same.
        if self.report.problems.iter().all(|problem| problem.reason != Reason::HubError) {
            self.abandon_grant(&common).await;
        }
        self.mark_unlisted(&intent, settings).await
    }
}
