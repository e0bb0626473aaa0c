//! The systems and architectures of a blueprint's machines, as far as their settings say.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::module::Module;
use super::scope::Blueprint;
use crate::spec::value::Node;

impl Blueprint<'_> {
    /// Values for `base`. `None` unless the system of every machine is known.
    pub(super) fn systems(&mut self, machines: &[&Module], all: &[Module]) -> Option<Vec<String>> {
        let systems = machines.iter().map(|machine| self.system(machine, all));
        let systems: BTreeSet<_> = systems.collect::<Option<_>>()?;
        (!systems.is_empty()).then(|| systems.into_iter().collect())
    }

    pub(super) fn is_arm(&mut self, machine: &Module) -> bool {
        const ARM_SERIES: [&str; 4] = ["t2a-", "c4a-", "n4a-", "a4x-"];
        let machine_type = self.input(machine, "machine_type");
        let machine_type = machine_type.as_ref().and_then(Node::scalar).unwrap_or_default();
        let image = self.image(machine).unwrap_or_default();
        ARM_SERIES.iter().any(|series| machine_type.starts_with(series))
            || image.split('-').any(|word| matches!(word, "arm64" | "aarch64"))
    }

    /// An image that the blueprint builds has the system of the one that it is built from.
    fn system(&mut self, machine: &Module, all: &[Module]) -> Option<String> {
        let image = self.image(machine)?;
        // Only an earlier module can have built it, which also ends the search.
        let earlier = &all[..all.iter().position(|it| it.id == machine.id)?];
        for builder in earlier.iter().filter(|it| it.is_packer()) {
            if self.input(builder, "image_family").is_some_and(|it| it.scalar() == Some(&image)) {
                return self.system(builder, earlier);
            }
        }
        system_in_name(&image)
    }

    fn image(&mut self, machine: &Module) -> Option<String> {
        let name = if machine.is_packer() {
            self.input(machine, "source_image")
                .or_else(|| self.input(machine, "source_image_family"))?
        } else {
            let image = self.input(machine, "instance_image")?;
            image.get("family").or(image.get("name"))?.clone()
        };
        name.scalar().map(str::to_owned)
    }

    /// The module's own setting, or else the variable of that name.
    pub(super) fn input(&mut self, module: &Module, name: &str) -> Option<Node> {
        match module.setting(name) {
            Some(own) => Some(self.evaluate(own)),
            None => self.variables.contains_key(name).then(|| self.variable(name, module.id_span)),
        }
    }
}

fn system_in_name(image: &str) -> Option<String> {
    static SYSTEM: LazyLock<Regex> = LazyLock::new(|| {
        let ubuntu = r"(ubuntu)(?:-[a-z]+)*-(\d\d)(04|10)";
        let others = r"(debian|rhel|almalinux|rocky|centos)(?:-linux|-stream)?-(\d\d?)";
        Regex::new(&format!(r"\b(?:{ubuntu}|{others})\b")).expect("a fixed pattern")
    });
    let found = SYSTEM.captures(image)?;
    let parts: Vec<_> = found.iter().skip(1).flatten().map(|part| part.as_str()).collect();
    Some(format!("{}@{}", parts[0], parts[1..].join(".")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_public_images_give_their_system() {
        for (image, system) in [
            ("ubuntu-2204-lts", Some("ubuntu@22.04")),
            ("ubuntu-accelerator-2404-amd64-with-nvidia-580-v20260522", Some("ubuntu@24.04")),
            ("slurm-gcp-6-12-debian-12", Some("debian@12")),
            ("slurm-gcp-6-9-hpc-rocky-linux-8", Some("rocky@8")),
            ("rocky-linux-9-optimized-gcp", Some("rocky@9")),
            ("centos-stream-9", Some("centos@9")),
            ("rhel-8", Some("rhel@8")),
            ("debian-2026-site", None),
            ("site-image", None),
        ] {
            assert_eq!(system_in_name(image).as_deref(), system, "{image}");
        }
    }
}
