//! The playbooks of the Toolkit's public blueprints, where a copy lies beside the checkout.

use bootpack_tests::{author, tools};
use serde_json::json;

#[test]
fn nine_in_ten_public_playbooks_compile_and_the_rest_are_left_as_they_were() {
    let Some(folder) = tools::shared("playbooks") else { return };
    let runner = |file: std::fs::DirEntry| json!({"type": "ansible-local", "destination": file.file_name().to_str(), "source": file.path()});
    let runners: Vec<_> = folder.read_dir().unwrap().map(Result::unwrap).map(runner).collect();
    let author = author!();
    let plan = |compile: bool| {
        let base = "ubuntu@22.04,ubuntu@24.04";
        let spec = json!({"compile_playbooks": compile, "base": base, "runners": runners});
        author.write("spec.json", spec.to_string());
        author.run(&["plan", "spec.json", "--json"]).success().json()
    };
    let (with, without) = (plan(true), plan(false));
    let verdicts = with["playbooks"].as_array().unwrap();
    let left: Vec<_> = verdicts.iter().filter(|verdict| verdict["compiled"] != true).collect();
    assert!(!runners.is_empty() && verdicts.len() == runners.len());
    assert!(left.len() * 10 <= runners.len(), "{left:#?}");
    for verdict in left {
        let id = format!("runner:{}", verdict["runner"].as_str().unwrap());
        for id in [&id, "ansible.install"] {
            let [now, before] = [&with, &without].map(|plan| {
                plan["steps"].as_array().unwrap().iter().find(|step| step["id"] == id).unwrap()
            });
            assert_eq!(now, before);
        }
    }
}
