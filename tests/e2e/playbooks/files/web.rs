//! `get_url`, and a web server that both the author and Ansible's machine see at one address.

use std::net::TcpListener;
use std::process::{Child, Stdio};

use bootpack_bundle::Digest;

use super::table::Table;

const WAIT: &str = "for _ in {1..200}; do curl -so /dev/null $0 && exit; sleep 0.05; done; exit 1";

/// Serves the folder `web` of the author's home.
pub struct Web(Child);

impl Web {
    pub fn free_address() -> String {
        TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
    }

    /// The compiled playbook's machine gets no server.
    pub fn start(table: &Table, address: &str) -> Self {
        let (host, port) = address.split_once(':').unwrap();
        let folder = table.author.path("web").display().to_string();
        let arguments = ["-m", "http.server", "--bind", host, "--directory", &folder, port];
        let mut server = table.author.program("python3");
        let web = Self(
            server.args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
        );
        let inside =
            format!("python3 {} &>/dev/null & bash -c '{WAIT}' {address}", arguments.join(" "));
        for (_, machine) in &table.with_ansible {
            machine.enable_loopback();
            machine.sh(&inside).success();
        }
        assert!(
            table.author.program("bash").args(["-c", WAIT, address]).status().unwrap().success()
        );
        let mut runners = table.earlier_runners.clone();
        runners.push(table.runner.clone());
        let spec = serde_json::json!({"compile_playbooks": true, "runners": runners});
        table.author.write("spec.yaml", spec.to_string());
        table.author.run(&["pin", "spec.yaml"]).success();
        web
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn downloads_come_from_the_bundle() {
    let (address, sha256) = (Web::free_address(), Digest::of("tool\n"));
    let url = format!("url: 'http://{address}/tool'");
    let Some(table) = Table::new(&format!(
        r#"
        changed ok | get_url: {{{url}, dest: /t/new, mode: "0755", owner: daemon, timeout: 30}}, notify: count
        changed ok | get_url: {{{url}, dest: /t/old, checksum: "sha256:{sha256}", backup: yes}}
        changed ok | get_url: {{{url}, dest: /t/link, force: yes, validate_certs: yes, use_proxy: yes, decompress: yes}}
        changed ok | get_url: {{{url}, dest: /t/folder}}
        fails fails | get_url: {{{url}, dest: /t/no/folder}}
        changed changed | shell: "mv /t/old.*~ /t/backup || true"
        "#
    )) else {
        return;
    };
    table.author.write("web/tool", "tool\n");
    table.on_all("cd /t; echo old >old; chown bin old; chmod 600 old; ln -s old-too link; cp -p old old-too; mkdir folder");
    let _web = Web::start(&table, &address);
    table.compare();
    assert_eq!(table.compiled.read("/t/folder/tool"), "tool\n");
    let report = table.author.run(&["plan", "spec.yaml"]).success().stdout;
    assert!(report.contains("write /t/new (5 B)"), "{report}");
}
