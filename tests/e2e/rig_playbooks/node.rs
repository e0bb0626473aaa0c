//! The guests of these tests, and how a playbook reaches them.

use std::fs;

use bootpack_tests::ansible::guest::{self, URL};
use bootpack_tests::rig::{Container, Guest, Rig};
use bootpack_tests::{Author, Finished, Mirror, ansible, author};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum System {
    Debian,
    /// Debian's real dnf and rpm, on a machine that says it is Rocky 9.
    Rocky,
}

/// What the guests of one test share.
pub struct Site {
    pub author: Author,
    pub mirror: Mirror,
    /// The settings of the spec, except `runners` and `compile_playbooks`.
    pub settings: Value,
    rig: Rig,
}

impl Site {
    pub fn start() -> Option<Self> {
        guest::packages()?;
        let rig = Rig::enter()?;
        let settings = json!({"install_ansible": false});
        Some(Self { mirror: Mirror::start(&rig)?, author: author!(), settings, rig })
    }

    /// A guest that is off. The packages and keys are also in its folder `/srv/tasks`.
    pub fn guest(&self, system: System) -> Option<Container> {
        let guest = Container::new(&self.rig);
        guest.share(self.author.home());
        guest.share(&guest::packages()?);
        std::os::unix::fs::symlink(guest::packages()?, guest.path("/srv/tasks")).unwrap();
        match system {
            System::Debian => guest::list_main_suite(&guest)?,
            System::Rocky => {
                Mirror::pose_as_el(&guest, "rocky", "9.4");
                guest.write("/etc/redhat-release", "Rocky Linux release 9.4\n");
                let main =
                    format!("[main-packages]\nbaseurl={URL}/dnf/main\ngpgkey={URL}/main.asc\n");
                guest.write("/etc/yum.repos.d/base.repo", main);
            }
        }
        Some(guest)
    }

    /// Returns the stub. In the playbook, `URL` stands for the mirror and `SPARE_ID` for a key's id.
    #[track_caller]
    pub fn publish(&self, playbook: &str, compile: bool) -> String {
        let id = fs::read_to_string(guest::packages().unwrap().join("spare.id")).unwrap();
        let content = playbook.replace("URL", URL).replace("SPARE_ID", &id);
        let mut spec = self.settings.clone();
        spec["compile_playbooks"] = compile.into();
        spec["runners"] =
            json!([{"type": "ansible-local", "destination": "site.yml", "content": content}]);
        if compile {
            self.author.write("spec.yaml", spec.to_string());
            self.author.run(&["pin", "spec.yaml"]).success();
            let plan = self.author.run(&["plan", "spec.yaml", "--json"]).success().json();
            assert_eq!(plan["playbooks"][0]["compiled"], true, "{}", plan["playbooks"]);
        }
        self.author.publish_to_folder(&spec.to_string())
    }
}

/// Runs a stub of a compiled playbook, and returns its results, such as `line 12: changed`.
pub fn run_compiled(guest: &mut Container, stub: &str) -> (Finished, Vec<String>) {
    let finished = guest.run_stub(stub);
    (finished, ansible::compiled_results(&guest.run("bootpack-vm status --json").json()))
}
