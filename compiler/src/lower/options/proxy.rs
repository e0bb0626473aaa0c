//! `http_proxy` for login shells, apt, dnf and pip. Steps get it from the manifest.

use anyhow::Result;
use bootpack_bundle::{OsFamily, Scope, Step};
use serde_json::json;

use super::builders::{config, config_step, lines, only_on};
use super::vendor::escape_url;
use crate::spec::Options;
use crate::templates::{render, template};

/// apt can exempt a host from the proxy, but not a domain. So for a domain in `http_no_proxy`, it
/// is given those of these hosts that are in the domain.
const PACKAGE_HOSTS: [&str; 3] =
    ["packages.cloud.google.com", "dl.google.com", "storage.googleapis.com"];

pub fn steps(options: &Options) -> Result<Vec<Step>> {
    let Some(proxy) = &options.proxy else { return Ok(Vec::new()) };
    let url = escape_url(&proxy.url);
    let no_proxy = proxy.portable_no_proxy();
    let yields = options.downloads.mode.is_some();
    let variables = json!({"url": proxy.url, "no_proxy": no_proxy, "yields": yields});
    let profile = render(template!("proxy/http_proxy.sh.tera"), &variables)?;
    let direct = direct_hosts(&no_proxy);
    let apt = render(template!("proxy/apt.conf.tera"), &json!({"url": url, "direct": direct}))?;
    let setting = |path, section: &str| {
        lines(path, Scope::Section(section.to_owned()), format!("proxy={url}\n"))
    };
    let apt = config("/etc/apt/apt.conf.d/99bootpack-proxy", apt)?;
    Ok(vec![
        config_step("proxy.profile", config("/etc/profile.d/http_proxy.sh", profile)?),
        only_on(OsFamily::Debian, config_step("proxy.apt", apt)),
        only_on(OsFamily::Rhel, config_step("proxy.dnf", setting("/etc/dnf/dnf.conf", "main")?)),
        config_step("proxy.pip", setting("/etc/pip.conf", "global")?),
    ])
}

fn direct_hosts(no_proxy: &str) -> Vec<&str> {
    let is_host = |name: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        !name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain)
    };
    let mut hosts = Vec::new();
    for entry in no_proxy.split(',').map(str::trim) {
        let domain = format!(".{}", entry.trim_start_matches(['*', '.']));
        hosts.extend(is_host(entry).then_some(entry));
        hosts.extend(PACKAGE_HOSTS.iter().filter(|host| host.ends_with(&domain)));
    }
    hosts.sort_unstable();
    hosts.dedup();
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apt_is_told_exact_hosts_and_the_package_hosts_of_a_domain() {
        assert_eq!(
            direct_hosts(".google.com, mirror,10.0.0.0/8,,apis.com,a\";b"),
            ["apis.com", "dl.google.com", "mirror", "packages.cloud.google.com"]
        );
    }
}
