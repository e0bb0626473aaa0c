//! Unpacks an archive into packs. Nothing is ever written to a path that the archive names.

mod collector;
mod padding;
mod read_ahead;
mod set_id;
mod sparse;
mod tar;
mod tar_entries;
#[cfg(test)]
mod tests;
mod zip;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, bail};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::files::Members;
use bootpack_bundle::{Attributes, Compression, Destination, Mode, PackedTree, PublicKey};
use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use serde::{Deserialize, Serialize};

use self::collector::{Collected, Collector};
use self::padding::PaddedStreams;
use self::read_ahead::ReadAhead;
use super::cache::Cache;
use super::local_blob::PackedBlob;
use super::packs;
use crate::codes;
use crate::gcp::upload::ReadSeek;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Purpose {
    /// A runner's `unpack`, whose files all get one owner and group.
    Runner,
    /// A playbook's `unarchive`, which keeps the archive's owners.
    Task,
}

#[derive(Serialize)]
pub struct Request {
    pub destination: Destination,
    pub attributes: Attributes,
    pub strip: usize,
    pub purpose: Purpose,
    /// Without its blobs, a tree can only be described. That takes a fraction of the time.
    #[serde(skip)]
    pub needs_blobs: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Unpacked {
    pub tree: PackedTree,
    #[serde(skip)]
    pub blobs: Vec<PackedBlob>,
    /// Of the private keys in it that could sign bundles.
    pub signing_keys: Vec<PublicKey>,
    /// For a runner: the files that lose a setuid or setgid bit, with the archive's mode.
    pub without_set_id: BTreeMap<String, Mode>,
    /// For a task. `None` for a zip with `strip`, which `unzip` lacks.
    pub members: Option<Members>,
    /// For a task: the form of the tree that its fingerprint is taken of.
    pub as_gzip: Option<PackedTree>,
}

/// `name` is for messages.
pub fn unpack(
    archive: &PackedBlob,
    name: &str,
    request: &Request,
    cache: &Cache,
) -> Result<Unpacked> {
    let question = ("tree", archive.blob.sha256, request);
    if let Some(known) = cache.recall(&question).and_then(|known| completed(known, request, cache))
    {
        return Ok(known);
    }
    let is_for_task = request.purpose == Purpose::Task;
    let spool = (request.needs_blobs || is_for_task).then_some(cache);
    let collected = read(archive, Collector::new(spool, request.strip, is_for_task)?);
    // The result is remembered under the archive's digest, so it must be of those very bytes.
    archive.read_checked(|_| Ok(()))?;
    let (collected, is_zip) =
        collected.with_code(codes::BAD_ARCHIVE, || format!("cannot unpack {name}"))?;
    let unpacked = pack(collected, is_zip, request, cache)?;
    cache.remember(&question, &unpacked);
    Ok(unpacked)
}

/// `None` if blobs are needed that the cache does not have.
fn completed(mut known: Unpacked, request: &Request, cache: &Cache) -> Option<Unpacked> {
    if request.needs_blobs {
        let was_stored = known.tree.compression == Compression::Zstd;
        let blobs = known.tree.blobs().map(|blob| cache.get(&blob.sha256));
        known.blobs = was_stored.then(|| blobs.collect::<Option<_>>())??;
    }
    Some(known)
}

/// What a task makes of an archive without entries.
pub fn empty(request: &Request, cache: &Cache) -> Result<Unpacked> {
    pack(Collected::default(), false, request, cache)
}

fn pack(
    mut collected: Collected,
    is_zip: bool,
    request: &Request,
    cache: &Cache,
) -> Result<Unpacked> {
    let mut tree = PackedTree::unknown(request.destination.clone(), request.attributes.clone());
    let mut without_set_id = BTreeMap::new();
    let mut members = None;
    let mut as_gzip = None;
    match request.purpose {
        Purpose::Runner => {
            let Attributes { owner, group, .. } = &request.attributes;
            tree.top_mode = collected.top_mode;
            without_set_id =
                set_id::drop_foreign_bits(&mut collected, owner.as_deref(), group.as_deref());
        }
        Purpose::Task => {
            if is_zip {
                collected.only_imply_folders();
            }
            members = (!is_zip || request.strip == 0).then_some(collected.members);
            packs::measure_as_gzip(&collected.listing, as_gzip.insert(tree.clone()))?;
        }
    }
    let blobs = match request.needs_blobs {
        true => packs::store(&collected.listing, &mut tree, cache)?,
        false => Vec::new(),
    };
    let tree = collected.listing.summarize(tree, &without_set_id)?;
    let PackedTree { fingerprint, files, bytes, .. } = tree;
    let as_gzip = as_gzip.map(|stored| PackedTree { fingerprint, files, bytes, ..stored });
    let signing_keys = collected.signing_keys;
    Ok(Unpacked { tree, blobs, signing_keys, without_set_id, members, as_gzip })
}

enum Format {
    /// Decompressed.
    Tar(Box<dyn Read + Send>),
    Zip(BufReader<Box<dyn ReadSeek>>),
}

/// The tar archive in a file, decompressed.
pub fn tar_stream(file: File) -> Result<Box<dyn Read>> {
    match format_of(Box::new(file))? {
        Format::Tar(stream) => Ok(stream),
        Format::Zip(_) => bail!("it is a zip archive, which keeps no owners"),
    }
}

/// The first bytes tell the format, whatever the file is called.
fn format_of(file: Box<dyn ReadSeek>) -> Result<Format> {
    let mut file = BufReader::with_capacity(256 << 10, file);
    let start = file.fill_buf()?;
    Ok(Format::Tar(match start {
        _ if tar_entries::is_header(start) || tar_entries::is_end(start) => Box::new(file),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Ok(Format::Zip(file)),
        [0x1f, 0x8b, ..] => Box::new(PaddedStreams::new(
            file,
            |file| Ok(GzDecoder::new(file)),
            GzDecoder::into_inner,
        )?),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(file))
        }
        [b'B', b'Z', b'h', ..] => Box::new(PaddedStreams::new(
            file,
            |file| Ok(BzDecoder::new(file)),
            BzDecoder::into_inner,
        )?),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(PaddedStreams::new(file, zstd_frame, zstd::Decoder::finish)?)
        }
        [] => bail!("it is empty"),
        _ if start.trim_ascii_start().starts_with(b"<") => {
            bail!("it is a web page, not an archive: give the URL of the file itself")
        }
        _ => bail!("it is neither a zip nor a tar archive (plain, gzip, xz, zstd or bzip2)"),
    }))
}

fn zstd_frame<File: BufRead>(file: File) -> io::Result<zstd::Decoder<'static, File>> {
    let mut decoder = zstd::Decoder::with_buffer(file)?.single_frame();
    // `zstd --long` makes windows that are larger than a decoder takes by default.
    decoder.window_log_max(31)?;
    Ok(decoder)
}

/// Also says whether it is a zip archive.
fn read(archive: &PackedBlob, mut collector: Collector) -> Result<(Collected, bool)> {
    let format = format_of(archive.open()?)?;
    let is_zip = matches!(format, Format::Zip(_));
    match format {
        Format::Zip(file) => zip::read(file, &mut collector)?,
        Format::Tar(stream) => {
            let mut stream = ReadAhead::start(stream);
            tar::read(&mut stream, &mut collector)?;
            // A stream's checksum comes at its end.
            io::copy(&mut stream.take(collector::MOST_BYTES), &mut io::sink())
                .context(tar_entries::DAMAGED)?;
        }
    }
    Ok((collector.finish()?, is_zip))
}
