//! Tests as data: a guest whose startup script is run by Google's own script runner, and a list
//! of things that happen to it.

use std::fs::File;
use std::io::{self, BufReader};
use std::net::TcpListener;
use std::process::Command;
use std::time::Instant;

use crc32c::Crc32cWriter;

use super::{Container, Disk, Guest, Rig, Vm, succeed, wait_for};
use crate::Author;
use crate::cloud::Cloud;

/// Google's script runner asks this address and no other.
const METADATA: &str = "169.254.169.254";
/// Where both kinds of guest find the other APIs. It is reserved for documentation.
const APIS: &str = "192.0.2.1";
const EXIT_LINE: &str = "startup-script exit status ";

#[derive(Debug, Clone, Copy)]
pub enum Act<'a> {
    /// Publishes a spec, with these arguments, and makes its stub the startup script.
    Publish(&'a str, &'a [&'a str]),
    /// Publishes a spec and saves its stub under this name, for another spec's `source`.
    PublishAs(&'a str, &'a str),
    /// Sets the instance's metadata. An empty value removes the key.
    Metadata(&'a str, &'a str),
    /// Gives the instance another id, as a VM made from an image has.
    InstanceId(u64),
    /// Stops the guest if it is on, and gives it these disks, blank.
    BlankDisks(&'a [Disk]),
    /// Keeps Docker from starting, which saves a third of each boot under qemu.
    WithoutDocker,
    /// Starts the guest, or reboots it.
    Boot,
    /// Runs the startup script again, in the same boot.
    RunAgain,
    PowerCut,
    /// Waits for the startup script to exit with 0.
    Succeeds,
    /// Waits for the startup script to exit with 1, having printed this.
    Fails(&'a str),
    /// Waits for the startup script to reboot the guest without returning, and starts it again.
    Reboots,
    /// Waits for this on the console.
    Shows(&'a str),
    /// Bash functions for every later [`Act::Sh`].
    Define(&'a str),
    /// A script that must succeed, and all that it must print.
    Sh(&'a str, &'a str),
    /// These acts leave every byte of every extra disk as it was.
    DisksUnchangedBy(&'a [Act<'a>]),
}

/// A fake cloud inside a rig, and an author who publishes there.
pub struct Case {
    pub rig: Rig,
    pub cloud: Cloud,
    pub author: Author,
    functions: String,
    /// How much of the console belongs to earlier runs of the startup script.
    console_seen: usize,
    started: Instant,
}

impl Case {
    pub fn in_container(author: Author, acts: &[Act]) {
        let Some(mut case) = Self::start(author) else { return };
        case.play(&mut Container::new(&case.rig), acts);
    }

    pub fn in_vm(author: Author, acts: &[Act]) {
        let Some(mut case) = Self::start(author) else { return };
        case.play(&mut Vm::new(&case.rig), acts);
    }

    /// For a test with several guests, which take turns at being the cloud's one instance.
    pub fn start(author: Author) -> Option<Self> {
        let rig = Rig::enter()?;
        let cloud = Cloud::start();
        for address in [METADATA, APIS] {
            succeed(Command::new("ip").args(["address", "add", address, "dev", "lo"]));
            cloud.vm().serve(TcpListener::bind((address, 80)).unwrap());
        }
        cloud.create_bucket("bundles");
        let author = author.with_env(cloud.author_env());
        Some(Self {
            rig,
            cloud,
            author,
            functions: String::new(),
            console_seen: 0,
            started: Instant::now(),
        })
    }

    pub fn play(&mut self, guest: &mut dyn Guest, acts: &[Act]) {
        let endpoints = ["STORAGE_EMULATOR_HOST", "BOOTPACK_API_ENDPOINT"];
        guest.enable_script_runner(endpoints.map(|name| format!("{name}=http://{APIS}")).into());
        acts.iter().for_each(|act| self.perform(guest, act));
    }

    fn perform(&mut self, guest: &mut dyn Guest, act: &Act) {
        println!("{:>4} s {:.110}", self.started.elapsed().as_secs(), format!("{act:?}"));
        match *act {
            Act::Publish(spec, args) => {
                self.cloud.vm().set_attribute("startup-script", &self.publish(spec, args));
            }
            Act::PublishAs(name, spec) => drop(self.author.write(name, self.publish(spec, &[]))),
            Act::Metadata(key, "") => drop(self.cloud.vm().edit(|vm| vm.attributes.remove(key))),
            Act::Metadata(key, value) => self.cloud.vm().set_attribute(key, value),
            Act::InstanceId(id) => self.cloud.vm().edit(|vm| vm.id = id),
            Act::BlankDisks(disks) => {
                if guest.is_on() {
                    guest.shut_down();
                }
                guest.attach_blank(disks);
            }
            Act::WithoutDocker => guest.mask_docker(),
            Act::Boot => {
                if guest.is_on() {
                    guest.run("systemctl reboot");
                    guest.wait_for_reboot();
                }
                self.power_on(guest);
            }
            Act::RunAgain => drop(guest.sh("systemctl restart --no-block google-startup-scripts")),
            Act::PowerCut => guest.power_cut(),
            Act::Succeeds => self.expect_exit(guest, '0', ""),
            Act::Fails(text) => self.expect_exit(guest, '1', text),
            Act::Reboots => {
                let returned = self.wait_for_exit(guest).is_some();
                assert!(!returned, "the script returned\n{}", guest.console_tail());
                guest.wait_for_reboot();
                self.power_on(guest);
            }
            Act::Shows(text) => guest.wait_for_console(&[text]),
            Act::Define(functions) => self.functions += functions,
            Act::Sh(script, expected) => {
                let printed = guest.sh(&format!("{}\n{script}", self.functions));
                assert_eq!(printed, expected, "{script}\n{}", guest.console_tail());
            }
            Act::DisksUnchangedBy(acts) => {
                let before = checksums_of_disks(guest);
                acts.iter().for_each(|act| self.perform(guest, act));
                assert_eq!(checksums_of_disks(guest), before, "a disk was written to");
            }
        }
    }

    fn publish(&self, spec: &str, args: &[&str]) -> String {
        self.author.publish(spec, &[&["--store", "gs://bundles"], args].concat())
    }

    fn power_on(&mut self, guest: &mut dyn Guest) {
        self.console_seen = 0;
        guest.power_on();
    }

    /// The first digit of the script's exit status and what came before it on the console.
    /// `None` when the guest goes off first.
    fn wait_for_exit(&mut self, guest: &mut dyn Guest) -> Option<(char, String)> {
        let ended = wait_for(|| {
            let (on, console) = (guest.is_on(), guest.console());
            let exit = console[self.console_seen..]
                .split_once(EXIT_LINE)
                .and_then(|(output, rest)| Some((rest.chars().next()?, output.to_owned())));
            (exit.is_some() || !on).then_some(exit)
        });
        let exit = ended.unwrap_or_else(|| panic!("the script hangs\n{}", guest.console_tail()))?;
        self.console_seen += exit.1.len() + EXIT_LINE.len();
        Some(exit)
    }

    fn expect_exit(&mut self, guest: &mut dyn Guest, code: char, text: &str) {
        let exit = self.wait_for_exit(guest);
        let as_expected = exit.is_some_and(|exit| exit.0 == code && exit.1.contains(text));
        assert!(as_expected, "expected exit {code} after {text:?}\n{}", guest.console_tail());
    }
}

fn checksums_of_disks(guest: &mut dyn Guest) -> Vec<u32> {
    if guest.is_on() {
        guest.sh("sync");
    }
    let files = guest.disk_files();
    assert!(!files.is_empty(), "the guest has no extra disk");
    let checksum = |file| {
        let mut disk = BufReader::with_capacity(1 << 20, File::open(file).unwrap());
        let mut sum = Crc32cWriter::new(io::sink());
        io::copy(&mut disk, &mut sum).unwrap();
        sum.crc32c()
    };
    files.iter().map(checksum).collect()
}
