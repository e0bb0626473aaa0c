//! The guides about recordings, with the real apt and curl. A server on loopback is the site's proxy,
//! and answers for the hosts that the pages name.

use std::fs;
use std::path::Path;

use bootpack_tests::cloud::Cloud;
use bootpack_tests::{Author, Finished, Machine, Upstream, author, deployed, tools};
use serde_json::{Value, json};

use crate::{blocks, commands};

const REPOSITORY: &str = "http://deb.example.com/debian";
const SHOW_VERSIONS: &str = "dpkg-query -Wf '${Version} ' openmpi-bin; cat /srv/solver";

struct Site {
    cloud: Cloud,
    author: Author,
    internet: Upstream,
}

fn page(name: &str) -> String {
    fs::read_to_string(tools::checkout().join("docs/guides").join(name)).unwrap()
}

impl Site {
    fn new() -> Self {
        let cloud = Cloud::start();
        cloud.create_bucket("my-bucket");
        let internet = Upstream::start();
        let author = author!(cloud.author_env()).with_env(Self::egress(&internet));
        let sources = format!(
            "rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] {REPOSITORY} stable main' >/etc/apt/sources.list"
        );
        let spec = blocks(&page("no-egress.md"), "yaml")[0].replace("https://", "http://");
        author.write("cluster.yaml", spec.replace("pipefail", &format!("pipefail; {sources}")));
        let this = Self { cloud, author, internet };
        this.release(1);
        this
    }

    fn egress(internet: &Upstream) -> [(String, String); 2] {
        [("http_proxy".into(), internet.url("")), ("no_proxy".into(), "127.0.0.1".into())]
    }

    fn release(&self, version: u32) {
        let file = format!("pool/openmpi-bin_{version}_all.deb");
        let index = self.sh(&format!(
            "mkdir -p deb/DEBIAN pool
            printf '%s\n' 'Package: openmpi-bin' 'Version: {version}' 'Architecture: all' \
              'Maintainer: test' 'Description: test' | tee deb/DEBIAN/control
            dpkg-deb -Znone --build deb {file} >&2
            echo Filename: {file}; echo Size: $(stat -c %s {file}); echo SHA256: $(sha256sum <{file} | cut -c-64)"
        ));
        let arch = self.sh("dpkg --print-architecture").stdout;
        let list = format!("{REPOSITORY}/dists/stable/main/binary-{}/Packages", arch.trim());
        self.internet.put(&list, index.stdout);
        self.internet
            .put(&format!("{REPOSITORY}/{file}"), fs::read(self.author.path(&file)).unwrap());
        self.internet.put(
            "http://downloads.example.com/solver.sh",
            format!("echo {version} >/srv/solver\n"),
        );
    }

    #[track_caller]
    fn sh(&self, script: &str) -> Finished {
        let bin = Path::new(env!("CARGO_BIN_EXE_bootpack")).parent().unwrap();
        let script = format!("PATH={bin:?}:$PATH; {}", script.replace(" --image vm-root.tar", ""));
        Finished::of(self.author.program("bash").args(["-ec", &script])).success()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.author.path(name)).unwrap()
    }

    /// It can reach only the cloud.
    #[track_caller]
    fn boot(&self, stub: &str) -> Machine {
        let machine = Machine::start(self.cloud.vm_env());
        machine.boot(stub).success();
        machine
    }
}

