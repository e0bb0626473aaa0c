//! Builds the static `bootpack-vm` that `bootpack` carries.
//!
//! `BOOTPACK_EMBED_VM` (paths separated by colons, or empty for none) embeds ready-made ones instead.

use std::env;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

#[path = "src/executables/elf.rs"]
mod elf;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed=BOOTPACK_EMBED_VM");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let executables = match env::var_os("BOOTPACK_EMBED_VM") {
        Some(paths) => env::split_paths(&paths).filter(|path| path != Path::new("")).collect(),
        None if env::var("CARGO_CFG_TARGET_OS")? == "linux" => vec![build_vm(&out)?],
        None => Vec::new(),
    };
    let mut list = String::from("&[");
    for path in executables {
        let unusable = |why: &dyn std::fmt::Display| format!("cannot embed {path:?}: {why}");
        let bytes = fs::read(&path).map_err(|error| unusable(&error))?;
        let machine = elf::static_machine(&bytes).map_err(|why| unusable(&why))?;
        fs::write(out.join(machine), bytes)?;
        list += &format!(r#"include_bytes!(concat!(env!("OUT_DIR"), "/{machine}")),"#);
        if !path.starts_with(nested_target(&out)) {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    Ok(fs::write(out.join("embedded.rs"), list + "]")?)
}

/// Beside the outer build's products, so that `cargo build` and `cargo clippy` share it.
fn nested_target(out: &Path) -> PathBuf {
    out.ancestors().nth(3).unwrap_or(out).join("vm-build")
}

fn build_vm(out: &Path) -> Result<PathBuf> {
    for input in ["bootstrap", "bundle/src", "proxy", "runners", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let target = env::var("TARGET")?;
    let profile = if env::var("PROFILE")? == "release" { "vm" } else { "vm-dev" };
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--manifest-path", "../bootstrap/Cargo.toml"])
        .args(["--profile", profile, "--target", &target, "--target-dir"])
        .arg(nested_target(out))
        // Cargo sets this for build scripts, and it would silently win over RUSTFLAGS.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .status()?;
    if !status.success() {
        return Err("bootpack-vm did not build. It needs a static C library (glibc-static on \
                    Fedora and RHEL); or set BOOTPACK_EMBED_VM to a ready-made one"
            .into());
    }
    let built = nested_target(out).join(&target).join(profile).join("bootpack-vm");
    if env::var("HOST")? == target
        && !Command::new(&built).arg("--version").output()?.status.success()
    {
        return Err("bootpack-vm was built, but does not start. A linker that adds an rpath, as \
                    conda's does, causes that: link with the system's cc"
            .into());
    }
    Ok(built)
}
