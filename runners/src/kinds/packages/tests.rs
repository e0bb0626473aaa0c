use serde_json::{Value, json};

use super::*;
use crate::testing::{TestMachine, parse};
use crate::{Applied, Check};

const STATUS: &str = "/var/lib/dpkg/status";
const INSTALLED: &str = "Package: tool\nStatus: install ok installed\n";
const UNPACKED: &str = "Package: tool\nStatus: install ok unpacked\n";

fn machine(status: &str) -> TestMachine {
    let machine = TestMachine::new();
    machine.write(STATUS, status);
    machine.program("dpkg", "");
    machine.program(
        "apt-get",
        &format!("[[ $3 != install ]] || echo '{INSTALLED}' >\"$ROOT{STATUS}\""),
    );
    machine
}

fn packages(mut more: Value) -> Packages {
    more["sets"] = json!([{"os_family": "debian", "names": ["tool"]}]);
    parse(more)
}

#[test]
fn apt_runs_only_when_something_is_missing() {
    let table = [
        ("", json!({}), Some(Applied::Changed)),
        (UNPACKED, json!({}), Some(Applied::Changed)),
        (INSTALLED, json!({}), None),
        ("", json!({"unless": {"program": "apt-get"}}), None),
        ("", json!({"then_reboot": true}), Some(Applied::Changed)),
        (INSTALLED, json!({"then_reboot": true}), None),
    ];
    for (status, more, expected) in table {
        let machine = machine(status);
        let packages = packages(more);
        assert_eq!(machine.check(&packages).unwrap() == Check::InPlace, expected.is_none());
        assert_eq!(machine.commands(), [""; 0]);
        if let Some(expected) = expected {
            assert_eq!(machine.apply(&packages).unwrap(), expected);
            assert_eq!(machine.check(&packages).unwrap(), Check::InPlace);
            assert_eq!(machine.debts.borrow().len(), usize::from(packages.then_reboot));
            assert_eq!(machine.read(STATUS).trim(), INSTALLED.trim());
        }
    }
}

#[test]
fn a_refusal_an_unknown_system_and_an_install_of_nothing_are_errors() {
    let refusing =
        packages(json!({"refuse": [{"when": {"program": "dpkg"}, "because": "no way"}]}));
    let idle = machine("");
    idle.program("apt-get", "true");
    let table = [
        (machine(""), refusing, "no way"),
        (TestMachine::with("ID=sles", &[]), packages(json!({})), "no packages are known for sles"),
        (idle, packages(json!({})), "succeeded without installing tool"),
    ];
    for (machine, packages, expected) in table {
        let error = format!("{:#}", machine.apply(&packages).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_installation_that_was_cut_off_is_finished_whatever_unless_says() {
    let machine = machine(UNPACKED);
    let packages = packages(json!({"unless": {"program": "apt-get"}}));
    disk::write_bytes(&unfinished_mark(&machine.step()), b"", &Default::default()).unwrap();
    assert!(matches!(machine.check(&packages).unwrap(), Check::Differs(_)));
    assert_eq!(machine.apply(&packages).unwrap(), Applied::Changed);
    assert_eq!(machine.check(&packages).unwrap(), Check::InPlace);
}

#[test]
fn our_entry_yields_to_anothers_even_when_everything_is_installed() {
    let machine = machine(INSTALLED);
    let packages = packages(json!({}));
    let ours = "/etc/apt/sources.list.d/tool.list";
    machine.write(ours, sources::apt::our_line("/ours.asc", "https://v", "a", "main"));
    assert_eq!(machine.check(&packages).unwrap(), Check::InPlace);
    machine.write("/etc/apt/sources.list", "deb https://v a main");
    assert!(matches!(machine.check(&packages).unwrap(), Check::Differs(_)));
    assert_eq!(machine.apply(&packages).unwrap(), Applied::Changed);
    assert_eq!((machine.path(ours).exists(), machine.commands()), (false, vec![]));
}

#[test]
fn a_repository_gets_the_vendors_file_names_unless_they_are_taken() {
    let key = include_str!("../../system/packages/fixtures/first.asc");
    let other_key = include_str!("../../system/packages/fixtures/second.asc");
    let (list, keyring) = ("/etc/apt/sources.list.d/tool.list", "/etc/apt/keyrings/tool.asc");
    let (own_list, own_keyring) =
        ("/etc/apt/sources.list.d/bootpack-tool.list", "/etc/apt/keyrings/bootpack-tool.asc");
    let earlier_mirror = sources::apt::our_line(keyring, "https://old", "a", "main");
    for ((path, text), expected_list, expected_keyring) in [
        ((keyring, key), list, keyring),
        ((keyring, other_key), list, own_keyring),
        ((list, &earlier_mirror), list, keyring),
        ((list, "deb https://elsewhere a main\n"), own_list, keyring),
    ] {
        let machine = machine("");
        machine.write(path, text);
        machine.downloads.borrow_mut().insert("https://v/key".to_owned(), key.into());
        let repository = json!({"apt": {
            "name": "tool", "url": "https://v", "suite": "{codename}", "component": "main",
            "key": {"url": "https://v/key"},
        }});
        let set = json!({"os_family": "debian", "names": ["tool"], "repositories": [repository]});
        machine.apply(&parse::<Packages>(json!({"sets": [set]}))).unwrap();
        let line = sources::apt::our_line(expected_keyring, "https://v", "bookworm", "main");
        assert_eq!(
            (machine.read(expected_list), machine.read(expected_keyring)),
            (line, key.into())
        );
        assert!(path == expected_list || machine.read(path) == text, "{path} was changed");
    }
}
