//! Decompresses recorded debs on every core, ahead of dpkg, which does one at a time.
//!
//! dpkg reads a package's files from `dpkg-deb --fsys-tarfile DEB`. While a run has debs to install,
//! apt has it find this program under that name first. All else, syncs included, stays dpkg's work.
//!
//! In the folder, `SHA256` exists while a deb is wanted, and is locked while `SHA256.tar` is made.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::{Attributes, Blob, Digest, Hasher};
use bootpack_proxy::Store;
use bootpack_runners::disk;
use liblzma::read::XzDecoder;

use super::bodies::{Bodies, SPARE_BYTES, free_bytes};
use super::queue::Queue;
use crate::{console, files};

pub const PROGRAM: &str = "dpkg-deb";
const REAL_PROGRAM: &str = "/usr/bin/dpkg-deb";
/// What apt gives to dpkg as `PATH`, unless its settings say otherwise.
const USUAL_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
/// More would only wait for the disk.
const MOST_THREADS: usize = 8;
/// The steps go first, but dpkg may be waiting for one of these threads.
const NICENESS: i32 = 10;
/// Few debs grow more than this when they are decompressed.
const GROWTH: u64 = 10;
const BUFFER_BYTES: usize = 256 << 10;

pub struct Debs {
    folder: PathBuf,
    queue: Arc<Queue>,
}

impl Debs {
    /// The largest come first. Any trouble with one leaves it to the real `dpkg-deb`.
    pub fn start(mut blobs: Vec<Blob>, bodies: &Arc<Bodies>, folder: PathBuf) -> Result<Self> {
        disk::create_folder(&folder, &Attributes::default())?;
        // A nested stub may put another release in the place that this one was started from.
        fs::copy("/proc/self/exe", folder.join(PROGRAM))?;
        for blob in &blobs {
            files::append_private(&mark(&folder, blob.sha256))?;
        }
        blobs.sort_by_key(|blob| std::cmp::Reverse(blob.size));
        let queue = Queue::of(blobs);
        let spare = SPARE_BYTES.max(free_bytes(&folder) / 2);
        let cores = thread::available_parallelism().map_or(1, usize::from);
        for _ in 0..cores.min(MOST_THREADS) {
            let queue = queue.clone();
            let bodies = bodies.clone();
            let folder = folder.clone();
            let _ = thread::Builder::new().spawn(move || {
                // SAFETY: it takes no pointer. On Linux, it affects only this thread.
                unsafe { nix::libc::nice(NICENESS) };
                let fits = |blob: &Blob| free_bytes(&folder) > spare + blob.size * GROWTH;
                for blob in queue.taking().filter(fits) {
                    let _ = prepare(&blob, &bodies, &folder);
                }
            });
        }
        Ok(Self { folder, queue })
    }

    pub fn apt_settings(&self) -> String {
        format!("DPkg::Path \"{}:{USUAL_PATH}\";\n", self.folder.display())
    }

    pub fn discard(&self, blobs: &[Blob]) {
        let marks = blobs.iter().map(|blob| mark(&self.folder, blob.sha256));
        files::remove_all(marks.flat_map(|mark| [mark.clone(), mark.with_extension("tar")]));
    }
}

impl Drop for Debs {
    fn drop(&mut self) {
        self.queue.clear();
    }
}

fn mark(folder: &Path, deb: Digest) -> PathBuf {
    folder.join(deb.to_string())
}

fn prepare(blob: &Blob, bodies: &Bodies, folder: &Path) -> Result<()> {
    let mark = mark(folder, blob.sha256);
    let turn = File::open(&mark)?;
    turn.lock()?;
    let draft = mark.with_extension("part");
    let made = decompress(&bodies.body(blob)?, files::append_private(&draft)?);
    let named = made.and_then(|()| Ok(fs::rename(&draft, mark.with_extension("tar"))?));
    named.inspect_err(|_| _ = fs::remove_file(&draft))
}

fn decompress(deb: &Path, tar: File) -> Result<()> {
    let mut members = ar::Archive::new(BufReader::with_capacity(BUFFER_BYTES, File::open(deb)?));
    while let Some(member) = members.next_entry().transpose()? {
        let name = member.header().identifier();
        if name.starts_with(b"data.tar") {
            ensure!(name == b"data.tar.xz", "only xz is slower than dpkg itself");
            let mut tar = BufWriter::with_capacity(BUFFER_BYTES, tar);
            io::copy(&mut XzDecoder::new(member), &mut tar)?;
            return Ok(tar.flush()?);
        }
    }
    bail!("it holds no files")
}

/// What this program does when it is started as `dpkg-deb`.
pub fn stand_in() -> ExitCode {
    let arguments = Vec::from_iter(env::args_os().skip(1));
    let done = match take_prepared(&arguments) {
        Some(mut tar) => io::copy(&mut tar, &mut io::stdout()).map(drop).map_err(Into::into),
        None => start_real_program(&arguments).map(drop),
    };
    match done.and_then(|()| Ok(io::stdout().flush()?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::error(format!("in place of {PROGRAM}: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn start_real_program(arguments: &[OsString]) -> Result<Infallible> {
    let error = Command::new(REAL_PROGRAM).arg0(PROGRAM).args(arguments).exec();
    Err(error).with_context(|| format!("cannot start {REAL_PROGRAM}"))
}

/// The tar file that these arguments ask for, if it was made from a deb with the same bytes.
fn take_prepared(arguments: &[OsString]) -> Option<File> {
    let [action, deb] = arguments else { return None };
    (action == "--fsys-tarfile" && Path::new(deb).is_file()).then_some(())?;
    let folder = env::current_exe().ok()?.parent()?.to_owned();
    let mut hasher = Hasher::default();
    let mut deb = BufReader::with_capacity(BUFFER_BYTES, File::open(deb).ok()?);
    let size = io::copy(&mut deb, &mut hasher).ok()?;
    let mark = mark(&folder, hasher.finish());
    let tar_size = mark.with_extension("tar").metadata().map_or(size * GROWTH, |tar| tar.len());
    if free_bytes(&folder) < tar_size + SPARE_BYTES {
        // dpkg may need the room, so all that has been prepared goes.
        let is_of_a_deb = |path: &PathBuf| {
            path.file_stem().is_some_and(|stem| stem.to_string_lossy().parse::<Digest>().is_ok())
        };
        files::remove_all(disk::entries(&folder).filter(is_of_a_deb));
    }
    File::open(&mark).ok()?.lock().ok()?;
    let tar = File::open(mark.with_extension("tar"));
    files::remove_all([mark.with_extension("tar"), mark]);
    tar.ok()
}
