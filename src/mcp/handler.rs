//! rmcp's view of the server: who it is, its tools, and calls handed to the dispatcher.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, MetaObject,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};

use super::{Caller, Dispatcher, INSTRUCTIONS};

#[derive(Clone)]
pub(super) struct Handler {
    pub dispatcher: Arc<Dispatcher>,
    /// Whether `Mcp-Param-*` headers must match the arguments.
    pub checks_headers: bool,
}

fn ourselves() -> Implementation {
    Implementation::new("edgeward", env!("CARGO_PKG_VERSION"))
}

/// Where there is no `initialize`, each result says who made it.
fn sign(meta: &mut Option<MetaObject>, context: &RequestContext<RoleServer>) {
    if (context.protocol_version()).is_some_and(|version| !version.has_initialize()) {
        let key = "io.modelcontextprotocol/serverInfo".to_owned();
        (meta.get_or_insert_default().0).insert(key, serde_json::json!(ourselves()));
    }
}

fn caller(context: &RequestContext<RoleServer>) -> Result<&Caller, ErrorData> {
    let parts = context.extensions.get::<http::request::Parts>();
    parts
        .and_then(|parts| parts.extensions.get())
        .ok_or_else(|| ErrorData::internal_error("no caller", None))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(ourselves())
            .with_instructions(INSTRUCTIONS)
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        (self.checks_headers).then(|| self.dispatcher.provider_tool(name))?
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if request.is_some_and(|request| request.cursor.is_some_and(|cursor| !cursor.is_empty())) {
            return Err(ErrorData::invalid_params(
                "The list has one page; leave out the cursor.",
                None,
            ));
        }
        let mut list = self.dispatcher.list(&caller(&context)?.principal);
        sign(&mut list.meta, &context);
        Ok(list)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let call = (self.dispatcher).call(caller(&context)?, &request.name, arguments, &context.ct);
        let mut result = call.await?;
        sign(&mut result.meta, &context);
        Ok(result.into())
    }
}
