//! A check of a value's shape, so that a model hears what is wrong with a call or a reply.
//!
//! It reads `type`, `enum`, `required`, `properties`, `additionalProperties: false`, `items` and `anyOf`.
//! Other keywords are left to the provider and to whoever consumes the value.

use serde_json::Value;

/// Names the first place where `value` departs from `schema`.
pub(crate) fn check(schema: &Value, value: &Value) -> Result<(), String> {
    check_at("$", schema, value)
}

/// The JSON document in a reply, which models often wrap in a code fence or a sentence.
pub(crate) fn parse_reply(schema: &Value, text: &str) -> Result<Value, String> {
    let value = serde_json::from_str(text).or_else(|error| {
        let fenced = text.rsplit_once("```json").and_then(|(_, rest)| rest.rsplit_once("```")).map(|(json, _)| json);
        let braced = text.find('{').zip(text.rfind('}')).and_then(|(start, end)| text.get(start..=end));
        let mut candidates = fenced.into_iter().chain(braced);
        candidates.find_map(|json| serde_json::from_str(json).ok()).ok_or(format!("it is not JSON ({error})"))
    })?;
    check(schema, &value).map(|()| value)
}

fn check_at(place: &str, schema: &Value, value: &Value) -> Result<(), String> {
    let types: Vec<&str> = match &schema["type"] {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        name => name.as_str().into_iter().collect(),
    };
    if !types.is_empty() && !types.iter().any(|name| has_type(value, name)) {
        return Err(format!("{place} must be of type {}", types.join(" or ")));
    }
    if schema["enum"].as_array().is_some_and(|options| !options.contains(value)) {
        return Err(format!("{place} must be one of {}", schema["enum"]));
    }
    if let Some(options) = schema["anyOf"].as_array() {
        let problems: Vec<_> = options.iter().filter_map(|option| check_at(place, option, value).err()).collect();
        if problems.len() == options.len() {
            return Err(problems.join(", or "));
        }
    }
    if let Some(fields) = value.as_object() {
        let properties = &schema["properties"];
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            // Strict schemas spell "optional" as required and nullable, so a missing field counts as null.
            let typed = properties[name].get("type").or(properties[name].get("anyOf")).is_some();
            let optional = typed && check(&properties[name], &Value::Null).is_ok();
            if !fields.contains_key(name) && !optional {
                return Err(format!("{place} lacks `{name}`"));
            }
        }
        let closed = schema["additionalProperties"] == false && schema["patternProperties"].is_null();
        for (name, field) in fields {
            match properties.get(name) {
                Some(schema) => check_at(&format!("{place}.{name}"), schema, field)?,
                None if closed => {
                    return Err(format!("{place} has no field `{name}`"));
                }
                None => {}
            }
        }
    }
    let mut items = value.as_array().into_iter().flatten().enumerate();
    items.try_for_each(|(index, item)| check_at(&format!("{place}[{index}]"), &schema["items"], item))
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "number" => value.is_number(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reply_is_found_in_prose_and_its_faults_are_named() {
        let schema = json!({"type": "object", "required": ["tags", "note"], "additionalProperties": false,
            "properties": {"tags": {"type": "array", "items": {"enum": ["a"]}}, "note": {"type": ["string", "null"]}}});
        let parse = |text| parse_reply(&schema, text);
        assert_eq!(parse("Here {it} is:\n```json\n{\"tags\": [\"a\"]}\n```"), Ok(json!({"tags": ["a"]})));
        assert_eq!(parse("{}"), Err("$ lacks `tags`".into()));
        assert_eq!(parse(r#"{"tags": ["a", "b"]}"#), Err(r#"$.tags[1] must be one of ["a"]"#.into()));
        assert_eq!(parse(r#"{"tags": [], "x": 1}"#), Err("$ has no field `x`".into()));
        assert!(parse("} done {").unwrap_err().starts_with("it is not JSON"));
    }
}
