//! Awkward destinations.

use std::os::unix::fs::MetadataExt;

use bootpack_bundle::report::Outcome;
use serde_json::json;

use crate::site::*;

const AS_USER: &str = "setpriv --reuid 4000 --regid 4000 --clear-groups";

#[test]
fn another_user_s_link_does_not_redirect_a_write() {
    let site = Site::new();
    site.machine.write("/etc/precious", "precious");
    site.machine
        .sh(&format!("{AS_USER} ln -s /etc/precious /tmp/file && {AS_USER} ln -s /etc /tmp/folder"))
        .success();
    site.boot(&[data("/tmp/file", "new")]).success();
    assert!(site.machine.metadata("/tmp/file").is_file());
    site.boot(&[data("/tmp/folder/precious", "new")])
        .failure()
        .says("/tmp/folder is a symbolic link of user 4000");
    site.author.write("tree/precious", "new");
    let tree = json!({"type": "data", "destination": "/tmp/folder", "source": "tree"});
    site.boot(&[tree]).failure().says("was not followed");
    assert_eq!(site.machine.read("/etc/precious"), "precious");
}

#[test]
fn links_to_folders_are_followed_when_root_s_or_to_their_owner_s_own() {
    let site = Site::new();
    let links = format!(
        "ln -s ../srv/new /tmp/root; install -do 4000 /srv/own; {AS_USER} ln -s /srv/own /tmp/own"
    );
    site.machine.sh(&links).success();
    site.boot(&[data("/tmp/root/a", "a"), data("/tmp/own/b", "b")]).success();
    assert_eq!(site.machine.sh("cat /srv/new/a /srv/own/b").stdout, "ab");
}

#[test]
fn a_planted_file_passes_on_neither_its_owner_nor_its_mode() {
    let site = Site::new();
    site.machine
        .sh(&format!("{AS_USER} sh -c 'printf true >/tmp/run.sh; chmod 777 /tmp/run.sh'"))
        .success();
    site.boot(&[shell("/tmp/run.sh", "true")]).success();
    assert_eq!(
        (site.machine.metadata("/tmp/run.sh").uid(), site.machine.mode("/tmp/run.sh")),
        (0, 0o744)
    );
}

#[test]
fn root_s_link_to_a_file_is_replaced_and_its_target_left_alone() {
    let site = Site::new();
    site.machine.sh("echo stub >/run/stub.conf; ln -s /run/stub.conf /etc/linked.conf").success();
    site.boot(&[data("/etc/linked.conf", "ours")]).success();
    assert_eq!(site.machine.sh("cat /run/stub.conf /etc/linked.conf").stdout, "stub\nours");
    assert_eq!(site.machine.mode("/etc/linked.conf"), 0o644);
}

#[test]
fn what_is_not_a_file_is_not_replaced() {
    let site = Site::new();
    site.machine
        .sh("mkdir /srv/folder; ln -s folder /srv/link; mkfifo /srv/pipe; touch /srv/file")
        .success();
    let cases = [
        ("folder", "is a folder"),
        ("link", "link to a folder"),
        ("pipe", "pipe or socket"),
        ("file/x", "not a folder"),
    ];
    let runners = cases.map(|(name, _)| {
        with(data(&format!("/srv/{name}"), "x"), json!({"on_failure": "continue"}))
    });
    site.boot(&runners).failure();
    for (step, (_, cause)) in site.status().runs[0].steps.iter().zip(cases) {
        assert!(step.detail.as_ref().unwrap().ends_with(cause), "{step:?}");
    }
    site.machine.sh("test -L /srv/link -a -p /srv/pipe").success();
}

#[test]
fn a_bind_mounted_file_is_written_in_place() {
    let site = Site::new();
    site.machine
        .sh("echo a longer text >/srv/real; touch /etc/bound; mount --bind /srv/real /etc/bound")
        .success();
    site.boot(&[data("/etc/bound", "short")]).success();
    assert_eq!(site.machine.sh("cat /srv/real; ls -A /etc | grep -F .bootpack").stdout, "short");
}

