//! Passes one permitted call on to its provider.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use edgeward_common::text::printable;
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResponse, CallToolResult, ErrorCode, JsonObject, Tool},
};
use tokio::time::timeout;

use super::{
    Provider, Providers,
    catalog::{self, Entry},
    fault::{describe, lacking_scopes, was_turned_away},
    provider::{MAX_CALLS_AT_ONCE, Session},
    repair, task,
    view::{SignIn, Standing},
};
use crate::{
    access::permit::{Principal, Profile},
    config::providers::Source,
    tools::{Call, Prepared, Reply, ToolError},
};

/// How long the supervisor gets to confirm that a connection is dead.
const VERDICT_TIME: Duration = Duration::from_secs(3);
/// Passed on, these would make a client doubt its own connection to the gate.
const ERRORS_OF_ONE_HOP: [ErrorCode; 3] = [
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
    ErrorCode::HEADER_MISMATCH,
];

/// A provider's tool, by the name that a client used.
pub struct Found {
    pub(super) providers: Providers,
    pub(super) provider: Arc<Provider>,
    pub(super) entry: Arc<Entry>,
}

impl Found {
    pub fn profile(&self) -> Profile {
        self.entry.profile()
    }

    pub fn is_read_only(&self) -> bool {
        self.entry.read_only
    }

    pub fn definition(&self) -> Option<Tool> {
        (self.entry.is_served()).then(|| self.entry.served.clone())
    }

    /// Its definition holds text that addresses the model.
    pub fn is_flagged(&self) -> bool {
        self.entry.suspicion.is_some()
    }

    /// The arguments go on as they are, since the provider checks its own.
    pub fn prepare(
        self,
        principal: &Principal,
        arguments: JsonObject,
    ) -> Result<Prepared, ToolError> {
        if !catalog::is_open_to(principal) {
            return Err(ToolError::Refused("This connection is limited to some folders, and a provider can't be held to those. Use the file tools, or ask the owner for a connection without that limit.".to_owned()));
        }
        self.admit(&self.entry)?;
        let catalog = self.provider.catalog();
        let mut denied = catalog.choice.deny_arguments.iter();
        let is_given = |name: &&String| arguments.get(*name).is_some_and(|value| !value.is_null());
        if let Some(denied) = denied.find(is_given) {
            return Err(ToolError::Refused(format!(
                "The owner does not allow the argument `{denied}`. Call again without it."
            )));
        }
        // Any other argument could be a file's contents.
        let path = arguments.get("path").and_then(|path| path.as_str());
        Ok(Prepared {
            subject: path.unwrap_or_default().to_owned(),
            run: Box::new(|call| Box::pin(self.run(call, arguments))),
        })
    }

    fn admit(&self, entry: &Entry) -> Result<(), ToolError> {
        let name = &self.provider.name;
        Err(ToolError::Refused(match entry.standing {
            _ if !entry.allowed => format!(
                "The owner has not allowed this tool. They can with `edgeward providers tools {name} --allow`."
            ),
            Standing::Pinned => return Ok(()),
            Standing::New | Standing::Changed => format!(
                "This tool is held back, because it is new or has changed since the owner accepted it. They can review it with `edgeward providers accept {name}`."
            ),
            Standing::Unfit => format!(
                "This tool is held back, because {}. Only the provider's makers can fix that.",
                entry.fault.as_deref().unwrap_or_default()
            ),
            Standing::Withdrawn => {
                format!("The provider {name} no longer offers this tool. List the tools again.")
            }
        }))
    }

    async fn run(self, call: Call, arguments: JsonObject) -> Result<Reply, ToolError> {
        let (entry, grant) = (Arc::clone(&self.entry), call.grant());
        // Held here, so that the channel can't close while this listens.
        let context = Arc::clone(&self.provider.context);
        let mut withdrawn = context.withdrawn.subscribe();
        let identity = task::identity(&call, &entry.served, &arguments);
        let providers = self.providers.clone();
        let answer = Box::pin(self.answer(arguments));
        let withdrawal = async {
            loop {
                if let Ok((whose, why)) = withdrawn.recv().await
                    && whose.is_none_or(|whose| whose == grant)
                {
                    return why;
                }
            }
        };
        let why = tokio::select! {
            reply = task::within_limit(&call, providers, &entry.served, identity, answer) => return reply,
            () = call.cancel.cancelled() => "its caller went away",
            why = withdrawal => why,
        };
        Err(ToolError::Failed(format!(
            "This call was cancelled, because {why}."
        )))
    }

