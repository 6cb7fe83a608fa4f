//! Estimates what JSON takes in memory once it is parsed: `{}` is two bytes, and becomes hundreds.

/// Counts every byte, so it suits text that arrives in pieces. It overrates a string full of commas.
pub fn of_bytes(json: &[u8]) -> usize {
    json.iter().map(|byte| of_punctuation(*byte).max(1)).sum()
}

/// Counts only lists, objects and their entries, in a whole JSON text.
pub fn of_structure(json: &str) -> usize {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let of_byte = |byte: u8| {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        if is_in_string { 0 } else { of_punctuation(byte) }
    };
    json.bytes().map(of_byte).sum()
}

fn of_punctuation(byte: u8) -> usize {
    match byte {
        b'{' => 320,
        b'[' => 128,
        b',' => 32,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_a_string_is_no_structure() {
        for (json, weight) in [(r#"["{,\"{"]"#, 128), (r#"["\\",{}]"#, 480), ("{}", 320)] {
            assert_eq!(of_structure(json), weight, "{json}");
        }
    }
}
