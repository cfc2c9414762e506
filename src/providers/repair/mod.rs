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
