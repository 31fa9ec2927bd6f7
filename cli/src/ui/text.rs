//! Tables, times, sizes and costs in words.

use std::time::{SystemTime, UNIX_EPOCH};

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use muster_protocol::{Millis, Usage};

/// Lines up rows. `header` may be empty.
pub fn table<const N: usize>(header: &[&str], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let header = (!header.is_empty()).then(|| std::array::from_fn(|at| super::dim(header[at]).to_string()));
    let rows: Vec<[String; N]> = header.into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).filter(|cell| cell.1 > 0);
        let cells: Vec<_> = cells.map(|(cell, width)| pad_str(cell, width, Alignment::Left, None)).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// The first line that says something, cut to a width.
pub fn one_line(text: &str, width: usize) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    truncate_str(&line.replace('\t', " "), width, "…").into_owned()
}

pub fn indent(text: &str, spaces: usize) -> String {
    text.trim_end().lines().map(|line| format!("{}\n", format!("{:spaces$}{line}", "").trim_end())).collect()
}

/// As much of a goal's id as people are asked to type.
pub fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

/// A word as a shell would need it.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from)
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

pub fn duration(millis: Millis) -> String {
    match millis.max(0) / 1000 {
        0 => format!("0.{}s", millis.max(0) / 100),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// "5m ago" or "in 2h".
pub fn relative(at: Millis) -> String {
    let ahead = at - now();
    let amount = match ahead.abs() / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{}h", (seconds + 1800) / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    if ahead > 0 { format!("in {amount}") } else { format!("{amount} ago") }
}

pub fn bytes(size: u64) -> String {
    format!("{}B", scaled(size, [" ", " k", " M", " G"]))
}

fn scaled(number: u64, units: [&str; 4]) -> String {
    match (number.max(1).ilog10() / 3).min(3) {
        0 => format!("{number}{}", units[0]),
        step => format!("{:.1}{}", number as f64 / 1000f64.powi(step as i32), units[step as usize]),
    }
}

/// Empty when no model was called. A cost that is not known is never shown as zero.
pub fn usage(usage: &Usage) -> String {
    let cost = match usage.cost_usd {
        None if usage.tokens() == 0 => return String::new(),
        None => "cost unknown".to_owned(),
        Some(usd) => {
            let bound = if usage.cost_incomplete { "at least " } else { "" };
            format!("{bound}${usd:.2}{}", if usage.cost_estimated { " (estimate)" } else { "" })
        }
    };
    format!("{} tokens, {cost}", scaled(usage.tokens(), ["", "k", "M", "G"]))
}

/// Joins the parts that are not empty.
pub fn joined<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    let parts: Vec<S> = parts.into_iter().collect();
    parts.iter().map(AsRef::as_ref).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_past_wide_characters() {
        let rows = [["验收".to_owned(), "a".to_owned()], ["x".to_owned(), "b".to_owned()]];
        assert_eq!(table(&[], rows), "验收  a\nx     b\n");
    }

    #[test]
    fn an_unknown_cost_is_not_zero() {
        let unpriced = Usage { input_tokens: 1500, ..Usage::default() };
        assert_eq!(usage(&unpriced), "1.5k tokens, cost unknown");
        let partly = Usage { cost_usd: Some(0.5), cost_incomplete: true, cost_estimated: true, ..unpriced };
        assert_eq!(usage(&partly), "1.5k tokens, at least $0.50 (estimate)");
    }
}