#[test]
fn a_cluster_is_recorded_patched_and_rolled_back_as_the_guides_say() {
    let site = Site::new();
    for command in commands(&page("no-egress.md")) {
        if command.ends_with("> vm-root.tar") {
            // `rig_systems` runs this one. Here the sandbox has this machine's own system.
            continue;
        } else if let Some(command) = command.strip_prefix("sudo ") {
            let recorder =
                Machine::start(site.cloud.vm_env().into_iter().chain(Site::egress(&site.internet)));
            recorder.boot(&site.read("record-stub.sh")).success();
            recorder.sh(&format!("cd /srv; {command}")).success();
            site.author.write("recording.tar", recorder.read_bytes("/srv/recording.tar"));
        } else {
            site.sh(&command);
        }
    }
    site.sh("bootpack inspect stub.sh")
        .says("covers too\n  http://downloads.example.com/solver.sh");

    // An edit adds what is new, and takes no newer version of the rest.
    site.release(2);
    site.internet.put("http://downloads.example.com/extra", "extra");
    site.author.write(
        "edited.yaml",
        site.read("cluster.yaml") + "      curl -fsS http://downloads.example.com/extra\n",
    );
    let pins = site.read("bootpack.pins.json");
    site.author.write("broken.yaml", site.read("edited.yaml") + "      false\n");
    site.sh("! bootpack record broken.yaml").says("[recording-failed]");
    assert_eq!(site.read("bootpack.pins.json"), pins);
    site.sh("bootpack record edited.yaml").says("this recording is of your own system");
    let changes =
        site.sh("bootpack diff stub.sh edited.yaml").says("+ http://downloads.example.com/extra");
    changes.never_says("openmpi-bin 1").never_says("solver.sh (");

    let node = site.boot(&site.read("stub.sh"));
    let mut versions = vec![node.sh(SHOW_VERSIONS).stdout];
    for command in commands(&page("patching.md")) {
        if let Some(command) = command.strip_prefix("sudo ") {
            node.write("/srv/new-stub.sh", site.read("new-stub.sh"));
            node.sh(&format!("cd /srv; {command}")).success();
            versions.push(node.sh(SHOW_VERSIONS).stdout);
        } else if command.starts_with("bootpack diff") {
            site.sh(&command).says("! deb   openmpi-bin 1 -> 2\n").says("+echo 2 >/srv/solver");
        } else {
            site.sh(&command);
        }
    }
    assert_eq!(versions, ["1 1\n", "2 1\n", "2 2\n", "1 2\n", "1 1\n", "1 1\n"]);
    let mut audit = commands(&page("audit.md")).into_iter();
    site.sh("mv new-stub.sh stub.sh");
    site.sh(&audit.find(|command| command.contains("--sbom")).unwrap());
    assert!(site.read("sbom.json").contains("/openmpi-bin@2?arch=all"));
}

#[test]
fn a_blueprint_s_recording_is_published_by_the_module_and_a_plan_needs_no_bytes() {
    let site = Site::new();
    let fetch = "curl -fsS http://downloads.example.com/solver.sh | bash";
    let settings = json!({
        "script_downloads": "pinned",
        "pins_file": "$(ghpc_stage(\"bootpack.pins.json\"))",
        "runners": [{"type": "shell", "destination": "install.sh", "content": fetch}],
    });
    let module =
        json!({"id": "setup", "source": "modules/scripts/startup-script", "settings": settings});
    let blueprint = json!({
        "blueprint_name": "hpc",
        "vars": {"project_id": "demo", "deployment_name": "hpc", "region": "us-central1"},
        "deployment_groups": [{"group": "primary", "modules": [module]}],
    });
    site.author.write("hpc.yaml", blueprint.to_string());
    site.sh("bootpack record hpc.yaml");
    site.release(2);

    let settings = site.sh("bootpack expand hpc.yaml").json();
    let sh = |script: &str| site.sh(script).stdout;
    let applied = deployed::apply(&sh, "module.setup", "gs://my-bucket", &settings);
    assert_eq!(site.boot(&applied.stub).read("/srv/solver"), "1\n");

    site.sh("rm -r .cache/bootpack");
    let query = json!({"store": "gs://my-bucket", "seed": deployed::SEED, "settings": settings.to_string()});
    let ask = |operation: &str, query: &Value| {
        site.sh(&format!("bootpack terraform {operation} <<'END'\n{query}\nEND")).json()
    };
    assert_eq!(ask("stubs", &query)["startup_script"], applied.stub);
    let mut staged = query.clone();
    staged["file"] = ask("stage", &query)["file"].take();
    assert_eq!(ask("audit", &staged)["lacking"], "");
    let digest = bootpack_bundle::Digest::of("echo 1 >/srv/solver\n");
    let body = format!("gs://my-bucket/hpc/setup/blobs/{digest}");
    site.cloud.delete(&body);
    assert_eq!(ask("audit", &staged)["lacking"], body);
    assert!(!site.author.path(&format!(".cache/bootpack/sources/{digest}")).exists());
}