#[test]
fn a_replaced_file_keeps_owner_mode_and_attributes_and_an_equal_one_is_left() {
    let site = Site::new();
    let set = r#"echo old >/srv/kept; chown 4000:4001 /srv/kept; chmod 2750 /srv/kept
        python3 -c 'import os; os.setxattr("/srv/kept", "security.label", b"etc_t")'"#;
    site.machine.sh(set).success();
    let stub = site.publish(&[data("/srv/kept", "new")]);
    site.machine.boot(&stub).success();
    let get = r#"stat -c '%u:%g %a' /srv/kept; python3 -c 'import os; print(os.getxattr("/srv/kept", "security.label"))'"#;
    assert_eq!(site.machine.sh(get).stdout, "4000:4001 2750\nb'etc_t'\n");
    let inode = site.machine.metadata("/srv/kept").ino();
    site.machine.boot(&stub).success();
    assert_eq!(
        (site.outcomes(), site.machine.metadata("/srv/kept").ino()),
        (vec![Outcome::Unchanged], inode)
    );
}

#[test]
fn a_large_tree_arrives_whole_and_is_merged_once() {
    let site = Site::new();
    for number in 0..1500 {
        let folder = ["", "a/", "a/b/", "a-b/", "a/b/c d/"][number % 5];
        site.author.write(&format!("tree/{folder}{number}"), number.to_string());
    }
    site.author.write("tree/a/binary", noise(1000));
    site.machine.write("/srv/tree/a/theirs", "");
    let stub =
        site.publish(&[json!({"type": "data", "destination": "/srv/tree", "source": "tree"})]);
    site.machine.write("/srv/stub", &stub);
    site.machine.sh("ulimit -n 256; bash /srv/stub").success();
    let differences =
        site.machine.sh(&format!("diff -r {} /srv/tree", site.author.path("tree").display()));
    assert_eq!(
        differences.stdout,
        "Only in /srv/tree/a: theirs
"
    );
    site.machine.boot(&stub).success();
    assert_eq!(site.outcomes(), [Outcome::Unchanged]);
}

#[test]
fn an_unknown_owner_fails_before_anything_is_written() {
    let site = Site::new();
    site.boot(&[with(data("/srv/x", "x"), json!({"owner": "nosuchuser"}))])
        .failure()
        .says("no user \"nosuchuser\"");
    assert!(!site.machine.exists("/srv/x"));
}

#[test]
fn noexec_temporary_folders_do_not_matter() {
    let site = Site::new();
    let stub = site.publish(&[
        with(shell("/tmp/a.sh", "#!/bin/sh -e\necho a >>/var/trace"), json!({"mode": "0600"})),
        shell("/var/tmp/b.sh", "echo b >>/var/trace"),
        json!({"type": "shell", "destination": "/tmp/touch", "source": "/usr/bin/touch", "args": "/srv/touched"}),
        with(data("helper", "#!/bin/sh\necho helper >>/var/trace"), json!({"mode": "0755"})),
        shell("c.sh", "./helper"),
    ]);
    site.machine
        .sh("mount -t tmpfs -o noexec tmpfs /tmp && mount -t tmpfs -o noexec tmpfs /var/tmp")
        .success();
    site.machine.boot(&stub).success();
    assert_eq!(site.trace(), "a b helper");
    assert!(site.machine.exists("/srv/touched"));
}

#[test]
fn what_a_script_mounts_in_its_working_folder_is_not_emptied() {
    let site = Site::new();
    site.machine.write("/srv/share/thesis", "years of work");
    let stub = site.publish(&[
        data("note", ""),
        shell("mount.sh", "mkdir -p mnt && mount --bind /srv/share mnt"),
    ]);
    site.machine.boot(&stub).success().says("something is mounted in it");
    site.machine.boot(&stub).success();
    assert_eq!(site.machine.read("/srv/share/thesis"), "years of work");
}

