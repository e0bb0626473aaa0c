//! Other ways to run the same scripts, each set up to do as little else as it can.

use bootpack_bundle::layout::url_segment;
use bootpack_tests::cloud::{Scope, VM_ACCOUNT};
use bootpack_tests::tools;
use serde_json::{Value, json};

use crate::lab::{Contender, Lab, STORE};

/// Unpacks the packages that `setup.sh` downloaded, in the contender's machine alone.
fn with_packages(contender: Contender) -> Contender {
    let unpack = "for deb in *.deb; do dpkg-deb --fsys-tarfile $deb | tar -x --keep-directory-symlink -C /; done";
    let compile = "python3 -m compileall -q /usr/lib/python3/dist-packages";
    contender
        .machine
        .sh(&format!("set -e; cd {:?}; {unpack}; {compile}", tools::cache().join("rivals")))
        .success();
    contender
}

/// Fetches one config with the scripts in it, and writes them; a loop then runs them.
pub fn ignition(lab: &Lab, scripts: &[(String, String)]) -> Contender {
    let file = |(name, text): &(String, String)| json!({"path": format!("/opt/scripts/{name}"), "mode": 0o755, "contents": {"source": format!("data:,{}", url_segment(text))}});
    let files = Value::from_iter(scripts.iter().map(file));
    let config = json!({"ignition": {"version": "3.3.0"}, "storage": {"files": files}});
    lab.cloud.put(&format!("{STORE}/config.ign"), config.to_string());
    let token = lab.cloud.token(VM_ACCOUNT, Scope::StorageReadOnly);
    let pointer = json!({"ignition": {"version": "3.3.0", "config": {"replace": {
        "source": format!("{}/storage/v1/b/bench/o/config.ign?alt=media", lab.cloud.url()),
        "httpHeaders": [{"name": "Authorization", "value": format!("Bearer {token}")}],
    }}}});

    let job = "set -e; export IGNITION_CONFIG_FILE=/opt/pointer.ign
        for stage in fetch files; do
          /usr/lib/dracut/modules.d/30ignition/ignition --platform file --stage $stage --root /sysroot --log-to-stdout
        done
        for s in /sysroot/opt/scripts/*; do $s; done";
    let reset = "rm -rf /run/ignition* /sysroot/opt /sysroot/etc/.ignition*";
    let ignition = with_packages(lab.contender(job, reset));
    ignition.machine.write("/opt/pointer.ign", pointer.to_string());
    ignition.machine.write("/sysroot/etc/selinux/config", "SELINUXTYPE=none\n");
    ignition
        .machine
        .write("/sysroot/etc/selinux/none/contexts/files/file_contexts", "/.* <<none>>\n");
    ignition
}

/// NoCloud, with its seed on the disk and no module but `scripts-user`.
pub fn cloud_init(lab: &Lab, scripts: &[(String, String)]) -> Contender {
    let job = "set -e; cloud-init init --local; cloud-init modules --mode final";
    let reset = "rm -rf /run/cloud-init /var/lib/cloud/{data,instance,instances,sem}";
    let cloud_init = with_packages(lab.contender(job, reset));
    let part = |(name, text): &(String, String)| {
        format!(
            "--part\nContent-Type: text/x-shellscript\nContent-Disposition: attachment; filename={name}\n\n{text}\n"
        )
    };
    let parts: String = scripts.iter().map(part).collect();
    let user_data = format!(
        "Content-Type: multipart/mixed; boundary=part\nMIME-Version: 1.0\n\n{parts}--part--\n"
    );
    let config = "datasource_list: [NoCloud]\nnetwork: {config: disabled}\ncloud_init_modules: []\n\
                  cloud_final_modules: [scripts-user]\nsystem_info: {distro: debian}\n";
    cloud_init.machine.sh("rm -r /etc/cloud/cloud.cfg.d").success();
    cloud_init.machine.write("/etc/cloud/cloud.cfg", config);
    cloud_init
        .machine
        .write("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: bench\ndsmode: local\n");
    cloud_init.machine.write("/var/lib/cloud/seed/nocloud/user-data", user_data);
    cloud_init
}

/// Two gcloud commands for each runner, and for two files more.
pub fn toolkit(lab: &Lab, scripts: &[(String, String)]) -> Contender {
    let extra = ["extra-1.sh", "extra-2.sh"].map(|name| (name.to_owned(), "true\n".to_owned()));
    let mut names = String::new();
    for (name, text) in extra.iter().chain(scripts) {
        lab.cloud.put(&format!("{STORE}/toolkit/{name}"), text);
        names += &format!(" {name}");
    }
    let job = format!(
        "set -e; cd /var/tmp; {}
         for name in{names}; do
           gcloud help storage cp >/dev/null
           gcloud storage cp {STORE}/toolkit/$name .
           /bin/bash $name
         done",
        gcloud_settings(lab),
    );
    lab.contender(&job, "rm -f /var/tmp/*.sh")
}

/// Lines of shell that lead gcloud to the fake, and let it keep its bytecode.
pub fn gcloud_settings(lab: &Lab) -> String {
    let (gcloud, url) = (tools::find("gcloud").expect("setup.sh installs gcloud"), lab.cloud.url());
    format!(
        "export HOME=/root CLOUDSDK_STORAGE_CHECK_HASHES=if_fast_else_skip
         gcloud() {{ PYTHONPYCACHEPREFIX=/var/cache/python PATH={bin:?}:$PATH command gcloud \"$@\"; }}
         export CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE={url}/storage/v1/ CLOUDSDK_CONFIG=/var/lib/gcloud
         export GCE_METADATA_ROOT=$GCE_METADATA_HOST GCE_METADATA_IP=$GCE_METADATA_HOST
         export CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=1 CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=1",
        bin = gcloud.parent().unwrap(),
    )
}
