//! Asking for a structured reply, and reading it.

use serde_json::{Value, json};

use super::stream::items;

/// An agent's last words as its reply: the JSON in them if a schema was given and they hold any, else the words.
pub(super) fn from_text(text: &str, schema: Option<&Value>) -> Value {
    let fenced = text.rsplit_once("```json").and_then(|(_, rest)| rest.rsplit_once("```")).map(|(json, _)| json);
    let braced = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
    let mut candidates = [Some(text), fenced, braced].into_iter().flatten().filter(|_| schema.is_some());
    candidates.find_map(|json| serde_json::from_str(json).ok()).map_or_else(|| text.into(), without_nulls)
}

/// A strict schema makes a model send `null` for each field that it leaves out.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| (name, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        value => value,
    }
}

/// For a runtime that has no option for a schema.
pub(super) fn in_words(schema: &Value) -> String {
    format!(
        "When you have finished, make your last message one JSON object, and nothing else, that fits this JSON Schema:\n{schema}"
    )
}

/// The schema as OpenAI's strict mode demands it: every property required and no other allowed, optional ones
/// nullable, and only the keywords that it knows.
pub(super) fn strict(schema: &Value) -> Value {
    let mut out = json!({});
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            "type" | "enum" | "description" => out[keyword] = value.clone(),
            "const" => out["enum"] = json!([value]),
            "items" => out[keyword] = strict(value),
            "anyOf" | "oneOf" | "allOf" => out["anyOf"] = items(value).iter().map(strict).collect(),
            _ => {}
        }
    }
    if let Some(properties) = schema["properties"].as_object() {
        let required = items(&schema["required"]);
        let property = |(name, property): (&String, &Value)| {
            let is_required = required.iter().any(|listed| listed == name);
            (name.clone(), if is_required { strict(property) } else { nullable(strict(property)) })
        };
        out["properties"] = properties.iter().map(property).collect();
        out["required"] = properties.keys().cloned().collect();
        out["additionalProperties"] = false.into();
    }
    out
}

fn nullable(schema: Value) -> Value {
    let nothing = json!({"type": "null"});
    let has = |keyword: &str, value: &Value| items(&schema[keyword]).contains(value);
    if has("type", &nothing["type"]) || has("anyOf", &nothing) { schema } else { json!({"anyOf": [schema, nothing]}) }
}

#[cfg(test)]
mod tests {
    use muster_protocol::ReplyKind;

    use super::*;

    #[test]
    fn json_is_found_in_a_fence_or_a_sentence_and_loses_its_nulls() {
        let schema = json!({});
        for text in [r#"{"a": 1, "b": null}"#, "Here {it} is:\n```json\n{\"a\": 1}\n```", r#"Done: {"a": 1}."#] {
            assert_eq!(from_text(text, Some(&schema)), json!({"a": 1}), "{text}");
        }
        assert_eq!(from_text("no JSON", Some(&schema)), "no JSON");
        assert_eq!(from_text(r#"{"a": 1}"#, None), r#"{"a": 1}"#);
    }

    /// The scripted model accepts any schema, so OpenAI's rules are checked here.
    #[test]
    fn every_reply_has_a_schema_that_strict_mode_accepts() {
        fn check(schema: &Value) {
            assert!(schema.get("type").is_some() || schema.get("anyOf").is_some(), "no type: {schema}");
            if schema["type"] == "object" || items(&schema["type"]).contains(&json!("object")) {
                let names: Value = schema["properties"].as_object().unwrap().keys().cloned().collect();
                assert_eq!((&schema["required"], &schema["additionalProperties"]), (&names, &json!(false)));
            }
            let properties = schema["properties"].as_object().into_iter().flat_map(|fields| fields.values());
            properties.chain(schema.get("items")).chain(items(&schema["anyOf"])).for_each(check);
        }
        use ReplyKind::{Decision, Execute, Notes, Pick, Plan, Verify};
        for kind in [Plan, Execute, Verify, Decision, Pick, Notes] {
            check(&strict(&kind.schema().unwrap()));
        }
    }
}
