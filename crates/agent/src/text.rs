//! Keeping text within a size.

/// The most bytes of a tool's output that reach the model.
pub(crate) const MAX_OUTPUT: usize = 40_000;

/// `text` in at most `limit` bytes: its start and its end, around a mark that says how much is missing.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let mark = |bytes: usize| format!("\n[{bytes} bytes left out]\n");
    let Some(room) = limit.checked_sub(mark(text.len()).len()) else {
        return text[..text.floor_char_boundary(limit)].to_owned();
    };
    let head = text.floor_char_boundary(room / 2);
    let tail = text.ceil_char_boundary(text.len() - room / 2);
    format!("{}{}{}", &text[..head], mark(tail - head), &text[tail..])
}

/// `name` as providers accept it for a tool: at most 64 of the characters `A-Z a-z 0-9 _ -`.
pub(crate) fn tool_name(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).take(64).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_both_ends_within_the_limit() {
        let text = format!("start{}end", "é".repeat(500));
        for limit in 0..200 {
            assert!(clip(&text, limit).len() <= limit);
        }
        let clipped = clip(&text, 100);
        assert!(clipped.starts_with("start") && clipped.ends_with("end") && clipped.contains("bytes left out"));
    }
}
