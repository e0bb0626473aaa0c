//! What each tool needs to use the proxy, and to ask for the same things on every machine.

use std::sync::LazyLock;

use regex_lite::Regex;

pub struct Tool {
    pub name: &'static str,
    pub variables: &'static [(&'static str, Value)],
    /// Each applies to the URLs that its regular expression matches.
    rules: &'static [(&'static str, Rule)],
}

#[derive(Clone, Copy)]
pub enum Value {
    Text(&'static str),
    /// The proxy's URL.
    Proxy,
    /// The hosts that are reached without the proxy.
    NoProxy,
    /// The system's file of authorities. It outlasts the run, as a daemon that inherits it needs.
    Authorities,
    /// A file or folder of this name, which only the run uses.
    Own(&'static str),
    /// A list of caches, which hold nothing but what this recording gave.
    OwnCaches,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    /// The answer is 404, and nothing is recorded.
    Absent,
    /// The recording knows the URL with this in place of the match.
    Rename(&'static str),
    /// Every mirror has the same bytes under this file name, and the client checks their hash.
    OnAnyMirror,
    /// The reply names mirrors.
    MirrorList,
    /// Only a machine with apt's package lists asks for this.
    NeedsLists,
}

pub const APT_CONFIG: &str = "apt.conf";
pub const APT_LISTS: &str = "apt";
/// Tells compiled tasks where apt keeps its lists.
pub const APT_LISTS_VARIABLE: &str = "BOOTPACK_APT_LISTS";
pub const DNF_CACHE: &str = "dnf";

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "curl, wget, git and most others",
        variables: &[
            ("http_proxy", Value::Proxy),
            ("https_proxy", Value::Proxy),
            ("no_proxy", Value::NoProxy),
            ("HTTP_PROXY", Value::Proxy),
            ("HTTPS_PROXY", Value::Proxy),
            ("NO_PROXY", Value::NoProxy),
            ("SSL_CERT_FILE", Value::Authorities),
            ("CURL_CA_BUNDLE", Value::Authorities),
            ("GIT_SSL_CAINFO", Value::Authorities),
        ],
        rules: &[],
    },
    Tool {
        name: "apt",
        variables: &[
            ("APT_CONFIG", Value::Own(APT_CONFIG)),
            (APT_LISTS_VARIABLE, Value::Own(APT_LISTS)),
        ],
        rules: &[
            // A patch to a list fits only the list that one machine happens to have.
            (r"\.diff/(Index|by-hash/.*|T-.*)$", Rule::Absent),
            (r"^http://[a-z0-9-]+\.gce\.(clouds\.)?archive\.", Rule::Rename("http://archive.")),
            (r"^http://[a-z0-9-]+\.gce\.(clouds\.)?ports\.", Rule::Rename("http://ports.")),
            (r"(\.deb|\.dsc|/InRelease|/Release)$", Rule::NeedsLists),
        ],
    },
    Tool {
        name: "dnf",
        variables: &[("BOOTPACK_DNF_CACHE", Value::Own(DNF_CACHE))],
        rules: &[
            (r"[?&]countme=\d+$", Rule::Rename("")),
            (r"/(mirrorlist|metalink)", Rule::MirrorList),
            (r"\.rpm$", Rule::OnAnyMirror),
        ],
    },
    Tool {
        name: "pip and uv",
        variables: &[
            ("PIP_PROXY", Value::Proxy),
            ("PIP_CERT", Value::Authorities),
            ("REQUESTS_CA_BUNDLE", Value::Authorities),
            ("PIP_NO_CACHE_DIR", Value::Text("1")),
            ("PIP_DISABLE_PIP_VERSION_CHECK", Value::Text("1")),
            ("UV_NO_CACHE", Value::Text("1")),
        ],
        rules: &[],
    },
    Tool {
        name: "conda and mamba",
        variables: &[
            ("CONDA_SSL_VERIFY", Value::Authorities),
            ("CONDA_NUMBER_CHANNEL_NOTICES", Value::Text("0")),
            ("CONDA_PKGS_DIRS", Value::OwnCaches),
        ],
        // conda asks for this only if it has an index to patch.
        rules: &[(r"/repodata\.jlap$", Rule::Absent)],
    },
    Tool {
        name: "Node.js and npm",
        variables: &[
            ("NODE_EXTRA_CA_CERTS", Value::Authorities),
            ("NODE_USE_ENV_PROXY", Value::Text("1")),
            ("npm_config_prefer_online", Value::Text("true")),
            ("npm_config_update_notifier", Value::Text("false")),
        ],
        rules: &[(r"/-/npm/v1/security/", Rule::Absent)],
    },
];

/// Versions of pip ask for different forms of an index, and all of them can read HTML.
pub(crate) fn accept_to_send(accept: &str) -> &str {
    if accept.contains("application/vnd.pypi.simple") { "text/html" } else { accept }
}

static RULES: LazyLock<Vec<(Regex, Rule)>> = LazyLock::new(|| {
    let rules = TOOLS.iter().flat_map(|tool| tool.rules);
    rules.map(|&(pattern, rule)| (Regex::new(pattern).expect("it is a constant"), rule)).collect()
});

pub(crate) fn follows(url: &str, wanted: Rule) -> bool {
    RULES.iter().any(|(pattern, rule)| *rule == wanted && pattern.is_match(url))
}

/// Whether a machine that asks for this has to have apt's package lists.
pub fn needs_apt_lists(url: &str) -> bool {
    follows(url, Rule::NeedsLists)
}

pub(crate) fn renamed(url: &str) -> String {
    RULES.iter().fold(url.to_owned(), |url, (pattern, rule)| match rule {
        Rule::Rename(replacement) => pattern.replace(&url, *replacement).into_owned(),
        _ => url,
    })
}
