//! Reads the owners, times and hard links of an archive's entries, which a tree does not hold.

use std::io::{Read, Seek};

use anyhow::{Context, Result};
use bootpack_bundle::Mode;
use bootpack_bundle::task::files::{Member, Members};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use tar::{Entry, EntryType};
use zip::{ExtraField, System, ZipArchive};

pub fn of_tar(stream: impl Read, strip: usize) -> Result<Members> {
    let mut members = Members::default();
    for entry in super::tar::open(stream)?.entries()? {
        let mut entry = entry?;
        let (kind, mode) = (entry.header().entry_type(), entry.header().mode());
        if kind.is_pax_global_extensions() {
            continue;
        }
        let (name, mut member) = tar_member(&mut entry)?;
        if kind == EntryType::Link {
            member.same_as = stripped(&text(entry.link_name_bytes().as_deref()), strip);
        }
        if stripped(&name, strip).is_some_and(|path| path.is_empty()) {
            members.top_mode = Some(Mode::new(mode?));
        }
        add(&mut members, &name, strip, member);
    }
    Ok(members)
}

fn tar_member(entry: &mut Entry<impl Read>) -> Result<(String, Member)> {
    let header = entry.header();
    let id =
        |field: std::io::Result<u64>| field.ok().and_then(|id| id.try_into().ok()).unwrap_or(0);
    let mut name = text(Some(&entry.path_bytes()));
    let mut member = Member {
        owner: (text(header.username_bytes()), id(header.uid())),
        group: (text(header.groupname_bytes()), id(header.gid())),
        modified: (header.mtime().unwrap_or(0).cast_signed(), 0),
        same_as: None,
    };
    for extension in entry.pax_extensions()?.into_iter().flatten().filter_map(Result::ok) {
        let value = text(Some(extension.value_bytes()));
        match extension.key_bytes() {
            b"uname" => member.owner.0 = value,
            b"gname" => member.group.0 = value,
            b"GNU.sparse.name" => name = value,
            b"mtime" => {
                let (seconds, fraction) = value.split_once('.').unwrap_or((&value, ""));
                member.modified = (seconds.parse()?, format!("{fraction:0<9.9}").parse()?);
            }
            _ => {}
        }
    }
    Ok((name, member))
}

/// All is root's. A time without a zone is taken as UTC.
pub fn of_zip(file: impl Read + Seek) -> Result<Members> {
    let (mut archive, mut members) = (ZipArchive::new(file)?, Members::default());
    for number in 0..archive.len() {
        let entry = archive.by_index_raw(number)?;
        let exact = entry.extra_data_fields().find_map(|field| match field {
            ExtraField::ExtendedTimestamp(times) => times.mod_time().map(i64::from),
            _ => None,
        });
        let time = entry.last_modified().unwrap_or_default();
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()]
                .map(u8::cast_signed);
        let local = DateTime::new(time.year().cast_signed(), month, day, hour, minute, second, 0);
        let local = local.and_then(|time| Offset::UTC.to_timestamp(time)).ok();
        let seconds = exact.or(local.map(|time| time.as_second())).unwrap_or(0);
        let mut name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.to_owned(),
            Err(_) => entry.name().context("a name cannot be read")?.into_owned(),
        };
        if entry.system() != System::Unix {
            name = name.replace('\\', "/");
        }
        add(&mut members, &name, 0, Member { modified: (seconds, 0), ..Member::default() });
    }
    Ok(members)
}

fn add(members: &mut Members, name: &str, strip: usize, member: Member) {
    let top = name.split('/').filter(|part| !part.is_empty()).nth(strip).filter(|top| *top != ".");
    members.tops.insert(top.unwrap_or_default().to_owned());
    members.listed.extend(stripped(name, strip).map(|path| (path, member)));
}

/// `None` if nothing is left of the name.
fn stripped(name: &str, strip: usize) -> Option<String> {
    let mut parts: Vec<_> = name.split('/').filter(|part| !part.is_empty()).skip(strip).collect();
    parts.first()?;
    parts.retain(|part| *part != ".");
    Some(parts.join("/"))
}

fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}
