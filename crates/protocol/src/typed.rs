//! Reads values as people type them: `kind: Verify`, `run: true`, `depends_on: a, b`.

use std::fmt;

use serde::de::{self, Deserializer, SeqAccess, Visitor};

/// Finds a word's place in a list, whatever its letter case. A boolean stands for `on` or `off`.
pub(crate) struct Word(pub &'static [&'static str]);

impl Visitor<'_> for Word {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "one of `{}`", self.0.join("`, `"))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<usize, E> {
        let found = self.0.iter().position(|word| word.eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| E::unknown_variant(text, self.0))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<usize, E> {
        let found = self.0.iter().position(|word| *word == if value { "on" } else { "off" });
        found.ok_or_else(|| E::invalid_type(de::Unexpected::Bool(value), &self))
    }
}

pub(crate) enum Typed {
    One(String),
    Many(Vec<String>),
}

/// Reads a single value as its text, or a list of texts. Null is an empty list.
pub(crate) struct TextOrList;

impl<'de> Visitor<'de> for TextOrList {
    type Value = Typed;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, or a list of texts (put quotes around text that contains `: `)")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Typed, E> {
        Ok(Typed::One(text.to_owned()))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Typed, E> {
        Ok(Typed::One(value.to_string()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Typed, E> {
        Ok(Typed::One(value.to_string()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Typed, E> {
        Ok(Typed::One(value.to_string()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Typed, E> {
        Ok(Typed::Many(Vec::new()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Typed, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Typed::Many)
    }
}

/// A list, or one text with commas between the names. The commas of a glob's `{a,b}` separate nothing.
pub(crate) fn names<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(match input.deserialize_any(TextOrList)? {
        Typed::Many(names) => names,
        Typed::One(text) => {
            let mut in_braces = false;
            let parts = text.split(|c| {
                in_braces = c == '{' || in_braces && c != '}';
                c == ',' && !in_braces
            });
            parts.map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
        }
    })
}

/// A list, or one text as a list of one.
pub(crate) fn sentences<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(match input.deserialize_any(TextOrList)? {
        Typed::Many(texts) => texts,
        Typed::One(text) => Some(text).filter(|text| !text.trim().is_empty()).into_iter().collect(),
    })
}
