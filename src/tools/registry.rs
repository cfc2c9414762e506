//! Turns a typed [`Tool`] into what the dispatcher holds: a definition and a way to call it.

use edgeward_common::text::printable;
use futures::future::BoxFuture;
use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use super::{Call, Effect, Reply, Tool, ToolError};
use crate::access::permit::{Principal, Profile};

/// JSON inside a string has not met the transport's limit on values.
const MAX_QUOTED_JSON_BYTES: usize = 256 << 10;

pub struct Registered {
    pub definition: model::Tool,
    pub profile: Profile,
    pub effect: Effect,
    pub masks_itself: bool,
    pub is_for: fn(&Principal) -> bool,
    keeps_zeros: bool,
    parse: fn(JsonObject) -> Result<Prepared, ToolError>,
}

/// A call whose arguments are valid. It runs only when given a [`Call`], which holds the permit.
pub struct Prepared {
    pub subject: String,
    pub run: Box<dyn FnOnce(Call) -> BoxFuture<'static, Result<Reply, ToolError>> + Send>,
}

impl Registered {
    pub fn of<T: Tool>() -> Self {
        let annotations = ToolAnnotations::new()
            .read_only(T::EFFECT == Effect::Reads)
            .destructive(matches!(T::EFFECT, Effect::Destroys | Effect::Runs))
            .open_world(T::EFFECT == Effect::Runs);
        let mut definition = model::Tool::new(T::NAME, T::DESCRIPTION, input_schema::<T>())
            .with_title(T::TITLE)
            .with_annotations(annotations);
        if !T::FILE_PARAMETERS.is_empty() {
            let meta = [("openai/fileParams".to_owned(), T::FILE_PARAMETERS.into())];
            definition.meta = Some(model::MetaObject(meta.into_iter().collect()));
        }
        Self {
            definition,
            profile: T::PROFILE,
            effect: T::EFFECT,
            masks_itself: T::MASKS_ITSELF,
            is_for: T::is_for,
            keeps_zeros: T::KEEPS_ZEROS,
            parse: parse::<T>,
        }
    }

    pub fn prepare(&self, mut arguments: JsonObject) -> Result<Prepared, ToolError> {
        // Ignoring a misspelt `dry_run` would do what the caller meant to avoid.
        let schema = &self.definition.input_schema;
        let known = schema.get("properties").and_then(Value::as_object);
        let names = known.into_iter().flat_map(JsonObject::keys);
        let names: Vec<&str> = names.map(String::as_str).collect();
        if let Some(unknown) = arguments.keys().find(|key| !names.contains(&key.as_str())) {
            let takes = if names.is_empty() {
                "none"
            } else {
                &names.join(", ")
            };
            return Err(ToolError::Failed(format!(
                "`{}` has no parameter `{}`. It takes: {takes}.",
                self.definition.name,
                printable(unknown, 60)
            )));
        }
        take_as_meant(&mut arguments, schema, self.keeps_zeros);
        (self.parse)(arguments)
    }
}

/// Models write null, "" or 0 for what they mean to leave out, 2.0 for 2, and JSON inside a string.
fn take_as_meant(arguments: &mut JsonObject, schema: &JsonObject, keeps_zeros: bool) {
    let required = schema.get("required").and_then(Value::as_array);
    arguments.retain(|name, value| {
        let wanted = schema
            .get("properties")
            .and_then(|all| all[name]["type"].as_str());
        if wanted.is_some_and(|wanted| wanted != "string")
            && let Some(Ok(inner)) = value
                .as_str()
                .filter(|text| text.len() <= MAX_QUOTED_JSON_BYTES)
                .map(serde_json::from_str)
        {
            *value = inner;
        }
        if let Some(number) = value
            .as_f64()
            .filter(|n| value.is_f64() && n.fract() == 0.0)
        {
            *value = (number as i64).into();
        }
        let is_required = required.is_some_and(|names| names.iter().any(|known| known == name));
        !value.is_null() && (is_required || *value != "" && (keeps_zeros || *value != 0))
    });
}

fn parse<T: Tool>(arguments: JsonObject) -> Result<Prepared, ToolError> {
    let place = super::instructions::place_in(&arguments);
    let tool: T = serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let fault = printable(&error.to_string(), 300);
        ToolError::Failed(format!(
            "Bad parameters for `{}`: {fault}. Correct that and call again.",
            T::NAME
        ))
    })?;
    Ok(Prepared {
        subject: tool.subject(),
        run: Box::new(|call| {
            Box::pin(async move {
                let mut reply = tool.run(call.clone()).await?;
                if let Some(place) = place {
                    call.introduce(place, &mut reply).await;
                }
                Ok(reply)
            })
        }),
    })
}

fn input_schema<T: Tool>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(simplify));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let mut object = std::mem::take(schema.ensure_object());
    object.shift_remove("title");
    object.shift_remove("description");
    object
        .entry("properties")
        .or_insert_with(|| JsonObject::new().into());
    object
}

/// Keeps to the part of JSON Schema that every client takes: one type, and no formats.
fn simplify(schema: &mut Schema) {
    let Some(object) = schema.as_object_mut() else {
        return;
    };
    object.shift_remove("format");
    object.retain(|key, value| key != "default" || !value.is_null());
    if object.get("additionalProperties") == Some(&Value::Bool(false)) {
        object.shift_remove("additionalProperties");
    }
    if let Some(Value::Array(types)) = object.get("type")
        && let Some(only) = types.iter().find(|name| *name != "null").cloned()
    {
        object.insert("type".to_owned(), only);
    }
    if let Some(Value::Array(choices)) = object.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = object.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
