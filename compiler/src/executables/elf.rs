//! Tells a static Linux executable from anything else. The build script uses this too.

use ::elf::abi::{EM_AARCH64, EM_X86_64, PT_INTERP};
use ::elf::{ElfBytes, endian::AnyEndian};

/// The executable's architecture as `uname -m` spells it, or why it cannot run on any VM.
pub fn static_machine(bytes: &[u8]) -> Result<&'static str, &'static str> {
    let file =
        ElfBytes::<AnyEndian>::minimal_parse(bytes).map_err(|_| "it is not a Linux executable")?;
    let segments = file.segments().ok_or("it is not a Linux executable")?;
    if segments.iter().any(|segment| segment.p_type == PT_INTERP) {
        return Err("it is dynamically linked; build it with -C target-feature=+crt-static");
    }
    match file.ehdr.e_machine {
        EM_X86_64 => Ok("x86_64"),
        EM_AARCH64 => Ok("aarch64"),
        _ => Err("it is for neither x86_64 nor arm64"),
    }
}
