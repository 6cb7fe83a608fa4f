//! Strings with unknown parts.
//!
//! An unknown part is named by an [`UnknownId`] made from everything that decides its value. So two
//! equal terms are the same string, even though nobody here knows which.

use std::hash::{DefaultHasher, Hash, Hasher};

/// No name or address is longer, and the limit keeps nested templates from multiplying.
const MAX_TEXT_BYTES: usize = 1024;
const MAX_PIECES: usize = 32;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct UnknownId(u64);

impl UnknownId {
    pub fn of(inputs: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        inputs.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// It has no `Debug`, as it can hold an annotation or a URL with a password.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Term(Vec<Piece>);

/// Texts are never empty and never adjacent.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Piece {
    Text(String),
    Unknown(UnknownId),
}

impl From<&str> for Term {
    fn from(text: &str) -> Self {
        let mut term = Self::default();
        term.push_text(text);
        term
    }
}

impl Term {
    pub fn unknown(inputs: impl Hash) -> Self {
        Self(vec![Piece::Unknown(UnknownId::of(inputs))])
    }

    pub fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some(Piece::Text(last)) if last.len() + text.len() <= MAX_TEXT_BYTES => {
                last.push_str(text);
            }
            Some(Piece::Text(_)) => self.push_unknown(UnknownId::of(text)),
            _ if text.len() > MAX_TEXT_BYTES => self.push_unknown(UnknownId::of(text)),
            _ => self.0.push(Piece::Text(text.to_owned())),
        }
    }

    fn push_unknown(&mut self, id: UnknownId) {
        if self.0.len() >= MAX_PIECES {
            *self = Self::unknown(&*self);
        }
        self.0.push(Piece::Unknown(id));
    }

    pub fn push(&mut self, other: &Self) {
        for piece in &other.0 {
            match piece {
                Piece::Text(text) => self.push_text(text),
                Piece::Unknown(id) => self.push_unknown(*id),
            }
        }
    }

    /// The string, if all of it is known.
    pub fn known(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn with_unknown_as(&self, filler: &str) -> String {
        let parts = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Unknown(_) => filler,
        });
        parts.collect()
    }

    /// Whether some value of the unknown parts gives `text`.
    pub fn could_be(&self, mut text: &str) -> bool {
        for (index, piece) in self.0.iter().enumerate() {
            let Piece::Text(part) = piece else { continue };
            let rest = match index {
                0 => text.strip_prefix(part),
                _ if index == self.0.len() - 1 => return text.ends_with(part),
                _ => text.split_once(part).map(|(_, rest)| rest),
            };
            let Some(rest) = rest else { return false };
            text = rest;
        }
        text.is_empty() || matches!(self.0.last(), Some(Piece::Unknown(_)))
    }

    /// `None` if that depends on an unknown part.
    pub fn equals(&self, other: &Self) -> Option<bool> {
        match (self.known(), other.known()) {
            _ if self == other => Some(true),
            (Some(text), _) if !other.could_be(text) => Some(false),
            (_, Some(text)) if !self.could_be(text) => Some(false),
            _ => None,
        }
    }

    /// Argo CD ignores the slashes that end an address.
    pub fn without_trailing_slashes(mut self) -> Self {
        if let Some(Piece::Text(last)) = self.0.pop_if(|piece| matches!(piece, Piece::Text(_))) {
            self.push_text(last.trim_end_matches('/'));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(glob: &str) -> Term {
        let mut term = Term::default();
        for (index, text) in glob.split('*').enumerate() {
            if index > 0 {
                term.push(&Term::unknown(index));
            }
            term.push_text(text);
        }
        term
    }

    #[test]
    fn unknown_parts_stand_for_any_text() {
        for (glob, text, expected) in [
            ("", "", true),
            ("", "a", false),
            ("a", "ab", false),
            ("*", "", true),
            ("a-*", "a-b", true),
            ("a-*", "ba-b", false),
            ("*-a", "b-a-a", true),
            ("a*a", "a", false),
            ("a*b*c", "a-c-b-c", true),
            ("a*b*c", "a-c-b", false),
        ] {
            assert_eq!(pattern(glob).could_be(text), expected, "{glob} against {text}");
        }
    }

    #[test]
    fn the_same_unknown_is_the_same_string() {
        assert_eq!(Term::unknown("a").equals(&Term::unknown("a")), Some(true));
        assert_eq!(Term::unknown("a").equals(&Term::unknown("b")), None);
        assert_eq!(pattern("a-*").equals(&"b-1".into()), Some(false));
    }

    #[test]
    fn repeated_doubling_stays_small() {
        let mut term = Term::from("ab");
        for _ in 0..64 {
            term.push(&term.clone());
        }
        assert!(term.0.len() <= MAX_PIECES + 1);
    }
}
