//! What editors and YAML do to the text of a script.

use encoding_rs::{Encoding, UTF_8};

use super::field::Field;
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::value::Span;

impl Validator<'_> {
    /// The script as Linux needs it, or nothing if it is binary. It need not be UTF-8.
    pub(super) fn script_bytes(&mut self, field: Field, bytes: &[u8]) -> Option<Vec<u8>> {
        let marked = Encoding::for_bom(bytes);
        let script = match marked {
            Some((encoding, mark)) if encoding != UTF_8 => {
                let rest = &bytes[mark..];
                encoding
                    .decode_without_bom_handling_and_without_replacement(rest)?
                    .as_bytes()
                    .into()
            }
            Some((_, mark)) => bytes[mark..].to_vec(),
            None => bytes.to_vec(),
        };
        if script.contains(&0) {
            return None;
        }
        let hint = "save it as UTF-8 with Unix line endings and no byte order mark";
        if let Some((encoding, _)) = marked {
            let problem =
                format!("starts with a {} byte order mark, which is dropped", encoding.name());
            self.warn(codes::SCRIPT_ENCODING, field, &problem, hint);
        }
        let lines = || script.split_inclusive(|&byte| byte == b'\n');
        let is_windows = |line: &&[u8]| line.ends_with(b"\r\n");
        let windows_lines = lines().filter(is_windows).count();
        if windows_lines == 0 {
            return Some(script);
        }
        // A few among Unix line endings may be meant, as in an HTTP request in a here-document.
        if lines().next().filter(is_windows).is_some() || 2 * windows_lines >= lines().count() {
            self.warn(
                codes::SCRIPT_ENCODING,
                field,
                "has CRLF line endings, which are changed to LF",
                hint,
            );
            let unix = lines().flat_map(|line| match line.strip_suffix(b"\r\n") {
                Some(bare) => [bare, b"\n"],
                None => [line, b""],
            });
            return Some(unix.flatten().copied().collect());
        }
        self.warn(
            codes::SCRIPT_ENCODING,
            field,
            "has a few CRLF line endings among LF ones; they are kept",
            hint,
        );
        Some(script)
    }

    /// Where the spec has that line of the script, if it has the script line for line.
    pub(super) fn span_of_line(&self, field: Field, script: &str, line: usize) -> Span {
        let span = field.span();
        let source = self.report.source_text(span);
        let mut lines = source.get(span.start..span.end).unwrap_or_default().split_inclusive('\n');
        // The block's header comes first.
        let start = span.start + lines.by_ref().take(line).map(str::len).sum::<usize>();
        let wanted = script.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
        match lines.next().filter(|written| written.trim() == wanted) {
            Some(written) => self.report.narrow(span.with(start..start + written.len()), wanted),
            None => span,
        }
    }

    /// Under `>` or in quotes, YAML joins lines, and what follows a comment becomes part of it.
    pub(super) fn folded_script(&mut self, field: Field, script: &str) {
        let (source, span) = (self.report.source_text(field.span()), field.span());
        let written = source.get(span.start..span.end).unwrap_or_default();
        let past_header = written.split_once('\n').filter(|_| written.starts_with('>'));
        let written = past_header.map_or(written, |(_, lines)| lines);
        let written = written.trim_start().trim_start_matches(['"', '\'']).split_once('\n');
        let Some((first, _)) = written.filter(|(first, _)| first.starts_with('#')) else { return };
        let rest = script.strip_prefix(first.trim_end()).and_then(|rest| rest.lines().next());
        if rest.is_some_and(|rest| !rest.trim().is_empty()) {
            let problem = "has its lines joined by YAML, so commands are lost in the first one";
            self.warn(codes::FOLDED_SCRIPT, field, problem, "start it with `content: |`");
        }
    }
}
