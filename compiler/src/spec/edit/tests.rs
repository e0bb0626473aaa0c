use super::YamlFile;

fn set(text: &str, pointer: &str, value: &str) -> Option<String> {
    let mut file = YamlFile::new(text.as_bytes()).unwrap();
    let is_set = file.set(pointer, &value.into(), &[]);
    assert!(is_set || file.text() == text);
    is_set.then(|| file.text().to_owned())
}

#[test]
fn a_value_is_replaced_and_its_quotes_and_comment_stay() {
    for (before, after) in [
        ("- source: old  # why", "- source: ./new  # why"),
        ("- source: 'old' # why", "- source: './new' # why"),
        ("- {é: ü, source: \"old\"}", "- {é: ü, source: \"./new\"}"),
        ("- source: &a old", "- source: &a ./new"),
        ("- {kept: &a old, source: *a}", "- {kept: &a old, source: ./new}"),
        ("- source: >-\n    old\n  id: a\n", "- source: >-\n    ./new\n  id: a\n"),
    ] {
        assert_eq!(set(before, "/0/source", "./new").as_deref(), Some(after));
    }
}

#[test]
fn a_key_is_added_in_the_style_of_its_mapping() {
    for (before, after) in [
        (
            "- s: # note\n\n  # about a\n      a: 1\n",
            "- s: # note\n      k: v\n\n  # about a\n      a: 1\n",
        ),
        ("- s: &x\n    a: 1\n", "- s: &x\n    k: v\n    a: 1\n"),
        ("- s:\n  b: 1\n", "- s:\n    k: v\n  b: 1\n"),
        ("- s: ~ # none\n", "- s: {k: v} # none\n"),
        ("- s: {}", "- s: {k: v}"),
        ("- s: &x {a: 1}", "- s: &x {k: v, a: 1}"),
        ("- s: {\n    a: 1}", "- s: {k: v,\n    a: 1}"),
        ("- {o: &x {a: 1}, s: *x}", "- {o: &x {a: 1}, s: {<<: *x, k: v}}"),
        (
            "- id: a\n  source: b # c\n  use: []",
            "- id: a\n  source: b # c\n  s:\n    k: v\n  use: []",
        ),
        ("- {id: a, source: 'b'}", "- {id: a, source: 'b', s: {k: v}}"),
        ("\u{feff}- id: é\r\n  s:\r\n    a: 1", "\u{feff}- id: é\r\n  s:\r\n    k: v\r\n    a: 1"),
        ("- a: 1\r\n  id: a", "- a: 1\r\n  id: a\r\n  s:\r\n    k: v"),
        ("- id: a\r", "- id: a\r  s:\r    k: v\r"),
    ] {
        assert_eq!(set(before, "/0/s/k", "v").as_deref(), Some(after));
    }
    assert_eq!(set("a:\n  b: 1\n", "/s/k", "v").unwrap(), "a:\n  b: 1\ns:\n  k: v\n");
    assert_eq!(set(r#"{"s": {"a": 1}}"#, "/s/k", "v").unwrap(), r#"{"s": {"k": "v", "a": 1}}"#);
}

#[test]
fn a_value_stays_text() {
    for value in ["no", "1.10", "a: b, c", "git::file:///a b", "#", "*a", "a\nb"] {
        let quoted = serde_json::Value::from(value);
        assert_eq!(set("k: old", "/k", value), Some(format!("k: {quoted}")));
    }
}

#[test]
fn an_edit_that_would_show_up_elsewhere_is_not_made() {
    assert_eq!(set("- s: &x {a: 1}\n- s: *x", "/0/s/k", "v"), None);
    let merged = "- &m {id: a, source: old}\n- <<: *m\n  id: b\n";
    assert_eq!(set(merged, "/1/source", "new").unwrap(), format!("{merged}  source: new\n"));
}

#[test]
fn a_key_at_the_top_is_removed_alone() {
    for (before, after) in [
        ("a: 1\r\nk: v # why\r\nb: 2\r\n", "a: 1\r\nb: 2\r\n"),
        ("a: 1\nk: 'v'", "a: 1\n"),
        ("{k: v, a: 1}", "{ a: 1}"),
        ("{a: 1, k: v}", "{a: 1}"),
        ("k: &x v\na: *x\n", "k: &x v\na: *x\n"),
    ] {
        let mut file = YamlFile::new(before.as_bytes()).unwrap();
        assert_eq!((file.remove("k"), file.text()), (before != after, after));
    }
}

#[test]
fn utf_16_stays_utf_16() {
    let encoded = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let mut file = YamlFile::new(&encoded("\u{feff}k: é\r\n")).unwrap();
    assert!(file.set("/k", &"new".into(), &[]));
    assert_eq!(file.bytes(), encoded("\u{feff}k: new\r\n"));
}

#[test]
fn many_values_at_once_give_the_file_that_one_at_a_time_would() {
    let items = [
        "- id: a\r\n  source: old\r\n  s:\r\n    é: 1\r\n",
        "- {id: b, source: 'old'}\r\n",
        "- id: c\r\n  source: new\r\n  s: ~\r\n",
        "- {source: *old, s: *shared}\r\n",
        "- <<: *whole\r\n  id: e\r\n",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let count = random.usize(..8);
        let rest = String::from_iter((0..count).map(|_| items[random.usize(..items.len())]));
        let text = format!("\u{feff}- &whole {{source: &old old, s: &shared {{a: 1}}}}\r\n{rest}");
        let mut at_once = YamlFile::new(text.as_bytes()).unwrap();
        let mut in_turn = at_once.clone();
        let sources = Vec::from_iter((0..=count).map(|number| format!("/{number}/source")));
        let keys = Vec::from_iter((0..=count).rev().map(|number| format!("/{number}/s/k")));
        let new = "new".into();
        for (pointers, may_follow) in [(&sources, &sources[..]), (&keys, &[])] {
            let values = Vec::from_iter(pointers.iter().map(|pointer| (pointer.as_str(), &new)));
            let results =
                Vec::from_iter(pointers.iter().map(|it| in_turn.set(it, &new, may_follow)));
            assert_eq!(at_once.set_all(&values, may_follow), results, "{text}");
            assert_eq!(at_once.text(), in_turn.text());
        }
    }
}
