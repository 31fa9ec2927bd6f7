//! Seeded damage to valid JSON, for the readers of what other programs write.

use fastrand::Rng;
use serde_json::{Value, json};

/// `sample` itself, and then copies with a few parts replaced or removed. `FUZZ_ROUNDS` makes the run longer.
pub fn damaged(sample: Value) -> impl Iterator<Item = Value> {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(1000, |rounds| rounds.parse().expect("FUZZ_ROUNDS is a number"));
    let mut random = Rng::with_seed(7);
    let mut parts = Vec::new();
    collect(&sample, &mut parts);
    parts.extend([
        json!(null),
        json!(true),
        json!(-1),
        json!(u64::MAX),
        json!(i64::MAX),
        json!(1e308),
        json!([]),
        json!({}),
    ]);
    parts.extend(["", "\0", "../..", "验\n\u{1b}[", "{", "```json\n{\"a\":", "=", "nul"].map(Value::from));
    (0..rounds).map(move |round| {
        let mut copy = sample.clone();
        for _ in 0..if round == 0 { 0 } else { random.usize(1..5) } {
            damage(&mut copy, &parts, &mut random);
        }
        copy
    })
}

fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn collect(value: &Value, parts: &mut Vec<Value>) {
    for child in children(&mut value.clone()) {
        collect(child, parts);
        parts.push(child.clone());
    }
}

fn damage(value: &mut Value, parts: &[Value], random: &mut Rng) {
    let Some(child) = random.choice(children(value)) else { return };
    match (random.u8(..8), child) {
        (0, Value::Object(fields)) => fields.retain(|_, _| random.u8(..4) > 0),
        (0..3, Value::String(text)) => {
            *text = text
                .chars()
                .take(random.usize(..12))
                .chain(random.choice("é\"{\\:=/ ".chars().collect::<Vec<_>>()))
                .collect()
        }
        (1..7, inner @ (Value::Array(_) | Value::Object(_))) => damage(inner, parts, random),
        (_, child) => *child = parts[random.usize(..parts.len())].clone(),
    }
}