    async fn answer(self, arguments: JsonObject) -> Result<CallToolResult, ToolError> {
        let (name, signals) = (&self.provider.name, &self.provider.signals);
        let _slot = self.provider.slots.try_acquire().map_err(|_| {
            ToolError::Refused(format!("The provider {name} already has {MAX_CALLS_AT_ONCE} calls running. Try again when some have ended."))
        })?;
        let request = CallToolRequestParams::new(self.entry.tool.clone()).with_arguments(arguments);
        let session = self.session().await?;
        let again = matches!(self.provider.source, Source::Url(_)).then(|| request.clone());
        let mut answer = self.ask(&session, request).await;
        if let Some(advice) = (answer.as_ref().err()).and_then(|error| self.step_up(error)) {
            return Err(ToolError::Failed(advice));
        }
        // Nothing tells an idle HTTP connection that its server has gone or restarted.
        if let Some(request) = again
            && answer.as_ref().is_err_and(was_turned_away)
            && timeout(VERDICT_TIME, session.lost.cancelled())
                .await
                .is_ok()
        {
            answer = self.ask(&self.session().await?, request).await;
        }
        Err(ToolError::Failed(match answer {
            Ok(CallToolResponse::Complete(mut result)) => {
                repair::result(&mut result, self.entry.output.as_ref());
                return Ok(as_our_own(result));
            }
            Err(ServiceError::McpError(error)) if ERRORS_OF_ONE_HOP.contains(&error.code) => {
                format!(
                    "The provider {name} refused the way that edgeward called it ({}), so nothing was done. Use another tool.",
                    signals.clean(&error.message)
                )
            }
            Err(ServiceError::McpError(error)) => return Err(ToolError::Protocol(error)),
            Err(error) if error.is_authorization_required() => format!(
                "Nothing was done, because the provider {name} wants a sign-in or another token for this. Ask the owner to run `edgeward providers login {name}`, or `edgeward providers secrets {name}`."
            ),
            Err(ServiceError::UnexpectedResponse) => format!(
                "The provider {name} answered, but not with a valid MCP tool result; a NaN in its JSON is one cause. The call has probably run, so check before you repeat it."
            ),
            Ok(_) => format!(
                "The provider {name} asks for more input, which edgeward can't pass on. Give the tool all that it needs in its arguments."
            ),
            Err(ServiceError::ResponseTooLarge { .. }) => format!(
                "The answer of the provider {name} is over 16 MiB, which is the limit. Ask for less."
            ),
            Err(other) => format!(
                "The provider {name} gave no answer ({}), so this call may or may not have run. Check before you repeat it.",
                signals.clean(&describe(&other))
            ),
        }))
    }

    /// A sign-in gets wider only when the owner names the scopes, on the machine.
    fn step_up(&self, error: &ServiceError) -> Option<String> {
        let (name, login) = (&self.provider.name, self.provider.tokens.as_ref()?.login());
        let lacking = lacking_scopes(error, &login.resource.parse().ok()?)?;
        let scopes = BTreeSet::from_iter(login.scopes.into_iter().chain(lacking));
        let scopes = printable(&Vec::from_iter(scopes).join(","), 1_000);
        Some(format!(
            "Nothing was done, because the sign-in to the provider {name} lacks the rights for this. The owner can give them on the machine: `edgeward providers login {name} --scope {}`.",
            shlex::try_quote(&scopes).ok()?
        ))
    }

    async fn session(&self) -> Result<Session, ToolError> {
        let Some(session) = self.provider.session().await else {
            let name = &self.provider.name;
            if self.provider.summary().sign_in == Some(SignIn::Needed) {
                return Err(ToolError::Failed(format!(
                    "Nothing was done, because edgeward is not signed in to the provider {name}. Ask the owner to sign in, in the panel or with `edgeward providers login {name}`."
                )));
            }
            return Err(ToolError::Failed(format!(
                "The provider {} is {}, so nothing was done. Try again in a minute; the owner sees why in `edgeward status`.",
                self.provider.name,
                self.provider.state().in_words()
            )));
        };
        // It may have come back with other definitions while this call waited.
        let catalog = self.provider.catalog();
        let now = catalog
            .entries
            .iter()
            .find(|entry| entry.tool == self.entry.tool);
        let now = now.ok_or_else(|| {
            ToolError::Refused("This tool is gone. List the tools again.".to_owned())
        })?;
        self.admit(now).map(|()| session)
    }

    async fn ask(
        &self,
        session: &Session,
        request: CallToolRequestParams,
    ) -> Result<CallToolResponse, ServiceError> {
        let signals = &self.provider.signals;
        signals.calls.fetch_add(1, Ordering::Relaxed);
        let answer = session
            .lost
            .run_until_cancelled(session.peer.call_tool_once(request))
            .await;
        answer
            .unwrap_or(Err(ServiceError::TransportClosed))
            .inspect_err(|_| signals.look_now.notify_one())
    }
}

/// The protocol's own fields describe one hop, and rmcp sets them for the next.
fn as_our_own(mut result: CallToolResult) -> CallToolResult {
    result.result_type = CallToolResult::success(Vec::new()).result_type;
    if let Some(meta) = &mut result.meta {
        meta.0.retain(|key, _| {
            !key.starts_with("io.modelcontextprotocol/") && key != "progressToken"
        });
    }
    result.meta.take_if(|meta| meta.0.is_empty());
    result
}
