//! Reads values as people type them: `kind: Verify`, `run: true`, `depends_on: a, b`, `slots = "4"`.

use std::fmt;

use serde::de::{self, DeserializeOwned, Deserializer, SeqAccess, Visitor};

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
        f.write_str("text, or a list of texts (put quotes around a number, or text that contains `: `)")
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

/// A number, with or without quotes. `2.0` is a whole number.
pub(crate) fn number<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<Option<T>, D::Error> {
    struct Number;

    impl Visitor<'_> for Number {
        type Value = serde_json::Value;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a number, with no unit or comma")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            match text.trim().replace('_', "").parse() {
                Ok(value) => self.visit_f64(value),
                Err(_) => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
            }
        }

        fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
            let whole = value as u64;
            match value.is_finite() {
                true if whole as f64 == value => Ok(whole.into()),
                true => Ok(value.into()),
                false => Err(E::invalid_value(de::Unexpected::Float(value), &self)),
            }
        }

        fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
            Ok(value.into())
        }

        fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
            Ok(value.into())
        }

        fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
            Ok(serde_json::Value::Null)
        }
    }

    serde_json::from_value(input.deserialize_any(Number)?).map_err(de::Error::custom)
}

/// True or false, also as `yes`, `no`, `on` or `off`, with or without quotes. Null is false.
pub(crate) fn switch<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    struct Switch(bool);

    impl<'de> de::Deserialize<'de> for Switch {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            input.deserialize_any(Word(&["true", "false", "yes", "no", "on", "off"])).map(|at| Self(at % 2 == 0))
        }
    }

    Ok(<Option<Switch> as de::Deserialize>::deserialize(input)?.is_some_and(|switch| switch.0))
}
