//! `apt_repository`, `apt_key` and `yum_repository`.

use std::collections::BTreeMap;

use anyhow::Result;
use bootpack_bundle::Attributes;
use bootpack_bundle::task::system::{AptKey, AptRepository, InputFile, YumRepository};

use super::reading::{drop_limits, input_file, is_absent, mode, require_certificates, word};
use crate::lower::playbooks::arguments::Arguments;
use crate::lower::playbooks::context::ModuleContext;
use crate::lower::playbooks::needs_ansible::leave;

const YUM_FLAGS: [&str; 6] =
    ["enabled", "gpgcheck", "module_hotfixes", "repo_gpgcheck", "skip_if_unavailable", "sslverify"];
const YUM_TEXTS: [&str; 8] = [
    "cost",
    "metadata_expire",
    "metalink",
    "mirrorlist",
    "priority",
    "proxy",
    "retries",
    "timeout",
];
/// Each with what separates its items in the file.
const YUM_LISTS: [(&str, &str); 4] =
    [("baseurl", "\n"), ("gpgkey", "\n"), ("exclude", " "), ("includepkgs", " ")];

pub fn apt_repository(arguments: &mut Arguments) -> Result<AptRepository> {
    let given = arguments.required(&["repo"], Arguments::text)?;
    let words: Vec<_> = given.split('#').next().unwrap_or_default().split_whitespace().collect();
    let ["deb" | "deb-src", rest @ ..] = &words[..] else {
        leave!("`repo` is compiled only if it starts with `deb` or `deb-src`");
    };
    let after_options = match rest.first() {
        Some(first) if first.starts_with('[') => {
            rest.iter().position(|word| word.ends_with(']')).map_or(&[][..], |end| &rest[end + 1..])
        }
        _ => rest,
    };
    let address = match after_options {
        [address, _, ..] if !address.contains('[') && address.is_ascii() => address,
        _ => leave!("`repo` has a form that is not compiled"),
    };
    let stem = match arguments.text(&["filename"])? {
        Some(name) if name.starts_with('.') => leave!("apt ignores the file `{name}`"),
        Some(name) => word("the file name", name, "._+-")?,
        None => file_stem(address),
    };
    drop_limits(arguments, &["update_cache_retries", "update_cache_retry_max_delay"])?;
    Ok(AptRepository {
        line: words.join(" "),
        absent: is_absent(arguments)?,
        path: format!("/etc/apt/sources.list.d/{stem}.list"),
        attributes: Attributes { mode: mode(arguments)?, ..Attributes::default() },
        refresh: arguments.flag(&["update_cache", "update-cache"])? != Some(false),
    })
}

/// Ansible names a new list after the address, less its scheme and its credentials. Of a scheme
/// such as `ar+https`, the part before the plus stays.
fn file_stem(address: &str) -> String {
    let is_in_scheme = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let without_schemes: String = (address.split_inclusive("://"))
        .map(|part| part.strip_suffix("://").map_or(part, |it| it.trim_end_matches(is_in_scheme)))
        .collect();
    let place = without_schemes.split_once('@').map_or(&*without_schemes, |(_, rest)| rest);
    let words = place.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    words.collect::<Vec<_>>().join("_")
}

pub fn apt_key(arguments: &mut Arguments, context: &mut ModuleContext) -> Result<AptKey> {
    if arguments.has(&["keyserver"]) {
        leave!("a key from a `keyserver` cannot be pinned");
    }
    require_certificates(arguments)?;
    let absent = is_absent(arguments)?;
    let id = arguments.text(&["id"])?.map(|id| key_id(&id)).transpose()?;
    let keyring = arguments.path(&["keyring"])?;
    let keyring = keyring.map(|path| word("the keyring", path, "/._+-")).transpose()?;
    let sources =
        (arguments.text(&["url"])?, arguments.path(&["file"])?, arguments.text(&["data"])?);
    let file = match sources {
        (None, None, None) if absent && id.is_some() => None,
        (Some(_), None, None) if absent && id.is_some() => None,
        (Some(url), None, None) if !url.starts_with('/') => Some(input_file(&url, context)?),
        (None, Some(path), None) => Some(input_file(&path, context)?),
        (None, None, Some(data)) => {
            Some(InputFile { name: "data".to_owned(), content: Some(context.packer.bytes(data)) })
        }
        _ => leave!("`apt_key` needs one of `url`, `file` and `data`"),
    };
    Ok(AptKey { id, file, absent, keyring })
}

fn key_id(given: &str) -> Result<String> {
    let upper = given.to_uppercase();
    let digits = upper.strip_prefix("0X").unwrap_or(&upper);
    if !digits.bytes().all(|it| it.is_ascii_hexdigit()) || !matches!(digits.len(), 8 | 16..) {
        leave!("`{given}` is not the id of a key");
    }
    Ok(digits[digits.len().saturating_sub(16)..].to_owned())
}

pub fn yum_repository(arguments: &mut Arguments) -> Result<YumRepository> {
    let id = word("the repository", arguments.required(&["name"], Arguments::text)?, "._:-")?;
    let file = word("the file name", arguments.text(&["file"])?.unwrap_or(id.clone()), "._:-")?;
    let folder = arguments.path(&["reposdir"])?.unwrap_or("/etc/yum.repos.d".to_owned());
    let mut settings = yum_settings(arguments)?;
    let has_address =
        ["baseurl", "metalink", "mirrorlist"].iter().any(|it| settings.contains_key(*it));
    if is_absent(arguments)? {
        settings.clear();
    } else if !has_address || !settings.contains_key("name") {
        leave!(
            "`yum_repository` needs a `description`, and a `baseurl`, `metalink` or `mirrorlist`"
        );
    }
    if id == "DEFAULT" {
        leave!("a repository cannot have the name DEFAULT");
    }
    let attributes = Attributes {
        mode: mode(arguments)?,
        owner: arguments.text(&["owner"])?,
        group: arguments.text(&["group"])?,
    };
    let path = format!("{}/{file}.repo", folder.trim_end_matches('/'));
    Ok(YumRepository { path, id, settings, attributes })
}

fn yum_settings(arguments: &mut Arguments) -> Result<BTreeMap<String, String>> {
    let mut settings = vec![("name", arguments.text(&["description"])?)];
    for name in YUM_FLAGS {
        settings.push((name, arguments.flag(&[name])?.map(|flag| u8::from(flag).to_string())));
    }
    for name in YUM_TEXTS {
        settings.push((name, arguments.text(&[name])?));
    }
    for (name, separator) in YUM_LISTS {
        settings.push((name, arguments.list(&[name])?.map(|items| items.join(separator))));
    }
    Ok(settings.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
}
