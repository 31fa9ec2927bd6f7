//! Enough of the shell's grammar to see which programs a command line runs.

/// A command line, cut at `;`, `&`, `|`, newlines, parentheses and command substitutions.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct CommandLine {
    /// The words of each simple command, without quotes. A redirection is a word that starts with `>` or `<`.
    pub commands: Vec<Vec<String>>,
    /// Whether it can do more than `commands` shows: by substitution, a file redirection or an unclosed quote.
    pub opaque: bool,
}

pub(crate) fn parse(line: &str) -> CommandLine {
    let mut parsed = CommandLine::default();
    let (mut words, mut word) = (Vec::new(), None::<String>);
    let mut quote = None;
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        let expands = c == '`' || c == '$' && matches!(chars.peek(), Some('(' | '{' | '[' | '\''));
        parsed.opaque |= expands && quote != Some('\'');
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => match chars.next() {
                Some('\n') | None => {}
                Some(escaped) => word.get_or_insert_default().push(escaped),
            },
            (Some(_), _) => word.get_or_insert_default().push(c),
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, '#') if word.is_none() => while chars.next_if(|next| *next != '\n').is_some() {},
            (None, '>' | '<') => {
                words.extend(word.take().filter(|word| word.parse::<u8>().is_err()));
                while chars.next_if(|next| matches!(next, '>' | '<' | ' ' | '\t')).is_some() {}
                word = Some(std::iter::once(c).chain(chars.next_if_eq(&'&')).collect());
            }
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, ';' | '&' | '|' | '\n' | '(' | ')' | '`') => {
                words.extend(word.take());
                parsed.commands.push(std::mem::take(&mut words));
            }
            (None, _) => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    parsed.commands.push(words);
    parsed.commands.retain(|words| !words.is_empty());
    let to_file = |word: &String| is_redirection(word) && !matches!(word.as_str(), ">&1" | ">&2" | ">/dev/null");
    parsed.opaque |= quote.is_some() || parsed.commands.iter().flatten().any(to_file);
    parsed
}

pub(crate) fn is_redirection(word: &str) -> bool {
    word.starts_with(['>', '<'])
}
