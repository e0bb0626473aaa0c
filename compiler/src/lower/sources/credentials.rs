//! Keeps the credentials of a compiled playbook's downloads out of the bundle, which carries the
//! playbook's text although no VM runs it.

use std::borrow::Cow;
use std::cmp::Reverse;

use bootpack_bundle::Arg;

use crate::files::read_file;
use crate::spec::{Body, Remote, Runner, url_credentials, without_credentials};

/// A compiled playbook is no larger.
const MOST_BYTES: u64 = 16 << 20;

/// `None` if the runner has nothing to hide. A token may be in a variable, apart from its URL.
pub fn playbook_without_credentials(playbook: &Runner, downloads: &[Remote]) -> Option<Runner> {
    let mut known: Vec<_> =
        downloads.iter().flat_map(|remote| url_credentials(&remote.url)).collect();
    // One may be a part of another.
    known.sort_by_key(|credential| Reverse(credential.len()));
    let bytes = match &playbook.body {
        Body::Inline(bytes) => Cow::Borrowed(bytes),
        Body::File(path) => Cow::Owned(read_file(path, MOST_BYTES).ok()?),
        _ => return None,
    };
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    let mut runner = playbook.clone();
    let mut has_changed = false;
    let words =
        runner.args.iter_mut().map(|(Arg::Literal(word) | Arg::Expand { expand: word })| word);
    for value in [&mut text].into_iter().chain(words).chain(runner.env.values_mut()) {
        let starred = without_credentials(value, &known);
        has_changed |= starred != *value;
        *value = starred;
    }
    has_changed.then(|| Runner { body: Body::Inline(text.into()), ..runner })
}
