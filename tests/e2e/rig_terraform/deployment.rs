//! A root module that calls ours, with the real Google provider pointed at the fake cloud.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use bootpack_tests::cloud::{AUTHOR, Cloud, Scope};
use bootpack_tests::rig::Rig;
use bootpack_tests::{Author, Finished, Machine, author, tools};
use serde_json::Value;

pub struct Deployment {
    pub cloud: Cloud,
    /// Has no credentials: only the provider block does.
    pub author: Author,
    program: PathBuf,
    _rig: Rig,
}

impl Deployment {
    /// Moves the thread to a network with no way out. `None` when a tool is not installed.
    pub fn new(program: &str) -> Option<Self> {
        let program = tools::find(program)?;
        tools::cached("conda/plugins")?;
        let rig = Rig::enter()?;
        let cloud = Cloud::start();
        let author = without_credentials(&cloud);
        // The provider asks for a user-info host for minutes, unless names fail at once.
        let nsswitch = author.write("nsswitch.conf", "hosts: files\n");
        Finished::of(Command::new("mount").arg("--bind").arg(nsswitch).arg("/etc/nsswitch.conf"))
            .success();
        let deployment = Self { cloud, author, program, _rig: rig };
        deployment.configure("");
        deployment.init(&deployment.author);
        Some(deployment)
    }

    pub fn with_own_credentials(self) -> Self {
        Self { author: self.author.with_env(self.cloud.author_env()), ..self }
    }

    /// Sets the arguments of `module "startup"`.
    pub fn configure(&self, arguments: &str) {
        let source = tools::checkout().join("terraform");
        self.author.write("main.tf", self.root_module(source.to_str().unwrap(), arguments));
    }

    pub fn root_module(&self, source: &str, arguments: &str) -> String {
        self.with_provider(&format!(
            r#"module "startup" {{
  source = "{source}"
  {arguments}
}}
output "startup" {{ value = module.startup }}
"#
        ))
    }

    pub fn with_provider(&self, modules: &str) -> String {
        let url = self.cloud.url();
        format!(
            r#"variable "token" {{ ephemeral = true }}
provider "google" {{
  access_token            = var.token
  storage_custom_endpoint = "{url}/storage/v1/"
}}
{modules}"#
        )
    }

    pub fn init(&self, author: &Author) {
        // OpenTofu looks for the same providers under its own registry's name.
        let plugins = author.path("plugins");
        if fs::create_dir(&plugins).is_ok() {
            let installed = tools::cache().join("conda/plugins/registry.terraform.io");
            let inside = |folder: PathBuf| folder.read_dir().unwrap().map(|it| it.unwrap().path());
            // Only the last level, NAMESPACE/NAME/VERSION/PLATFORM, may be a link.
            for build in
                inside(installed.clone()).flat_map(inside).flat_map(inside).flat_map(inside)
            {
                for registry in ["registry.terraform.io", "registry.opentofu.org"] {
                    let link = plugins.join(registry).join(build.strip_prefix(&installed).unwrap());
                    fs::create_dir_all(link.parent().unwrap()).unwrap();
                    symlink(&build, link).unwrap();
                }
            }
        }
        self.run_as(author, &["init", "-plugin-dir=plugins"]).success();
    }

    /// Someone with the same files and state, in another home folder.
    pub fn colleague(&self) -> Author {
        let colleague = without_credentials(&self.cloud);
        for file in fs::read_dir(self.author.home()).unwrap().flatten() {
            if file.path().is_file() {
                fs::copy(file.path(), colleague.home().join(file.file_name())).unwrap();
            }
        }
        self.init(&colleague);
        colleague
    }

    pub fn run_as(&self, author: &Author, args: &[&str]) -> Finished {
        let bootpack = PathBuf::from(env!("CARGO_BIN_EXE_bootpack"));
        let mut command = author.program(&self.program);
        command.env("PATH", format!("{}:/usr/bin:/bin", bootpack.parent().unwrap().display()));
        command.env("CHECKPOINT_DISABLE", "1").env("TF_INPUT", "0");
        // The provider has a new token in each run, as it has with real credentials.
        command.env("TF_VAR_token", self.cloud.token(AUTHOR, Scope::CloudPlatform));
        command.arg(args[0]).arg("-no-color").args(&args[1..]);
        Finished::of(&mut command)
    }

    /// The output has its line wrapping undone.
    pub fn run(&self, args: &[&str]) -> Finished {
        let mut finished = self.run_as(&self.author, args);
        for text in [&mut finished.stdout, &mut finished.stderr] {
            *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        }
        finished
    }

    /// Returns the module's outputs.
    #[track_caller]
    pub fn apply(&self) -> Value {
        self.run(&["apply", "-auto-approve"]).success();
        self.outputs()
    }

    pub fn outputs(&self) -> Value {
        self.run_as(&self.author, &["output", "-json", "startup"]).success().json()
    }

    #[track_caller]
    pub fn assert_nothing_to_do(&self) {
        self.run(&["plan", "-detailed-exitcode"]).success().never_says("Warning");
    }

    #[track_caller]
    pub fn boot(&self, script: &Value) -> Machine {
        let machine = Machine::start(self.cloud.vm_env());
        machine.boot(script.as_str().unwrap()).success();
        machine
    }

    pub fn viewers(&self, bucket: &str) -> Vec<String> {
        let bindings = self.cloud.bindings(bucket).into_iter();
        let viewers = bindings.filter(|binding| binding["role"] == "roles/storage.objectViewer");
        let members = viewers.flat_map(|binding| binding["members"].as_array().unwrap().clone());
        let mut members: Vec<_> = members.map(|it| it.as_str().unwrap().to_owned()).collect();
        members.sort();
        members
    }
}

fn without_credentials(cloud: &Cloud) -> Author {
    let nobody = [("GOOGLE_OAUTH_ACCESS_TOKEN", ""), ("GCE_METADATA_HOST", "127.0.0.1:9")];
    author!(cloud.author_env()).with_env(nobody)
}
