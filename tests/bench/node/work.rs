//! What each way has to do, and how the result is looked at.

use std::fmt::Write;

use bootpack_tests::Finished;

use crate::lab::{Lab, STORE};

pub const PLAYBOOKS: [(&str, &str); 4] = [
    ("1-repositories.yml", include_str!("1-repositories.yml")),
    ("2-packages.yml", include_str!("2-packages.yml")),
    ("3-settings.yml", include_str!("3-settings.yml")),
    ("4-services.yml", include_str!("4-services.yml")),
];

/// These run at every start.
pub const SCRIPTS: [(&str, &str); 3] = [
    ("scratch.sh", "install -d -m 1777 /run/scratch\n"),
    ("health.sh", "test -r /opt/software/0/0/0\n"),
    ("ready.sh", "echo ready >/run/scratch/state\n"),
];

/// Prints the same on every guest that has done the work.
pub const STATE: &str = "
    dpkg --get-selections xfsprogs iptables netbase runc tini t-plain t-extra t-service-a t-service-b
    systemctl is-enabled t-service-a t-service-b; systemctl is-active t-service-a t-service-b
    systemctl show t-service-a -p LimitNOFILE
    cat /etc/site/* /etc/environment /run/scratch/state
    find /opt/software -type f -printf '%s\n' | awk '{ bytes += $1 } END { print NR, bytes }'";

const ARCHIVE_BYTES: usize = 500 << 20;

/// The one change of an update.
pub fn updated(playbook: &str) -> String {
    playbook.replace("channels=16", "channels=32")
}

/// Makes `software.tgz`, for the author and in the bucket. Like a software stack, it has thousands
/// of small text files and a few large libraries, which hold most of its bytes.
pub fn make_archive(lab: &Lab) {
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(1), 0);
    for number in 0.. {
        let is_library = number % 200 == 199;
        let size =
            if is_library { random.usize(1 << 20..16 << 20) } else { random.usize(200..20_000) };
        let (size, mut text) = (size.min(ARCHIVE_BYTES - bytes), String::new());
        while text.len() < size {
            writeln!(text, "symbol_{} = {:x}", text.len() % 1000, random.u32(..)).unwrap();
        }
        lab.author
            .write(&format!("software/{}/{}/{number}", number / 1000, number / 50), &text[..size]);
        bytes += size;
        if bytes == ARCHIVE_BYTES {
            break;
        }
    }
    Finished::of(lab.author.program("tar").args([
        "czf",
        "software.tgz",
        "--remove-files",
        "software",
    ]))
    .success();
    lab.cloud.put_file(&format!("{STORE}/software.tgz"), &lab.author.path("software.tgz"));
}
