//! Reading back what a stub pins, without running it.

use percent_encoding::percent_decode_str;

use crate::{Arch, Blob, Content, Digest, Location, Pins, Proxy, Step};

/// The second line of every stub that any release has written starts with this.
const TITLE: &str = "# bootpack startup script for ";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stub {
    pub store: Location,
    pub pins: Pins,
    pub proxy: Option<Proxy>,
    /// With the line ends that it was published with, however it was saved since.
    pub text: String,
}

impl Stub {
    /// `None` for any other script, even one that has a stub inside it. Only the signature can show
    /// that the rest of the text is unchanged.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}').trim();
        let text = text.replace("\r\n", "\n") + "\n";
        text.lines().nth(1)?.strip_prefix(TITLE)?;
        let value = |name| after(&text, name);
        let store = percent_decode_str(value("store=")?).decode_utf8().ok()?.parse().ok()?;
        let pins =
            Pins { manifest: value("manifest=")?.parse().ok()?, key: value("key=")?.parse().ok()? };
        let proxy = value("export BOOTPACK_PROXY=").and_then(|line| {
            let (url, no_proxy) = line.rsplit_once(" BOOTPACK_NO_PROXY=")?;
            Some(Proxy { url: unquoted(url), no_proxy: unquoted(no_proxy) })
        });
        Some(Self { store, pins, proxy, text })
    }

    /// `DEPLOYMENT/NAME[@ROLE]`, as its title gives it. Nothing has verified that yet.
    pub fn bundle(&self) -> &str {
        after(&self.text, TITLE).and_then(|rest| rest.strip_suffix('.')).unwrap_or_default()
    }

    /// The `bootpack-vm` that the stub would fetch and run on this architecture.
    pub fn executable(&self, arch: Arch) -> Option<Blob> {
        let line = after(&self.text, &format!("{}*) sha256=", arch.machine()))?;
        // The longest stubs of the second release have no space before the semicolons.
        let (sha256, size) = line.strip_suffix(";;")?.trim_end().split_once(" size=")?;
        Some(Blob::unchunked(sha256.parse().ok()?, size.parse().ok()?))
    }

    /// To compare with [`crate::Verified::stub_digest`].
    pub fn digest(&self) -> Digest {
        Digest::of(&self.text)
    }
}

impl Step {
    /// The stub of another bundle, if that is the whole of this step's script.
    pub fn nested_stub(&self) -> Option<Stub> {
        let Content::Text(text) = &self.action.script()?.file.content else { return None };
        Stub::parse(text.as_bytes())
    }
}

/// `text` with stars in place of the proxy's password of every stub that it holds or quotes.
pub fn without_proxy_passwords(text: &str) -> String {
    const VARIABLE: &str = "BOOTPACK_PROXY=";
    let mut parts = text.split(VARIABLE);
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // A proxy's URL holds no white space.
        let (url, rest) = part.split_at(part.find(char::is_whitespace).unwrap_or(part.len()));
        let proxy = Proxy { url: url.to_owned(), no_proxy: String::new() };
        shown += VARIABLE;
        shown += &if url.contains("://") { proxy.redacted_url() } else { proxy.url };
        shown += rest;
    }
    shown
}

fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(start))
}

fn unquoted(word: &str) -> String {
    shlex::split(word).unwrap_or_default().concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_RELEASE: &str = include_str!("../../tests/fixtures/format-1/boot.sh");

    #[test]
    fn a_stub_reads_the_same_however_it_was_saved() {
        let stub = Stub::parse(FIRST_RELEASE.as_bytes()).unwrap();
        assert_eq!(stub.digest(), Digest::of(FIRST_RELEASE));
        assert!(stub.executable(Arch::Amd64).is_some());
        for saved in [
            format!("\u{feff}{}", FIRST_RELEASE.replace('\n', "\r\n")),
            format!("\n{}", FIRST_RELEASE.trim_end()),
        ] {
            assert_eq!(Stub::parse(saved.as_bytes()).as_ref(), Some(&stub));
        }
    }

    #[test]
    fn the_second_releases_stub_is_read_with_or_without_its_spaces() {
        let text = include_str!("../../tests/fixtures/format-2/boot.sh");
        let executable = |text: &str| Stub::parse(text.as_bytes()).unwrap().executable(Arch::Amd64);
        assert_eq!(executable(text).unwrap().size, 120);
        assert_eq!(executable(&text.replace(" ;;", ";;")), executable(text));
    }

    #[test]
    fn a_script_around_a_stub_is_no_stub() {
        let wrapper = format!("#!/bin/bash\nbash <<'END'\n{FIRST_RELEASE}END\n");
        assert_eq!(Stub::parse(wrapper.as_bytes()), None);
    }

    #[test]
    fn the_password_of_each_stub_in_a_text_is_hidden() {
        let line = |password: &str| {
            format!("+export BOOTPACK_PROXY='http://u:{password}@proxy:1' BOOTPACK_NO_PROXY=a\n")
        };
        let others = "unset BOOTPACK_PROXY; http_proxy=$BOOTPACK_PROXY ssh a:b@c BOOTPACK_PROXY=";
        let text = line("plain") + &line(r"it'\''s@") + others;
        assert_eq!(without_proxy_passwords(&text), line("***").repeat(2) + others);
    }

    #[test]
    fn the_proxy_is_unquoted() {
        let line = r"export BOOTPACK_PROXY='http://u:it'\''s@proxy:1' BOOTPACK_NO_PROXY=.lab.test";
        let text = FIRST_RELEASE.replace("unset BOOTPACK_PROXY BOOTPACK_NO_PROXY", line);
        let proxy = Stub::parse(text.as_bytes()).unwrap().proxy.unwrap();
        assert_eq!((&*proxy.url, &*proxy.no_proxy), ("http://u:it's@proxy:1", ".lab.test"));
    }
}
