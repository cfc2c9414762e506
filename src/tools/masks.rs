//! Gives tools their masker, and masks what a whole result still holds.

use std::{path::Path, sync::Arc};

use rmcp::model::{ContentBlock, JsonObject, ResourceContents};
use serde_json::Value;

use super::{Call, MAX_RESULT_CHARS, Reply, ToolError, ToolState};
use crate::{
    access::policy::Policy,
    workspace::masking::{self, MaskError, Masker, Sources},
};

impl ToolState {
    /// None if the owner's choices have changed since they were made.
    fn mask_sources(&self, policy: &Arc<Policy>) -> Option<Arc<Sources>> {
        let (made_for, sources) = self.mask_sources.lock().clone()?;
        Arc::ptr_eq(&made_for, policy).then_some(sources)
    }

    /// `near` is the real path that the text is about. Blocks.
    pub fn masker(&self, policy: &Arc<Policy>, near: Option<&Path>) -> Masker {
        let sources = self.mask_sources(policy).unwrap_or_else(|| {
            let sources = Sources::new(&policy.workspace, &policy.config.files.unprotect);
            *self.mask_sources.lock() = Some((policy.clone(), sources.clone()));
            sources
        });
        sources.masker(near, || self.own_secrets())
    }

    /// As `name=value` lines. edgeward's tokens are known by their prefixes.
    fn own_secrets(&self) -> String {
        let query = "SELECT 'passphrase=' || passphrase || char(10) FROM credentials";
        let passphrase = self
            .store
            .read(|db| db.query_row(query, [], |row| row.get(0)));
        let lines: String = passphrase.unwrap_or_default();
        lines + &self.upstream.secret_lines()
    }
}

impl Call {
    pub fn masker(&self, near: Option<&Path>) -> Masker {
        self.state.masker(&self.policy, near)
    }

    /// The survey for secrets also finds the links that make an ordinary name one, so a call waits
    /// for it before it opens a file.
    pub async fn survey_secrets(&self) {
        let sources = self.state.mask_sources(&self.policy);
        if sources.and_then(|sources| sources.at_hand()).is_none() {
            let _ = self.blocking(|call| Ok(call.masker(None))).await;
        }
    }

    /// Text that a tool cuts must be masked before that too.
    pub async fn masked(&self, answer: Result<Reply, ToolError>) -> Result<Reply, ToolError> {
        let sources = self.state.mask_sources(&self.policy);
        match sources.and_then(|sources| sources.at_hand()) {
            Some(masker) if answer.as_ref().is_ok_and(is_small) => mask_answer(&masker, answer),
            _ => {
                self.blocking(|call| mask_answer(&call.masker(None), answer))
                    .await
            }
        }
    }
}

fn is_small(Reply(result): &Reply) -> bool {
    let is_short = |block: &ContentBlock| {
        block
            .as_text()
            .is_some_and(|block| block.text.len() <= MAX_RESULT_CHARS)
    };
    result.structured_content.is_none()
        && result.content.len() <= 4
        && result.content.iter().all(is_short)
}

fn mask_answer(masker: &Masker, mut answer: Result<Reply, ToolError>) -> Result<Reply, ToolError> {
    match &mut answer {
        Ok(Reply(result)) => {
            for block in &mut result.content {
                match block {
                    ContentBlock::Text(block) => masker.mask_string(&mut block.text),
                    ContentBlock::ResourceLink(link) => masker.mask_string(&mut link.uri),
                    ContentBlock::Resource(block) => {
                        if let ResourceContents::TextResourceContents { text, .. } =
                            &mut block.resource
                        {
                            masker.mask_string(text);
                        }
                    }
                    _ => {}
                }
            }
            if let Some(value) = &mut result.structured_content {
                mask_json(masker, value);
            }
        }
        Err(ToolError::Refused(why) | ToolError::Failed(why)) => masker.mask_string(why),
        Err(ToolError::Protocol(error)) => {
            masker.mask_string(error.message.to_mut());
            if let Some(value) = &mut error.data {
                mask_json(masker, value);
            }
        }
    }
    answer
}

fn mask_json(masker: &Masker, value: &mut Value) {
    match value {
        Value::String(text) => masker.mask_string(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_json(masker, item)),
        Value::Object(fields) => fields.values_mut().for_each(|item| mask_json(masker, item)),
        _ => {}
    }
}

/// A provider would write the mask itself where the secret was.
pub fn refuse_masks_in(arguments: &JsonObject) -> Result<(), ToolError> {
    fn holds_mask(value: &Value) -> bool {
        match value {
            Value::String(text) => masking::holds_mask(text),
            Value::Array(items) => items.iter().any(holds_mask),
            Value::Object(fields) => fields.values().any(holds_mask),
            _ => false,
        }
    }
    if arguments.values().any(holds_mask) {
        return Err(ToolError::Refused(
            "Nothing was done: the arguments hold a redaction marker, which this tool would take for the secret itself. Leave that part out, or use edit_file, which keeps the secrets behind the markers.".to_owned(),
        ));
    }
    Ok(())
}

impl From<MaskError> for ToolError {
    fn from(error: MaskError) -> Self {
        Self::Failed(error.to_string())
    }
}
