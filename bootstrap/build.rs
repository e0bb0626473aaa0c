//! Links the shipped `bootpack-vm` as small as the toolchain can: every VM downloads and hashes it.

use std::env::{self, VarError};
use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;

/// The first needs lld. The second needs glibc 2.36: with an older one, the program links and
/// then crashes.
const WHERE_THEY_WORK: [&str; 2] = ["-Wl,--icf=all", "-Wl,-z,pack-relative-relocs"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=no-unwind-tables.ld");
    println!("cargo::rustc-check-cfg=cfg(shipped)");
    if !is_shipped()? {
        return Ok(());
    }
    println!("cargo::rustc-cfg=shipped");
    let script = format!("-T{}/no-unwind-tables.ld", env::var("CARGO_MANIFEST_DIR")?);
    let mut arguments = vec!["-Wl,-O2,--allow-multiple-definition", &script];
    for argument in WHERE_THEY_WORK {
        if env::var("HOST")? == env::var("TARGET")? && works(argument)? {
            arguments.push(argument);
        }
    }
    arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg-bins={argument}"));
    Ok(())
}

/// Static, and of the `vm` profile: any other may unwind.
fn is_shipped() -> Result<bool, VarError> {
    let is_static = env::var("CARGO_CFG_TARGET_FEATURE")?.contains("crt-static");
    Ok(is_static && env::var("PROFILE")? == "release" && env::var("OPT_LEVEL")? == "z")
}

/// Whether an empty program that is linked with `argument` runs.
fn works(argument: &str) -> Result<bool, Box<dyn Error>> {
    let probe = Path::new(&env::var("OUT_DIR")?).join("probe");
    fs::write(probe.with_extension("rs"), "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc
        .arg(format!("-Clink-arg={argument}"))
        .arg(probe.with_extension("rs"))
        .arg("-o")
        .arg(&probe);
    Ok(rustc.output()?.status.success() && Command::new(probe).output()?.status.success())
}
