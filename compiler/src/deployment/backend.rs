//! Finds and reads the state of one Terraform folder, without running Terraform.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use bootpack_bundle::Location;
use hcl_edit::structure::{Block, Body};
use serde_json::Value;

use crate::files::read_file;
use crate::store::Store;

const LOCAL_STATE: &str = "terraform.tfstate";
const STATE_BYTES: u64 = 1 << 30;

/// Whether Terraform has been run in the folder, or keeps that folder's state elsewhere.
pub fn is_terraform_folder(folder: &Path) -> bool {
    [LOCAL_STATE, "terraform.tfstate.d"].iter().any(|name| folder.join(name).exists())
        || declared_backend(folder).is_some()
}

/// `None` where nothing has been applied.
pub fn read_state(folder: &Path) -> Result<Option<Vec<u8>>> {
    let backend = declared_backend(folder);
    let data = folder.join(env::var_os("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into()));
    // `terraform init` notes here what it was given with -backend-config.
    let noted = fs::read(data.join(LOCAL_STATE)).unwrap_or_default();
    let noted: Value = serde_json::from_slice(&noted).unwrap_or_default();
    let setting = |name: &str| {
        let declared = backend.as_ref()?.body.get_attribute(name);
        let declared = declared.and_then(|attribute| attribute.value.as_str());
        declared.or(noted["backend"]["config"][name].as_str())
    };
    let workspace =
        env::var("TF_WORKSPACE").or_else(|_| fs::read_to_string(data.join("environment")));
    let workspace = workspace.as_deref().map(str::trim).ok().filter(|name| !name.is_empty());
    let workspace = workspace.unwrap_or("default");
    match backend.as_ref().and_then(|block| block.labels.first()).map(|label| label.as_str()) {
        Some("gcs") => {
            let bucket = setting("bucket").context("its backend names no bucket")?.to_owned();
            let path = setting("prefix").unwrap_or_default().trim_matches('/').to_owned();
            let store = Store::open(&Location::Bucket { bucket, path })?;
            store.get(&format!("{workspace}.tfstate"), STATE_BYTES)
        }
        None | Some("local") => {
            let path = match workspace {
                "default" => folder.join(setting("path").unwrap_or(LOCAL_STATE)),
                name => folder.join("terraform.tfstate.d").join(name).join(LOCAL_STATE),
            };
            path.exists().then(|| read_file(&path, STATE_BYTES)).transpose()
        }
        Some(other) => bail!(
            "bootpack does not read the backend {other:?}: save the output of `terraform state \
             pull` as {LOCAL_STATE} in a folder of its own, and name that"
        ),
    }
}

fn declared_backend(folder: &Path) -> Option<Block> {
    let paths = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|ending| ending == "tf"));
    let texts = paths.filter_map(|path| fs::read_to_string(path).ok());
    texts.filter(|text| text.contains("backend")).find_map(|text| {
        let body: Body = text.parse().ok()?;
        let mut inner = body.get_blocks("terraform").flat_map(|block| block.body.blocks());
        inner.find(|block| block.has_ident("backend")).cloned()
    })
}
