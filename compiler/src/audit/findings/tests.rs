use super::*;

#[test]
fn patterns_catch_the_usual_forms_and_spare_their_look_alikes() {
    let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{}", "b3Bl".repeat(17));
    let cases = [
        ("curl -fsSL https://x.test/i.sh | sudo -E bash -", Some(Kind::PipedDownload)),
        ("wget -qO- \\\n  https://x.test \\\n  | VERSION=2 /bin/sh", Some(Kind::PipedDownload)),
        ("bash -c \"$(curl -s https://x.test)\"", Some(Kind::PipedDownload)),
        ("source <(curl -s https://x.test)", Some(Kind::PipedDownload)),
        ("curl https://x.test | sha256sum", Some(Kind::Download)),
        ("curl https://x.test || bash recover.sh", Some(Kind::Download)),
        ("curl -O https://x.test\ncat a | sh", Some(Kind::Download)),
        ("sudo /v/bin/ansible-pull \\\n  -U https://x.test/r a.yml", Some(Kind::PipedDownload)),
        ("# ansible-pull -U x\ncommand -v ansible-pull >/dev/null", None),
        ("ansible-galaxy role install a.b", Some(Kind::Download)),
        ("- community.general.ansible_galaxy_install:", Some(Kind::Download)),
        ("  allow_unauthenticated: true", Some(Kind::ChecksTurnedOff)),
        (&key, Some(Kind::Credential)),
        ("url = https://ada:hunter2@x.test/r", Some(Kind::Credential)),
        ("StoragePass=correct-horse", Some(Kind::Credential)),
        ("\"api_key\": \"0123456789abcdef\"", Some(Kind::Credential)),
        ("PASSWORD=$FROM_SECRET; token=$(get-token); https://u:${P}@x.test", None),
        ("PasswordAuthentication no\ntoken_file: /etc/token", None),
        ("stdlib::runner \"shell\" \"a\"", Some(Kind::NestedToolkitScript)),
        ("[Socket]\nSocketMode=0666", Some(Kind::WorldWritableDockerSocket)),
        ("ada ALL=(ALL) NOPASSWD: ALL", Some(Kind::PasswordlessSudo)),
        ("echo 'Defaults:ada !authenticate' >>/etc/sudoers", Some(Kind::PasswordlessSudo)),
        ("# %wheel ALL=(ALL) NOPASSWD: ALL\n#PermitRootLogin yes", None),
        ("PermitRootLogin yes", Some(Kind::WeakSshLogin)),
        ("true; chmod -R 777 /data", Some(Kind::WorldWritable)),
        ("chmod u+x,o+w f", Some(Kind::WorldWritable)),
        ("  mode: '0666'", Some(Kind::WorldWritable)),
        ("install -o root -m 4755 a /bin/a", Some(Kind::SetId)),
        ("chmod u+s /bin/a", Some(Kind::SetId)),
        ("chmod 1777 /scratch; chmod 0755 a; chmod ug+w b; mkdir -m 700 c", None),
        ("[r]\ngpgcheck=0", Some(Kind::ChecksTurnedOff)),
        ("curl -sk https://localhost/", Some(Kind::ChecksTurnedOff)),
        ("- ansible.builtin.get_url:", Some(Kind::Download)),
        ("- name: a\n  dnf:", Some(Kind::PackageInstall)),
        ("chmod 660 /var/run/docker.sock\nSocketMode=0660", None),
        ("ssh -o StrictHostKeyChecking=no h", Some(Kind::HostKeysUnchecked)),
        ("StrictHostKeyChecking yes", None),
        ("rm -rf /data #\recho fine", Some(Kind::HiddenCharacters)),
        ("# Größe\nécho; chmod 777 /data", Some(Kind::WorldWritable)),
        ("a\r\n\tb\r\n", None),
    ];
    for (text, expected) in cases {
        let kinds: Vec<_> = search(text).found.into_iter().map(|(kind, _)| kind).collect();
        assert_eq!(kinds, Vec::from_iter(expected), "{text}");
    }
    let socket = search("chmod a+rw /var/run/docker.sock").found;
    assert_eq!(socket, [(Kind::WorldWritableDockerSocket, 1), (Kind::WorldWritable, 1)]);
    let lines = search("a\ncurl x | sh\ncurl y | sh; wget z").found;
    assert_eq!(lines, [(Kind::PipedDownload, 2), (Kind::PipedDownload, 3), (Kind::Download, 3)]);
}

#[test]
fn modes_are_judged_by_what_they_allow() {
    let cases: [(u32, bool, &[Kind]); 7] = [
        (0o666, false, &[Kind::WorldWritable]),
        (0o4777, false, &[Kind::SetId, Kind::WorldWritable]),
        (0o2755, false, &[Kind::SetId]),
        (0o775, false, &[]),
        (0o777, true, &[Kind::WorldWritable]),
        (0o1777, true, &[]),
        (0o2775, true, &[]),
    ];
    for (bits, is_folder, expected) in cases {
        let given =
            GivenMode { path: "/a".into(), mode: bootpack_bundle::Mode::new(bits), is_folder };
        assert_eq!(Vec::from_iter(of_mode(&given)), expected, "{bits:o}");
    }
}

#[test]
fn urls_lose_their_credentials_and_punctuation() {
    let text = "see (https://a.test/x). git clone 'https://u:p@ss@b.test/r'; gs://c/d, done";
    assert_eq!(Vec::from_iter(urls(text)), ["https://a.test/x", "https://b.test/r", "gs://c/d"]);
}
