//! One tool's definition.
//!
//! It is pinned as the provider wrote it, as far as that can be read, and repaired when served. So a
//! better repair in a later version does not look like a change by the provider.

use std::{collections::HashSet, sync::Arc};

use edgeward_common::text::printable;
use rmcp::model::{JsonObject, ListToolsResult, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{OutputSchema, schema};

/// Stands in for the input schema of a tool that can't be read, and says why.
const UNFIT: &str = "edgeward/unfit";
const HEADER: &str = "x-mcp-header";

pub fn unfit(name: &str, why: &str) -> Tool {
    let schema = JsonObject::from_iter([(UNFIT.to_owned(), why.into())]);
    Tool::new(name.to_owned(), "", schema)
}

pub fn readable_list(raw: &mut Value) -> Option<ListToolsResult> {
    let tools = std::mem::take(raw.get_mut("tools")?.as_array_mut()?);
    let tools = tools.into_iter().enumerate();
    let mut list = ListToolsResult::with_all_items(tools.map(readable).collect());
    list.next_cursor = raw["nextCursor"].as_str().map(str::to_owned);
    list.meta = serde_json::from_value(raw["_meta"].take()).unwrap_or_default();
    Some(list)
}

fn readable((index, raw): (usize, Value)) -> Tool {
    let (Some(name), Value::Object(mut fields)) = (raw["name"].as_str(), raw.clone()) else {
        return unfit(&format!("#{}", index + 1), "it has no name");
    };
    if let Ok(tool) = Tool::deserialize(&raw) {
        return tool;
    }
    for key in ["inputSchema", "outputSchema"] {
        if let Some(Ok(inner)) = raw[key].as_str().map(serde_json::from_str) {
            fields.insert(key.to_owned(), inner);
        }
    }
    let input = fields.entry("inputSchema").or_insert(Value::Null);
    if [Value::Null, json!(true), json!([])].contains(input) {
        let misnamed = ["input_schema", "parameters"].map(|key| &raw[key]);
        let meant = misnamed.into_iter().find(|schema| schema.is_object());
        *input = meant.cloned().unwrap_or_else(|| json!({}));
    }
    fields.retain(|key, value| match key.as_str() {
        "name" | "inputSchema" => true,
        "title" | "description" => value.is_string(),
        "outputSchema" | "annotations" | "_meta" => value.is_object(),
        _ => false,
    });
    if let Some(Value::Object(hints)) = fields.get_mut("annotations") {
        hints.retain(|key, value| match key.as_str() {
            "title" => value.is_string(),
            _ => value.is_boolean(),
        });
    }
    serde_json::from_value(Value::Object(fields))
        .unwrap_or_else(|_| unfit(name, "its input schema is no JSON object"))
}

/// As clients get it, with the check of its results. An error completes "it is held back, because".
pub fn definition(written: &Tool) -> Result<(Tool, Option<OutputSchema>), String> {
    if let Some(why) = written.input_schema.get(UNFIT) {
        return Err(printable(why.as_str().unwrap_or_default(), 200));
    }
    if written.name.is_empty() {
        return Err("it has no name".to_owned());
    }
    let mut input = schema::repaired(&written.input_schema)
        .map_err(|fault| format!("its input schema {fault}"))?;
    if !has_valid_headers(&input) {
        schema::walk(&mut input, &mut |schema| drop(schema.shift_remove(HEADER)));
    }
    let output = written.output_schema.as_deref().and_then(OutputSchema::new);
    let mut tool = written.clone();
    tool.input_schema = Arc::new(input);
    tool.output_schema = output.as_ref().map(OutputSchema::served);
    Ok((tool, output))
}

/// For a provider that expects the headers that it marks. rmcp would drop these tools unnamed.
pub fn hold_back_bad_headers(list: &mut ListToolsResult) {
    for tool in &mut list.tools {
        if !has_valid_headers(&tool.input_schema) {
            *tool = unfit(&tool.name, "its x-mcp-header marks are not valid");
        }
    }
}

/// Each mark must name a header of its own, on a plain value that `properties` alone lead to.
fn has_valid_headers(input: &JsonObject) -> bool {
    fn collect_valid(schema: &JsonObject, headers: &mut HashSet<http::HeaderName>) {
        let properties = schema.get("properties").and_then(Value::as_object);
        for property in properties.into_iter().flat_map(JsonObject::values) {
            let kind = property["type"].as_str();
            let header = (property[HEADER].as_str())
                .filter(|_| matches!(kind, Some("string" | "integer" | "boolean")));
            headers.extend(header.and_then(|name| name.parse::<http::HeaderName>().ok()));
            if let Value::Object(inner) = property {
                collect_valid(inner, headers);
            }
        }
    }
    let (mut valid, mut marks) = (HashSet::new(), 0);
    collect_valid(input, &mut valid);
    schema::walk(&mut input.clone(), &mut |schema| {
        marks += usize::from(schema.contains_key(HEADER));
    });
    marks == valid.len()
}
