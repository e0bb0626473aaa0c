//! A bill of materials in CycloneDX's JSON. It has no time or serial number, so that the same
//! bundles give the same bytes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bootpack_bundle::recording::{DownloadMode, Image, Recording};
use bootpack_bundle::{Digest, bail_with};
use serde_json::{Value, json};

use super::inspect::Inspection;
use super::nested::WithNested;
use super::recorded::inventory::{self, Item};
use super::recorded::package::{Kind, Package};
use super::recorded::place_of;
use crate::codes;
use crate::console::warning;
use crate::text::printable;

#[derive(Default)]
struct Bill {
    /// By reference.
    components: BTreeMap<String, Component>,
}

#[derive(Default)]
struct Component {
    fields: Value,
    sources: BTreeSet<String>,
    properties: BTreeSet<(&'static str, String)>,
    /// The references of what it holds or runs.
    parts: BTreeSet<String>,
}

/// `reports` are those of one bundle, or of a blueprint's modules.
pub fn document(reports: &[WithNested]) -> Result<Value> {
    let mut bill = Bill::default();
    let mut tops = Vec::new();
    for report in reports.iter().flat_map(|report| [report].into_iter().chain(&report.roles)) {
        tops.push(bill.add_with_nested(report)?);
    }
    let dependencies = bill.components.iter().filter(|(_, component)| !component.parts.is_empty());
    let dependencies = Value::from_iter(
        dependencies
            .map(|(reference, component)| json!({"ref": reference, "dependsOn": component.parts})),
    );
    let tool =
        json!({"type": "application", "name": "bootpack", "version": env!("CARGO_PKG_VERSION")});
    let mut metadata = json!({"tools": {"components": [tool]}});
    if let [only] = &tops[..] {
        metadata["component"] = json!(bill.components.remove_entry(only).map(written));
    }
    Ok(json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": metadata,
        "components": Value::from_iter(bill.components.into_iter().map(written)),
        "dependencies": dependencies,
    }))
}

fn written((reference, component): (String, Component)) -> Value {
    let Component { mut fields, sources, properties, .. } = component;
    fields["bom-ref"] = reference.into();
    let property = |(name, value)| json!({"name": format!("bootpack:{name}"), "value": value});
    fields["properties"] = properties.into_iter().map(property).collect();
    if !sources.is_empty() {
        let source = |url| json!({"type": "distribution", "url": url});
        fields["externalReferences"] = sources.into_iter().map(source).collect();
    }
    fields
}

impl Bill {
    /// Returns the outermost bundle's reference.
    fn add_with_nested(&mut self, report: &WithNested) -> Result<String> {
        let outermost = &report.outermost;
        let is_pinned = |bundle: &Inspection| downloads_of(bundle) == "pinned";
        if !is_pinned(outermost) {
            warning!(
                "{} is not pinned to a recording, so what its scripts and package managers fetch is not listed",
                outermost.bundle
            );
        }
        let mut references = BTreeMap::from([(&[][..], self.add_bundle(outermost))]);
        for nested in &report.nested {
            let Some(inspection) = &nested.inspection else {
                bail_with!(
                    codes::BUNDLE_NOT_VERIFIED,
                    "the bill of materials would lack the bundle inside {}: {}",
                    printable(&nested.inside.join(" > ")),
                    printable(nested.error.as_deref().unwrap_or_default())
                );
            };
            let reference = self.add_bundle(inspection);
            let outer = &references[&nested.inside[..nested.inside.len() - 1]];
            self.components.entry(outer.clone()).or_default().parts.insert(reference.clone());
            references.insert(&nested.inside, reference);
        }
        Ok(references[&[][..]].clone())
    }

