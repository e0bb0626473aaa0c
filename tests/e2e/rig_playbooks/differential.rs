//! Each playbook of this folder gives the same results and the same machine as with real Ansible.

use crate::node::System;
use crate::pair::{Agreed, Pair};

/// dpkg's log shows the versions that later tasks replace, too.
const APT: &str = r"dpkg-query -Wf '${Package} ${Version} ${Status}\n' | grep ^t-
apt-mark showauto 't-*'
awk '$3 ~ /^(install|upgrade|remove|purge)$/ && $4 ~ /^t-/ { print $4, $3, $5, $6 }' /var/log/dpkg.log | sort -sk1,1
files /etc/t-* /etc/apt/sources.list* /var/log/handlers
for keyring in /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/t-*.gpg; do
  stat -c '%n %a' $keyring; gpg --show-keys --with-colons $keyring | grep ^fpr
done";

const DNF: &str = "rpm -qa | sort; files /etc/yum.repos.d /etc/other-repos /var/log/handlers";

const UNITS: &str = "cd /etc/systemd/system; files . /var/log/events /var/log/handlers
for unit in t-{a,b,c,d,e,f,static,broken,late,slow,each@one}.service t-tick.timer; do
  systemctl show $unit --property=Id,Description,LoadState,ActiveState,UnitFileState
done";

const ACCOUNTS: &str =
    "files /etc/{passwd,group,gshadow,subuid} /home/t-* /srv/homes /var/log/handlers
cut -d: -f1,2,4- /etc/shadow";

#[track_caller]
fn assert_shows(agreed: &Agreed, lines: &[&str]) {
    for line in lines {
        assert!(agreed.snapshot.lines().any(|it| it == *line), "no {line} in\n{}", agreed.snapshot);
    }
}

#[test]
fn apt_installs_and_removes_the_same_packages() {
    let Some(mut pair) = Pair::start(System::Debian, APT) else { return };
    pair.on_all(
        "echo 'deb URL/apt/backports ./' >>/etc/apt/sources.list
         echo 'deb [allow-insecure=yes] URL/apt/unsigned ./' >>/etc/apt/sources.list
         cd /srv/tasks/apt/main
         dpkg -i t-{least,newest,only,held,gone,purged,orphan,grows,replaces,replaced}_1.deb \
           t-{down,forced}_2.deb t-like_1.1.deb
         apt-mark auto t-orphan
         echo edited >/etc/t-newest.conf",
    );
    let agreed = pair.run_twice(include_str!("apt.yml"));
    assert_shows(&agreed, &["t-exact 2 hold ok installed", "t-like 1.2 install ok installed"]);

    let agreed = pair.run_twice(include_str!("apt_upgrades.yml"));
    assert_shows(&agreed, &["t-exact 2 hold ok installed", "t-replaces 2 install ok installed"]);

    let agreed = pair.run("- hosts: all\n  tasks:\n  - apt: name=t-missing\n  - apt: name=t-never");
    assert_eq!(agreed.results, ["line 3: failed"]);

    pair.leave_out_newest();
    let agreed = pair.run("- hosts: all\n  tasks:\n  - dpkg_selections: name=awk selection=hold");
    assert_eq!(agreed.results, ["line 3: changed"]);
}

#[test]
fn apt_gets_the_same_sources_keys_and_files() {
    let Some(mut pair) = Pair::start(System::Debian, APT) else { return };
    // It keeps the spaces inside a source's line, and marks what a `deb` needs as automatic.
    pair.leave_out_newest();
    pair.site.settings["base"] = "debian@12".into();
    pair.on_all(
        r"printf '#a comment\n\n  #deb   URL/apt/backports ./  #why\ndeb URL/apt/main ./\n' >/etc/apt/sources.list
          echo 'deb-src URL/apt/nowhere ./' >/etc/apt/sources.list.d/old.list",
    );
    let key = std::fs::read_to_string(
        bootpack_tests::ansible::guest::packages().unwrap().join("spare.asc"),
    );
    let playbook =
        include_str!("apt_sources.yml").replace("SPARE_KEY", &format!("{:?}", key.unwrap()));
    let agreed = pair.run_twice(&playbook);
    assert_shows(&agreed, &["t-extra 1 install ok installed", "t-later 1 install ok installed"]);
}

#[test]
fn dnf_gets_the_same_packages_and_repositories() {
    let Some(mut pair) = Pair::start(System::Rocky, DNF) else { return };
    pair.on_all(
        r"cd /srv/tasks/dnf/main; mkdir /etc/other-repos
          rpm -i t-{newest,erased,provider,excluded}-1.rpm t-{down,stays}-2.rpm
          printf '# a comment\n[first]\nName: One\nenabled=0\nbaseurl=file:///a\n  file:///b\n' >/etc/other-repos/shared.repo",
    );
    let agreed = pair.run_twice(include_str!("dnf.yml"));
    assert_shows(&agreed, &["t-down-1-1.noarch", "t-stays-2-1.noarch", "t-member-1-1.noarch"]);

    let upgrade =
        "- hosts: all\n  tasks:\n  - dnf: {name: '*', state: latest, exclude: t-excluded}";
    assert_shows(&pair.run_twice(upgrade), &["t-down-2-1.noarch", "t-excluded-1-1.noarch"]);

    pair.leave_out_newest();
    let without_release = "- hosts: all\n  tasks:\n  - dnf: name=t-stays-1";
    assert_shows(&pair.run_twice(without_release), &["t-stays-1-1.noarch"]);
}

#[test]
fn systemd_ends_with_the_same_units() {
    let Some(mut pair) = Pair::start(System::Debian, UNITS) else { return };
    pair.on_all(include_str!("units.sh"));
    let agreed = pair.run_twice(include_str!("units.yml"));
    assert_shows(&agreed, &["reload t-c.service$", "Description=edited", "UnitFileState=masked"]);
}

#[test]
fn the_same_accounts_are_made_changed_and_removed() {
    let Some(mut pair) = Pair::start(System::Debian, ACCOUNTS) else { return };
    pair.on_all(
        "groupadd t-old; groupadd -g 3100 t-renumbered; groupadd t-side
         for name in changed moved left removed busy locked opened; do useradd -m -G t-side -p hash t-$name; done
         useradd -M t-homeless; usermod -L t-opened
         systemd-run --service-type=exec --uid=t-busy sleep infinity",
    );
    let agreed = pair.run_twice(include_str!("accounts.yml"));
    assert_shows(&agreed, &["t-full:x:4000:3000:Full Name:/srv/homes/deep/full:/bin/bash$"]);
}
