//! Unpacks an archive into packs. Nothing is ever written to a path that the archive names.

mod collector;
mod padding;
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
use bootpack_bundle::{Digest, Mode, PublicKey};
use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use serde::{Deserialize, Serialize};

use self::collector::{Collected, Collector};
use self::padding::PaddedStreams;
use super::cache::Cache;
use super::local_blob::PackedBlob;
use super::packs::Packs;
use crate::codes;
use crate::gcp::upload::ReadSeek;

#[derive(Clone, Copy, Serialize)]
pub enum Purpose<'a> {
    /// A runner's `unpack`, whose files all get one owner and group. Unset is root.
    Runner { owner: Option<&'a str>, group: Option<&'a str> },
    /// A playbook's `unarchive`, which keeps the archive's owners.
    Task,
}

/// What is known of an unpacked archive beside its packs.
#[derive(Default, Serialize, Deserialize)]
pub struct Details {
    /// Of the private keys in it that could sign bundles.
    pub signing_keys: Vec<PublicKey>,
    /// For a runner: the destination's mode, if the archive keeps others out.
    pub top_mode: Option<Mode>,
    /// For a runner: the files that lose a setuid or setgid bit, with the archive's mode.
    pub without_set_id: BTreeMap<String, Mode>,
    /// For a task. `None` for a zip with `strip`, which `unzip` lacks.
    pub members: Option<Members>,
}

/// `name` is for messages.
pub fn unpack(
    archive: &PackedBlob,
    name: &str,
    strip: usize,
    purpose: Purpose,
    cache: &Cache,
) -> Result<(Packs, Details)> {
    let question = ("unpacked", archive.blob.sha256, strip, purpose);
    if let Some((digests, details)) = cache.recall::<(Packs<Digest>, _)>(&question)
        && let Some(packs) = digests.map(|sha256| cache.get(sha256))
    {
        return Ok((packs, details));
    }
    let collected = read(archive, Collector::new(cache, strip)?);
    // The result is remembered under the archive's digest, so it must be of those very bytes.
    archive.read_checked(|_| Ok(()))?;
    let (mut collected, is_zip) =
        collected.with_code(codes::BAD_ARCHIVE, || format!("cannot unpack {name}"))?;
    let mut details = Details::default();
    match purpose {
        Purpose::Runner { owner, group } => {
            details.top_mode = collected.top_mode;
            details.without_set_id = set_id::drop_foreign_bits(&mut collected, owner, group);
            let members = collected.members.listed.into_iter();
            collected.listing.modified =
                members.map(|(path, member)| (path, member.modified)).collect();
        }
        Purpose::Task if is_zip => {
            collected.only_imply_folders();
            details.members = (strip == 0).then_some(collected.members);
        }
        Purpose::Task => details.members = Some(collected.members),
    }
    details.signing_keys = collected.signing_keys;
    let packs = Packs::make(&collected.listing, cache)?;
    cache.remember(&question, &(packs.map(|packed| Some(packed.blob.sha256)), &details));
    Ok((packs, details))
}

enum Format {
    /// Decompressed.
    Tar(Box<dyn Read>),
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
        Format::Tar(mut stream) => {
            tar::read(&mut stream, &mut collector)?;
            // A stream's checksum comes at its end.
            io::copy(&mut stream.take(collector::MOST_BYTES), &mut io::sink())
                .context(tar_entries::DAMAGED)?;
        }
    }
    Ok((collector.finish()?, is_zip))
}