    fn add_bundle(&mut self, bundle: &Inspection) -> String {
        let manifest = &bundle.manifest;
        let reference = format!("bundle:{}:{}", bundle.bundle, bundle.digest.short());
        let mut component = Component {
            fields: json!({"type": "application", "name": bundle.bundle.to_string()}),
            properties: [("script_downloads", downloads_of(bundle).to_owned())].into(),
            ..Component::default()
        };
        if bundle.published {
            component.fields["version"] = json!(bundle.digest);
            for (arch, executable) in &manifest.executables {
                let mut package = Package::new(Kind::File, "bootpack-vm", &bundle.built_with);
                package.qualifiers.insert("arch", arch.to_string());
                component.parts.insert(self.add_package(package, None, Some(executable.sha256)).0);
            }
        }
        let only_base =
            Some(&manifest.base).filter(|all| all.len() == 1).map(|all| all[0].to_string());
        let system = only_base.as_deref().and_then(|base| base.split_once('@'));
        for step in &manifest.steps {
            for origin in &step.origins {
                let place = origin.url.split('?').next().unwrap_or_default();
                let (reference, added) =
                    self.add_download(Package::of_file(place), system, origin.sha256, Some(place));
                added
                    .properties
                    .extend([("arrival", "pinned".to_owned()), ("step", step.id.clone())]);
                component.parts.insert(reference);
            }
        }
        for file in &bundle.files {
            let package = Package::of_file(&format!("/{}", file.path));
            if package.kind != Kind::File
                && manifest.origins().all(|origin| origin.sha256 != file.sha256)
            {
                let (reference, added) = self.add_package(package, system, file.sha256);
                added
                    .properties
                    .extend([("arrival", "carried".to_owned()), ("step", file.step.clone())]);
                component.parts.insert(reference);
            }
        }
        if let Some(downloads) = &manifest.script_downloads {
            component
                .properties
                .extend(downloads.live_hosts.iter().map(|host| ("live_host", host.clone())));
            for (number, recording) in (1..).zip(&downloads.recordings) {
                let own_reference = format!("{reference}:recording:{number}");
                let system = self.system(recording);
                self.components.insert(own_reference.clone(), system);
                component.parts.insert(own_reference);
            }
        }
        // A bundle that two others run keeps the parts that were found the first time.
        self.components.entry(reference.clone()).or_insert(component);
        reference
    }

    /// A machine has the software of one recording, so each is a system with its own parts.
    fn system(&mut self, recording: &Recording) -> Component {
        let Image { os, version, arch, name, .. } = &recording.image;
        let mut component = Component {
            fields: json!({"type": "operating-system", "name": os, "version": version}),
            properties: [
                ("arch", arch.to_string()),
                ("recorded_at", recording.recorded_at.clone()),
            ]
            .into(),
            ..Component::default()
        };
        component.properties.extend(name.clone().map(|name| ("image", name)));
        for Item { package, arrival, step, keys, sha256 } in inventory::items(recording) {
            let place = keys.first().map(|key| place_of(key));
            let (reference, added) = self.add_download(package, Some((os, version)), sha256, place);
            added
                .properties
                .insert(("arrival", json!(arrival).as_str().unwrap_or_default().to_owned()));
            added.properties.extend(step.map(|step| ("step", step.to_owned())));
            component.parts.insert(reference);
        }
        component
    }

    fn add_download(
        &mut self,
        mut package: Package,
        system: Option<(&str, &str)>,
        sha256: Option<Digest>,
        place: Option<&str>,
    ) -> (String, &mut Component) {
        if package.kind == Kind::File {
            package.qualifiers.extend(place.map(|place| ("download_url", place.to_owned())));
        }
        let (reference, component) = self.add_package(package, system, sha256);
        let url = place.and_then(|place| url::Url::parse(place).ok());
        component.sources.extend(url.map(String::from));
        (reference, component)
    }

    /// Two files of one package and version stay two components.
    fn add_package(
        &mut self,
        mut package: Package,
        system: Option<(&str, &str)>,
        sha256: Option<Digest>,
    ) -> (String, &mut Component) {
        let is_file = package.kind == Kind::File;
        package.qualifiers.extend(
            sha256.filter(|_| is_file).map(|sha256| ("checksum", format!("sha256:{sha256}"))),
        );
        let url = package.url(system);
        let hash = sha256.filter(|_| !is_file).map(|sha256| format!(" {}", sha256.short()));
        let reference = format!("{url}{}", hash.unwrap_or_default());
        let component = self.components.entry(reference.clone()).or_default();
        component.fields = json!({"type": if is_file { "file" } else { "library" }, "name": package.name, "purl": url});
        if !package.version.is_empty() {
            component.fields["version"] =
                package.version.strip_prefix("0:").unwrap_or(&package.version).into();
        }
        if let Some(sha256) = sha256 {
            component.fields["hashes"] = json!([{"alg": "SHA-256", "content": sha256}]);
        }
        (reference, component)
    }
}

fn downloads_of(bundle: &Inspection) -> &'static str {
    match bundle.manifest.script_downloads.as_ref().map(|downloads| downloads.mode) {
        Some(DownloadMode::Pinned) => "pinned",
        Some(DownloadMode::Record) => "record",
        None => "live",
    }
}
