//! What a run does differently when it builds an image.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::stub::without_proxy_passwords;
use bootpack_bundle::{Attributes, BundleStage};
use bootpack_runners::disk;

use super::walk::{Acting, Outset, Walk};
use crate::applied::Receipt;
use crate::{files, paths, source};

/// Units and login hooks stay idle while either exists. The first outlasts the bake's reboots,
/// and the second its end.
const MARKS: [&str; 2] = [paths::BAKE_UNFINISHED, paths::BAKING];
/// The ids of the steps that write the proxy's URL into the system's configuration start with this.
const PROXY_STEPS: &str = "proxy.";
/// Where Packer saves the start-up script, and leaves it.
const PACKERS_COPY: &str = "/packer-wrapped-startup-script";

pub fn mark_baking() -> Result<()> {
    MARKS.iter().try_for_each(|mark| {
        disk::write_bytes(Path::new(mark), b"", &Attributes::default()).map(drop)
    })
}

pub fn unmark_baking() -> Result<()> {
    MARKS.iter().try_for_each(|mark| disk::remove_file(Path::new(mark)).map(drop))
}

/// Ends a bake whose steps have all succeeded. It leaves the receipt and a warm cache, and neither
/// a password, nor a copy of what a runner has replaced, nor anything about this instance.
pub fn seal(walk: &Walk, acting: &mut Acting) -> Result<()> {
    let Outset { manifest, request, services, .. } = walk.outset;
    let name = &services.name;
    services
        .connections
        .source
        .warm(&Vec::from_iter(manifest.steps.iter().flat_map(|step| step.action.blobs())))?;
    let has_password = manifest.proxy.as_ref().is_some_and(|proxy| proxy.password().is_some());
    if has_password {
        acting.retire(|id| id.starts_with(PROXY_STEPS))?;
    }
    // A stub among its runners can hold a password too, and no VM boots an image's own bundle.
    if has_password || manifest.stage == BundleStage::Image {
        source::remove_manifest(&request.pins.manifest);
    }
    if fs::read_to_string(PACKERS_COPY).is_ok_and(|text| without_proxy_passwords(&text) != text) {
        disk::remove_file(Path::new(PACKERS_COPY))?;
    }
    walk.claims.borrow_mut().discard_copies(&[]);
    walk.claims.borrow_mut().close()?;
    walk.state.file.borrow_mut().with_file(|file| file.sync_filesystem())?;

    // A nested bake may have added to the receipt since this run read it.
    let mut receipt = Receipt::read()?;
    walk.state.applied().ids().for_each(|id| receipt.forget(id, name));
    acting.baked.drain(..).for_each(|(id, baked)| receipt.add(id, baked));
    disk::write_bytes(Path::new(paths::RECEIPT), &receipt.to_bytes()?, &Attributes::default())?;
    acting.held.copy_below_mounts(Path::new(paths::RECEIPT))?;

    let mark = request.lineage.parent.is_none().then(|| PathBuf::from(paths::BAKE_UNFINISHED));
    let unwanted =
        Vec::from_iter(mark.into_iter().chain([paths::journal(name), paths::applied_state(name)]));
    unwanted.iter().try_for_each(|path| disk::remove_file(path).map(drop))?;
    files::remove_all(unwanted.iter().flat_map(|path| acting.held.covered_copies(path)));
    let _ = disk::remove_tree(&paths::logs(name));
    Ok(())
}
