//! The ways to do a node's work. None installs again what a baked image already has.

use std::process::Command;

use bootpack_bundle::Interpreter;
use bootpack_tests::ansible::guest::{self, URL};
use bootpack_tests::rig::Container;
use bootpack_tests::{Finished, Mirror, tools};
use serde_json::{Value, json};

use super::work::{self, PACKAGES, PLAYBOOKS, SCRIPTS};
use crate::lab::{Lab, STORE};

pub struct Way {
    pub name: &'static str,
    /// Puts on a stock guest's disk what this way needs there.
    pub equip: Box<dyn Fn(&Container)>,
    /// Run before each sample, off the clock.
    pub warm_up: String,
    pub boot: String,
    /// Without one, the image is the disk of a guest that has run `boot`.
    pub bake: Option<String>,
    pub update: Option<String>,
    /// The others are run once.
    pub is_quick: bool,
    pub is_only_for_stock: bool,
}

impl Way {
    fn new(name: &'static str, boot: String, equip: impl Fn(&Container) + 'static) -> Self {
        let (warm_up, bake, update, is_quick, is_only_for_stock) = Default::default();
        Self {
            name,
            equip: Box::new(equip),
            warm_up,
            boot,
            bake,
            update,
            is_quick,
            is_only_for_stock,
        }
    }
}

/// `record` runs a stub on a guest, and takes in the recording that it makes.
pub fn recorded(lab: &Lab, record: &dyn Fn(&str)) -> Way {
    record(&publish(lab, &spec(str::to_owned, true, "record"), "boot"));
    Way { is_quick: true, ..bootpack(lab, "bootpack with a recording", true, "pinned") }
}

pub fn others(lab: &Lab) -> Vec<Way> {
    vec![
        plain_shell(),
        bootpack(lab, "bootpack with live downloads", true, "live"),
        cloud_init(),
        bootpack(lab, "bootpack with Ansible", false, "live"),
        toolkit(lab, "The Toolkit's way", ""),
        Way {
            is_only_for_stock: true,
            ..toolkit(lab, "The Toolkit's way, installing Ansible", &install_ansible())
        },
    ]
}

/// cloud-init does its work again on each new instance.
pub fn name_instance(guest: &Container, id: &str) {
    guest.write(
        "/var/lib/cloud/seed/nocloud/meta-data",
        format!("instance-id: {id}\ndsmode: local\n"),
    );
}

fn add_ansible(guest: &Container) {
    guest::install_ansible(guest, bootpack_tests::ansible::Release::Usual)
        .expect("setup.sh installs Ansible");
}

fn spec(change: fn(&str) -> String, compiles: bool, script_downloads: &str) -> String {
    let runner =
        |kind, name, text| json!({"type": kind, "destination": name, "content": change(text)});
    let mut runners = Vec::from(PLAYBOOKS.map(|(name, text)| runner("ansible-local", name, text)));
    runners.extend(SCRIPTS.map(|(name, text)| runner("shell", name, text)));
    let spec = json!({
        "compile_playbooks": compiles,
        "install_ansible": false,
        "script_downloads": script_downloads,
        "runners": runners,
    });
    spec.to_string()
}

fn publish(lab: &Lab, spec: &str, stage: &str) -> String {
    lab.author.write("spec.yaml", spec);
    lab.author.run(&["pin", "spec.yaml"]).success();
    lab.author.publish(spec, &["--store", STORE, "--stage", stage])
}

fn bootpack(lab: &Lab, name: &'static str, compiles: bool, script_downloads: &str) -> Way {
    let publish = |change, stage| publish(lab, &spec(change, compiles, script_downloads), stage);
    let new_stub = publish(work::updated, "boot");
    let equip = move |guest: &Container| {
        guest.write("/opt/new-stub", &new_stub);
        if !compiles {
            add_ansible(guest);
        }
    };
    Way {
        bake: Some(publish(str::to_owned, "image")),
        update: Some("bootpack-vm update --stub /opt/new-stub".to_owned()),
        ..Way::new(name, publish(str::to_owned, "boot"), equip)
    }
}

fn plain_shell() -> Way {
    let job = format!("set -eo pipefail; mirror={URL}\n{}", include_str!("plain.sh"));
    let equip = |guest: &Container| {
        for (number, (_, text)) in SCRIPTS.iter().enumerate() {
            guest.write(&format!("/opt/scripts/{number}"), text);
        }
    };
    Way { is_quick: true, ..Way::new("Plain shell", job, equip) }
}

