//! Random bundles whose runners get in each other's way.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::site::*;

/// Runners, trees, tasks and a nested bundle all write these, below `/srv/w`.
const SHARED: [&str; 4] = ["a", "theirs", "app/conf", "app/sub/x"];
/// The trees hold this file too, and a `once` runner comes after them.
pub const ONCE_FILE: &str = "/srv/w/app/data";

#[derive(Debug, Clone, PartialEq)]
pub enum Runner {
    /// With a script after it that copies the file to `/srv/out`, if `is_read`.
    File {
        path: &'static str,
        version: u8,
        mode: Option<&'static str>,
        is_read: bool,
    },
    Absent(&'static str),
    Tree {
        version: u8,
        is_archive: bool,
    },
    Playbook(u8, Vec<Task>),
    OnceScript(u8),
    /// A file, and a `once` script that watches it.
    Watched(u8),
    Nested {
        path: &'static str,
        version: u8,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Task {
    Copy(&'static str, u8),
    Line(&'static str, u8),
    Remove(&'static str),
    Folder(&'static str),
    Link(u8),
    Notifying(u8),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Bundle {
    pub runners: Vec<Runner>,
    /// Which disk is mounted at `/srv/mnt`, and the version of a file there.
    pub mount: Option<(u8, u8)>,
    pub once_file: Option<u8>,
    pub has_option: bool,
    pub prunes: bool,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Task {
    fn random(random: &mut Rng) -> Self {
        let version = random.u8(..3);
        match random.u8(..9) {
            0 | 1 => Self::Copy(pick(random, &SHARED), version),
            2..=4 => Self::Line(pick(random, &["a", "theirs", "lines", "app/conf"]), version),
            5 => Self::Remove(pick(random, &["a", "theirs", "their-folder", "app/sub"])),
            6 => Self::Folder(pick(random, &["0700", "0750"])),
            7 => Self::Link(version),
            _ => Self::Notifying(version),
        }
    }

    fn tasks(&self, playbook: u8) -> Vec<Value> {
        let named = |path: &str, module: &str, mut args: Value| {
            let path = format!("/srv/w/{path}");
            args[if module == "copy" { "dest" } else { "path" }] = json!(path);
            json!({"name": format!("{module} {path}"), module: args})
        };
        match *self {
            Self::Copy(path, version) => {
                let mode = if version == 2 { json!({"mode": "0660"}) } else { json!({}) };
                vec![
                    named("app/sub", "file", json!({"state": "directory"})),
                    named(
                        path,
                        "copy",
                        with(mode, json!({"content": format!("task {version}\n")})),
                    ),
                ]
            }
            Self::Line(path, version) => {
                vec![named(
                    path,
                    "lineinfile",
                    json!({"line": format!("line {version}"), "create": true}),
                )]
            }
            Self::Remove(path) => vec![named(path, "file", json!({"state": "absent"}))],
            Self::Folder(mode) => {
                vec![named("folder", "file", json!({"state": "directory", "mode": mode}))]
            }
            Self::Link(version) => {
                vec![named(
                    "link",
                    "file",
                    json!({"state": "link", "src": format!("to-{version}"), "force": true}),
                )]
            }
            Self::Notifying(version) => {
                let copy = named(
                    &format!("service-{playbook}"),
                    "copy",
                    json!({"content": format!("{version}\n")}),
                );
                vec![with(copy, json!({"notify": "reload"}))]
            }
        }
    }
}

fn playbook(name: &str, tasks: Vec<Value>, handler: &str) -> Value {
    let play = json!([{"hosts": "localhost", "tasks": tasks, "handlers": [{"name": "reload", "shell": handler}]}]);
    json!({"type": "ansible-local", "destination": name, "content": serde_json::to_string_pretty(&play).unwrap()})
}

impl Runner {
    fn random(random: &mut Rng) -> Self {
        let (path, version) = (pick(random, &SHARED), random.u8(..3));
        match random.u8(..13) {
            0..=3 => Self::File {
                path,
                version,
                mode: pick(random, &[None, None, Some("0600"), Some("0755")]),
                is_read: random.bool(),
            },
            4 => Self::Absent(path),
            5 | 6 => Self::Tree { version, is_archive: random.bool() },
            7..=9 => Self::Playbook(
                random.u8(..2),
                (0..random.u8(1..4)).map(|_| Task::random(random)).collect(),
            ),
            10 => Self::OnceScript(version),
            11 => Self::Watched(version),
            _ => Self::Nested { path, version },
        }
    }

    /// No two runners of a bundle have the same.
    fn destination(&self) -> String {
        match self {
            Self::File { path, .. } | Self::Absent(path) => format!("/srv/w/{path}"),
            Self::Tree { .. } => "/srv/w/app".to_owned(),
            Self::Playbook(number, _) => format!("play-{number}.yml"),
            Self::OnceScript(_) => "once".to_owned(),
            Self::Watched(_) => "/srv/w/watched".to_owned(),
            Self::Nested { .. } => "nested".to_owned(),
        }
    }

    fn runners(&self, site: &Site, prunes: bool) -> Vec<Value> {
        let destination = self.destination();
        match self {
            Self::File { path, version, mode, is_read } => {
                let owner = (*version == 2 && mode.is_some()).then_some("4001");
                let rights = json!({"mode": mode, "owner": owner});
                let file = with(data(&destination, &format!("file {version}\n")), rights);
                let name = path.replace('/', "-");
                let reader =
                    shell(&format!("read-{name}"), &format!("cat {destination} >/srv/out/{name}"));
                [file].into_iter().chain(is_read.then_some(reader)).collect()
            }
            Self::Absent(_) => {
                vec![absent(&destination)]
            }
            Self::Tree { version, is_archive } => {
                let source = format!("tree-{version}{}", if *is_archive { ".tar" } else { "" });
                vec![
                    json!({"type": "data", "destination": destination, "source": source, "unpack": is_archive.then_some(true)}),
                ]
            }
            Self::Playbook(number, tasks) => {
                let handler = format!(
                    "echo play-{number}.yml >>/var/trace; cat /srv/w/service-{number} >/srv/out/service-{number} || true"
                );
                vec![playbook(
                    &destination,
                    tasks.iter().flat_map(|task| task.tasks(*number)).collect(),
                    &handler,
                )]
            }
            Self::OnceScript(version) => {
                vec![once(shell("once", &format!("echo once >>/var/trace # {version}")))]
            }
            Self::Watched(version) => {
                let watcher = shell(
                    "watcher",
                    "echo watcher >>/var/trace; cat /srv/w/watche[d] >/srv/out/watched",
                );
                vec![
                    data(&destination, &format!("{version}\n")),
                    with(once(watcher), json!({ "watch": destination })),
                ]
            }
            Self::Nested { path, version } => {
                let file = data(&format!("/srv/w/{path}"), &format!("nested {version}\n"));
                let spec =
                    json!({"bundle_name": "inner", "prune_removed": prunes, "runners": [file]});
                vec![shell("nested", &site.publish_spec(&spec, &[]))]
            }
        }
    }
}

impl Bundle {
    pub fn random(random: &mut Rng) -> Self {
        let mount = (random.u8(..4) == 0).then_some((0, 0));
        let mut bundle = Self { mount, prunes: random.bool(), ..Self::default() };
        (0..6).for_each(|_| bundle.change(random));
        bundle
    }

    pub fn change(&mut self, random: &mut Rng) {
        let count = self.runners.len();
        match random.u8(..12) {
            0 | 1 if count > 0 => drop(self.runners.remove(random.usize(..count))),
            2 if count > 0 => self.runners.swap(random.usize(..count), random.usize(..count)),
            3 => self.once_file = Some(random.u8(..2)).filter(|_| random.u8(..4) > 0),
            4 => self.has_option = !self.has_option,
            5 if self.mount.is_some() => self.mount = Some((random.u8(..2), random.u8(..2))),
            _ => {
                let new = Runner::random(random);
                match self.runners.iter_mut().find(|old| old.destination() == new.destination()) {
                    Some(old) => *old = new,
                    None => self.runners.insert(random.usize(..=count), new),
                }
            }
        }
    }

    /// The files in `/srv/out` that its scripts and handlers keep up to date.
    pub fn outputs(&self) -> Vec<String> {
        let output = |runner: &Runner| match runner {
            Runner::File { path, is_read: true, .. } => Some(path.replace('/', "-")),
            Runner::Watched(_) => Some("watched".to_owned()),
            Runner::Playbook(number, tasks)
                if tasks.iter().any(|task| matches!(task, Task::Notifying(_))) =>
            {
                Some(format!("service-{number}"))
            }
            _ => None,
        };
        self.runners.iter().filter_map(output).collect()
    }

    pub fn publish(&self, site: &Site) -> String {
        let mut runners = Vec::new();
        if let Some((disk, version)) = self.mount {
            let mount = json!({"path": "/srv/mnt", "src": format!("/var/disk-{disk}"), "fstype": "none", "opts": "bind", "state": "mounted"});
            runners.push(playbook(
                "mount.yml",
                vec![json!({"name": "/etc/fstab", "ansible.posix.mount": mount})],
                "true",
            ));
            runners.push(data("/srv/mnt/file", &format!("{version}\n")));
        }
        runners.extend(self.runners.iter().flat_map(|runner| runner.runners(site, self.prunes)));
        runners.extend(
            self.once_file.map(|version| once(data(ONCE_FILE, &format!("once {version}\n")))),
        );
        for runner in &mut runners {
            runner.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
        let spec = json!({
            "compile_playbooks": true, "install_ansible": false, "prune_removed": self.prunes,
            "set_ofi_cloud_rdma_tunables": self.has_option, "runners": runners,
        });
        site.publish_spec(&spec, &[])
    }
}

/// Three versions of a folder and of its archive. `kind` is a file, a folder and a link in turn.
pub fn write_trees(site: &Site) {
    let script = "for n in 0 1 2; do
        mkdir -p tree-$n/sub; cd tree-$n
        echo tree $n | tee conf data only-$n >/dev/null; echo tree >sub/x
        case $n in 0) echo file >kind ;; 1) mkdir kind; echo inside >kind/file ;; 2) ln -s sub kind ;; esac
        tar -cf ../tree-$n.tar *; cd ..
    done";
    assert!(site.author.program("bash").args(["-ec", script]).status().unwrap().success());
}
