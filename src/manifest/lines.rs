//! Where in its file each field of a Secret is written.

use std::collections::BTreeMap;

use crate::cluster::{RawSecret, field};

/// Each finding searches `config` anew, and a long one can have thousands.
const MAX_SEARCHED_BYTES: usize = 32 << 10;

#[derive(Debug, Default)]
pub struct Lines {
    /// Where the object starts.
    pub object: usize,
    /// By the paths that findings use.
    pub(super) fields: BTreeMap<String, usize>,
    /// Where the text of `config` starts, if its lines are those of the file.
    pub(super) config_block: Option<usize>,
}

impl Lines {
    /// The line of the field at `path`, or else of its nearest parent.
    pub fn find(&self, path: &str, secret: &RawSecret) -> usize {
        let parents = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
        let mut candidates = std::iter::once(path).chain(parents);
        self.inside_config(path, secret)
            .or_else(|| candidates.find_map(|path| self.fields.get(path).copied()))
            .unwrap_or(self.object)
    }

    /// For a Secret that is written inside one string.
    pub(super) fn move_to(&mut self, line: usize) {
        self.fields.values_mut().for_each(|field| *field = line);
        (self.object, self.config_block) = (line, None);
    }

    fn inside_config(&self, path: &str, secret: &RawSecret) -> Option<usize> {
        let is_short = secret.bytes(field::CONFIG).len() <= MAX_SEARCHED_BYTES;
        let start = self.config_block.filter(|_| is_short)?;
        let names = path.strip_prefix(field::CONFIG)?.strip_prefix('.')?.to_ascii_lowercase();
        let config = secret.text(field::CONFIG).trim_start_matches('\n').to_ascii_lowercase();
        let mut found = None;
        for name in names.split('.') {
            let Some(offset) = find_key(&config, found.unwrap_or(0), name) else { break };
            found = Some(offset);
        }
        Some(start + config[..found?].matches('\n').count())
    }
}

/// The offset of a key in the object that opens after `from`, not in one nested deeper.
fn find_key(json: &str, from: usize, name: &str) -> Option<usize> {
    let quoted = format!("\"{name}\"");
    let mut depth = 0;
    let mut in_string = false;
    let mut escaped = false;
    for (offset, c) in json[from..].char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => {
                let after = json[from + offset..].strip_prefix(&quoted);
                if depth == 1 && after.is_some_and(|after| after.trim_start().starts_with(':')) {
                    return Some(from + offset);
                }
                in_string = !in_string;
            }
            _ if in_string => {}
            '{' => depth += 1,
            '}' if depth <= 1 => return None,
            '}' => depth -= 1,
            _ => {}
        }
    }
    None
}
