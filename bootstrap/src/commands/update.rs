//! `bootpack-vm update`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::stub::Stub;
use bootpack_bundle::{Blob, BundleKey, BundleStage, Location, Verified, bail_with, ensure_with};
use bootpack_runners::Machine;
use bootpack_runners::codes::{NO_EXECUTABLE, OTHER_BUNDLE, STUB_NEEDED, UNUSABLE_STUB};

use super::startup_script::{self, NextBoot, StartupScript};
pub use super::transition::Options;
use super::{WhichBundle, hand_over, require_root, transition};
use crate::deadline::Deadline;
use crate::engine::{self, Fetched, Session};
use crate::files::BootFile;
use crate::journal::Parent;
use crate::purpose::Purpose;
use crate::{console, mask, paths, platform, source};

/// Far more than any stub has.
const MOST_STUB_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The new bundle's stub, or - for standard input [default: the one in the VM's metadata, or that Slurm keeps]
    #[arg(long, value_name = "FILE")]
    stub: Option<PathBuf>,
    #[command(flatten)]
    pub options: Options,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    require_root("update")?;
    console::reserve_stdout();
    if !args.options.dry_run {
        let _ = BootFile::create(paths::REFUSED_UPDATE.into(), Vec::new(), 0o600);
    }
    let given = args.stub.as_deref().map(read_stub).transpose()?;
    let mut session = Session::start(None)?;
    let is_own = given.is_none();
    let stub = given.map_or_else(own_stub, Ok)?;
    stub.proxy.iter().for_each(|proxy| mask::hide_password_in(&proxy.url));
    let platform = platform::detect(&stub.store, false);

    // This comes first, since only the pinned executable is sure to read the manifest's format.
    let arch = Machine::detect().arch;
    let pinned = stub.executable(arch).with_code(NO_EXECUTABLE, || {
        format!("this bundle has no bootpack-vm for {arch}; publish it with --vm-binary")
    })?;
    if !engine::is_running(&pinned) {
        let source = source::open(&stub.store, platform.clone(), stub.proxy.as_ref());
        let fetch = || hand_over::fetch(&pinned, &source);
        let program = hand_over::on_disk(&pinned).map_or_else(fetch, Ok)?;
        let mut words = args.options.command_line("update");
        words.extend(["--stub", "-"].into_iter().filter(|_| !is_own));
        session = hand_over::exec(session, &program, &words, stub.text.as_bytes())?;
    }

    let fetched = Fetched::of_stub(&stub, platform)?;
    check_stub(&stub, &pinned, &fetched.bundle, is_own)?;
    let parent = if is_own { None } else { parent_of(&fetched.bundle.manifest().bundle)? };
    let fetched = fetched.inside(parent);
    let live = args.options.open(&fetched, Purpose::Update)?;
    if live.state().history().current().is_none() {
        require_no_other_bundle(&fetched.bundle.manifest().bundle)?;
    }
    let next_boot = match is_own {
        true => NextBoot::Same,
        false => NextBoot::find(fetched.connections.platform.clone(), stub.pins.manifest),
    };
    let exit = transition::carry_out(live, Purpose::Update, next_boot, &args.options)?;
    Ok(session.end(exit))
}

pub(super) fn read_stub(path: &Path) -> Result<Stub> {
    let is_input = path == Path::new("-");
    let name = if is_input { "standard input".to_owned() } else { path.display().to_string() };
    let mut bytes = Vec::new();
    let read = match is_input {
        true => io::stdin().take(MOST_STUB_BYTES).read_to_end(&mut bytes),
        false => File::open(path).and_then(|it| it.take(MOST_STUB_BYTES).read_to_end(&mut bytes)),
    };
    read.with_code(UNUSABLE_STUB, || format!("cannot read {name}"))?;
    ensure_with!(
        !bytes.starts_with(b"\xff\xfe") && !bytes.starts_with(b"\xfe\xff"),
        UNUSABLE_STUB,
        "{name} is in UTF-16, as PowerShell's > writes it; save the stub as UTF-8"
    );
    Stub::parse(&bytes).with_code(UNUSABLE_STUB, || {
        format!("{name} is not a stub: give the script that `bootpack publish` prints, with nothing around it")
    })
}

fn own_stub() -> Result<Stub> {
    // With a folder for a store, the platform is found out and not assumed.
    let platform = platform::detect(&Location::Folder(String::new()), false);
    let found = match startup_script::read(&platform, Deadline::NONE)? {
        StartupScript::Stub(stub) | StartupScript::Slurm(stub) => return Ok(*stub),
        StartupScript::Wrapper => {
            "this VM's metadata holds a wrapper and not a stub, and Slurm keeps no stub for it"
        }
        StartupScript::None => "this machine has no start-up script in its metadata",
    };
    bail_with!(STUB_NEEDED, "{found}; give the new bundle's stub with --stub FILE")
}

/// The stub is read and not run, so whatever was added to it would silently be left out.
fn check_stub(stub: &Stub, pinned: &Blob, bundle: &Verified, is_own: bool) -> Result<()> {
    let manifest = bundle.manifest();
    ensure_with!(
        manifest.stage == BundleStage::Boot,
        UNUSABLE_STUB,
        "the stub is that of an image build; publish without --stage image for a running machine"
    );
    ensure_with!(
        manifest.executables.values().any(|signed| signed.sha256 == pinned.sha256),
        UNUSABLE_STUB,
        "the stub was changed after it was signed: it pins another bootpack-vm than its bundle"
    );
    if stub.digest() != bundle.stub_digest() {
        ensure_with!(
            !is_own,
            STUB_NEEDED,
            "this VM's start-up script is a stub with changes, which an update would leave \
             out; give the stub itself with --stub FILE"
        );
        console::warn("the stub was changed after it was signed; only its bundle is applied");
    }
    Ok(())
}

/// The step of another bundle that has run this one, unless this one has also run by itself.
fn parent_of(key: &BundleKey) -> Result<Option<Parent>> {
    let mut runs = WhichBundle { bundle: None }.latest_runs().unwrap_or_default();
    runs.retain(|run| !run.name().is_unverified() && run.report().bundle == *key);
    let parents: Option<Vec<_>> = runs.into_iter().map(|run| run.began.parent).collect();
    let mut parents = parents.unwrap_or_default();
    ensure_with!(
        parents.len() < 2,
        OTHER_BUNDLE,
        "{key} runs inside several steps on this machine; update the bundle that holds them"
    );
    Ok(parents.pop())
}

/// Every step of another role's bundle would count as new, and run beside the machine's own.
fn require_no_other_bundle(key: &BundleKey) -> Result<()> {
    let runs = WhichBundle { bundle: None }.runs().unwrap_or_default();
    let outermost =
        runs.iter().filter(|it| !it.name().is_unverified() && it.began.parent.is_none());
    let others: Vec<_> = outermost.map(|run| run.report().bundle.to_string()).collect();
    ensure_with!(
        others.is_empty() || others.contains(&key.to_string()),
        OTHER_BUNDLE,
        "the stub is for {key}, and this machine runs {}; update it with a stub of that name and \
         role, or run this stub as a script to add its bundle",
        others.join(" and ")
    );
    Ok(())
}
