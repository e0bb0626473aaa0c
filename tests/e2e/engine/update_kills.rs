//! An update or a rollback that is killed outright, at each of its writes in turn.

use bootpack_bundle::Digest;
use bootpack_bundle::report::{State, Status};
use bootpack_tests::{Finished, Machine, author, tools};
use serde_json::{Value, json};

use crate::site::*;

/// The files under /srv/k once each version has been applied in full.
const FILES: [&str; 2] = [
    "conf:a\nonce:a\nonly-a:a\nreplaced:a\nscript:a\nseen:a\ntree/over:fixed\n",
    "conf:b\nonce:b\nonly-b:b\nreplaced:theirs\nscript:b\nseen:b\ntree/over:fixed\n",
];
const UPDATE: &str = "bootpack-vm update --stub /srv/b";
const ROLLBACK: &str = "bootpack-vm rollback";

fn runners(name: &str) -> Vec<Value> {
    let mut runners = vec![
        data("/srv/k/conf", name),
        with(once(shell("watcher", "cp /srv/k/conf /srv/k/seen")), json!({"watch": "/srv/k/conf"})),
        shell("script", &format!("echo {name} >/srv/k/script")),
        once(shell("once", &format!("echo {name} >/srv/k/once"))),
        json!({"type": "data", "destination": "/srv/k/tree", "source": name}),
        data("/srv/k/tree/over", "fixed"),
        data(&format!("/srv/k/only-{name}"), name),
    ];
    runners.extend((name == "a").then(|| once(data("/srv/k/replaced", name))));
    runners
}

/// Runs `prepare`, then kills `command` at each write. `finishers` are the commands to try from
/// there, each with the version that it must end on.
fn kill_at_each_write(prepare: &str, command: &str, finishers: &[(&str, usize)]) {
    let Some(_) = tools::find("strace") else { return };
    let (author, machine) = (author!(), Machine::offline());
    let digests = ["a", "b"].map(|name| {
        author.write(&format!("{name}/over"), name);
        let spec = json!({"prune_removed": true, "runners": runners(name)});
        let stub = author.publish_to_folder(&spec.to_string());
        machine.write(&format!("/srv/{name}"), &stub);
        stub.lines()
            .find_map(|line| line.strip_prefix("manifest=")?.parse::<Digest>().ok())
            .unwrap()
    });
    machine.write("/srv/k/replaced", "theirs");
    machine.write("/srv/round", include_str!("update-kill-round.sh"));
    machine.sh(prepare).success();

    for (call, at_least) in [("write", 30), ("renameat", 3), ("unlinkat", 1)] {
        for number in 1.. {
            let mut round = machine.command("bash");
            round.args(["/srv/round", call, &number.to_string(), command]);
            let round = Finished::of(round.args(finishers.iter().map(|it| it.0)));
            if round.code == Some(3) {
                assert!(number > at_least, "only {number} calls of {call}");
                break;
            }
            let context = format!("killed at {call} {number}: {round}");
            let sections: Vec<_> = round.stdout.split_terminator("--\n").collect();
            // The version that `status` says has succeeded, which must then be there in full.
            let claimed = |section: &[&str]| {
                let status: Status = serde_json::from_str(section[0]).unwrap();
                assert_ne!(status.state, State::Running, "{context}");
                let version = digests.iter().position(|it| *it == status.runs[0].digest);
                let version = version.filter(|_| status.state == State::Succeeded);
                assert!(version.is_none_or(|it| FILES[it] == section[1]), "{context}");
                version
            };
            let claims: Vec<_> = sections.chunks(2).map(claimed).collect();
            assert_eq!(claims.len(), finishers.len() + 1, "{context}");
            for (&(finisher, version), claim) in finishers.iter().zip(&claims[1..]) {
                // After a rollback that was complete, a second one rightly goes the other way.
                let may_turn =
                    command == finisher && command == ROLLBACK && claims[0] == Some(version);
                assert!(
                    *claim == Some(version) || may_turn && claim.is_some(),
                    "{finisher}, {context}"
                );
            }
        }
    }
}

#[test]
fn a_killed_update_is_completed_by_an_update_a_rollback_or_a_boot() {
    let finishers = [(UPDATE, 1), (ROLLBACK, 0), ("bash /srv/a", 0), ("bash /srv/b", 1)];
    kill_at_each_write("bash /srv/a", UPDATE, &finishers);
}

#[test]
fn a_killed_rollback_goes_on_the_same_way_or_is_turned_round_by_an_update() {
    kill_at_each_write(
        &format!("bash /srv/a && {UPDATE}"),
        ROLLBACK,
        &[(ROLLBACK, 0), (UPDATE, 1)],
    );
}
