use super::*;
use crate::testing::TestMachine;
use crate::{Applied, Check};

const UNIT: &str = "x.service";
const SYSTEMCTL: &str = r#"
link=$ROOT/etc/systemd/system/multi-user.target.wants/x.service
case $1 in
enable) mkdir -p "${link%/*}" && ln -s ../x.service "$link" ;;
disable) rm "$link" ;;
is-enabled) [[ -L $link ]] && echo enabled || echo disabled ;;
start | restart) touch "$ROOT/run/active" ;;
show) for _ in "${@:4}"; do
  [[ -z $gap ]] || echo
  gap=1
  [[ -e $ROOT/run/active ]] && echo ActiveState=active || echo ActiveState=inactive
done ;;
esac"#;

fn machine() -> TestMachine {
    let mut machine = TestMachine::new();
    machine.id = "option";
    machine.program("systemctl", SYSTEMCTL);
    machine.write("/run/systemd/system/.keep", "");
    machine.write(
        "/etc/systemd/system/x.service",
        b"# caf\xe9\n[Install]\nWantedBy=multi-user.target\n",
    );
    machine
}

/// The verbs of the calls of systemctl that change something.
fn verbs(machine: &TestMachine) -> String {
    let commands = machine.commands();
    let verbs = commands.iter().filter_map(|command| command.split(' ').nth(1));
    verbs
        .filter(|verb| !["show", "reset-failed", "is-enabled"].contains(verb))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_unit_is_enabled_started_and_restarted_only_as_needed() {
    // Whether to start it, the calls at first, and the calls after a change of its configuration.
    let table = [
        (true, "enable daemon-reload start", "restart start"),
        (false, "enable daemon-reload", ""),
    ];
    for (start, at_first, after_change) in table {
        let machine = machine();
        let units = Units { names: vec![UNIT.to_owned()], start };
        for expected in [at_first, after_change] {
            assert!(matches!(machine.check(&units).unwrap(), Check::Differs(_)));
            machine.apply(&units).unwrap();
            assert_eq!(machine.check(&units).unwrap(), Check::InPlace);
            assert_eq!(verbs(&machine), expected);
            machine.debts.borrow_mut().insert(Debt::Restart(UNIT.to_owned()));
        }
    }
}

#[test]
fn only_a_unit_that_we_enabled_is_disabled_and_none_is_stopped() {
    for (was_enabled, expected) in [(false, "disable"), (true, "")] {
        let machine = machine();
        if was_enabled {
            systemd::systemctl(&machine.step(), &["enable"], &[UNIT]).unwrap();
        }
        machine.apply(&Units { names: vec![UNIT.to_owned()], start: true }).unwrap();
        machine.commands();
        machine.undo_all();
        assert_eq!(verbs(&machine), expected);
    }
}

#[test]
fn without_systemd_the_step_is_skipped() {
    let machine = TestMachine::new();
    let units = Units { names: vec![UNIT.to_owned()], start: true };
    assert!(matches!(machine.check(&units).unwrap(), Check::AlwaysActs(_)));
    assert!(matches!(machine.apply(&units).unwrap(), Applied::Skipped(_)));
}
