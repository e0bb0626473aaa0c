//! Seeded random texts and edits. `BOOTPACK_SEED` chooses other ones.

use bootpack_tests::ansible::Release;
use bootpack_tests::{Author, Finished, ansible, author};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::comparison::Comparison;

const WORDS: [&str; 14] =
    ["a", "b", "ab", "A", "key", "=", " ", "\t", "#", "12", "é", "_", ".", "\u{a0}"];
const MARKERS: [&str; 4] =
    ["# BEGIN ANSIBLE MANAGED BLOCK", "# END ANSIBLE MANAGED BLOCK", "<BEGIN>", "<END>"];
const ENDINGS: [&[u8]; 10] =
    [b"\n", b"\n", b"\n", b"\n", b"\n", b"\n", b"\n\n", b"\r\n", b"\r", b"\xff\n"];
const ATOMS: [&str; 22] = [
    "a", "b", "key", "=", " ", "#", "é", ".", ".", r"\.", r"\s", r"\S", r"\d", r"\w", r"\W", r"\n",
    "[ab]", "[^a]", "[a-k1]", r"[^\s=]", "[]#-]", r"\x41",
];

struct Case {
    text: Vec<u8>,
    task: Value,
}

impl Case {
    /// The newest release edits text where the usual one edits bytes, so it counts only for these.
    fn is_plain(&self) -> bool {
        let task = self.task.to_string();
        self.text.is_ascii()
            && !self.text.contains(&b'\r')
            && task.is_ascii()
            && !task.contains(r"\r")
    }
}

struct Dice(Rng);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.0.usize(..count) == 0
    }

    fn words(&mut self) -> String {
        (0..self.0.usize(..4)).map(|_| self.pick(&WORDS)).collect()
    }

    fn pattern(&mut self) -> String {
        let flags = self.pick(&["", "", "", "", "", "(?i)", "(?m)", "(?s)"]);
        let start = self.pick(&["", "", "^", "^", r"\A", r"\b"]);
        format!("{flags}{start}{}{}", self.sequence(2), self.pick(&["", "", "", "$", r"\Z", r"\b"]))
    }

    fn sequence(&mut self, depth: u32) -> String {
        let part = |_| {
            let atom = match self.0.usize(..if depth == 0 { 1 } else { 7 }) {
                4 | 5 => format!("({})", self.sequence(depth - 1)),
                6 => format!("(?:{}|{})", self.sequence(depth - 1), self.sequence(depth - 1)),
                _ => self.pick(&ATOMS).to_owned(),
            };
            atom + self.pick(&["", "", "", "", "", "*", "+", "?", "*?", "+?", "{2}", "{,2}"])
        };
        (0..[1, 1, 2][depth as usize]).map(part).collect()
    }

    fn replacement(&mut self) -> String {
        self.words() + self.pick(&["", "", r"\1", r"\g<0>", r"\g<1>0", r"\n", r"\\", r"\."])
    }

    fn case(&mut self, number: usize) -> Case {
        let module = ["lineinfile", "blockinfile", "replace"][number % 3];
        let line = self.words();
        let mut text = Vec::new();
        for _ in 0..self.0.usize(..8) {
            match self.0.usize(..6) {
                0 => text.extend(line.bytes()),
                1 | 2 if module == "blockinfile" => text.extend(self.pick(&MARKERS).bytes()),
                _ => text.extend(self.words().bytes()),
            }
            text.extend(self.pick(&ENDINGS));
        }
        text.pop_if(|_| self.one_in(4));
        let mut given = json!({"path": format!("/t/{number}")});
        if module == "replace" {
            // `\b` would leave it to Ansible.
            (given["regexp"], given["replace"]) =
                (self.pattern().replace(r"\b", "").into(), self.replacement().into());
            for name in ["after", "before"] {
                if self.one_in(4) {
                    given[name] = self.sequence(1).into();
                }
            }
            return Case { text, task: json!({module: given}) };
        }
        let place = self.pick(&["insertafter", "insertbefore"]);
        match self.0.usize(..5) {
            0 => given[place] = self.pick(&["BOF", "EOF"]).into(),
            1 | 2 => given[place] = self.pattern().into(),
            _ => {}
        }
        given["state"] = if self.one_in(5) { "absent" } else { "present" }.into();
        if module == "lineinfile" {
            (given["line"], given["firstmatch"]) = (line.into(), self.one_in(3).into());
            match self.0.usize(..5) {
                0 => given["search_string"] = self.words().into(),
                1 | 2 => given["regexp"] = self.pattern().into(),
                3 => {
                    (given["regexp"], given["backrefs"]) = (self.pattern().into(), true.into());
                    given["line"] = self.replacement().into();
                }
                _ => {}
            }
        } else {
            given["block"] = (line + self.pick(&["", "\n", "\nb", "\r\nb\n"])).into();
            if self.one_in(2) {
                given["marker"] = self.pick(&["<{mark}>", "<{mark}>", "<END>"]).into();
                given[self.pick(&["marker_begin", "marker_end"])] =
                    self.pick(&["BEGIN", "END"]).into();
            }
        }
        Case { text, task: json!({module: given}) }
    }
}

