//! A private file of JSON lines that is only added to, and that a step cannot take from the run.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{ensure_with, format_of};
use bootpack_runners::codes::{NEWER_FORMAT, STATE_UNUSABLE};
use bootpack_runners::disk::{self, Opened};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::files;

/// Raised only for a change that an older bootpack-vm must not read past.
const FORMAT: u32 = 1;
/// The first line of each such file.
pub const FORMAT_LINE: &[u8] = b"{\"format\":1}\n";

pub fn to_line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("our lines have only string keys");
    line.push(b'\n');
    line
}

pub struct Lines<T> {
    pub values: Vec<T>,
    /// The file is empty, or has something that is no whole line of JSON.
    pub is_damaged: bool,
}

/// Passes over damage, such as a line that a power cut tore, and over lines of a later version.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<Lines<T>> {
    let mut lines =
        Lines { values: Vec::new(), is_damaged: !bytes.ends_with(b"\n") || bytes.contains(&0) };
    for line in bytes.split(|&byte| byte == b'\n' || byte == 0).filter(|line| !line.is_empty()) {
        if let Ok(value) = serde_json::from_slice(line) {
            lines.values.push(value);
        } else if let Ok(format) = format_of(line) {
            ensure_with!(
                format <= FORMAT,
                NEWER_FORMAT,
                "it has format {format}, and this bootpack-vm reads format {FORMAT}: publish with a newer bootpack"
            );
        } else {
            lines.is_damaged |= serde_json::from_slice::<IgnoredAny>(line).is_err();
        }
    }
    Ok(lines)
}

/// For looking only. `None` for a file that does not exist.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<Lines<T>>> {
    let read = || disk::read_if_present(path)?.as_deref().map(parse).transpose();
    read().with_code(STATE_UNUSABLE, || format!("cannot read {}", path.display()))
}

pub struct AppendFile {
    /// Such as "the journal".
    what: &'static str,
    path: PathBuf,
    /// The file, and a copy in each place that its path has led to since.
    copies: Vec<Opened>,
    /// What must come before the next line: a new file's format, or the end of a torn line.
    prefix: &'static [u8],
    /// Whether its folders are known to be on the disk.
    pub name_is_durable: bool,
}

impl AppendFile {
    /// The lines are `None` for a file that did not exist. The caller holds the run's lock.
    pub fn open<T: DeserializeOwned>(
        what: &'static str,
        path: PathBuf,
    ) -> Result<(Self, Option<Lines<T>>)> {
        let open = || {
            let bytes = disk::read_if_present(&path)?;
            let lines = bytes.as_deref().map(parse).transpose()?;
            let prefix = match bytes.as_deref().and_then(<[u8]>::last) {
                None => FORMAT_LINE,
                Some(b'\n') => b"",
                Some(_) => b"\n",
            };
            anyhow::Ok((files::append_private(&path)?, prefix, lines))
        };
        let (file, prefix, lines) =
            open().with_code(STATE_UNUSABLE, || format!("cannot use {what} {}", path.display()))?;
        let mut this =
            Self { what, path, copies: vec![Opened::new(file)], prefix, name_is_durable: false };
        // An empty file would look damaged to the next run.
        let _ = this.append(b"");
        Ok((this, lines))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.copies[0].file.metadata().map_or(0, |status| status.len())
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        let bytes = [self.prefix, lines].concat();
        let written = self.files().try_for_each(|mut file| file.write_all(&bytes));
        self.prefix = if written.is_ok() { b"" } else { b"\n" };
        written.with_code(STATE_UNUSABLE, || self.cannot("write"))
    }

    /// Replaces all lines, whole or not at all.
    pub fn rewrite(&mut self, lines: &[u8]) -> Result<()> {
        self.copies = vec![self.write_copy(&[FORMAT_LINE, lines].concat())?];
        self.prefix = b"";
        Ok(())
    }

    /// When a step has mounted over the file or removed it, writes it again at its path. Both
    /// places get the later lines, since the next boot may start with or without that mount.
    pub fn follow_path(&mut self) -> Result<()> {
        if !self.copies.iter().any(|copy| copy.is_at(&self.path)) {
            let (mut first, mut bytes) = (&self.copies[0].file, Vec::new());
            (first.rewind().and_then(|()| first.read_to_end(&mut bytes)))
                .with_code(STATE_UNUSABLE, || self.cannot("read"))?;
            self.copies.push(self.write_copy(&bytes)?);
        }
        Ok(())
    }

