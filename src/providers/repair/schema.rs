//! Walking a JSON Schema, and repairing the slips that its generators make.

use rmcp::model::JsonObject;
use serde_json::{Value, json};

/// Keywords whose value is a schema, or a list of them.
const HOLD_SCHEMAS: &str = "additionalItems additionalProperties allOf anyOf contains else if items not oneOf prefixItems propertyNames then unevaluatedItems unevaluatedProperties";
/// Keywords whose value gives names to schemas.
const NAME_SCHEMAS: &str =
    "$defs definitions dependencies dependentSchemas patternProperties properties";
const TYPES: &str = "array boolean integer null number object string";

pub fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Visits a schema and then each one inside it. Data, such as a `default`, is not visited.
pub fn walk(schema: &mut JsonObject, visit: &mut impl FnMut(&mut JsonObject)) {
    visit(schema);
    for (keyword, value) in schema {
        let inner: Vec<&mut Value> = match value {
            Value::Object(named) if is_in(NAME_SCHEMAS, keyword) => named.values_mut().collect(),
            _ if !is_in(HOLD_SCHEMAS, keyword) => continue,
            Value::Array(listed) => listed.iter_mut().collect(),
            one => vec![one],
        };
        for inner in inner.into_iter().filter_map(Value::as_object_mut) {
            walk(inner, visit);
        }
    }
}

/// Gives the schema of an object in the form that every client takes, or says why it is none.
pub fn repaired(schema: &JsonObject) -> Result<JsonObject, &'static str> {
    let mut schema = schema.clone();
    walk(&mut schema, &mut repair);
    let is_object = |kind: &Value| {
        kind.as_str()
            .is_some_and(|kind| kind.eq_ignore_ascii_case("object"))
    };
    match schema.get("type") {
        Some(Value::Array(kinds)) if kinds.iter().any(is_object) => {}
        Some(kind) if !is_object(kind) && !schema.contains_key("properties") => {
            return Err("describes something other than an object");
        }
        _ => {}
    }
    schema.insert("type".to_owned(), "object".into());
    match schema.get_mut("properties") {
        None => {}
        Some(Value::Object(properties)) => {
            for property in properties.values_mut() {
                match property {
                    Value::Object(_) => {}
                    // Valid, but the older TypeScript client takes only objects here.
                    Value::Bool(true) => *property = json!({}),
                    Value::Bool(false) => *property = json!({"not": {}}),
                    _ => return Err("has a property that is no schema"),
                }
            }
        }
        Some(_) => return Err("has `properties` that are no object"),
    }
    Ok(schema)
}

fn repair(schema: &mut JsonObject) {
    schema.retain(|keyword, value| match keyword.as_str() {
        "const" | "default" => true,
        "$schema" => value.is_string(),
        // A boolean is draft 3's, which the schema around it has taken over.
        "required" => value.is_array() || value.is_string(),
        _ => !value.is_null(),
    });
    let mut required = Vec::new();
    match schema.get_mut("properties") {
        // PHP and Lua can't tell an empty object from an empty list.
        Some(empty) if *empty == json!([]) => *empty = json!({}),
        Some(Value::Object(properties)) => {
            for (name, property) in properties {
                match property {
                    Value::Null => *property = json!({}),
                    Value::String(kind) if is_in(TYPES, kind) => *property = json!({"type": kind}),
                    _ if property["required"] == true => required.push(name.as_str().into()),
                    _ => {}
                }
            }
        }
        _ => {}
    }
    let listed = match schema.get_mut("required").map(Value::take) {
        Some(Value::Array(names)) => names,
        Some(name) => vec![name],
        None if required.is_empty() => return,
        None => Vec::new(),
    };
    let mut seen = std::collections::HashSet::new();
    let names = listed.into_iter().chain(required);
    let names = names.filter(|name| {
        name.as_str()
            .is_some_and(|name| seen.insert(name.to_owned()))
    });
    schema.insert("required".to_owned(), names.collect());
}
