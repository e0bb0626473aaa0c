//! Compiled playbooks, stub included, beside an `ansible-playbook` that is installed already.

use std::cell::RefCell;

use bootpack_bundle::Interpreter;
use bootpack_tests::ansible::guest;
use bootpack_tests::rig::{Container, Guest, Rig};
use bootpack_tests::{Mirror, author, tools};
use serde_json::{Value, json};

use crate::lab::{FORGET_BOOTPACK, Lab, Samples, header, in_turns, row};

const FILES: &str = include_str!("playbooks/files.yml");
const PACKAGES: &str = include_str!("playbooks/packages.yml");
const ROUNDS: usize = 5;
/// Each job's last command, which runs only if the playbook has succeeded.
const PROOF: &str = "the playbook has run";

pub fn run() {
    header(&["Playbook", "Boot", "bootpack", "`ansible-playbook`", "Its time ÷ bootpack's"]);
    files_and_edits();
    packages_and_services();
}

fn spec(playbook: &str) -> Value {
    let runner = json!({"type": "ansible-local", "destination": "site.yml", "content": playbook});
    json!({"compile_playbooks": true, "install_ansible": false, "runners": [runner]})
}

fn ansible_job() -> String {
    format!("LC_ALL=C.UTF-8 {} /opt/site.yml </dev/null", Interpreter::ANSIBLE_COMMAND.join(" "))
}

fn report(playbook: &str, boot: &str, [ours, theirs]: [Samples; 2]) {
    row(&[playbook, boot, &ours.time(), &theirs.time(), &theirs.over(&ours)]);
}

fn files_and_edits() {
    let lab = Lab::new();
    let program = tools::find("ansible-playbook").expect("setup.sh installs Ansible");
    let job =
        format!("PATH={:?}:$PATH {} && echo {PROOF}", program.parent().unwrap(), ansible_job());
    let fresh = "rm -rf /opt/site; mkdir -p /opt/site/etc; echo updates=on >/opt/site/etc/defaults";
    let mut ours = lab.bootpack(&spec(FILES), &format!("{FORGET_BOOTPACK}; {fresh}"));
    let mut theirs = lab.contender(&job, fresh);
    theirs.machine.write("/opt/site.yml", FILES);
    for boot in ["Cold", "Second"] {
        let times =
            in_turns(ROUNDS, [&|| ours.sample("all is in place"), &|| theirs.sample(PROOF)]);
        report("Files and edits", boot, times);
        (ours.reset, theirs.reset) = ("rm -rf /run/bootpack".to_owned(), String::new());
    }
    let files = "cd /opt/site; find . -printf '%p %m %l\\n' | sort; cat bin/* etc/* units/*";
    assert_eq!(ours.machine.sh(files).success().stdout, theirs.machine.sh(files).success().stdout);
}

fn packages_and_services() {
    let rig = Rig::enter().expect("setup.sh builds the guest");
    let (mirror, author) = (Mirror::start(&rig).expect("setup.sh builds the mirror"), author!());
    let stub = author.publish_to_folder(&spec(PACKAGES).to_string());
    let [ours, theirs] = [stub, ansible_job()].map(|job| {
        let guest = Container::new(&rig);
        guest.share(author.home());
        guest::list_main_suite(&guest).expect("setup.sh builds the packages");
        guest::install_ansible(&guest, bootpack_tests::ansible::Release::Usual)
            .expect("setup.sh installs Ansible");
        guest.write("/opt/site.yml", PACKAGES);
        guest.write("/opt/job", job);
        RefCell::new(guest)
    });
    let boot = |guest: &RefCell<Container>| {
        let mut guest = guest.borrow_mut();
        guest.boot();
        let output =
            guest.sh("sync; from=$EPOCHREALTIME; bash /opt/job; echo $from $EPOCHREALTIME");
        assert!(output.contains("all is in place"), "{output}");
        guest.sh("systemctl is-active t-service-c");
        guest.shut_down();
        let (from, to) = output.lines().last().unwrap().split_once(' ').unwrap();
        to.parse::<f64>().unwrap() - from.parse::<f64>().unwrap()
    };
    report(
        "Packages and services",
        "Cold",
        [&ours, &theirs].map(|guest| Samples(vec![boot(guest)])),
    );
    let without_requests = || {
        let (before, seconds) = (mirror.requests().len(), boot(&ours));
        assert_eq!(mirror.requests().get(before..).unwrap_or_default(), [""; 0]);
        seconds
    };
    report(
        "Packages and services",
        "Second",
        in_turns(ROUNDS, [&without_requests, &|| boot(&theirs)]),
    );
}
