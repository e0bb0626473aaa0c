//! The settings that say where a bundle goes, and which VMs it is for.

use super::key::Shape::{Choice, Path, Text, TextMap, Texts};
use super::key::{Key, key};

pub const BUNDLE_STAGES: &[&str] = &["boot", "image"];

/// These say where a bundle goes, who may read it and what signs it. No manifest holds them all.
pub const STORE_SETTINGS: [&str; 8] = [
    "project_id",
    "deployment_name",
    "region",
    "labels",
    "gcs_bucket_path",
    "bucket_viewers",
    "debug_file",
    "signing_key",
];

pub const PUBLISHING: &[Key] = &[
    key("project_id", Text, "Project of the bucket that bootpack creates.")
        .details("Needed only to create one."),
    key("deployment_name", Text, "Deployment that the bundle belongs to.")
        .details("Unset, it is `default`. Needed to create a bucket, whose name it starts."),
    key("region", Text, "Region of the bucket that bootpack creates.")
        .details("Needed only to create one."),
    key("labels", TextMap, "Labels of the bucket that bootpack creates.")
        .details(
            "Keys and values have at most 63 lowercase letters, digits, `_` and `-`; keys \
             start with a letter.",
        )
        .or_empty(),
    key("gcs_bucket_path", Text, "gs://BUCKET[/FOLDER] of an existing bucket to use.")
        .details("Unset, bootpack creates one."),
    key("bucket_viewers", Texts, "IAM members to add as viewers of the bucket.")
        .details(
            "`allUsers`, `allAuthenticatedUsers`, or a name after `user:`, `group:`, \
             `serviceAccount:` or `domain:`. Each gets `roles/storage.objectViewer`.",
        )
        .or_empty(),
    key("debug_file", Path, "Local file that also receives the startup script.")
        .details("It cannot be the spec, the key or a runner's `source`."),
    key("signing_key", Path, "PEM file or gcpkms:// key version that signs.").details(
        "A version is \
             `gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K/cryptoKeyVersions/N`. \
             Unset: the user's default key, or under Terraform an Ed25519 key whose seed is \
             in the state.",
    ),
    key("bundle_name", Text, "Tells this bundle from the deployment's others.")
        .details(
            "In a blueprint it defaults to the module's id. A VM keeps one journal for each \
             name.",
        )
        .or("default"),
    key("bundle_role", Text, "Role whose runners join those that have none.")
        .details("See [Roles](#roles)."),
    key("bundle_stage", Choice(BUNDLE_STAGES), "boot for VMs, or image for an image build.")
        .details("See [Images](../guides/images.md).")
        .or("boot"),
    key(
        "accepted_findings",
        TextMap,
        "Findings that `inspect --fail-on` lets pass, each with a reason.",
    )
    .details("See [Review](../guides/review.md#accepting-a-finding).")
    .or_empty(),
];

pub const REQUIREMENTS: &[Key] = &[
    key("base", Texts, "Systems that a VM may run, such as rocky@8.")
        .details(
            "`ID` or `ID@VERSION` as in `/etc/os-release`, or several in a list or with \
             commas. `rocky@8` covers 8.10.",
        )
        .in_terraform("any"),
    key("constraints", TextMap, "Least hardware that a VM must have.")
        .details(
            "Any of `arch=amd64 cores=8 mem=32G gpus=8 local-ssds=2`, or a mapping of the \
             same. `M`, `G` and `T` are binary.",
        )
        .in_terraform("any"),
];
