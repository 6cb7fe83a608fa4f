//! What each source object in a file would lead to.

use serde::Serialize;

use crate::cli::terminal::output::{FAINT, STRONG};
use crate::cluster::Metadata;
use crate::cluster::config::UNSEEN;
use crate::cluster::text::printable;
use crate::controllers::preview::SourcePreview;

/// Scripts depend on these keys in JSON, so none may change.
#[derive(Serialize)]
pub struct SourceEntry {
    pub file: String,
    pub line: usize,
    /// Its kind and name.
    pub object: String,
    #[serde(flatten)]
    pub preview: SourcePreview,
}

impl SourceEntry {
    pub fn render(&self) -> String {
        let it = &self.preview;
        let pairs =
            |map: &Metadata| map.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let one = |value: &Option<String>| Vec::from_iter(value.clone());
        let rows = [
            ("registration", one(&it.registration)),
            ("reads Secret", it.reads.clone()),
            ("writes Secret", it.secrets.clone()),
            ("name", one(&it.name)),
            ("server", one(&it.server)),
            ("project", one(&it.project)),
            ("shard", one(&it.shard)),
            ("namespaces", one(&it.namespaces)),
            ("label", pairs(&it.labels)),
            ("annotation", pairs(&it.annotations)),
            ("note", it.notes.clone()),
        ];
        let shown = |text: &str| printable(&text.replace(UNSEEN, "?")).into_owned();
        let (file, object) = (shown(&self.file), shown(&self.object));
        let mut text = format!(
            "{STRONG}{file}:{}:{STRONG:#} {object}, as a source of kind {}\n",
            self.line, it.source
        );
        for (title, values) in rows {
            text.extend(
                values
                    .iter()
                    .map(|value| format!("  {FAINT}{title:13}{FAINT:#}  {}\n", shown(value))),
            );
        }
        text
    }
}
