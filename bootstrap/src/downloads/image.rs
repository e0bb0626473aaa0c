//! Whether this machine is of an image that a recording was made on.

use anyhow::Result;
use bootpack_bundle::recording::{DownloadMode, Image, Recording};
use bootpack_bundle::{Manifest, bail_with};
use bootpack_runners::StepContext;
use bootpack_runners::codes::OTHER_IMAGE;
use bootpack_runners::system::recorded;

use super::wording::some_of;

const CURE: &str = "record on this image too, with `bootpack record`, and publish again";

pub fn of_this_machine(context: &StepContext, name: Option<String>) -> Result<Image> {
    Ok(Image {
        os: context.machine.os_id().to_owned(),
        version: context.machine.os_version().to_owned(),
        arch: context.machine.arch,
        name,
        packages: recorded::versions(context)?,
    })
}

/// Only a fresh machine is held to the image's packages. One in use has changed its own.
pub fn choose<'a>(
    all: &'a [Recording],
    context: &StepContext,
    is_fresh: bool,
) -> Result<&'a Recording> {
    if is_fresh {
        recorded::note_image(context)?;
    }
    let Some(recording) = recorded::nearest(context, all)? else {
        let images = Vec::from_iter(all.iter().map(|recording| recording.image.to_string()));
        let here = of_this_machine(context, None)?;
        bail_with!(
            OTHER_IMAGE,
            "the downloads were recorded on {}, and this machine is {here}, so nothing ran: {CURE}",
            images.join(" and ")
        );
    };
    if is_fresh && let Some(difference) = difference(recording, context)? {
        bail_with!(OTHER_IMAGE, "{difference}, so nothing ran: {CURE}");
    }
    Ok(recording)
}

pub fn difference(recording: &Recording, context: &StepContext) -> Result<Option<String>> {
    let image = &recording.image;
    let here = of_this_machine(context, None)?;
    let describe = |name: &str| {
        let present = here.packages.get(name).map_or("missing", String::as_str);
        format!("{name} is {present}, not {}", image.packages[name])
    };
    let mut found = Vec::from_iter(recording.differences(&here.packages).into_iter().map(describe));
    if here.version != image.version {
        found.insert(0, format!("its version is {}", here.version));
    }
    let describe_all = |found| {
        format!("this machine is not of the recorded image, {image} ({})", some_of(found, "; "))
    };
    Ok((!found.is_empty()).then(|| describe_all(found)))
}

/// The packages that the earlier manifest's recording installs or changes, and `recording` does not.
pub fn leftovers(
    earlier: Option<&Manifest>,
    recording: &Recording,
    context: &StepContext,
) -> Result<Vec<String>> {
    let earlier = earlier.and_then(|manifest| manifest.script_downloads.as_ref());
    let Some(earlier) = earlier.filter(|earlier| earlier.mode == DownloadMode::Pinned) else {
        return Ok(Vec::new());
    };
    let before =
        recorded::nearest(context, &earlier.recordings)?.map(Recording::installed_versions);
    let now = recording.installed_versions();
    let is_left = |(name, version): &(String, String)| {
        !now.contains_key(name) && recording.image.packages.get(name) != Some(version)
    };
    Ok(before.into_iter().flatten().filter(is_left).map(|(name, _)| name).collect())
}
