//! Assembles the sandbox's root: a system's folders under overlays that keep all writes in memory.
//!
//! A user namespace may not overlay a folder that has mounts below it, so such folders are rebuilt
//! entry by entry.

use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sys::statvfs::{FsFlags, statvfs};
use walkdir::WalkDir;

use crate::files::Mounts;
use crate::sandbox::{FOLDER, Trial};

/// These start empty, as on a new VM. On the host they hold services' sockets.
const FRESH: [(&str, u32); 6] = [
    ("dev", 0o755),
    ("proc", 0o555),
    ("run", 0o755),
    ("run/lock", 0o1777),
    ("sys", 0o555),
    ("tmp", 0o1777),
];
/// These are an image's own. On the host they hold users' files, so they start empty too.
const PRIVATE: [(&str, u32); 5] =
    [("home", 0o755), ("media", 0o755), ("mnt", 0o755), ("root", 0o700), ("srv", 0o755)];
const ESSENTIAL: [&str; 6] = ["/bin", "/etc", "/lib", "/sbin", "/usr", "/var"];
const COPY_BYTES: u64 = 1 << 20;

/// Where the writes below one of the sandbox's folders end up.
pub struct Layer {
    pub folder: PathBuf,
    pub writes: PathBuf,
    /// The system's folder that shows through, if one does.
    pub lower: Option<PathBuf>,
}

pub struct Root {
    pub layers: Vec<Layer>,
    /// The root of the system that is shown: the host's, or an image's.
    system: PathBuf,
    path: PathBuf,
    scratch: PathBuf,
    host_mounts: Mounts,
    unprivileged: bool,
}

/// In memory, and seen only by the builder and process 1.
pub fn scratch(trial: &Trial) -> PathBuf {
    trial.folder.join("scratch")
}

