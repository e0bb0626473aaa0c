//! Unpacks an archive into packs. Nothing is ever written to a path that the archive names.

mod collector;
mod members;
mod sparse;
mod tar;
mod zip;

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use anyhow::{Result, bail};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::files::Members;
use bootpack_bundle::{Digest, PublicKey};

use self::collector::Collector;
use super::cache::Cache;
use super::local_blob::PackedBlob;
use super::packs::Packs;
use crate::codes;
use crate::gcp::upload::ReadSeek;

/// A longer run of zeros than any compressed stream ends with.
const PADDING_BYTES: usize = 32;

pub struct Unpacked {
    pub packs: Packs,
    /// Of the private keys in it that could sign bundles.
    pub signing_keys: Vec<PublicKey>,
}

/// `name` is for messages.
pub fn unpack(archive: &PackedBlob, name: &str, strip: usize, cache: &Cache) -> Result<Unpacked> {
    let question = ("unpacked", archive.blob.sha256, strip);
    if let Some((digests, signing_keys)) = cache.recall::<(Packs<Digest>, _)>(&question)
        && let Some(packs) = digests.map(|sha256| cache.get(sha256))
    {
        return Ok(Unpacked { packs, signing_keys });
    }
    let mut collector = Collector::new(cache, strip)?;
    let read = read(archive, &mut collector).and_then(|()| collector.finish());
    // The result is remembered under the archive's digest, so it must be of those very bytes.
    archive.read_checked(|_| Ok(()))?;
    let (listing, signing_keys) =
        read.with_code(codes::BAD_ARCHIVE, || format!("cannot unpack {name}"))?;
    let packs = Packs::make(&listing, cache)?;
    cache.remember(&question, &(packs.map(|it| Some(it.blob.sha256)), &signing_keys));
    Ok(Unpacked { packs, signing_keys })
}

/// For an archive that [`unpack`] has accepted. `None` for a zip with `strip`, which `unzip` lacks.
pub fn members(archive: &PackedBlob, strip: usize, cache: &Cache) -> Result<Option<Members>> {
    let question = ("members", archive.blob.sha256, strip);
    if let Some(known) = cache.recall(&question) {
        return Ok(known);
    }
    let members = match open(archive)? {
        Format::Tar(stream) => Some(members::of_tar(stream, strip)?),
        Format::Zip(file) => (strip == 0).then(|| members::of_zip(file)).transpose()?,
    };
    archive.read_checked(|_| Ok(()))?;
    cache.remember(&question, &members);
    Ok(members)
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

fn open(archive: &PackedBlob) -> Result<Format> {
    format_of(archive.open()?)
}

/// The first bytes tell the format, whatever the file is called.
fn format_of(file: Box<dyn ReadSeek>) -> Result<Format> {
    let mut file = BufReader::with_capacity(256 << 10, file);
    let start = file.fill_buf()?;
    Ok(Format::Tar(match start {
        _ if tar::is_header(start) || tar::is_empty(start) => Box::new(file),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Ok(Format::Zip(file)),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(file))
        }
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(file)?;
            // `zstd --long` makes windows that are larger than a decoder takes by default.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        [] => bail!("it is empty"),
        _ if start.trim_ascii_start().starts_with(b"<") => {
            bail!("it is a web page, not an archive: give the URL of the file itself")
        }
        _ => bail!("it is neither a zip nor a tar archive (plain, gzip, xz, zstd or bzip2)"),
    }))
}

fn read(archive: &PackedBlob, collector: &mut Collector) -> Result<()> {
    let mut stream = match open(archive)? {
        Format::Tar(stream) => stream,
        Format::Zip(file) => return zip::read(file, collector),
    };
    tar::read(&mut stream, collector)?;
    // A stream's checksum comes at its end.
    match std::io::copy(&mut stream.take(collector::MOST_BYTES), &mut std::io::sink()) {
        Err(error) if !is_padded(archive)? => Err(error.into()),
        _ => Ok(()),
    }
}

/// bsdtar fills up what it writes to a pipe with zeros, which decoders take for a broken stream.
fn is_padded(archive: &PackedBlob) -> Result<bool> {
    let (mut file, mut end) = (archive.open()?, [0; PADDING_BYTES]);
    file.seek(SeekFrom::End(-(PADDING_BYTES as i64)))?;
    file.read_exact(&mut end)?;
    Ok(end == [0; PADDING_BYTES])
}
