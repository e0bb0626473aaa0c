//! The commands of `docs/guides/secrets.md` take a new value to a running node.

use std::fs;

use bootpack_tests::cloud::{Cloud, Scope};
use bootpack_tests::{Machine, author, tools};

use crate::{blocks, commands};

#[test]
fn a_secret_is_rotated_as_its_page_says() {
    let page = fs::read_to_string(tools::checkout().join("docs/guides/secrets.md")).unwrap();
    let cloud = Cloud::start();
    cloud.create_bucket("site");
    cloud.vm().set_scope(Scope::CloudPlatform);
    cloud.add_secret("license", "the-first-value");
    let reload = "cat /etc/solver/license.key >>/srv/reloaded";
    let spec = blocks(&page, "yaml")[0].replace("systemctl try-restart solver", reload);
    let stub = author!(cloud.author_env()).publish(&spec, &["--store", "gs://site"]);
    cloud.vm().set_attribute("startup-script", &stub);
    let machine = Machine::start(cloud.vm_env());
    machine.boot(&stub).success();

    for command in commands(&page) {
        if command.starts_with("gcloud secrets versions add license ") {
            cloud.add_secret("license", "the-second-value");
            machine.sh("bootpack-vm drift").failure();
        } else {
            machine.sh(command.strip_prefix("sudo ").unwrap()).success().never_says("-value");
        }
    }

    assert_eq!(machine.read("/srv/reloaded"), "the-first-valuethe-second-value");
}