fn playbook<'a>(cases: impl IntoIterator<Item = &'a Case>) -> String {
    let tasks: String = cases.into_iter().map(|case| format!("  - {}\n", case.task)).collect();
    format!("- hosts: all\n  gather_facts: false\n  ignore_errors: true\n  tasks:\n{tasks}")
}

/// Those of `count` cases that compile, and machines that have their files.
fn prepare(count: usize, default_seed: u64) -> Option<(Vec<Case>, Comparison)> {
    let seed = std::env::var("BOOTPACK_SEED").map_or(default_seed, |it| it.parse().unwrap());
    let mut dice = Dice(Rng::with_seed(seed));
    let cases = compilable((0..count).map(|number| dice.case(number)).collect(), &author!());
    assert!(cases.len() > count * 2 / 3, "only {} cases compile", cases.len());
    let comparison = Comparison::new(&playbook(&cases))?;
    for case in &cases {
        comparison.author.write(path(case).trim_start_matches('/'), &case.text);
    }
    comparison.on_all(&format!("cp -r {} /", comparison.author.path("t").display()));
    Some((cases, comparison))
}

fn compilable(cases: Vec<Case>, author: &Author) -> Vec<Case> {
    let runner = |(number, case)| json!({"type": "ansible-local", "destination": format!("{number}.yml"), "content": playbook([case])});
    let runners: Vec<_> = cases.iter().enumerate().map(runner).collect();
    author.write("spec.json", json!({"compile_playbooks": true, "runners": runners}).to_string());
    let plan = author.run(&["plan", "spec.json", "--json"]).success().json();
    let verdicts = plan["playbooks"].as_array().unwrap().iter().map(|it| it["compiled"] == true);
    cases
        .into_iter()
        .zip(verdicts)
        .filter_map(|(case, compiles)| compiles.then_some(case))
        .collect()
}

fn path(case: &Case) -> &str {
    case.task.as_object().unwrap().values().next().unwrap()["path"].as_str().unwrap()
}

#[test]
fn random_edits_agree_with_ansible_playbook() {
    let Some((_, mut comparison)) = prepare(18, 1) else { return };
    comparison.leave_out_newest();
    let [first, _] = comparison.run_twice();
    assert!(first.results.iter().filter(|it| it.ends_with("changed")).count() > 3);
}

#[test]
fn many_more_random_edits_agree_with_the_modules_themselves() {
    let count = std::env::var("BOOTPACK_CASES").map_or(240, |it| it.parse().unwrap());
    let Some((cases, comparison)) = prepare(count, 2) else { return };
    let tasks = Value::from_iter(cases.iter().map(|case| case.task.clone())).to_string();
    let spec = json!({"compile_playbooks": true, "runners": [comparison.runner]});
    let stub = comparison.author.publish_to_folder(&spec.to_string());
    for run in 1..=2 {
        comparison.compiled.boot(&stub).success();
        let our_results =
            ansible::compiled_results(&comparison.compiled.sh("bootpack-vm status --json").json());
        let read = |machine: &bootpack_tests::Machine| {
            let paths = Vec::from_iter(cases.iter().map(path)).join(" ");
            machine.sh(&format!("tail -vn +1 {paths} | cat -A")).success().stdout
        };
        let our_files = read(&comparison.compiled);
        let our_results = our_results.iter().map(|result| result.split_once(": ").unwrap().1);
        let ours = Vec::from_iter(our_results.zip(our_files.split("==> ").skip(1)));
        for (release, machine) in &comparison.with_ansible {
            let python = release.folder().unwrap().join("bin/python");
            let mut modules = machine.command(&python.to_string_lossy());
            modules.args(["-W", "ignore", "-c", include_str!("call_modules.py")]);
            let their_results =
                Finished::with_input(&mut modules, tasks.as_bytes()).success().stdout;
            let their_files = read(machine);
            let theirs =
                Vec::from_iter(their_results.lines().zip(their_files.split("==> ").skip(1)));
            assert_eq!((theirs.len(), ours.len()), (cases.len(), cases.len()));
            let differing = cases.iter().zip(theirs.iter().zip(&ours)).filter(|(_, (a, b))| a != b);
            let differing =
                differing.filter(|(case, _)| *release == Release::Usual || case.is_plain());
            let describe = |(case, (theirs, ours)): (&Case, _)| {
                format!(
                    "{}\n  on {}\n  Ansible  {theirs:?}\n  compiled {ours:?}\n",
                    case.task,
                    case.text.escape_ascii()
                )
            };
            let report: String = differing.map(describe).collect();
            assert!(report.is_empty(), "run {run} with {release:?} Ansible:\n{report}");
        }
        assert!(run == 2 || ours.iter().filter(|it| it.0 == "changed").count() > cases.len() / 3);
    }
}
