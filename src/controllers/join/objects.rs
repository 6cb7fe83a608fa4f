//! Makes and removes one invitation's objects on the hub.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use crate::api::{Problem, Reason};
use crate::k8s::api_error;
use crate::k8s::objects::{self, Repair};
use crate::source::join::{INVITATION_LABEL, Invitation, NAMESPACE, Submission};
use crate::workload::rights;

pub trait Object: objects::Object<Scope = NamespaceResourceScope> {}
impl<K: objects::Object<Scope = NamespaceResourceScope>> Object for K {}

pub struct Objects<'a> {
    pub client: &'a Client,
    pub invitation: Invitation<'a>,
}

impl Objects<'_> {
    /// An earlier invitation's inbox is left to the sweep, since its token may have to be revoked.
    pub async fn create_inbox(&self) -> Result<Secret, Problem> {
        let found = self.get::<Secret>().await?;
        if found.is_some_and(|it| self.is_earlier(&it) && Submission::in_inbox(&it).is_some()) {
            let problem =
                Reason::HubError.because("an earlier invitation's inbox is still being removed");
            return Err(Problem { is_race: true, ..problem });
        }
        self.ensure(self.invitation.empty_inbox()).await
    }

    /// The inbox with this UID, made immutable if it holds anything, and rid of any metadata but
    /// ours. The chart's admission policy lets a joiner write nothing else; this does not rely on it.
    pub async fn inbox(&self, uid: &str, is_registered: bool) -> Result<Option<Secret>, Problem> {
        let found = self.get::<Secret>().await?;
        let Some(found) = found.filter(|found| found.metadata.uid.as_deref() == Some(uid)) else {
            return Ok(None);
        };
        let ours = self.invitation.metadata();
        let mut tidy = found.clone();
        tidy.immutable = Submission::in_inbox(&found).map(|_| true);
        // The garbage collector must not take the only copy of a token that we may have to revoke.
        let is_only_copy = tidy.immutable.is_some() && !is_registered;
        tidy.metadata = ObjectMeta {
            labels: ours.labels,
            owner_references: ours.owner_references.filter(|_| !is_only_copy),
            annotations: None,
            finalizers: None,
            ..tidy.metadata
        };
        if tidy != found {
            // The resource version makes this fail if what we read is not what we seal.
            api(self.client).replace(&found.name_any(), &PostParams::default(), &tidy).await?;
        }
        Ok(Some(found))
    }

    pub async fn grant_access(&self) -> Result<(), Problem> {
        let name = self.invitation.object_name();
        let metadata = self.invitation.metadata();
        // Neither `get` nor `patch`: both would show one holder of the join file the token that
        // another has submitted.
        let replace_inbox = rights::on_one("secrets", name.clone(), &["update"]);
        let account = ServiceAccount {
            metadata: metadata.clone(),
            automount_service_account_token: Some(false),
            ..ServiceAccount::default()
        };
        let role = Role { metadata: metadata.clone(), rules: Some(vec![replace_inbox]) };
        let subjects = Some(vec![rights::subject(NAMESPACE, name.clone())]);
        let binding = RoleBinding { metadata, role_ref: rights::role_ref("Role", &name), subjects };
        // Reading comes first, so that missing rights are reported as such.
        self.get::<ServiceAccount>().await?;
        self.ensure(account).await?;
        self.ensure(role).await?;
        self.ensure(binding).await.map(drop)
    }

    /// The binding goes first: the API server accepts a deleted account's token for some seconds.
    pub async fn withdraw_access(&self) -> Result<(), Problem> {
        let binding = self.remove::<RoleBinding>().await;
        let role = self.remove::<Role>().await;
        let account = self.remove::<ServiceAccount>().await;
        binding.and(role).and(account)
    }

    async fn get<K: Object>(&self) -> Result<Option<K>, Problem> {
        let found = api::<K>(self.client).get_opt(&self.invitation.object_name()).await;
        found.map_err(self.failed::<K>("read"))
    }

    async fn ensure<K: Object>(&self, wanted: K) -> Result<K, Problem> {
        // The token of an earlier invitation must not work for this one.
        let repair =
            |found: &mut K| if self.is_earlier(found) { Repair::Recreate } else { Repair::None };
        let found = objects::ensure(&api(self.client), &wanted, repair).await;
        let found = found.map_err(self.failed::<K>("create"))?;
        if !found.labels().contains_key(INVITATION_LABEL) {
            let object = self.describe::<K>();
            return Err(Reason::Conflict.because(format!(
                "{object} was not made for this invitation; delete it, or use another name"
            )));
        }
        Ok(found)
    }

    pub async fn remove<K: Object>(&self) -> Result<(), Problem> {
        let found = self.get::<K>().await?;
        let Some(ours) = found.filter(|found| found.labels().contains_key(INVITATION_LABEL)) else {
            return Ok(());
        };
        let deleted = objects::delete(&api::<K>(self.client), &ours.name_any(), ours.uid()).await;
        deleted.map_err(self.failed::<K>("delete"))
    }

    /// Whether an earlier invitation of this name left the object.
    fn is_earlier(&self, found: &impl Object) -> bool {
        found.labels().get(INVITATION_LABEL).is_some_and(|uid| uid != self.invitation.uid)
    }

    fn describe<K: Object>(&self) -> String {
        format!("{} {NAMESPACE}/{}", K::kind(&()), self.invitation.object_name())
    }

    fn failed<K: Object>(&self, verb: &str) -> impl FnOnce(kube::Error) -> Problem {
        move |error| match api_error::status(&error) {
            Some(403 | 422) => Reason::RBACFailed.because(format!(
                "cannot {verb} {}; is the chart's join.enabled set? {}",
                self.describe::<K>(),
                api_error::describe(&error)
            )),
            _ => error.into(),
        }
    }
}

pub fn api<K: Object>(client: &Client) -> Api<K> {
    Api::namespaced(client.clone(), NAMESPACE)
}
