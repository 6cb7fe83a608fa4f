//! Whether a `templatePatch` can rename or redirect an Application.
//!
//! A patch is YAML only after rendering, so it is read by indentation alone.

pub fn can_set(patch: &str, target: &[&str]) -> bool {
    let mut path: Vec<(usize, &str)> = Vec::new();
    for line in patch.lines() {
        let content = line.trim();
        if content.is_empty() || content.starts_with('#') || content.starts_with("{{") {
            continue;
        }
        if path.is_empty() && content.starts_with('{') {
            return target.iter().all(|key| patch.contains(key));
        }
        let Some((key, value)) = content.split_once(':') else { continue };
        let indent = line.len() - line.trim_start().len();
        path.retain(|(outer, _)| *outer < indent);
        path.push((indent, key.trim_matches(['"', '\''])));
        let leads_there = path.len() <= target.len()
            && path.iter().zip(target).all(|((_, key), wanted)| key == wanted);
        if leads_there && (path.len() == target.len() || !value.trim().is_empty()) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_field_by_its_path() {
        for (patch, expected) in [
            ("metadata:\n  name: x", true),
            ("{{ if .a }}\nmetadata:\n  labels:\n    a: b\n  name: x\n{{ end }}", true),
            ("metadata: {{ toJson .meta }}", true),
            (r#"{"metadata": {"name": "x"}}"#, true),
            ("metadata:\n  labels:\n    name: x", false),
            ("metadata:\n  labels: {}\nspec:\n  name: x", false),
        ] {
            assert_eq!(can_set(patch, &["metadata", "name"]), expected, "{patch}");
        }
    }
}
