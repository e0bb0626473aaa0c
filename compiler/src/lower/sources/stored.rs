//! What earlier publishes have left in a name's folder. It is only a shortcut, so any trouble with it
//! is left for the upload to report.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use bootpack_bundle::{Digest, Location, Manifest, Origin, layout, limits};

use crate::gcp::objects;
use crate::parallel;

const CONNECTIONS: usize = 16;

pub fn open(object: &Location) -> Option<Box<dyn Read>> {
    match object {
        Location::Bucket { bucket, path } => Some(Box::new(objects::download(bucket, path).ok()??)),
        // Opening a pipe would wait for ever.
        Location::Folder(path) if Path::new(path).is_file() => {
            Some(Box::new(File::open(path).ok()?))
        }
        Location::Folder(_) => None,
    }
}

/// Where the downloads of the folder's bundles came from.
pub fn origins(folder: &Location) -> Vec<Origin> {
    let origins_of = |bundle: &Digest| {
        let mut bytes = Vec::new();
        let mut manifest =
            open(&folder.join(&layout::manifest(bundle)))?.take(limits::MANIFEST_BYTES);
        manifest.read_to_end(&mut bytes).ok()?;
        Some(Manifest::parse(&bytes).ok()?.origins().cloned().collect::<Vec<_>>())
    };
    let bundles = bundles(folder).unwrap_or_default();
    let origins = parallel::try_map(&bundles, CONNECTIONS, |bundle| Ok(origins_of(bundle)));
    origins.unwrap_or_default().into_iter().flatten().flatten().collect()
}

fn bundles(folder: &Location) -> Option<Vec<Digest>> {
    let digest_of = |path: &Path| path.file_name()?.to_str()?.parse().ok();
    Some(match folder.join(layout::BUNDLES) {
        Location::Bucket { bucket, path } => {
            let folders = objects::list(&bucket, &format!("{path}/"), true).ok()?.prefixes;
            folders.iter().filter_map(|folder| digest_of(Path::new(folder))).collect()
        }
        Location::Folder(path) => {
            fs::read_dir(path).ok()?.filter_map(|entry| digest_of(&entry.ok()?.path())).collect()
        }
    })
}
