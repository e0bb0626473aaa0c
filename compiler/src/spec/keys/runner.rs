//! The `runners` setting, and the keys of each runner.

use super::key::Shape::{Choice, Count, Flag, Path, Runners, Text, TextMap, Texts};
use super::key::{Key, key};

pub const RUNNER_TYPES: &[&str] = &["shell", "ansible-local", "data"];
pub const RUN_POLICIES: &[&str] = &["always", "once", "check"];
pub const FAILURE_POLICIES: &[&str] = &["stop", "continue"];
pub const RUNNER_STAGES: &[&str] = &["any", "image", "boot"];
pub const RUNNER_STATES: &[&str] = &["present", "absent"];

pub const PINS_FILE: Key = key("pins_file", Path, "File that holds the SHA-256 of each URL.")
    .details("`bootpack pin` writes it. Unset: `bootpack.pins.json` beside the spec. See [Remote sources](sources.md).");

pub const RUNNERS: Key =
    key("runners", Runners, "Files to write and scripts to run, in order.").or_empty();

/// The top-level settings that concern runners.
pub const SETTINGS: &[Key] = &[PINS_FILE, RUNNERS];

pub const RUNNER: &[Key] = &[
    key("type", Choice(RUNNER_TYPES), "What is done with the file.")
        .details("`shell` runs it, `ansible-local` plays it, `data` only writes it."),
    key("destination", Text, "Absolute path on the VM, or a bare name for a temporary file.")
        .details("A temporary file is removed afterwards. `a/b` means `/a/b`, with a warning."),
    key("content", Text, "The file's text.")
        .details("Give exactly one of `content`, `source` and `secret`."),
    key("source", Path, "Local file or URL to carry, or for a data runner a folder.")
        .details("A folder is copied with its modes and links. An `https://`, `http://` or `gs://` URL must be [pinned](sources.md)."),
    key("sha256", Text, "SHA-256 that the `source` must have.")
        .details("For a URL, it takes the place of an entry in the pins file."),
    key("mirror", Flag, "Whether the store gets a copy of a remote `source`.")
        .details("With `false`, which is for `gs://` only, VMs read the object where it is.")
        .or("true"),
    key("unpack", Flag, "The `source` is an archive, whose content goes into the destination folder.")
        .details("For a data runner. See [Archives](sources.md#archives).")
        .or_empty(),
    key("strip", Count, "Leading parts of each path that `unpack` leaves out.").or("0"),
    key("state", Choice(RUNNER_STATES), "Whether a data runner's file is written or removed.")
        .details("`absent` takes no content, and removes a file or link, never a folder.")
        .or("present"),
    key("secret", Text, "Secret Manager version that fills a data runner's file.")
        .details("It is fetched on the VM. The mode defaults to 0600."),
    key("args", Texts, "Arguments, as one string or a list of exact words.")
        .details("A string is [split into words](#arguments)."),
    key("argv", Texts, "Arguments as a list of exact words.")
        .details("It takes the place of `args`."),
    key("env", TextMap, "A mapping of extra environment variables."),
    key("secrets", TextMap, "A mapping from variable names to Secret Manager versions."),
    key("user", Text, "User that a script runs as, by name or number.")
        .details("It gets that user's groups and `HOME`. See [Who and when](#who-and-when)."),
    key("cwd", Text, "Absolute path of the folder in which a script starts.")
        .details("See [Who and when](#who-and-when)."),
    key("mode", Text, "Octal mode of the file, or of a folder itself.").details(
        "`644`, `0644` and `\"0644\"` agree. An existing file keeps its own; a new one \
             gets 0644, or 0744 for `shell`.",
    ),
    key("owner", Text, "User that owns the file, by name or number.")
        .details("An existing file keeps its own; a new one is root's."),
    key("group", Text, "Group that owns the file, by name or number.")
        .details("An existing file keeps its own; a new one is root's."),
    key("timeout", Text, "Limit on each attempt, such as 90s, 10m or 1h30m.")
        .details("A bare number is seconds."),
    key("retries", Count, "Further attempts after a failure.")
        .details("They back off. At most 1000.")
        .or("0"),
    key("on_failure", Choice(FAILURE_POLICIES), "Whether later steps run after a failure.")
        .details("`stop`, or `continue`, with which the boot still ends as a failure.")
        .or("stop"),
    key("run", Choice(RUN_POLICIES), "How often it runs.")
        .details("`always` for every boot, `once` for each VM until the runner changes, or `check` for a \
             script that tests the node's health at every boot and update.")
        .or("always"),
    key("watch", Texts, "Destinations of earlier runners, in a list or with commas.")
        .details("A change to one counts as a change to this runner."),
    key("reboot", Flag, "Reboot after success.")
        .details("Implies `run: once`. A script asks the same by creating `$BOOTPACK_REBOOT_FILE`.")
        .or_empty(),
    key("roles", Texts, "Only in the bundles of these roles.").details("See [Roles](#roles)."),
    key("stage", Choice(RUNNER_STAGES), "Whether it runs in an image build or at boot.")
        .details(
            "`any`: in both. `image`: baked in, and run once at boot only where the image \
             lacks it. `boot`: never in a bake.",
        )
        .or("any"),
];
