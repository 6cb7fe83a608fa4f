//! The type that kubectl gives a value. It reads YAML 1.1, where `no` and `0x1f` are not strings.

use super::tree::{Node, Style, Value};

/// A value that the API server refuses where it expects a string.
#[derive(Debug, PartialEq)]
pub enum NotString {
    Boolean,
    Number,
    List,
    Mapping,
}

impl Node<'_> {
    /// Null reads as the empty string.
    pub fn string(&self) -> Result<&str, NotString> {
        match &*self.value {
            _ if self.is_null() => Ok(""),
            Value::Scalar(text, Style::Plain) if is_boolean(text) => Err(NotString::Boolean),
            Value::Scalar(text, Style::Plain) if is_number(text) => Err(NotString::Number),
            Value::Scalar(text, _) => Ok(text),
            Value::List(_) => Err(NotString::List),
            Value::Map(_) => Err(NotString::Mapping),
        }
    }

    /// Empty if there is no string at the path.
    pub fn string_at(&self, path: &[&str]) -> &str {
        self.at(path).and_then(|node| node.string().ok()).unwrap_or_default()
    }

    pub fn is_true(&self) -> bool {
        matches!(&*self.value, Value::Scalar(text, Style::Plain) if TRUE.contains(&&**text))
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.value, Value::Scalar(text, Style::Plain)
            if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }
}

const TRUE: [&str; 11] = ["y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"];
const FALSE: [&str; 11] =
    ["n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"];

fn is_boolean(text: &str) -> bool {
    TRUE.contains(&text) || FALSE.contains(&text)
}

fn is_number(text: &str) -> bool {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return false;
    }
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let in_base = |digits, base| u64::from_str_radix(digits, base).is_ok();
    match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => in_base(digits, 16),
        Some(("0o" | "0O", digits)) => in_base(digits, 8),
        Some(("0b" | "0B", digits)) => in_base(digits, 2),
        _ => {
            matches!(unsigned, ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN")
                || text.parse().is_ok_and(f64::is_finite)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_those_of_kubectl() {
        for number in ["0", "-1", "1.30", "1_000", "0x1f", "0755", "1e3", ".5", "-.inf"] {
            assert!(is_number(number), "{number}");
        }
        for string in ["1.30.2", "10.0.0.1", "2027-03-01", "1:30", "-", "0x", "-inf", "12e9999"] {
            assert!(!is_number(string), "{string}");
        }
    }
}
