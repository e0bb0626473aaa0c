//! The stub, with this machine's bash and curl and with those of older systems.

/// Makes three tests of each function that takes a [`System`].
macro_rules! on_each_system {
    ($($test:ident,)*) => {$(
        mod $test {
            use crate::stub::System;

            #[test]
            fn here() {
                super::$test(&System { old_programs: None });
            }

            #[test]
            fn with_curl_7_61_and_bash_4_4() {
                let Some(system) = System::old("rocky8", "7.61", "4.4") else { return };
                super::$test(&system);
            }

            #[test]
            fn with_curl_7_68() {
                let Some(system) = System::old("ubuntu20", "7.68", "5") else { return };
                super::$test(&system);
            }
        }
    )*};
}

mod machine;
mod manifest;
mod network;
mod reports;
mod text;

use std::path::PathBuf;

use bootpack_tests::{Machine, tools};
use serde_json::{Value, json};

use crate::{Site, shell};

const NOTICE: &str = "/run/startup_script_msg";

fn hello() -> Value {
    json!({"runners": [shell("hello.sh", "touch /ran")]})
}

/// The programs that the stub finds on its `PATH`.
struct System {
    old_programs: Option<PathBuf>,
}

impl System {
    /// `name` is one of those in `tests/setup/old-programs.sh`.
    fn old(name: &str, curl: &str, bash: &str) -> Option<Self> {
        let old_programs = Some(tools::cached(&format!("old-programs/{name}/env/bin"))?);
        let (system, mut machine) = (Self { old_programs }, Machine::offline());
        system.install_on(&mut machine);
        let versions = machine.sh("echo bash $BASH_VERSION; curl --version");
        versions.says(&format!("curl {curl}.")).says(&format!("bash {bash}."));
        Some(system)
    }

    fn install_on(&self, machine: &mut Machine) {
        if let Some(folder) = &self.old_programs {
            let usual = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
            machine.set_env("PATH", &format!("{}:{usual}", folder.display()));
        }
    }

    fn site(&self) -> Site {
        let mut site = Site::new();
        self.install_on(&mut site.machine);
        site
    }
}
