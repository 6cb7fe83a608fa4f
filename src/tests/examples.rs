//! The example policies. What they decide is tested beside them, by `clusterwarden test`.

use super::support::*;

#[test]
fn each_example_has_a_test_and_points_editors_at_the_schema() {
    let mut examples = files("manifests/examples/policies", "yaml");
    examples.retain(|(_, text)| !text.contains("kind: PolicyTest"));
    assert!(examples.len() >= 5);
    for (path, text) in examples {
        let schema = text.lines().find_map(|l| l.strip_prefix("# yaml-language-server: $schema="));
        assert!(path.with_file_name(schema.unwrap()).exists(), "{}", path.display());
        let test = path.with_file_name("tests").join(path.file_name().unwrap());
        assert!(test.exists(), "{}", test.display());
    }
}
