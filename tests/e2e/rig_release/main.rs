//! The release packages and `cargo install`, each on a machine that cannot see the checkout.

use std::fs;

use bootpack_tests::{Author, Machine, tools};
use elf::ElfBytes;
use elf::abi::{EM_AARCH64, PT_GNU_RELRO, PT_LOAD};
use elf::endian::LittleEndian;

const SPEC: &str =
    "runners: [{type: shell, destination: hello.sh, content: echo hello from a runner}]";

const BLUEPRINT: &str = "
blueprint_name: site
vars: {project_id: demo, deployment_name: site, region: us-central1}
deployment_groups:
- group: primary
  modules:
  - id: startup
    source: modules/scripts/startup-script
    settings:
      compile_playbooks: true
      runners:
      - type: ansible-local
        destination: site.yml
        content: '[{hosts: all, tasks: [{copy: {dest: /etc/site, content: compiled}}]}]'
";

/// Runs `install` on a new machine where the checkout and all build output are hidden.
fn installed(install: &str) -> Option<Machine> {
    let release = tools::cached("release")?;
    let machine = Machine::offline();
    machine.write("/srv/spec.yaml", SPEC);
    machine.sh(&format!("cd {release:?} && {install}")).success();
    for folder in [tools::checkout(), tools::cache()] {
        machine.sh(&format!("[[ ! -d {folder:?} ]] || mount -t tmpfs hidden {folder:?}")).success();
    }
    machine.sh("cd /srv && bootpack try spec.yaml").success().says("hello from a runner");
    machine.sh("cd /srv && HOME=/srv bootpack publish spec.yaml --store store >stub.sh").success();
    machine
        .sh("bash /srv/stub.sh && bootpack verify /srv/stub.sh")
        .success()
        .says("hello from a runner");
    machine.write("/srv/blueprint.yaml", BLUEPRINT);
    let migrate = "set -e; cd /srv; export HOME=/srv; bootpack migrate blueprint.yaml --write
        test -f bootpack/main.tf; bootpack publish blueprint.yaml --store store | bash";
    machine.sh(migrate).success();
    assert_eq!(machine.read("/etc/site"), "compiled");
    Some(machine)
}

fn has_everything(machine: &Machine, prefix: &str) {
    let script = format!(
        "set -e; cd {prefix}
         zcat share/man/man1/bootpack.1.gz share/man/man1/bootpack-publish.1.gz | grep -c '^.TH'
         source share/bash-completion/completions/bootpack && complete -p bootpack
         ls share/bootpack/terraform/main.tf share/doc/bootpack/docs/reference/security.md
         find lib/bootpack -type f | wc -l"
    );
    let found = machine.sh(&script).success().stdout;
    assert!(found.starts_with("2\n") && found.ends_with("\n2\n"), "{found}");
}

#[test]
fn the_deb_installs_and_works() {
    let Some(machine) = installed("dpkg --path-include='*' -i dist/*.deb") else { return };
    has_everything(&machine, "/usr");
}

#[test]
fn the_tarball_installs_and_works() {
    let unpack = "(cd dist && sha256sum -c SHA256SUMS) && tar -xf dist/*.tar.gz --strip-components=1 --keep-directory-symlink -C /usr/local";
    let Some(machine) = installed(unpack) else { return };
    has_everything(&machine, "/usr/local");
}

#[test]
fn cargo_install_gives_one_program_that_says_what_it_lacks() {
    let Some(machine) =
        installed("ls installed/bin | wc -l | grep -x 1 && cp installed/bin/bootpack /usr/bin")
    else {
        return;
    };
    let publish = "cd /srv && HOME=/srv bootpack publish spec.yaml --store store";
    machine.sh(publish).success().says("cannot boot arm64 VMs");
    machine.sh("HOSTTYPE=aarch64 bash /srv/stub.sh").failure().says("no bootpack-vm for aarch64");
}

#[test]
fn the_stub_picks_the_arm64_executable_which_boots_from_a_bucket() {
    let Some(release) = tools::cached("release") else { return };
    let cloud = bootpack_tests::cloud::Cloud::start();
    cloud.create_bucket("site");
    let author = Author::new(release.join("bootpack")).with_env(cloud.author_env());
    let large = vec![7; 40 << 20];
    author.write("large", &large);
    let spec = "constraints: arch=arm64\nrunners:\n- {type: data, destination: /large, source: large}\n\
                - {type: shell, destination: hello.sh, content: echo hello from a runner}";
    let stub = author.publish(spec, &["--store", "gs://site"]);
    let machine = Machine::start(cloud.vm_env());
    machine.write("/run/stub", &stub);

    machine.boot(&stub).failure().says("arm64");
    // Stands in for binfmt_misc, which only the real machine's kernel could be told about.
    let emulated = r#"
        exec() { [[ $1 != /var/lib/bootpack/bin/* ]] || set -- qemu-aarch64-static "$@"; builtin exec "$@"; }
        HOSTTYPE=aarch64; source /run/stub"#;
    machine.sh(emulated).success().says("hello from a runner");

    assert!(machine.read_bytes("/large") == large);
    let arm64 = fs::read(release.join("bootpack-vm-aarch64")).unwrap();
    assert!(machine.read_bytes("/usr/local/sbin/bootpack-vm") == arm64);
}

/// Some arm64 kernels use pages of 64 KiB, and cannot load segments that are laid out for smaller ones.
#[test]
fn the_arm64_executable_is_laid_out_for_64k_pages() {
    const PAGE: u64 = 64 << 10;
    let Some(path) = tools::cached("release/bootpack-vm-aarch64") else { return };
    let bytes = fs::read(path).unwrap();
    let file = ElfBytes::<LittleEndian>::minimal_parse(&bytes).unwrap();
    assert_eq!(file.ehdr.e_machine, EM_AARCH64);
    let of_type = |kind| file.segments().unwrap().iter().filter(move |it| it.p_type == kind);
    let loaded: Vec<_> = of_type(PT_LOAD).collect();

    assert!(loaded.len() >= 2, "{loaded:x?}");
    for segment in &loaded {
        assert!(segment.p_align >= PAGE, "{segment:x?}");
        assert_eq!(segment.p_offset % PAGE, segment.p_vaddr % PAGE, "{segment:x?}");
    }
    for pair in loaded.windows(2) {
        let end = (pair[0].p_vaddr + pair[0].p_memsz).next_multiple_of(PAGE);
        assert!(end <= pair[1].p_vaddr, "two segments share a page: {pair:x?}");
    }
    // Only whole pages can be made read-only after relocation.
    for segment in of_type(PT_GNU_RELRO) {
        assert_eq!((segment.p_vaddr + segment.p_memsz) % PAGE, 0, "{segment:x?}");
    }
}
