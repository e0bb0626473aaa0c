//! A diff as Markdown, for a comment on a pull request.

use html_escape::encode_text;

use super::diff::Diff;
use crate::text::{count, printable, printable_lines};

/// GitHub refuses a comment of more than 65,536 characters.
const MOST_BYTES: usize = 60_000;

impl Diff {
    /// What a spec supplies goes only into code blocks and into HTML blocks, where Markdown is text.
    pub fn markdown(diffs: &[Self]) -> String {
        let (mut text, mut left_out) = (String::new(), 0);
        for diff in diffs.iter().flat_map(Self::parts) {
            let what = match diff.identical {
                true => "no change".to_owned(),
                false if diff.recordings.is_empty() => {
                    format!("changes in {}", count(diff.steps.len(), "step"))
                }
                false => format!(
                    "changes in {} and {}",
                    count(diff.steps.len(), "step"),
                    count(diff.recordings.len(), "recording")
                ),
            };
            text += &format!("<h3>{}: {what}</h3>\n\n", code(&diff.bundle.to_string()));
            let general = [
                ("Placeholders", diff.placeholders.join("\n")),
                ("Settings changed", diff.settings.clone()),
            ];
            let general = general.into_iter().filter(|(_, body)| !body.is_empty());
            let general = general.map(|(title, body)| (title.to_owned(), body));
            let steps = diff.steps.iter().map(|step| (step.heading(), step.diff.clone()));
            let recordings =
                diff.recordings.iter().map(|recording| (recording.heading(), recording.text()));
            for (title, body) in general.chain(steps).chain(recordings) {
                let forms = [
                    section(&title, &body),
                    format!("<p>{}, too long to show here</p>\n\n", code(&title)),
                ];
                match forms.into_iter().find(|form| text.len() + form.len() <= MOST_BYTES) {
                    Some(form) => text += &form,
                    None => left_out += 1,
                }
            }
        }
        if left_out > 0 {
            text += &format!("{left_out} more are left out: `bootpack diff` shows all.\n");
        }
        text
    }
}

fn code(text: &str) -> String {
    format!("<code>{}</code>", encode_text(&printable(text)))
}

fn section(title: &str, body: &str) -> String {
    let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, body) =
        ("`".repeat(longest_run.max(2) + 1), printable_lines(body.trim_end_matches('\n')));
    format!(
        "<details><summary>{}</summary>\n\n{fence}diff\n{body}\n{fence}\n\n</details>\n\n",
        code(title)
    )
}
