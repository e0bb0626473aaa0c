//! Machines that the second release has booted, baked and updated.

use bootpack_tests::{Author, Finished, Machine, tools};

use crate::Site;

/// Scripts and handlers note their names in `/ran`.
const SPEC: &str = r#"
project_id: demo
deployment_name: hpc
gcs_bucket_path: gs://site
prune_removed: true
compile_playbooks: true
install_ansible: false
set_ofi_cloud_rdma_tunables: true
runners:
- {type: shell, destination: image.sh, stage: image, content: "echo image >>/ran"}
- {type: data, destination: /srv/theirs, content: VERSION}
- {type: data, destination: /srv/tree, source: tree}
- {type: data, destination: /srv/tree/text, content: seed, run: once}
- {type: shell, destination: watcher.sh, run: once, watch: /srv/theirs, content: "echo watcher >>/ran"}
- type: ansible-local
  destination: site.yml
  content: |
    - hosts: localhost
      tasks:
      - {name: one, lineinfile: {path: /srv/lines, line: one}, notify: reload}
      - {name: two, lineinfile: {path: /srv/lines, line: two}}
      handlers:
      - {name: reload, shell: "echo handler >>/ran"}
"#;
const WORLD: &str =
    "find /srv /etc/profile.d/set_ofi* -printf '%p %y %m %u\n' | sort; grep -r . /srv | sort";

fn machine(site: &Site) -> Machine {
    let machine = site.machine();
    machine
        .sh("cd /srv; echo theirs | tee theirs >lines; chown 4000 theirs; chmod 600 theirs")
        .success();
    machine
}

fn ran(machine: &Machine) -> String {
    machine.sh("touch /ran; xargs </ran; rm /ran").success().stdout.trim().to_owned()
}

#[test]
fn a_machine_that_it_booted_and_updated_carries_on_and_gets_its_originals_back() {
    let Some(site) = Site::of(tools::SECOND_RELEASE) else { return };
    let [first, second] = ["1", "2"].map(|version| SPEC.replace("VERSION", &format!("v{version}")));
    for is_booted in [false, true] {
        let mut machine = machine(&site);
        let original = machine.sh(WORLD).stdout;
        machine.write("/second.sh", site.old.publish(&second, &[]));
        machine.boot(&site.old.publish(&first, &[])).success();
        machine.sh("bootpack-vm update --stub /second.sh").success();
        assert_eq!(ran(&machine), "image watcher handler watcher");
        let applied = machine.sh(WORLD).stdout;

        machine.write("/new.sh", site.new.publish(&second, &[]));
        if is_booted {
            machine.reboot();
        }
        machine
            .sh(if is_booted { "bash /new.sh" } else { "bootpack-vm update --stub /new.sh" })
            .success();
        machine.sh("bootpack-vm drift").success();
        assert_eq!((ran(&machine), machine.sh(WORLD).stdout), (String::new(), applied));

        let empty = &SPEC[..SPEC.find("set_ofi").unwrap()];
        machine.write("/empty.sh", site.new.publish(empty, &[]));
        machine.sh("bootpack-vm update --stub /empty.sh").success();
        assert_eq!(machine.sh(WORLD).stdout, original);
    }
}

#[test]
fn the_first_update_spares_a_finished_once_file_and_can_be_rolled_back() {
    let Some(site) = Site::of(tools::SECOND_RELEASE) else { return };
    let machine = machine(&site);
    let spec = SPEC.replace("prune_removed: true\n", "");
    machine.boot(&site.old.publish(&spec, &[])).success();
    machine.write("/srv/tree/text", "a year of data");
    let before = machine.sh(WORLD).stdout;
    machine.write(
        "/reseed.sh",
        site.new.publish(&spec.replace("content: seed", "content: other"), &[]),
    );
    machine.sh("bootpack-vm update --stub /reseed.sh && bootpack-vm rollback").success();
    assert_eq!(machine.sh(WORLD).stdout, before);
    site.new.write("tree/added", "added");
    machine.write("/new.sh", site.new.publish(&spec.replace("VERSION", "new"), &[]));
    machine.sh("bootpack-vm update --stub /new.sh && bootpack-vm drift").success();
    assert_eq!(
        machine.read("/srv/tree/text") + &machine.read("/srv/tree/added"),
        "a year of dataadded"
    );
    machine.sh("bootpack-vm rollback && bootpack-vm drift").success();
    assert_eq!(machine.sh(WORLD).stdout, before);
}

#[test]
fn an_image_that_it_baked_boots_todays_bundle_with_no_step_baked_again() {
    let Some(site) = Site::of(tools::SECOND_RELEASE) else { return };
    let mut machine = machine(&site);
    machine.boot(&site.old.publish(SPEC, &["--stage", "image"])).success();
    assert_eq!(ran(&machine), "image watcher handler");
    let baked = machine.sh(WORLD).stdout;
    site.cloud.vm().edit(|vm| vm.id += 1);
    machine.reboot();
    machine.boot(&site.new.publish(SPEC, &[])).success();
    assert_eq!((ran(&machine), machine.sh(WORLD).stdout), (String::new(), baked));
}

#[test]
fn trees_keep_their_fingerprints_although_they_are_compressed_otherwise() {
    let Some(site) = Site::of(tools::SECOND_RELEASE) else { return };
    let spec = r#"
gcs_bucket_path: gs://site
compile_playbooks: true
runners:
- {type: data, destination: /opt/folder, source: tree}
- {type: data, destination: /opt/archive, source: tree.tar, unpack: true}
- {type: data, destination: /opt/tree.tar, source: tree.tar}
- type: ansible-local
  destination: site.yml
  content: "[{hosts: all, tasks: [{unarchive: {src: /opt/tree.tar, dest: /srv}}]}]"
"#;
    let make = "for n in {1..120}; do seq $n 3000 >tree/$n; done; truncate -s 5M tree/large
        tar cf tree.tar --sort=name --mtime=@0 tree";
    let fingerprints = |author: &Author, command: [&str; 3]| {
        let steps = author.run(&command).success().json()["steps"].take();
        let steps = steps.as_array().unwrap().iter();
        Vec::from_iter(steps.map(|step| format!("{} {}", step["id"], step["fingerprint"])))
    };
    let [old, new] = [&site.old, &site.new].map(|author| {
        Finished::of(author.program("bash").args(["-ec", make])).success();
        author.write("spec.yaml", spec);
        fingerprints(author, ["plan", "spec.yaml", "--json"])
    });

    assert!(old.iter().any(|step| step.contains("#unarchive")), "{old:?}");
    assert_eq!(new, old);
    assert_eq!(fingerprints(&site.new, ["inspect", "spec.yaml", "--json"]), old);
}
