//! `get_url`, whose file is pinned and carried in the bundle.

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_bundle::task::files::{CopyFile, CopyRules, Origin, PathKind, Safeguards};
use bootpack_bundle::task::{FileOperation, Operation};
use url::Url;

use super::super::arguments::Arguments;
use super::super::context::ModuleContext;
use super::super::needs_ansible::leave;
use super::common::{self, is_set};
use crate::spec::WebPage;

const STANDARD_FOLDERS: [&str; 15] = [
    "/etc",
    "/home",
    "/mnt",
    "/opt",
    "/root",
    "/srv",
    "/tmp",
    "/usr/bin",
    "/usr/local",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/local/src",
    "/usr/share/keyrings",
    "/usr/src",
    "/var/tmp",
];

pub fn get_url(arguments: &mut Arguments, context: &mut ModuleContext) -> Result<CopyFile> {
    let url = arguments.required(&["url"], Arguments::text)?;
    let name =
        web_url(&url)?.path_segments().and_then(|mut parts| parts.next_back().map(str::to_owned));
    let path = common::named_path(arguments, &["dest"])?;
    if is_folder(&path, context) {
        leave!("`dest` of `get_url` is a folder, so the server would choose the file's name");
    }
    // These bear only on how the bytes are fetched, and the pin decides which bytes they are.
    arguments.flag(&["force"])?;
    arguments.integer(&["timeout"])?;
    for flag in ["validate_certs", "use_proxy", "decompress"] {
        common::only(arguments, flag, true)?;
    }
    let (sha256, access) = (checksum(arguments)?, common::access(arguments)?);
    let safeguards = Safeguards { backup: is_set(arguments, "backup")?, ..Safeguards::default() };
    let web_page = WebPage::for_file(&url, &path, sha256.is_some());
    Ok(CopyFile {
        origin: Origin::Bundle(context.packer.remote_of_task(&url, sha256, web_page)?),
        path,
        name: name.filter(|name| !name.is_empty()),
        rules: CopyRules::Download,
        access,
        folder_mode: None,
        keeps_existing: false,
        follow: false,
        safeguards,
    })
}

pub fn web_url(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        let is_of_the_node = matches!(
            url.host_str(),
            Some("metadata" | "metadata.google.internal" | "169.254.169.254")
        );
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && !is_of_the_node
    };
    match Url::parse(text).ok().filter(is_plain) {
        Some(url) => Ok(url),
        None => {
            leave!("the URL is not `http` or `https`, has a password, or is of the metadata server")
        }
    }
}

fn checksum(arguments: &mut Arguments) -> Result<Option<Digest>> {
    let Some(text) = arguments.text(&["checksum"])?.filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    match text.strip_prefix("sha256:").and_then(|hex| hex.trim().to_lowercase().parse().ok()) {
        Some(digest) => Ok(Some(digest)),
        None => leave!("`checksum` is compiled only if it is `sha256:` and the digest itself"),
    }
}

fn is_folder(path: &str, context: &ModuleContext) -> bool {
    let makes_it = |operation: &Operation| {
        matches!(operation, Operation::Files(FileOperation::Path(state))
            if state.kind == PathKind::Folder && std::path::Path::new(&state.path).starts_with(path))
    };
    path.ends_with('/') || STANDARD_FOLDERS.contains(&path) || context.earlier.iter().any(makes_it)
}
