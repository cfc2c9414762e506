//! One tool's result.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use rmcp::model::{Annotations, CallToolResult, ContentBlock, JsonObject, ResourceContents};
use serde::Deserialize;
use serde_json::{Value, json};

use super::OutputSchema;

pub fn readable(raw: &mut Value) -> Option<CallToolResult> {
    let fields = raw.as_object_mut()?;
    let is_result = ["content", "structuredContent", "isError", "toolResult"];
    if !is_result.iter().any(|key| fields.contains_key(*key))
        || (fields.get("resultType")).is_some_and(|kind| kind.is_string() && kind != "complete")
    {
        return None;
    }
    let mut take = |key| fields.remove(key).filter(|value| !value.is_null());
    // `toolResult` is from before the first revision, and some servers still send it.
    let blocks = match take("content").or_else(|| take("toolResult")) {
        Some(Value::Array(blocks)) => blocks,
        one => Vec::from_iter(one),
    };
    let mut result = CallToolResult::success(blocks.into_iter().map(readable_block).collect());
    let is_false = |flag: &Value| [json!(false), json!("false"), json!(0)].contains(flag);
    result.is_error = take("isError").map(|flag| !is_false(&flag));
    result.structured_content = take("structuredContent");
    result.meta = take("_meta").and_then(|meta| serde_json::from_value(meta).ok());
    Some(result)
}

fn readable_block(raw: Value) -> ContentBlock {
    if let Ok(block) = ContentBlock::deserialize(&raw) {
        return block;
    }
    let Value::Object(mut fields) = raw else {
        return ContentBlock::text(as_text(raw));
    };
    let kind = fields.get("type").and_then(Value::as_str);
    let kind = kind.unwrap_or("text").to_ascii_lowercase();
    if kind == "text"
        && let Some(text) = fields.remove("text")
    {
        return ContentBlock::text(as_text(text));
    }
    if !["image", "audio", "resource", "resource_link"].contains(&kind.as_str()) {
        return ContentBlock::text(Value::Object(fields).to_string());
    }
    let mut fields = essentials(fields);
    let uri = fields.get("uri").cloned();
    fields.entry("name").or_insert(uri.unwrap_or_default());
    fields.insert("type".to_owned(), kind.as_str().into());
    // An image's is read from its data later.
    if kind == "image" {
        fields.entry("mimeType").or_insert("".into());
    }
    serde_json::from_value(Value::Object(fields))
        .unwrap_or_else(|_| held_back(&kind, "a field that it needs is missing"))
}

/// What a block can't do without. All of that is text.
fn essentials(fields: JsonObject) -> JsonObject {
    let kept = fields
        .into_iter()
        .filter_map(|(key, value)| match (key.as_str(), value) {
            ("resource", Value::Object(inner)) => Some((key, essentials(inner).into())),
            ("mime_type", value @ Value::String(_)) => Some(("mimeType".to_owned(), value)),
            (
                "blob" | "data" | "description" | "mimeType" | "name" | "text" | "title" | "uri",
                value,
            ) => value.is_string().then_some((key, value)),
            _ => None,
        });
    kept.collect()
}

fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn held_back(kind: &str, why: &str) -> ContentBlock {
    ContentBlock::text(format!(
        "[The provider's {kind} block is held back here, because {why}.]"
    ))
}

/// Makes a result that rmcp could read one that the official clients take too.
pub fn result(result: &mut CallToolResult, promised: Option<&OutputSchema>) {
    for block in &mut result.content {
        if let Err(replacement) = repair(block) {
            *block = *replacement;
        }
    }
    // Revisions before 2026-07-28 allow only an object.
    if (result.structured_content.as_ref()).is_some_and(|value| !value.is_object()) {
        move_structure_to_text(result);
    }
    if let Some(promised) = promised {
        promised.enforce(result);
    }
}

pub(super) fn move_structure_to_text(result: &mut CallToolResult) {
    let Some(value) = result
        .structured_content
        .take()
        .filter(|value| !value.is_null())
    else {
        return;
    };
    // Most providers send it as text too.
    let mut texts = result.content.iter().filter_map(ContentBlock::as_text);
    if !texts.any(|block| serde_json::from_str(&block.text).is_ok_and(|said: Value| said == value))
    {
        result.content.push(ContentBlock::text(as_text(value)));
    }
}

fn repair(block: &mut ContentBlock) -> Result<(), Box<ContentBlock>> {
    let base64 = |kind, data| {
        repair_base64(data).ok_or_else(|| Box::new(held_back(kind, "its data is not base64")))
    };
    let annotations = match block {
        ContentBlock::Text(text) => &mut text.annotations,
        ContentBlock::Image(image) => {
            base64("image", &mut image.data)?;
            if image.mime_type.is_empty() {
                let bytes = BASE64_STANDARD.decode(&image.data).unwrap_or_default();
                let format = image::guess_format(&bytes)
                    .map_err(|_| Box::new(held_back("image", "its format is unknown")))?;
                image.mime_type = format.to_mime_type().to_owned();
            }
            &mut image.annotations
        }
        ContentBlock::Audio(audio) => {
            base64("audio", &mut audio.data)?;
            &mut audio.annotations
        }
        ContentBlock::Resource(embedded) => {
            match &mut embedded.resource {
                ResourceContents::BlobResourceContents { uri, blob, .. } => {
                    base64("resource", blob)?;
                    repair_uri(uri);
                }
                ResourceContents::TextResourceContents { uri, .. } => repair_uri(uri),
                _ => {}
            }
            &mut embedded.annotations
        }
        ContentBlock::ResourceLink(link) => {
            repair_uri(&mut link.uri);
            // The most that JavaScript takes for an integer.
            link.size.take_if(|size| *size >= 1 << 53);
            &mut link.annotations
        }
        _ => return Ok(()),
    };
    annotations.iter_mut().for_each(repair_annotations);
    Ok(())
}

/// Version 1 of the Python client rejects a result in which one has no scheme.
fn repair_uri(uri: &mut String) {
    if url::Url::parse(uri).is_err() {
        let is_path = uri.starts_with('/');
        uri.insert_str(0, if is_path { "file://" } else { "urn:" });
    }
}

fn repair_annotations(annotations: &mut Annotations) {
    (annotations.priority).take_if(|priority| !(0.0..=1.0).contains(priority));
    let time = annotations.last_modified.take();
    let time = time.and_then(|time| time.parse::<jiff::Timestamp>().ok());
    annotations.last_modified = time
        .map(|time| time.to_string())
        .filter(|time| !time.starts_with('-'));
}

/// Takes a `data:` URL, line breaks, the URL alphabet and missing padding. None if it is no base64.
fn repair_base64(data: &mut String) -> Option<()> {
    if BASE64_STANDARD.decode(&*data).is_ok() {
        return Some(());
    }
    let bare = data
        .split_once(";base64,")
        .map_or(&**data, |(_, bare)| bare);
    let letters = bare
        .trim_end()
        .trim_end_matches('=')
        .split_ascii_whitespace();
    let standard = letters
        .collect::<String>()
        .replace('-', "+")
        .replace('_', "/");
    *data = BASE64_STANDARD.encode(BASE64_STANDARD_NO_PAD.decode(standard).ok()?);
    Some(())
}
