//! Tells people how a removal stands: in the record, in an Event and in the log.

use kube::runtime::events::EventType;

use crate::cluster::keys;
use crate::cluster::record::{Hold, Record};
use crate::register::target::Stored;
use crate::register::{Context, apply};
use crate::runtime::events::{self, Notice};

/// Stores the record, and announces a new hold.
pub async fn note(context: &Context, stored: &Stored, record: &Record) -> kube::Result<Stored> {
    let written = apply::write_record(context, stored, record).await?;
    let before = stored.record();
    let is_news = before.held != record.held || before.gone_since.is_none();
    if let Some(hold) = record.held.filter(|_| is_news && record.gone_since.is_some()) {
        let (namespace, name) = (&stored.secret.namespace, &stored.secret.name);
        let remedy = match hold {
            Hold::Protected => format!("annotate it with {}=false", keys::PROTECTED),
            _ => format!("run `clusterwarden release -n {namespace} {name}`"),
        };
        let note = format!(
            "{} is gone, but the Secret is kept: {}. To let it go, {remedy}",
            record.source,
            hold.explanation()
        );
        warn(context, stored, "RemovalHeld", &note).await;
    }
    Ok(written)
}

pub async fn announce(context: &Context, stored: &Stored, reason: &str, note: &str) {
    publish(context, stored, EventType::Normal, reason, note).await;
}

pub async fn warn(context: &Context, stored: &Stored, reason: &str, note: &str) {
    publish(context, stored, EventType::Warning, reason, note).await;
}

async fn publish(context: &Context, stored: &Stored, kind: EventType, reason: &str, note: &str) {
    tracing::info!(secret = %stored.key(), reason, "{note}");
    let about = events::about_secret(&stored.secret.namespace, &stored.secret.name, &stored.uid());
    context.shared.events.publish(Notice { about, kind, reason, note }).await;
}
