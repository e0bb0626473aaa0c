//! The built-in options.

use std::path::PathBuf;

use super::destination::is_system_folder;
use super::field::{Field, field};
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::keys::options::{
    self as declared, Ansible, Declaration, Docker, LocalSsd, MonitoringAgent, Options, Reading,
};
use crate::spec::names::{is_made_of, normalised};
use crate::spec::value::{Node, whole_number};

impl Validator<'_> {
    pub(super) fn options(&mut self, settings: &Node) -> Options {
        let mut options = Options {
            proxy: self.proxy(settings),
            monitoring_agent: self.monitoring_agent(settings),
            ansible: self.ansible(settings),
            local_ssd: self.local_ssd(settings),
            lustre_port: self.lustre_port(settings),
            ssh_host_patterns: self.ssh_host_patterns(settings),
            docker: self.docker(settings),
            package_mirrors: self.package_mirrors(settings).unwrap_or_default(),
            downloads: self.downloads(settings),
            ..Options::default()
        };
        for Declaration { key, reading } in declared::OPTIONS {
            match *reading {
                Reading::Flag(field) => *field(&mut options) = self.is_on(settings, key.name),
                Reading::Line { field: target, is_valid, wanted } => {
                    let given = field(settings, key.name);
                    let line = given.and_then(|given| self.matching(given, is_valid, wanted));
                    let default = Some(key.default_text()).filter(|text| !text.is_empty());
                    *target(&mut options) = line.or(default).map(str::to_owned);
                }
                Reading::Custom => {}
            }
        }
        options
    }

    fn monitoring_agent(&mut self, settings: &Node) -> Option<MonitoringAgent> {
        let legacy = "install_stackdriver_agent";
        match (self.is_on(settings, "install_cloud_ops_agent"), self.is_on(settings, legacy)) {
            (true, true) => self.reject(
                codes::CONFLICTING_KEYS,
                field(settings, legacy)?,
                "cannot be combined with `install_cloud_ops_agent`",
                "keep one: the Ops Agent replaces the legacy agents",
            ),
            (true, false) => Some(MonitoringAgent::CloudOps),
            (false, legacy) => legacy.then_some(MonitoringAgent::Stackdriver),
        }
    }

    fn ansible(&mut self, settings: &Node) -> Ansible {
        let is_plain = |path: &str| {
            path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(|p| is_made_of(p, "_-")))
        };
        let wanted = "an absolute path whose parts have only letters, digits, `_` and `-`";
        let path = field(settings, "ansible_virtualenv_path");
        let path = path.and_then(|path| self.matching(path, is_plain, wanted));
        let is_version = |text: &str| {
            text.split('.').count() <= 3
                && text.split('.').all(|part| is_made_of(part, "") && part.parse::<u16>().is_ok())
        };
        let version = field(settings, "ansible_version").and_then(|version| {
            self.matching(version, is_version, "a version such as 9, 9.13 or 9.13.0")
        });
        let ansible = Ansible {
            install: field(settings, "install_ansible").and_then(|install| self.flag(install)),
            virtualenv_path: path.map_or(Ansible::default().virtualenv_path, str::to_owned),
            version: version.map(str::to_owned),
            wheels: field(settings, "ansible_wheels").and_then(|folder| self.wheels(folder)),
        };
        if ansible.install == Some(false) {
            for unused in ["ansible_version", "ansible_wheels"] {
                if let Some(unused) = field(settings, unused) {
                    self.warn(
                        codes::NO_EFFECT,
                        unused,
                        "has no effect",
                        "`install_ansible` is false",
                    );
                }
            }
        }
        ansible
    }

    fn wheels(&mut self, field: Field) -> Option<PathBuf> {
        let folder = self.local_path(field)?;
        self.metadata(field, &folder)?;
        let mut files = folder.read_dir().into_iter().flatten().flatten();
        if files.any(|file| file.path().extension().is_some_and(|extension| extension == "whl")) {
            return Some(folder);
        }
        let hint = "fill one with `pip download --dest FOLDER ansible`, for the VM's Python";
        self.reject(codes::INVALID_VALUE, field, "is not a folder with .whl files", hint)
    }

    fn local_ssd(&mut self, settings: &Node) -> Option<LocalSsd> {
        let ssd = self.object(settings, "local_ssd_filesystem", declared::LOCAL_SSD)?;
        let fs_type =
            field(ssd, "fs_type").and_then(|name| self.choice(name, declared::FILESYSTEMS));
        let permissions = field(ssd, "permissions")
            .and_then(|field| self.mode(field).inspect(|&mode| self.folder_mode(field, mode)));
        let Some(field) = field(ssd, "mountpoint") else {
            let unused = field(ssd, "fs_type").or(field(ssd, "permissions"))?;
            self.warn(codes::NO_EFFECT, unused, "has no effect", "add `mountpoint` beside it");
            return None;
        };
        let path = self.matching(field, |path| path.starts_with('/'), "an absolute path")?;
        let mountpoint = format!("/{}", normalised(path).unwrap_or_default());
        let may_be_covered = ["/home", "/media", "/mnt", "/opt", "/srv", "/tmp", "/var/tmp"];
        if is_system_folder(&mountpoint) && !may_be_covered.contains(&mountpoint.as_str()) {
            let problem = format!("would hide {mountpoint}, which the system needs");
            return self.reject(
                codes::INVALID_VALUE,
                field,
                &problem,
                "choose a folder such as /mnt/localssd",
            );
        }
        Some(LocalSsd {
            mountpoint,
            fs_type: fs_type.unwrap_or(declared::FS_TYPE.default_text()).to_owned(),
            permissions: permissions.or(declared::PERMISSIONS.default_text().parse().ok())?,
        })
    }

    fn lustre_port(&mut self, settings: &Node) -> Option<u16> {
        let lustre = self.object(settings, "managed_lustre", declared::LUSTRE)?;
        let parse = |text: &str| whole_number(text).filter(|&port: &u16| port > 0);
        let port = field(lustre, "port").and_then(|p| self.parsed(p, parse, "a port, 1 to 65535"));
        let usual = parse(declared::LUSTRE_PORT.default_text())?;
        let port = port.unwrap_or(usual);
        self.enabled(lustre, [("port", port != usual)]).then_some(port)
    }

    fn docker(&mut self, settings: &Node) -> Option<Docker> {
        let docker = self.object(settings, "docker", declared::DOCKER)?;
        let world_writable = self.is_on(docker, "world_writable");
        let config = field(docker, "daemon_config").filter(|c| c.node.scalar() != Some(""));
        let daemon_config = config.and_then(|config| self.daemon_config(config));
        let uses = [("world_writable", world_writable), ("daemon_config", config.is_some())];
        self.enabled(docker, uses).then_some(Docker { world_writable, daemon_config })
    }

    /// Whether an option is enabled, as it must be for those of its keys that are in use.
    fn enabled<const N: usize>(&mut self, option: &Node, uses: [(&str, bool); N]) -> bool {
        let enabled = field(option, "enabled").map_or(Some(false), |enabled| self.flag(enabled));
        for (name, _) in uses.into_iter().filter(|&(_, used)| used && enabled == Some(false)) {
            if let Some(field) = field(option, name) {
                self.reject::<()>(
                    codes::MISSING_KEY,
                    field,
                    "needs `enabled`",
                    "add `enabled: true` beside it",
                );
            }
        }
        enabled.unwrap_or(false)
    }

    fn daemon_config(&mut self, field: Field) -> Option<String> {
        let text = self.text(field)?;
        let hint = "write a JSON object as text, such as '{\"data-root\": \"/mnt/docker\"}'";
        let config = match serde_json::from_str::<serde_json::Map<_, _>>(text) {
            Ok(config) => config,
            Err(error) if error.is_data() => {
                return self.reject(codes::INVALID_VALUE, field, "is not a JSON object", hint);
            }
            Err(error) => {
                return self.reject(
                    codes::INVALID_VALUE,
                    field,
                    &format!("is not valid JSON: {error}"),
                    hint,
                );
            }
        };
        let is_path = |path: &str| path.starts_with('/') && !path.contains(char::is_control);
        match config.get("data-root") {
            Some(root) if !root.as_str().is_some_and(is_path) => self.reject(
                codes::INVALID_VALUE,
                field,
                "has a `data-root` that is not an absolute path on one line",
                hint,
            ),
            _ => Some(text.to_owned()),
        }
    }

    fn ssh_host_patterns(&mut self, settings: &Node) -> Vec<String> {
        let is_pattern = |text: &str| !text.contains(['"', '\'', '\\', '#', '=']);
        let wanted = "a host pattern such as 10.0.0.* or compute-*, with none of \" ' \\ # =";
        let items = self.list(settings, "configure_ssh_host_patterns").into_iter();
        let lines = items.filter_map(|item| self.matching(item, is_pattern, wanted));
        lines.map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()
    }
}
