//! What each way has to do, and how the result is looked at.

pub const PLAYBOOKS: [(&str, &str); 4] = [
    ("1-repositories.yml", include_str!("1-repositories.yml")),
    ("2-packages.yml", include_str!("2-packages.yml")),
    ("3-settings.yml", include_str!("3-settings.yml")),
    ("4-services.yml", include_str!("4-services.yml")),
];

/// What `2-packages.yml` and `plain.sh` install from Debian. `setup.sh` mirrors all that they need.
pub const PACKAGES: [&str; 4] = ["openmpi-bin", "libopenmpi-dev", "nfs-common", "docker.io"];

/// These run at every start.
pub const SCRIPTS: [(&str, &str); 3] = [
    ("scratch.sh", "install -d -m 1777 /run/scratch\n"),
    ("health.sh", "test -x /usr/bin/mpirun\n"),
    ("ready.sh", "echo ready >/run/scratch/state\n"),
];

/// Prints the same on every guest that has done the work.
pub const STATE: &str = "
    dpkg-query -W; dpkg --get-selections; apt-mark showmanual; dpkg --audit
    systemctl is-enabled t-service-a t-service-b; systemctl is-active t-service-a t-service-b
    systemctl show t-service-a -p LimitNOFILE
    cat /etc/site/* /etc/environment /run/scratch/state";

/// The one change of an update.
pub fn updated(playbook: &str) -> String {
    playbook.replace("channels=16", "channels=32")
}
