//! Recordings on the author's machine: taking them in, the pins file, publishing and review. The
//! recordings are made by hand here; `tests/e2e/recording` has those that a VM makes.

mod frozen;
mod intake;
mod publishing;
mod review;
mod sbom;

use std::collections::BTreeMap;
use std::fs;

use bootpack_bundle::{Blob, Digest};
use bootpack_tests::cloud::Cloud;
use bootpack_tests::{Author, Finished, author};
use serde_json::{Value, json};

const FOLDER: &str = "gs://site/hpc/startup";
const PINS: &str = "bootpack.pins.json";
const STEP: &str = "runner:install.sh";
const SPEC: &str = "
gcs_bucket_path: gs://site
deployment_name: hpc
bundle_name: startup
script_downloads: pinned
runners:
- {type: shell, destination: install.sh, run: once, content: apt-get install -y tool}
";

/// What `bootpack-vm recording` would write.
#[derive(Clone)]
struct Export {
    description: Value,
    bodies: BTreeMap<Digest, Vec<u8>>,
}

impl Export {
    fn new() -> Self {
        let image =
            json!({"os": "debian", "version": "12", "arch": "amd64", "packages": {"bash": "5.2"}});
        let description = json!({
            "format": 1,
            "bundle": {"deployment": "scratch", "name": "startup"},
            "stage": "boot",
            "is_complete": true,
            "recording": {"recorded_at": "2026-01-31T09:30:00Z", "image": image, "replies": {}},
        });
        Self { description, bodies: BTreeMap::new() }
    }

    /// `path` has dots between its keys.
    fn with(mut self, path: &str, value: Value) -> Self {
        *path.split('.').fold(&mut self.description, |node, key| &mut node[key]) = value;
        self
    }

    fn file(self, url: &str, body: impl AsRef<[u8]>) -> Self {
        self.reply(url, body, json!({}))
    }

    /// `fields` are added to those of a plain file.
    fn reply(mut self, url: &str, body: impl AsRef<[u8]>, fields: Value) -> Self {
        let earlier = &self.description["recording"]["replies"][url]["body"]["sha256"];
        self.bodies.retain(|digest, _| json!(digest) != *earlier);
        let mut reply = json!({"step": STEP, "status": 200});
        reply.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        if reply["status"] == 200 {
            reply["body"] = json!(Blob::of(&body));
            self.bodies.insert(Digest::of(&body), body.as_ref().to_vec());
        }
        self.description["recording"]["replies"][url] = reply;
        self
    }

    fn tar(&self) -> Vec<u8> {
        let first = ("recording.json".to_owned(), &self.description.to_string().into_bytes());
        let bodies = self.bodies.iter().map(|(digest, body)| (format!("blobs/{digest}"), body));
        let mut tar = tar::Builder::new(Vec::new());
        for (name, bytes) in [first].into_iter().chain(bodies) {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            tar.append_data(&mut header, name, &bytes[..]).unwrap();
        }
        tar.into_inner().unwrap()
    }
}

/// An author with `spec.yaml`, and a fake cloud with the bucket `site`.
struct Site {
    cloud: Cloud,
    author: Author,
}

impl Site {
    fn new(spec: &str) -> Self {
        let cloud = Cloud::start();
        cloud.create_bucket("site");
        let author = author!(cloud.author_env());
        author.write("spec.yaml", spec);
        Self { author, cloud }
    }

    fn run(&self, command: &str) -> Finished {
        self.author.run(&Vec::from_iter(command.split_whitespace()))
    }

    fn record(&self, export: &Export, flags: &str) -> Finished {
        self.author.write("vm.tar", export.tar());
        self.run(&format!("record spec.yaml --from vm.tar {flags}"))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.author.path(name)).unwrap()
    }

    /// Returns the manifest, and saves the stub under `name`.
    #[track_caller]
    fn publish(&self, name: &str, flags: &str) -> Value {
        let published = self.run(&format!("publish spec.yaml --json {flags}")).success().json();
        self.author.write(name, published["stub"].as_str().unwrap());
        let digest = published["digest"].as_str().unwrap();
        let manifest = self.cloud.get(&format!("{FOLDER}/bundles/{digest}/manifest.json"));
        serde_json::from_slice(&manifest.unwrap()).unwrap()
    }

    fn empty_the_cache(&self) {
        fs::remove_dir_all(self.author.path(".cache/bootpack")).unwrap();
    }
}

fn blob_url(body: &str) -> String {
    format!("{FOLDER}/blobs/{}", Digest::of(body))
}
