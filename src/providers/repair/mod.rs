//! Makes what a provider says fit for any client, one definition and one block at a time.
//!
//! The official clients refuse a whole list for one odd tool, and a whole result for one odd block.

mod definition;
mod output;
mod result;
mod schema;

pub use definition::{definition, hold_back_bad_headers, unfit};
pub use output::OutputSchema;
pub use result::result;
use rmcp::model::{CustomResult, JsonRpcMessage, ServerJsonRpcMessage, ServerResult};

/// Turns a list or a tool's result that rmcp could not read into one that it can.
pub fn message(message: &mut ServerJsonRpcMessage) {
    let JsonRpcMessage::Response(response) = message else {
        return;
    };
    let ServerResult::CustomResult(CustomResult(raw)) = &mut response.result else {
        return;
    };
    if let Some(list) = definition::readable_list(raw) {
        response.result = ServerResult::ListToolsResult(list);
    } else if let Some(result) = result::readable(raw) {
        response.result = ServerResult::CallToolResult(result);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_provider_answer() {
        let seeds = [
            r##"{"tools":[{"name":"a","inputSchema":{"properties":{"b":{"type":["string"],"x-mcp-header":"B"},"c":true},"required":"b"},"outputSchema":{"type":"object","properties":{"d":{"$ref":"#/$defs/e"}}},"annotations":{"title":1}},{"name":"b","inputSchema":"{}"},3]}"##,
            r#"{"content":[{"type":"image","data":"data:image/png;base64,aGk","mimeType":"a"},{"type":"text","text":1,"annotations":{"priority":2}},"b"],"isError":"false","structuredContent":[1]}"#,
        ];
        edgeward_fuzz::bytes(seeds, |bytes| {
            let Ok(mut raw) = serde_json::from_slice::<serde_json::Value>(bytes) else {
                return;
            };
            let list = definition::readable_list(&mut raw).unwrap_or_default();
            for (tool, _) in list.tools.iter().flat_map(definition) {
                assert_eq!(tool.input_schema["type"], "object");
            }
            if let Some(mut answer) = result::readable(&mut raw) {
                result(&mut answer, None);
                assert!(answer.structured_content.is_none_or(|it| it.is_object()));
            }
        });
    }
}