/// It has modules for the repositories, packages and files. The rest is shell.
fn cloud_init() -> Way {
    let equip = |guest: &Container| {
        let unpack = "for deb in *.deb; do dpkg-deb --fsys-tarfile $deb | tar -x --keep-directory-symlink -C $0; done
            rm -r $0/etc/cloud/cloud.cfg.d $0/usr/lib/systemd/system-generators/cloud-init*";
        let mut command = Command::new("bash");
        command.args(["-ec", unpack]).arg(guest.path("/"));
        Finished::of(command.current_dir(tools::cache().join("cloud-init"))).success();
        let config = json!({
            "datasource_list": ["NoCloud"], "network": {"config": "disabled"},
            "system_info": {"distro": "debian"}, "cloud_init_modules": ["write-files"],
            "cloud_config_modules": ["apt-configure", "runcmd"],
            "cloud_final_modules": ["package-update-upgrade-install", "scripts-user", "scripts-per-boot"],
        });
        guest.write("/etc/cloud/cloud.cfg", config.to_string());
        guest.write(
            "/var/lib/cloud/seed/nocloud/user-data",
            format!("#cloud-config\n{:#}", user_data()),
        );
        name_instance(guest, "stock");
    };
    let job = "set -e; cloud-init init --local; cloud-init modules --mode config; cloud-init modules --mode final";
    Way {
        warm_up: "python3 -m compileall -q /usr/lib/python3/dist-packages >/dev/null || true"
            .to_owned(),
        ..Way::new("cloud-init", job.to_owned(), equip)
    }
}

fn user_data() -> Value {
    let source = |name: &str| {
        let key = std::fs::read_to_string(guest::packages().unwrap().join(format!("{name}.asc")));
        json!({"source": format!("deb {URL}/apt/{name} ./"), "key": key.unwrap()})
    };
    let file =
        |path: &str, text: &str| json!({"path": path, "content": text, "permissions": "0755"});
    let scripts = SCRIPTS.map(|(_, text)| text).concat();
    let rest =
        "set -e; apt-mark hold t-plain t-extra; systemctl enable --now t-service-a t-service-b";
    let packages = [PACKAGES, ["t-plain", "t-extra", "t-service-a", "t-service-b"]].concat();
    json!({
        "apt": {"preserve_sources_list": true, "sources": {"main": source("main"), "extra": source("extra")}},
        "packages": packages,
        "write_files": [
            file("/etc/site/limits.conf", "* - memlock unlimited\n"),
            file("/etc/site/network.conf", "channels=16\n"),
            file("/etc/environment", "SITE_SOFTWARE=/opt/software\n"),
            file("/etc/systemd/system/t-service-a.service.d/limits.conf", "[Service]\nLimitNOFILE=4096\n"),
            file("/var/lib/cloud/scripts/per-boot/site", &format!("#!/bin/bash -e\n{scripts}")),
        ],
        "runcmd": [["bash", "-c", rest]],
    })
}

fn install_ansible() -> String {
    let index = Mirror::URL.replace("/mirror", "/pypi/simple");
    format!(
        "apt-get -q update; apt-get -qy install python3-venv; python3 -m venv /opt/ansible
         /opt/ansible/bin/pip install -q --index-url {index} ansible==8.7.0; PATH=/opt/ansible/bin:$PATH"
    )
}

/// Lines of shell that lead gcloud to the fake, and let it keep its bytecode.
fn gcloud_settings(lab: &Lab) -> String {
    let gcloud = tools::find("gcloud").expect("setup.sh installs gcloud");
    format!(
        "export HOME=/root CLOUDSDK_STORAGE_CHECK_HASHES=if_fast_else_skip
         gcloud() {{ PYTHONPYCACHEPREFIX=/var/cache/python PATH={bin:?}:$PATH command gcloud \"$@\"; }}
         export CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE={url}/storage/v1/ CLOUDSDK_CONFIG=/var/lib/gcloud
         export GCE_METADATA_ROOT=$GCE_METADATA_HOST GCE_METADATA_IP=$GCE_METADATA_HOST
         export CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=1 CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=1",
        bin = gcloud.parent().unwrap(),
        url = lab.cloud.url(),
    )
}

/// Two gcloud commands for each runner, and for two files more. Its update fetches nothing.
fn toolkit(lab: &Lab, name: &'static str, first: &str) -> Way {
    let extra = [("extra-1.sh", "true\n"), ("extra-2.sh", "true\n")];
    for (name, text) in extra.iter().chain(&PLAYBOOKS).chain(&SCRIPTS) {
        lab.cloud.put(&format!("{STORE}/{name}"), *text);
    }
    let start = format!(
        "set -e; cd /var/tmp; export LC_ALL=C.UTF-8; {}
         fetch() {{ gcloud help storage cp >/dev/null; gcloud storage cp {STORE}/$1 .; }}
         play() {{ {} $1 </dev/null; }}\n",
        gcloud_settings(lab),
        Interpreter::ANSIBLE_COMMAND.join(" ")
    );
    let each = |files: &[(&str, &str)], how: &str| -> String {
        files.iter().map(|(name, _)| format!("fetch {name}; {how} {name}\n")).collect()
    };
    let (before, playbooks, scripts) =
        (each(&extra, "bash"), each(&PLAYBOOKS, "play"), each(&SCRIPTS, "bash"));
    let again = format!(
        "sed -i s/channels=16/channels=32/ *.yml; for name in *.yml; do play $name; done\n{}",
        SCRIPTS.map(|(_, text)| text).concat()
    );
    Way {
        warm_up: format!("{start}[[ -e /var/cache/python ]] || fetch extra-1.sh"),
        update: Some(format!("{start}{again}")),
        ..Way::new(name, format!("{start}{before}{first}\n{playbooks}{scripts}"), add_ansible)
    }
}
