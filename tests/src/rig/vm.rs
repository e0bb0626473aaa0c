//! A guest under qemu: a real kernel, udev, disks and dockerd, and real power cuts.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Container, Disk, Guest, LONGEST_WAIT, Rig};
use super::{bound_to_thread, read_lossy, succeed, wait_for};
use crate::Finished;

/// With fixed addresses, qemu can reuse its translation of a library for every process.
const KERNEL_ARGS: &str = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 \
    mitigations=off cryptomgr.notests no_timer_check net.ifnames=0 apparmor=0 printk.devkmsg=on \
    norandmaps nokaslr init_on_alloc=0 \
    systemd.journald.forward_to_console=1 systemd.show_status=0 \
    systemd.default_timeout_start_sec=600";

/// Debian 12 on an NVMe boot disk. It reaches the rig's loopback at 10.0.2.2.
pub struct Vm {
    folder: PathBuf,
    kernel: PathBuf,
    disks: Vec<Disk>,
    service_env: Vec<String>,
    starts_docker: bool,
    cpus: u32,
    kernel_args: String,
    qemu: Option<Child>,
    agent: Option<BufReader<UnixStream>>,
}

impl Vm {
    /// A new machine, switched off, with Docker, mdadm and xfsprogs installed.
    pub fn new(rig: &Rig) -> Self {
        Self::from_cache(rig, "vm")
    }

    /// A new machine, switched off, from a disk that `tests/setup` built, such as `selinux`.
    pub fn from_cache(rig: &Rig, name: &str) -> Self {
        let vm = Self::without_boot_disk(rig);
        let image = rig.cache.join(name).join("disk.img");
        succeed(Command::new("cp").arg("--sparse=always").arg(image).arg(vm.file_of("boot")));
        vm
    }

    /// A new machine whose boot disk is an image of a container, which must be off.
    pub fn from_image_of(rig: &Rig, container: &Container) -> Self {
        let vm = Self::without_boot_disk(rig);
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("setup/guest/make-disk.sh");
        let copy = container.clone_disk(rig);
        succeed(Command::new(script).arg(copy.path("/")).arg(vm.file_of("boot")));
        vm
    }

    fn without_boot_disk(rig: &Rig) -> Self {
        Self {
            folder: rig.new_folder(),
            kernel: rig.cache.join("base/vmlinuz"),
            disks: Vec::new(),
            service_env: Vec::new(),
            starts_docker: true,
            cpus: 1,
            kernel_args: KERNEL_ARGS.to_owned(),
            qemu: None,
            agent: None,
        }
    }

    /// From the next boot on.
    pub fn set_cpus(&mut self, count: u32) {
        self.cpus = count;
    }

    /// From the next boot on.
    pub fn add_kernel_arg(&mut self, arg: &str) {
        self.kernel_args += &format!(" {arg}");
    }

    fn file_of(&self, disk: &str) -> PathBuf {
        self.folder.join(format!("{disk}.img"))
    }

    /// The next line from the guest's agent, unless the guest went down first.
    fn read_reply(&mut self) -> Option<String> {
        let mut line = String::new();
        self.agent.as_mut()?.read_line(&mut line).ok()?;
        line.strip_suffix('\n').map(str::to_owned)
    }

    fn ask(&mut self, script: &str) -> Option<Finished> {
        let request = BASE64_STANDARD.encode(script) + "\n";
        self.agent.as_mut()?.get_mut().write_all(request.as_bytes()).ok()?;
        let reply = self.read_reply()?;
        let mut fields = reply.split(' ');
        let code = fields.next()?.parse().ok();
        let mut text = || {
            let bytes = BASE64_STANDARD.decode(fields.next()?).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        Some(Finished { code, stdout: text()?, stderr: text()? })
    }
}

impl Guest for Vm {
    fn power_on(&mut self) {
        assert!(!self.is_on(), "the guest is on already");
        let socket = self.folder.join("agent");
        let env = self.service_env.iter().map(|pair| format!(" systemd.setenv={pair}"));
        let masked = ["docker.socket", "docker.service", "containerd.service"];
        let masked = masked.iter().filter(|_| !self.starts_docker);
        let more_args = env.chain(masked.map(|unit| format!(" systemd.mask={unit}")));
        let console = File::create(self.folder.join("console")).unwrap();
        let mut qemu = bound_to_thread("qemu-system-x86_64", "KILL");
        // Where /dev/kvm is itself virtual, it may open and yet never finish a boot.
        qemu.args(["-accel", "tcg", "-machine", "q35", "-m", "1536", "-nodefaults", "-no-reboot"])
            .args(["-smp", &self.cpus.to_string()])
            .args(["-display", "none", "-serial", "stdio", "-nic", "user,model=virtio-net-pci"])
            .args(["-device", "virtio-rng-pci", "-device", "virtio-scsi-pci"])
            .args(["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"])
            .args(["-chardev", &format!("socket,id=agent,server=on,path={}", socket.display())])
            .args([
                "-append",
                &(self.kernel_args.clone() + &more_args.collect::<String>()),
                "-kernel",
            ])
            .arg(&self.kernel)
            .stdin(Stdio::null())
            .stdout(console.try_clone().unwrap())
            .stderr(console);
        for disk in [Disk::nvme("boot")].iter().chain(&self.disks) {
            qemu.args(disk.qemu_args(&self.file_of(disk.name)));
        }
        self.qemu = Some(qemu.spawn().unwrap());

        let connected = wait_for(|| match UnixStream::connect(&socket) {
            Err(_) if self.is_on() => None,
            outcome => Some(outcome.ok()),
        });
        let agent = connected.flatten().unwrap_or_else(|| panic!("{}", self.console_tail()));
        agent.set_read_timeout(Some(LONGEST_WAIT)).unwrap();
        self.agent = Some(BufReader::new(agent));
        assert_eq!(self.read_reply().as_deref(), Some("ready"), "{}", self.console_tail());
    }

    fn power_cut(&mut self) {
        self.agent = None;
        if let Some(mut qemu) = self.qemu.take() {
            let _ = qemu.kill();
            let _ = qemu.wait();
        }
    }

    fn is_on(&mut self) -> bool {
        self.qemu.as_mut().is_some_and(|qemu| qemu.try_wait().unwrap().is_none())
    }

    fn run(&mut self, script: &str) -> Finished {
        let stderr = "the guest did not answer".to_owned();
        self.ask(script).unwrap_or(Finished { code: None, stdout: String::new(), stderr })
    }

    fn console(&self) -> String {
        read_lossy(&self.folder.join("console"))
    }

    fn enable_script_runner(&mut self, env: Vec<String>) {
        self.service_env = env;
    }

    fn mask_docker(&mut self) {
        self.starts_docker = false;
    }

    fn attach_blank(&mut self, disks: &[Disk]) {
        assert!(!self.is_on(), "disks change only while the guest is off");
        for disk in disks {
            File::create(self.file_of(disk.name)).unwrap().set_len(Disk::BYTES).unwrap();
        }
        self.disks = disks.to_vec();
    }

    fn disk_files(&self) -> Vec<PathBuf> {
        self.disks.iter().map(|disk| self.file_of(disk.name)).collect()
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        self.power_cut();
        let _ = fs::remove_dir_all(&self.folder);
    }
}
