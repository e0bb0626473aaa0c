//! What each format's parser takes and refuses.

use super::{described, problems, spec_of};

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let cases: [(&str, &[u8], &str); 23] = [
        ("a.yaml", b"```yaml\nregion: a\n```", "Markdown"),
        ("a.yaml", b"region:\xc2\xa0a\nlabels: {}", "line 1 has a non-breaking"),
        ("a.json", "{“region”: 1}".as_bytes(), "curly quotes"),
        ("a.tfvars", b"region = <<EOT \na\nEOT\n", "after the heredoc"),
        ("a.tfvars", b"base = [<<EOT\na\nEOT]\n", "alone on a line"),
        ("a.tfvars", b"region = <<EOT\na\n ${HOME}\nEOT\n", "a.tfvars:3:4"),
        ("a.tfvars", b"base = [\n  \"curl -w %{http_code}\",\n]", "a.tfvars:2:3"),
        ("a.yaml", b"runners:\n- args: \"a\" \"b\"", "single quotes around"),
        ("a.tfvars", b"", "is empty"),
        ("a.yaml", b"region: a\nregion: b", "first set on line 1"),
        ("a.json", br#"{"region": "a", "region": "b"}"#, "duplicate key"),
        ("a.tfvars", b"region = \"a\"\nregion = \"b\"", "duplicate key"),
        ("a.tfvars", b"labels = {\n  a = \"b\"\n  c = 1\n  a = \"d\"\n}", "duplicate key"),
        ("a.tfvars", b"docker {\n}", "equals sign"),
        ("a.tfvars", b"region = \"${HOME}\"", "$${"),
        ("a.yaml", b"region: a\n---\nregion: b", "second YAML document"),
        ("a.yaml", b"docker:\n\tenabled: true", "tabs"),
        ("a.yaml", b"region: caf\xe9", "not UTF-8"),
        ("a.yaml", b"r\0e\0g\0", "UTF-16 with a byte order mark"),
        ("a.yaml", b"region: !!binary YQ==", "tag"),
        ("a.yaml", b"runners: &a [*a]", "alias"),
        ("a.json", b"{\"region\": \"a\"\n \"zone\": 1}", "a.json:1:15"),
        ("a.json", b"{\"runners\": [", "unterminated array"),
    ];
    for (name, content, cause) in cases {
        let found: Vec<_> = problems(name, content).iter().map(described).collect();
        assert!(
            found.iter().any(|it| it.starts_with("error") && it.contains(cause)),
            "{cause}: {found:?}"
        );
    }
}

#[test]
fn json_may_have_hash_comments_and_numbers_as_people_type_them() {
    let json = r##"# First.
    {"runners": [{"type": "shell", "destination": "#a", "content": "// b", # "unclosed
      "mode": 0644, "argv": [00, -07, +1, .5, 1.10, 0, true,],},]} # Last."##;
    let yaml = "runners: [{type: shell, destination: '#a', content: // b, mode: '0644',
      argv: [00, -07, +1, .5, 1.10, 0, true]}]";
    let read = |name, text| format!("{:?}", spec_of(name, text, Default::default()).runners);
    assert_eq!(read("a.json", json), read("a.yaml", yaml));
}

#[test]
fn yaml_that_looks_like_json_still_folds_its_strings() {
    let spec = spec_of("a.yaml", "{\"bundle_name\": \"a\n  b\"}", Default::default());
    assert_eq!(spec.key.name, "a b");
}
