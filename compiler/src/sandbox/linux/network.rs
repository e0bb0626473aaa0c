//! The sandbox's own network, which has only loopback.

use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::{fs, mem};

use anyhow::Result;
use nix::libc;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

use crate::sandbox::Trial;
use crate::text::shell_word;

pub const METADATA_ADDRESS: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 254);

/// Raises loopback, and gives it the metadata server's address too.
pub fn raise() -> Result<()> {
    configure("lo", libc::SIOCSIFFLAGS as _, |request| {
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    })?;
    // The port comes first.
    let mut sa_data = [0; 14];
    sa_data[2..6].copy_from_slice(&METADATA_ADDRESS.octets().map(|byte| byte as libc::c_char));
    configure("lo:metadata", libc::SIOCSIFADDR as _, |request| {
        request.ifr_ifru.ifru_addr = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data };
    })
}

fn configure(
    interface: &str,
    call: libc::Ioctl,
    fill: impl FnOnce(&mut libc::ifreq),
) -> Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::empty(), None)?;
    // SAFETY: ifreq is plain C data, for which all zeroes is a valid value.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name.iter_mut().zip(interface.bytes()).for_each(|(to, byte)| *to = byte as _);
    fill(&mut request);
    // SAFETY: the socket is open, and both calls only read the ifreq, which outlives them.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), call, &request) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// Makes names resolve. It runs inside the sandbox, where an image's links cannot lead to the host.
pub fn names_script(trial: &Trial) -> String {
    let resolver = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    match trial.network {
        true => {
            format!("rm -f /etc/resolv.conf; printf %s {} >/etc/resolv.conf", shell_word(&resolver))
        }
        false => format!(
            "printf '\\n{METADATA_ADDRESS} metadata.google.internal metadata\\n' >>/etc/hosts"
        ),
    }
}