    fn files(&self) -> impl Iterator<Item = &File> {
        self.copies.iter().map(|copy| &copy.file)
    }

    fn write_copy(&self, bytes: &[u8]) -> Result<Opened> {
        files::private_folder(self.path.parent().unwrap_or(Path::new("/")))?;
        disk::write_bytes(&self.path, bytes, &disk::with_mode(0o600))?;
        files::append_private(&self.path).map(Opened::new)
    }

    pub fn sync(&mut self) -> Result<()> {
        let sync = || {
            self.files().try_for_each(File::sync_data)?;
            // Any of the folders may be new too.
            let mut folders =
                self.path.ancestors().skip(1).take(if self.name_is_durable { 0 } else { 3 });
            folders.try_for_each(|folder| File::open(folder)?.sync_all())
        };
        sync().with_code(STATE_UNUSABLE, || self.cannot("sync"))?;
        self.name_is_durable = true;
        Ok(())
    }

    /// Syncs all that has been written to the file's filesystem, by anyone.
    pub fn sync_filesystem(&self) -> Result<()> {
        (self.files().try_for_each(nix::unistd::syncfs).map_err(io::Error::from))
            .with_code(STATE_UNUSABLE, || "cannot sync the boot disk")
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} {} {}", self.what, self.path.display())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Opens a file that holds `bytes`, adds a line, and reads it again.
    fn reopened(bytes: &[u8]) -> (Vec<[String; 1]>, bool) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, bytes).unwrap();
        let (mut file, before) = AppendFile::open::<[String; 1]>("the file", path.clone()).unwrap();
        file.append(&to_line(&["next"])).unwrap();
        let mut values = parse::<[String; 1]>(&fs::read(path).unwrap()).unwrap().values;
        assert_eq!(values.pop().unwrap(), ["next"]);
        (values, before.unwrap().is_damaged)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_torn_file_keeps_exactly_its_whole_lines(values in vec(["(?s).{0,12}"], 1..12), cut: prop::sample::Index, zeros in 0..50_usize) {
            let mut bytes: Vec<_> = values.iter().flat_map(to_line).collect();
            let cut = cut.index(bytes.len());
            let whole = bytes[..=cut].iter().filter(|&&byte| byte == b'\n').count();
            bytes.truncate(cut);
            let is_torn = zeros > 0 || !bytes.ends_with(b"\n");
            bytes.extend(vec![0; zeros]);
            prop_assert_eq!(reopened(&bytes), (values[..whole].to_vec(), is_torn));
        }

        #[test]
        fn damage_to_one_line_loses_no_other(mut values in vec(["(?s).{0,12}"], 1..12), hit: prop::sample::Index, noise in vec(any::<u8>(), 0..200)) {
            let mut lines: Vec<_> = values.iter().map(to_line).collect();
            let hit = hit.index(values.len());
            lines[hit] = [b"[", &noise[..], b"?\n"].concat();
            values.remove(hit);
            prop_assert_eq!(reopened(&lines.concat()), (values, true));
        }
    }

    #[test]
    fn a_newer_format_is_refused_and_an_unknown_line_is_no_damage() {
        let error = parse::<[String; 1]>(b"{\"format\":2}\n").err().unwrap();
        assert!(error.to_string().contains("format 2"), "{error}");
        assert_eq!(format_of(FORMAT_LINE).unwrap(), FORMAT);
        assert!(!parse::<[String; 1]>(b"{\"later\":1}\n").unwrap().is_damaged);
    }

    #[test]
    fn a_file_whose_folder_is_moved_away_is_kept_up_in_both_places() {
        let top = tempfile::tempdir().unwrap();
        let path = |folder: &str| top.path().join(folder).join("file");
        let (mut file, _) = AppendFile::open::<u8>("the file", path("usual")).unwrap();
        file.append(b"1\n").unwrap();
        fs::rename(top.path().join("usual"), top.path().join("moved")).unwrap();
        file.follow_path().unwrap();
        file.append(b"2\n").unwrap();
        for folder in ["usual", "moved"] {
            assert_eq!(parse::<u8>(&fs::read(path(folder)).unwrap()).unwrap().values, [1, 2]);
        }
    }
}
