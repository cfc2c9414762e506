//! A tool's output schema. Clients compile it, each in its own way, and throw away a result that
//! does not fit. So it is served only in a form that all read alike, and each result is checked.

use std::sync::Arc;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use edgeward_common::text::printable;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::{Value, json};

use super::schema::{self, is_in};

/// Others, such as `pattern`, `format` and `$id`, are left out, which only makes a schema looser.
const PORTABLE: &str = "$defs $ref $schema additionalProperties allOf anyOf const default definitions description enum examples exclusiveMaximum exclusiveMinimum items maxItems maxLength maxProperties maximum minItems minLength minProperties minimum properties required title type uniqueItems";
/// Without one of these, the rest could be stricter than was meant.
const INDISPENSABLE: &str = "patternProperties prefixItems";
const DIALECTS: [&str; 2] = [
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2020-12/schema",
];

pub struct OutputSchema {
    served: Arc<JsonObject>,
    compiled: Schemas,
    root: SchemaIndex,
}

impl OutputSchema {
    /// None if it can't be served. The tool works without.
    pub fn new(written: &JsonObject) -> Option<Self> {
        let (mut served, mut is_portable) = (schema::repaired(written).ok()?, true);
        schema::walk(&mut served, &mut |schema| {
            is_portable &= make_portable(schema)
        });
        if !is_portable {
            return None;
        }
        served.insert("type".to_owned(), "object".into());
        const PLACE: &str = "https://edgeward.invalid/output";
        let (mut compiler, mut compiled) = (Compiler::new(), Schemas::new());
        // The default one reads files.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.add_resource(PLACE, served.clone().into()).ok()?;
        Some(Self {
            root: compiler.compile(PLACE, &mut compiled).ok()?,
            served: Arc::new(served),
            compiled,
        })
    }

    pub fn served(&self) -> Arc<JsonObject> {
        Arc::clone(&self.served)
    }

    fn check(&self, value: &Value) -> Result<(), String> {
        let checked = self.compiled.validate(value, self.root);
        checked.map_err(|error| {
            let innermost = std::iter::successors(Some(&error), |error| error.causes.first());
            printable(&innermost.last().unwrap_or(&error).to_string(), 200)
        })
    }

    /// A result that breaks the tool's promise keeps its content. Clients take it only as an error.
    pub(super) fn enforce(&self, result: &mut CallToolResult) {
        let has_failed = result.is_error == Some(true);
        let checked = match &result.structured_content {
            Some(value) => self.check(value),
            None if has_failed => Ok(()),
            None => {
                let text = result.content.iter().find_map(ContentBlock::as_text);
                let parsed = text.and_then(|block| serde_json::from_str(&block.text).ok());
                result.structured_content = parsed.filter(|value| self.check(value).is_ok());
                let missing = || "it has no structured content".to_owned();
                result
                    .structured_content
                    .as_ref()
                    .map(drop)
                    .ok_or_else(missing)
            }
        };
        let Err(fault) = checked else {
            return;
        };
        super::result::move_structure_to_text(result);
        if !has_failed {
            result.is_error = Some(true);
            result.content.push(ContentBlock::text(format!(
                "[The call succeeded, so don't repeat it. It is marked as an error only because its result does not fit the tool's own output schema: {fault}.]"
            )));
        }
    }
}

/// Says whether it could.
fn make_portable(schema: &mut JsonObject) -> bool {
    let is_possible = schema
        .iter()
        .all(|(keyword, value)| match keyword.as_str() {
            "$ref" => value.as_str().is_some_and(|target| target.starts_with('#')),
            // A definition that only refers on may go round in a circle.
            "$defs" | "definitions" => (value.as_object().into_iter().flatten())
                .all(|(_, definition)| definition.get("$ref").is_none()),
            "enum" => *value != json!([]),
            _ => !is_in(INDISPENSABLE, keyword),
        });
    // OpenAPI's way to allow null.
    if schema.get("nullable") == Some(&Value::Bool(true))
        && let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_string())
    {
        *kind = json!([kind.take(), "null"]);
    }
    // Once looser, several alternatives may fit.
    if let Some(alternatives) = schema.shift_remove("oneOf") {
        schema.entry("anyOf").or_insert(alternatives);
    }
    schema.retain(|keyword, value| match keyword.as_str() {
        "$schema" => DIALECTS.iter().any(|dialect| *value == *dialect),
        _ => is_in(PORTABLE, keyword),
    });
    is_possible
}
