//! Reads a zip archive, as `unzip` does.

use std::io::{Read, Seek};

use anyhow::{Context, Result, bail, ensure};
use bootpack_bundle::Mode;
use bootpack_bundle::task::files::Member;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use zip::read::ZipFile;
use zip::{ExtraField, System, ZipArchive};

use super::collector::{Collector, LONGEST_PATH, check_total, utf8};

const TYPE_BITS: u32 = 0o170_000;
const FILE: u32 = 0o100_000;
const FOLDER: u32 = 0o040_000;
const LINK: u32 = 0o120_000;

pub fn read(file: impl Read + Seek, collector: &mut Collector) -> Result<()> {
    let mut archive = ZipArchive::new(file).context("it is cut short or damaged")?;
    check_total(archive.decompressed_size().unwrap_or(0).try_into().unwrap_or(u64::MAX))?;
    for number in 0..archive.len() {
        ensure!(!archive.by_index_raw(number)?.encrypted(), "it is encrypted");
        let entry = archive.by_index(number)?;
        // Many tools write UTF-8 without setting the flag that says so.
        let mut name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.to_owned(),
            Err(_) => entry.name()?.into_owned(),
        };
        let is_from_unix = entry.system() == System::Unix;
        if !is_from_unix {
            name = name.replace('\\', "/");
        }
        let bits = entry.unix_mode().unwrap_or(0);
        let is_folder = name.ends_with('/') || bits & TYPE_BITS == FOLDER;
        let mode = Mode::new(match bits & 0o777 {
            stated @ 1.. if is_from_unix => stated,
            _ if is_folder => 0o755,
            stated @ 1.. => stated & !0o022,
            _ => 0o644,
        });
        // All is root's.
        let member = Member { modified: (modified(&entry), 0), ..Member::default() };
        match bits & TYPE_BITS {
            _ if is_folder => collector.folder(&name, member, mode)?,
            0 | FILE => collector.file(&name, member, mode, entry.size(), entry)?,
            LINK => {
                let mut target = Vec::new();
                entry.take(LONGEST_PATH as u64 + 1).read_to_end(&mut target)?;
                collector.link(&name, member, utf8(&target)?)?;
            }
            _ => bail!("{name:?} is a device or a pipe"),
        }
    }
    Ok(())
}

/// A time without a zone is taken as UTC.
fn modified(entry: &ZipFile<impl Read>) -> i64 {
    let exact = entry.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => times.mod_time().map(i64::from),
        _ => None,
    });
    let time = entry.last_modified().unwrap_or_default();
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(u8::cast_signed);
    let local = DateTime::new(time.year().cast_signed(), month, day, hour, minute, second, 0);
    let local = local.and_then(|time| Offset::UTC.to_timestamp(time)).ok();
    exact.or(local.map(|time| time.as_second())).unwrap_or(0)
}
