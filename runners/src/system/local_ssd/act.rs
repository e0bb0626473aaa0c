//! The operations that write to disks. Each is safe only just after [`super::decide`] chose it.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail};
use bootpack_bundle::{Attributes, LocalSsd};
use ring::rand;

use super::probe::{Array, Disk};
use super::superblock::ARRAY_NAME;
use super::unfinished::{self, Work};
use crate::{Program, Supervisor, disk};

pub fn create(supervisor: &dyn Supervisor, disks: &[Disk]) -> Result<()> {
    let uuid = new_uuid()?;
    Work::Creation.record_start(uuid)?;
    let options = [
        format!("--uuid={uuid:032x}"),
        format!("--name={ARRAY_NAME}"),
        format!("--raid-devices={}", disks.len()),
        "--level=0".to_owned(),
        "--metadata=1.2".to_owned(),
        // The array keeps its name when the machine's changes.
        "--homehost=any".to_owned(),
        // Without these, mdadm refuses an array of one disk, and asks before it overwrites the
        // superblocks of a creation that was cut off.
        "--force".to_owned(),
        "--run".to_owned(),
    ];
    start_array(supervisor, "--create", &options, &disks.iter().collect::<Vec<_>>())
}

/// From the kernel's generator, so that the VMs of one image do not repeat each other's.
fn new_uuid() -> Result<u128> {
    let random = rand::generate(&rand::SystemRandom::new()).ok();
    Ok(u128::from_be_bytes(random.context("the kernel gave no random bytes")?.expose()))
}

pub fn assemble(supervisor: &dyn Supervisor, members: &[&Disk]) -> Result<()> {
    start_array(supervisor, "--assemble", &[], members)
}

fn start_array(
    supervisor: &dyn Supervisor,
    mode: &str,
    options: &[String],
    disks: &[&Disk],
) -> Result<()> {
    // udev puts the members that it finds into an inactive array, which keeps them busy.
    for disk in disks {
        if let Some(holder) = disk.device.holder()? {
            run(supervisor, Program::new("mdadm").arg("--stop").arg(holder.path()))?;
        }
    }
    let mdadm = Program::new("mdadm").arg(mode).arg(format!("/dev/md/{ARRAY_NAME}")).args(options);
    run(supervisor, mdadm.args(disks.iter().map(|disk| disk.device.path())))
}

pub fn format(supervisor: &dyn Supervisor, array: &Array, fs_type: &str) -> Result<()> {
    Work::Format.record_start(array.uuid)?;
    // Discarding disks that are blank already would only take time.
    let options: &[&str] = match fs_type {
        "ext4" => &["-q", "-F", "-m", "0", "-E", "nodiscard"],
        "xfs" => &["-q", "-f", "-K"],
        _ => bail!("cannot format {fs_type}"),
    };
    let path = array.device.path();
    run(supervisor, Program::new(format!("mkfs.{fs_type}")).args(options).arg(&path))?;
    let flushed = File::open(&path).and_then(|device| device.sync_all());
    flushed.with_context(|| format!("cannot flush {}", array.device))?;
    unfinished::clear()
}

pub fn mount(supervisor: &dyn Supervisor, array: &Array, wanted: &LocalSsd) -> Result<()> {
    unfinished::clear()?;
    let mountpoint = Path::new(wanted.mountpoint.as_str());
    disk::create_folder(mountpoint, &Attributes::default())?;
    if fs::read_dir(mountpoint).is_ok_and(|mut entries| entries.next().is_some()) {
        supervisor.log(&format!(
            "warning: the files in {} stay on their disk, hidden by the local SSDs",
            wanted.mountpoint
        ));
    }
    let mount = Program::new("mount").args(["-t", &wanted.fs_type, "-o", "discard"]);
    run(supervisor, mount.arg(array.device.path()).arg(mountpoint))
}

/// Logs the command, so that every write to a disk can be traced.
fn run(supervisor: &dyn Supervisor, program: Program) -> Result<()> {
    let words = program.args.iter().map(|word| word.to_string_lossy());
    supervisor.log(&words.fold(program.name(), |line, word| line + " " + &word));
    supervisor.run_checked(&program.captured()).map(drop)
}
