use bootpack_bundle::Arch;

use super::*;
use crate::Unsupervised;

const OURS: &str = "deb [signed-by=/k.asc] https://d/debian bookworm stable # added by bootpack\n";
const EARLIER_RELEASES: &str =
    "deb [signed-by=/etc/apt/keyrings/bootpack-docker.gpg] https://d/debian bookworm stable\n";
const THEIRS: &str = "deb [ arch=amd64 signed-by=/theirs.gpg ] https://d/debian/ bookworm stable\n";

type Files<'a> = &'a [(&'a str, &'a str)];

/// Repairs a folder of these files, and checks that it then has exactly those.
#[track_caller]
fn expect(os_release: &str, folder: &str, before: Files, after: Files) {
    let root = tempfile::tempdir().unwrap();
    let machine = Machine::new(Arch::Amd64, os_release).with_root(root.path().to_owned());
    let folder = machine.path(folder);
    fs::create_dir_all(&folder).unwrap();
    before.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    let change = repair(&machine, &Unsupervised).unwrap();
    assert_eq!(change == Change::Unchanged, before == after, "{before:?}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), after.len(), "{before:?}");
    for (name, text) in after {
        assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), *text, "{before:?}");
    }
}

#[test]
fn our_apt_entry_is_removed_only_when_apt_would_see_its_source_twice() {
    let stanza = "Types: deb\nURIs: https://d/debian\nSuites: bookworm\n";
    for (name, text, is_same_source) in [
        ("a.list", THEIRS, true),
        ("a.list", "deb http://user:pw@d/debian bookworm test", true),
        ("a.list", "deb-src\thttps://d/debian bookworm stable\r\n", true),
        ("a.sources", stanza, true),
        (
            "a.sources",
            "# x\r\ntypes: deb\r\nuris:https://d/debian\r\nsuites: a\r\n bookworm\r\n",
            true,
        ),
        ("a.sources", &format!("Enabled: no\n\n{stanza}"), true),
        ("a.sources", &format!("Enabled: no\n{stanza}"), false),
        ("a.sources", "Types: deb\nURIs: https://d/debian\n\nSuites: bookworm\n", false),
        ("a.list", "# deb https://d/debian bookworm stable", false),
        ("a.list", "deb https://d/debian bullseye stable", false),
        ("a.list", "deb https://d/debian2 bookworm stable", false),
        ("a.list.save", THEIRS, false),
        ("a (copy).list", THEIRS, false),
    ] {
        let both = [(name, text), ("docker.list", OURS)];
        expect("ID=debian", apt::FOLDER, &both, &both[..if is_same_source { 1 } else { 2 }]);
    }
}

#[test]
fn others_lines_stay_and_files_of_earlier_releases_are_mended() {
    let unrelated = "deb https://other/debian bookworm main\n";
    let (old_file, appended) =
        (("bootpack-docker.list", EARLIER_RELEASES), format!("{OURS}{THEIRS}"));
    let table: &[(Files, Files)] = &[
        (&[("docker.list", &appended)], &[("docker.list", THEIRS)]),
        (&[old_file], &[("docker.list", EARLIER_RELEASES)]),
        (&[old_file, ("docker.list", THEIRS)], &[("docker.list", THEIRS)]),
        (&[old_file, ("docker.list", unrelated)], &[old_file, ("docker.list", unrelated)]),
        (&[("docker.list", EARLIER_RELEASES), ("a.list", THEIRS)], &[("a.list", THEIRS)]),
        (&[("a.list", THEIRS), ("b.list", THEIRS)], &[("a.list", THEIRS), ("b.list", THEIRS)]),
    ];
    table.iter().for_each(|(before, after)| expect("ID=debian", apt::FOLDER, before, after));
}

#[test]
fn our_dnf_entry_is_removed_only_for_one_that_checks_signatures() {
    let ours = dnf::our_section("docker", "https://d/rhel/8/x86_64/stable", "/k");
    let theirs = "[docker-ce-stable]\nbaseurl = https://d/rhel/$releasever/${basearch}/stable/\n";
    let rocky = "ID=rocky\nVERSION_ID=8.10";
    for (text, replaces_ours) in [
        (theirs.to_owned(), true),
        (format!("# x\n{theirs}gpgcheck=1\n[test]\nenabled=0\n"), true),
        (format!("{theirs}enabled=0\n"), false),
        (format!("{theirs}gpgcheck = False\n"), false),
        (theirs.replace("stable/", "test"), false),
    ] {
        let both = [("docker-ce.repo", &*text), ("bootpack-docker.repo", &ours)];
        expect(rocky, dnf::FOLDER, &both, &both[..if replaces_ours { 1 } else { 2 }]);
    }
    expect(rocky, dnf::FOLDER, &[("a.repo", &format!("{ours}{theirs}"))], &[("a.repo", theirs)]);
}

#[test]
fn an_entry_that_two_runs_remove_takes_no_other_line_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let (file, text) = (folder.path().join("docker.list"), format!("{OURS}{THEIRS}"));
    fs::write(&file, [text.as_bytes(), b"# caf\xe9\n"].concat()).unwrap();
    let ours = &apt::parse(&file, &text)[0];
    ours.remove().and_then(|()| ours.remove()).unwrap();
    assert_eq!(fs::read(&file).unwrap(), [THEIRS.as_bytes(), b"# caf\xe9\n"].concat());
}
