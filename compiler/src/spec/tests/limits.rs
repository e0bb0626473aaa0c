//! Input past a limit is refused, and input that only looks large is not.

use super::{blueprint_with_content, described, has_no_problem, problems};
use crate::spec::limits;

#[track_caller]
fn is_over_limit(name: &str, text: &str, limit: &str) {
    let found: Vec<_> = problems(name, text).iter().map(described).collect();
    let [problem] = &found[..] else { panic!("{name}: {found:#?}") };
    assert!(problem.contains("[spec-over-limit]") && problem.contains(limit), "{problem}");
}

/// Each text ends in a syntax error, which a parser that read it all would report instead.
#[test]
fn a_long_list_is_refused_before_it_is_parsed_to_its_end() {
    let many = |item: &str| item.repeat(limits::VALUES + 10);
    for (name, text) in [
        ("a.yaml", format!("runners: [[{}@", many("a,"))),
        ("a.json", format!("[{}@", many("1,"))),
        ("a.tfvars", format!("runners = [{}@", many("1,"))),
        ("a.tfvars", format!("region = <<E\n{}${{@\nE\n", many("${1}"))),
    ] {
        is_over_limit(name, &text, "500000 values");
    }
    is_over_limit("a.yaml", &format!("base: {}", "a,".repeat(100_001)), "100000 items");
}

#[test]
fn words_that_each_fit_must_also_fit_together() {
    let spec = |key: &str, value: serde_json::Value| {
        let runner =
            serde_json::json!({"type": "shell", "destination": "a", "content": "", key: value});
        serde_json::json!({"runners": [runner]}).to_string()
    };
    let words = "a ".repeat(40_000);
    has_no_problem(&spec("args", words.as_str().into()));
    is_over_limit("a.json", &spec("args", format!("{words}$HOME").into()), "quoted for bash");
    is_over_limit("a.json", &spec("argv", vec!["a".repeat(100_000); 21].into()), "2 MiB");
}

#[test]
fn punctuation_within_text_is_not_counted() {
    let table = "1,".repeat(limits::VALUES + 10);
    has_no_problem(&format!("runners: [{{type: data, destination: /a, content: '{table}'}}]"));
    let tfvars = r#"runners = [{type = "data", destination = "/a", content = "\"$${TABLE"}]"#;
    has_no_problem(&tfvars.replace("TABLE", &table));
}

#[test]
fn nested_for_expressions_are_bounded_in_size_and_in_work() {
    let list = format!("[{}]", "1,".repeat(300));
    let nested = |body: &str| {
        let expression = format!("$(length([for a in {list} : [for b in {list} : {body}]]))");
        blueprint_with_content(&expression)
    };
    is_over_limit("a.yaml", &nested(&format!("[for c in {list} : 1]")), "500000 values");
    is_over_limit("a.yaml", &nested(&format!("{{{} = 1}}", "k".repeat(20_000))), "128 MiB");
    is_over_limit("a.yaml", &nested(&format!("{list}[0]")), "2000000 steps");
    has_no_problem(&nested("1"));
}
