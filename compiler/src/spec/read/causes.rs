//! Causes of syntax errors that a parser's own message would not lead anyone to.

/// A hint for an error at `offset`, if the text shows one of the usual accidents.
pub fn likely(text: &str, offset: usize) -> Option<String> {
    let offset = text.floor_char_boundary(offset);
    let start = text[..offset].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let hint = if line.starts_with("```") {
        "remove the Markdown code fence around the text"
    } else if line.contains('\x1b') {
        "remove the terminal's colour codes"
    } else if line.contains(['“', '”', '‘', '’']) {
        "replace the curly quotes with straight ones"
    } else if line.trim_start_matches([' ', '-']).starts_with("args: \"") && line.contains("\" ") {
        "put single quotes around all of the words: args: '\"a b\" c'"
    } else {
        // YAML notices these only a line or more later.
        let is_odd_space = |c: char| (c.is_whitespace() && !c.is_ascii()) || c == '\u{200b}';
        let mut so_far = text[..start + line.len()].lines().enumerate();
        return so_far.find_map(|(index, line)| {
            let after_key = line.split_once(':').map_or("", |(_, rest)| rest);
            let mut starts = [line.trim_ascii_start(), after_key].into_iter();
            let odd = starts.find_map(|part| part.chars().next().filter(|&c| is_odd_space(c)))?;
            let (number, code) = (index + 1, odd as u32);
            Some(format!(
                "line {number} has a non-breaking or unusual space (U+{code:04X}): retype it"
            ))
        });
    };
    Some(hint.to_owned())
}