pub fn make_scratch(trial: &Trial) -> Result<()> {
    remount(Path::new("/"), MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    tmpfs(&scratch(trial))
}

pub fn path(trial: &Trial) -> PathBuf {
    scratch(trial).join("root")
}

impl Root {
    /// Nothing here writes below a folder of an image, whose links could lead to the host's files.
    pub fn assemble(trial: &Trial, system: &Path, unprivileged: bool) -> Result<Self> {
        let (path, scratch, system) = (path(trial), scratch(trial), system.to_owned());
        let layers = vec![Layer { folder: "/".into(), writes: path.clone(), lower: None }];
        let mut root =
            Self { layers, system, path, scratch, host_mounts: Mounts::read()?, unprivileged };
        tmpfs(&root.path)?;
        let is_host = root.system == Path::new("/");
        let lacking =
            |(name, _): &(&str, u32)| is_host || root.system.join(name).symlink_metadata().is_err();
        for (name, mode) in FRESH.into_iter().chain(PRIVATE.into_iter().filter(lacking)) {
            make_folder(&root.path.join(name), mode)?;
        }
        let shared = root.path.join(FOLDER.trim_start_matches('/'));
        fs::create_dir(&shared)?;
        bind_read_only(&trial.folder, &shared)?;
        root.show_entries(&root.system.clone())?;
        root.add_devices()?;
        // The host may itself be a VM that bootpack set up.
        for state in ["/var/lib/bootpack", "/var/log/bootpack"].map(Path::new) {
            if is_host && state.exists() {
                tmpfs(&root.inside(state))?;
            }
        }
        Ok(root)
    }

    /// Where the builder finds a path of the sandbox's.
    pub fn seen_from_outside(&self, path: &Path) -> PathBuf {
        self.path.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// What the sandbox calls a path of the system's.
    fn seen_as(&self, host: &Path) -> PathBuf {
        Path::new("/").join(host.strip_prefix(&self.system).unwrap_or(host))
    }

    fn inside(&self, host: &Path) -> PathBuf {
        self.path.join(host.strip_prefix(&self.system).unwrap_or(host))
    }

    fn show_entries(&mut self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder)? {
            let host = entry?.path();
            if self.inside(&host).symlink_metadata().is_ok() {
                continue;
            }
            let shown = self.show(&host);
            // Anything else that cannot be shown, such as an EFI partition, is just left empty.
            if ESSENTIAL.iter().any(|essential| self.seen_as(&host) == Path::new(essential)) {
                shown.with_context(|| format!("cannot overlay {}", host.display()))?;
            }
        }
        Ok(())
    }

    fn show(&mut self, host: &Path) -> Result<()> {
        let (metadata, inside) = (host.symlink_metadata()?, self.inside(host));
        if metadata.is_symlink() {
            symlink(fs::read_link(host)?, inside)?;
        } else if metadata.is_file() && metadata.len() <= COPY_BYTES {
            fs::copy(host, inside)?;
        } else if metadata.is_file() {
            File::create(&inside)?;
            bind_read_only(host, &inside)?;
        } else if metadata.is_dir() {
            make_folder(&inside, metadata.mode())?;
            if self.host_mounts.below(host).next().is_some() {
                self.show_entries(host)?;
            } else {
                self.overlay(host, &metadata)?;
            }
        }
        Ok(())
    }

    fn overlay(&mut self, host: &Path, metadata: &fs::Metadata) -> Result<()> {
        let layer = tempfile::tempdir_in(&self.scratch)?.keep();
        let (writes, work) = (layer.join("writes"), layer.join("work"));
        make_folder(&writes, metadata.mode())?;
        make_folder(&work, 0o700)?;
        if self.unprivileged {
            take_ownership(host, &self.seen_as(host), &writes);
        } else {
            chown(&writes, Some(metadata.uid()), Some(metadata.gid()))?;
        }
        // Named by descriptor, since the options have no way to quote every path.
        let opened = [File::open(host)?, File::open(&writes)?, File::open(&work)?];
        let [lower, upper, work] = opened.each_ref().map(AsRawFd::as_raw_fd);
        let options = format!(
            "lowerdir=/proc/self/fd/{lower},upperdir=/proc/self/fd/{upper},workdir=/proc/self/fd/{work}{}",
            if self.unprivileged { ",userxattr" } else { "" }
        );
        mount(
            Some("overlay"),
            &self.inside(host),
            Some("overlay"),
            MsFlags::MS_NODEV,
            Some(&*options),
        )?;
        self.layers.push(Layer {
            folder: self.seen_as(host),
            writes,
            lower: Some(host.to_owned()),
        });
        Ok(())
    }

    /// Adds the harmless devices. The sandbox gets no disk, and cannot create devices.
    fn add_devices(&self) -> Result<()> {
        let dev = self.path.join("dev");
        tmpfs(&dev)?;
        for name in ["null", "zero", "full", "random", "urandom"] {
            File::create(dev.join(name))?;
            bind_read_only(&Path::new("/dev").join(name), &dev.join(name))?;
        }
        let links = [
            ("fd", "/proc/self/fd"),
            ("stdin", "fd/0"),
            ("stdout", "fd/1"),
            ("stderr", "fd/2"),
            ("ptmx", "pts/ptmx"),
        ];
        for (name, target) in links {
            symlink(target, dev.join(name))?;
        }
        make_folder(&dev.join("shm"), 0o1777)?;
        make_folder(&dev.join("pts"), 0o755)?;
        let options = Some("newinstance,ptmxmode=666");
        mount(Some("devpts"), &dev.join("pts"), Some("devpts"), MsFlags::empty(), options)
            .context("cannot mount /dev/pts")
    }
}

/// An ordinary user's "root" cannot change what the real root owns. Copies that the user owns,
/// laid over the system's folders and over the files of /etc, make those writable.
fn take_ownership(host: &Path, seen_as: &Path, writes: &Path) {
    let relative = |path: &Path| path.strip_prefix(host).unwrap_or(Path::new("")).to_owned();
    let depth_of = |path: &Path| path.components().count() - 1;
    let wanted = |path: &Path| match path {
        _ if path.starts_with("/etc") => true,
        _ if path.starts_with("/usr/share") || path.starts_with("/usr/include") => {
            depth_of(path) <= 3
        }
        _ => depth_of(path) <= 4,
    };
    let walk = WalkDir::new(host)
        .min_depth(1)
        .into_iter()
        .filter_entry(|e| wanted(&seen_as.join(relative(e.path()))));
    for entry in walk.flatten() {
        let copy = writes.join(relative(entry.path()));
        // What cannot be copied stays visible, and read-only.
        if entry.file_type().is_dir() {
            let readable = entry.metadata().ok().filter(|_| fs::read_dir(entry.path()).is_ok());
            let _ = readable.map(|metadata| make_folder(&copy, metadata.mode()));
        } else if entry.file_type().is_file() && seen_as.starts_with("/etc") {
            let _ = fs::copy(entry.path(), copy);
        }
    }
}

fn make_folder(path: &Path, mode: u32) -> Result<()> {
    fs::create_dir_all(path)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(mode & 0o7777))?)
}

fn tmpfs(path: &Path) -> Result<()> {
    fs::create_dir_all(path)?;
    mount(Some("tmpfs"), path, Some("tmpfs"), MsFlags::MS_NODEV, Some("mode=755"))
        .context("cannot mount a tmpfs")
}

fn remount(path: &Path, flags: MsFlags) -> Result<()> {
    mount(None::<&str>, path, None::<&str>, flags, None::<&str>)
        .with_context(|| format!("cannot change the mount at {}", path.display()))
}

pub fn bind_read_only(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
    // A user namespace may not drop these from a mount that it inherited.
    let inherited = [
        (FsFlags::ST_NOSUID, MsFlags::MS_NOSUID),
        (FsFlags::ST_NODEV, MsFlags::MS_NODEV),
        (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC),
    ];
    let present = statvfs(target)?.flags();
    let kept = inherited.into_iter().filter(|(flag, _)| present.contains(*flag)).map(|pair| pair.1);
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | kept.collect();
    remount(target, flags).inspect_err(|_| {
        // Left writable, it would be a way to change the host.
        nix::mount::umount(target).expect("a mount that was just made can be undone");
    })
}
