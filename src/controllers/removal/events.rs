//! Tells people how a removal stands: in the record, in an Event and in the log.

use kube::runtime::events::EventType;

use super::Remover;
use crate::cluster::record::Record;
use crate::k8s::StoredSecret;
use crate::k8s::events::{self, NewEvent};

impl Remover {
    /// Stores the record, and announces a new hold.
    pub(super) async fn store_record(
        &self,
        stored: &StoredSecret,
        record: &Record,
    ) -> kube::Result<StoredSecret> {
        let written = self.secrets.write_record(stored, record).await?;
        let before = stored.record();
        let is_news = before.held != record.held || before.gone_since.is_none();
        if let Some(hold) = record.held.filter(|_| is_news && record.gone_since.is_some()) {
            let note = format!(
                "{} is gone, but the Secret is kept: {}. To let it go, run {}",
                record.source,
                hold.explanation(),
                hold.remedy(&stored.secret.namespace, &stored.secret.name),
            );
            self.publish(stored, EventType::Warning, "RemovalHeld", &note).await;
        }
        Ok(written)
    }

    pub(super) async fn publish(
        &self,
        stored: &StoredSecret,
        kind: EventType,
        reason: &str,
        note: &str,
    ) {
        tracing::info!(secret = %stored.key(), reason, "{note}");
        let about =
            events::about_secret(&stored.secret.namespace, &stored.secret.name, &stored.uid());
        self.events.publish(NewEvent { about, kind, reason, note }).await;
    }
}