#[test]
fn a_script_may_remove_its_working_folder() {
    let site = Site::new();
    site.boot(&[data("note", ""), shell("clean", r#"rm -rf "$PWD""#), shell("next", "touch here")])
        .success();
}

#[test]
fn new_folders_take_the_runner_s_owner_and_existing_ones_keep_theirs() {
    let site = Site::new();
    site.author.write("tree/home/new/file", "");
    site.machine
        .sh("install -dm 1777 /srv/shared; install -dm 700 -o 4001 /srv/shared/home")
        .success();
    let owned = |runner| with(runner, json!({"owner": "4000", "group": "4000"}));
    let tree = json!({"type": "data", "destination": "/srv/shared", "source": "tree"});
    site.boot(&[owned(tree), owned(data("/srv/a/b/file", ""))]).success();
    let found = site
        .machine
        .sh("cd /srv; stat -c '%u:%g %a' . shared shared/home shared/home/new a a/b")
        .stdout;
    assert_eq!(
        found,
        "0:0 755\n0:0 1777\n4001:0 700\n4000:4000 755\n4000:4000 755\n4000:4000 755\n"
    );
}

#[test]
fn a_replaced_file_gives_nobody_more_than_before() {
    let site = Site::new();
    site.author.write("tree/key", "new");
    let prepare =
        "cd /srv; mkdir tree; install -m 600 /dev/null tree/key; install -m 600 /dev/null real
        ln -s real link; install -m 4755 -o 4000 /dev/null tool";
    site.machine.sh(prepare).success();
    let tree = json!({"type": "data", "destination": "/srv/tree", "source": "tree"});
    site.boot(&[
        tree,
        data("/srv/link", "new"),
        with(data("/srv/tool", "new"), json!({"owner": "root"})),
    ])
    .success();
    assert_eq!(site.machine.sh("cd /srv; stat -c %a tree/key link tool").stdout, "600\n600\n755\n");
}

#[test]
fn a_link_of_ours_that_becomes_a_folder_is_not_written_through() {
    // The first release kept no record of what a tree made.
    for forget in ["true", "rm -rf /var/lib/bootpack/trees"] {
        let site = Site::new();
        site.author.write("one/stable/file", "stable");
        std::os::unix::fs::symlink("stable", site.author.path("one/testing")).unwrap();
        site.author.write("two/testing/file", "testing");
        for source in ["one", "two"] {
            site.boot(&[json!({"type": "data", "destination": "/srv/app", "source": source})])
                .success();
            site.machine.sh(forget).success();
        }
        assert_eq!(site.machine.sh("cat /srv/app/{stable,testing}/file").stdout, "stabletesting");
    }
}

#[test]
fn an_empty_destination_takes_the_owner_only_when_an_earlier_runner_made_it() {
    let site = Site::new();
    site.author.write("tree/file", "");
    site.machine.sh("mkdir /srv/old").success();
    let tree = |to| json!({"type": "data", "destination": to, "source": "tree", "owner": "4000"});
    site.boot(&[shell("make", "mkdir /srv/new"), tree("/srv/old"), tree("/srv/new")])
        .success()
        .says("/srv/old was there before");
    assert_eq!(site.machine.sh("stat -c %u /srv/{old,new}").stdout, "0\n4000\n");
}

#[test]
fn an_owner_of_digits_is_the_user_of_that_name_and_otherwise_a_number() {
    let site = Site::new();
    site.machine.sh("echo 5000:x:6000:6000::/:/bin/sh >>/etc/passwd").success();
    let owned = |owner: &str| with(data(&format!("/srv/{owner}"), ""), json!({ "owner": owner }));
    site.boot(&[owned("5000"), owned("5001")]).success();
    assert_eq!(site.machine.sh("stat -c %u /srv/500[01]").stdout, "6000\n5001\n");
}
