//! The one door: principal → policy → permit → audit → bounded run.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use edgeward_common::text::printable;
use edgeward_ingress::{EdgeKind, Origin};
use futures::FutureExt;
use rmcp::{
    ErrorData,
    model::{CacheScope, CallToolResult, ContentBlock, JsonObject, ListToolsResult},
};
use tokio::{
    sync::{Semaphore, oneshot},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::rate::Rate;
use crate::{
    access::{
        permit::{self, Permit, Principal, Profile},
        policy::Policy,
    },
    audit::{Begun, Entry, Kind, Outcome},
    instance::AppState,
    tools::{
        self, Call, Effect, MAX_RESULT_CHARS, Prepared, Registered, Reply, ToolError, screening,
    },
};

/// Short, since the owner can change a profile or add a provider at any time.
const TOOL_LIST_TTL_MS: u64 = 60_000;
const MAX_CALLS_AT_ONCE: usize = 256;
/// Tools are asked to finish this long before the limit, so that their own answer gets out.
const WRAP_UP: Duration = Duration::from_secs(2);

/// How a request reached the gate, as far as that can be told. It decides no access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Route {
    #[strum(to_string = "{0}")]
    Edge(EdgeKind),
    #[strum(to_string = "local")]
    Local,
}

#[derive(Clone)]
pub struct Caller {
    pub principal: Arc<Principal>,
    pub route: Route,
    /// For links that the owner opens.
    pub origin: Origin,
}

/// A call to a built-in tool or a provider's, before the policy has seen it.
struct Wanted {
    profile: Profile,
    only_reads: bool,
    /// Each provider has slots of its own, so that slow ones can't take all of these.
    takes_slot: bool,
    /// Once begun, it goes on to its end even if its call gives up.
    runs_to_its_end: bool,
    /// The tool's definition holds text that addresses the model.
    flagged: bool,
    masks_itself: bool,
    prepared: Result<Prepared, ToolError>,
}

pub struct Dispatcher {
    tools: Vec<Registered>,
    app: AppState,
    slots: Semaphore,
    rate: Rate,
    on_success: Box<dyn Fn(&Caller) + Send + Sync>,
}

impl Dispatcher {
    pub fn new(app: AppState, on_success: impl Fn(&Caller) + Send + Sync + 'static) -> Self {
        let slots = Semaphore::new(MAX_CALLS_AT_ONCE);
        Self {
            tools: tools::built_in(),
            app,
            slots,
            rate: Rate::default(),
            on_success: Box::new(on_success),
        }
    }

    /// A pause leaves the list as it is, since clients cache it.
    pub fn list(&self, principal: &Principal) -> ListToolsResult {
        let usable =
            |tool: &&Registered| principal.may_use(tool.profile) && (tool.is_for)(principal);
        let own = self.tools.iter().filter(usable);
        let own = own.map(|tool| tool.definition.clone()).collect();
        self.app
            .providers
            .list_after(own, principal)
            .with_ttl_ms(TOOL_LIST_TTL_MS)
            .with_cache_scope(CacheScope::Private)
    }

    /// No built-in tool has arguments that are repeated as headers.
    pub fn provider_tool(&self, name: &str) -> Option<rmcp::model::Tool> {
        self.app.providers.find(name)?.definition()
    }

    fn look_up(&self, principal: &Principal, name: &str, arguments: JsonObject) -> Option<Wanted> {
        if let Some(tool) = self.tools.iter().find(|tool| tool.definition.name == name) {
            let unmasked = match tool.effect {
                Effect::Runs => tools::refuse_masks_in(&arguments),
                _ => Ok(()),
            };
            return Some(Wanted {
                profile: tool.profile,
                only_reads: tool.effect == Effect::Reads,
                takes_slot: true,
                runs_to_its_end: matches!(tool.effect, Effect::Adds | Effect::Destroys),
                flagged: false,
                masks_itself: tool.masks_itself,
                prepared: unmasked.and_then(|()| tool.prepare(arguments)),
            });
        }
        let tool = self.app.providers.find(name)?;
        let unmasked = if tool.is_read_only() || self.is_another_edgeward(name) {
            Ok(())
        } else {
            tools::refuse_masks_in(&arguments)
        };
        Some(Wanted {
            profile: tool.profile(),
            only_reads: tool.is_read_only(),
            takes_slot: false,
            runs_to_its_end: false,
            flagged: tool.is_flagged(),
            masks_itself: false,
            prepared: unmasked.and_then(|()| tool.prepare(principal, arguments)),
        })
    }

    /// It puts the secrets back behind its own masks, and refuses any other.
    fn is_another_edgeward(&self, tool: &str) -> bool {
        let provider = tool.split_once("__").map_or(tool, |(provider, _)| provider);
        let telling = format!("{provider}__undo_change");
        self.app.providers.find(&telling).is_some()
    }

    /// Only an unknown tool, or a provider's own, is a protocol error; any other trouble is a
    /// result for the model.
    pub async fn call(
        &self,
        caller: &Caller,
        name: &str,
        arguments: JsonObject,
        caller_gone: &CancellationToken,
    ) -> Result<CallToolResult, ErrorData> {
        let started = std::time::Instant::now();
        let wanted = self.look_up(&caller.principal, name, arguments);
        let prepared = wanted
            .as_ref()
            .and_then(|wanted| wanted.prepared.as_ref().ok());
        let mut entry = Entry {
            grant: Some(caller.principal.grant.clone()),
            edge: caller.route.to_string(),
            flagged: wanted.as_ref().is_some_and(|wanted| wanted.flagged),
            ..Entry::new(
                Kind::Call,
                &caller.principal.name,
                name,
                prepared.map_or("", |prepared| &prepared.subject),
            )
        };
        let Some(wanted) = wanted else {
            entry.set_reason("There is no such tool.");
            entry.end(Outcome::Refused, started);
            self.app.audit.record(entry);
            let message = format!(
                "There is no tool `{}`. List the tools again.",
                printable(name, 80)
            );
            return Err(ErrorData::invalid_params(message, None));
        };

        let (mut begun, mut ending, is_built_in) = (None, None, wanted.takes_slot);
        let answer = async {
            let permit =
                permit::authorize(&caller.principal, wanted.profile, self.app.pause.is_on())
                    .map_err(|denied| ToolError::Refused(denied.to_string()))?;
            let policy = self.app.policy.current();
            self.rate.admit(
                &caller.principal.grant,
                policy.config.gate.calls_per_minute(),
            )?;
            let mut prepared = wanted.prepared?;
            let slot = wanted.takes_slot.then(|| self.slots.try_acquire());
            let _slot = slot.transpose().map_err(|_| {
                ToolError::Refused(format!(
                    "{MAX_CALLS_AT_ONCE} calls are already running. Try again when some have ended."
                ))
            })?;
            if !wanted.only_reads {
                begun = Some(self.begin(&entry).await?);
            }
            if wanted.runs_to_its_end {
                let (tell, told) = oneshot::channel();
                (prepared, ending) = (detached(prepared, tell), Some(told));
            }
            self.run(
                caller,
                permit,
                policy,
                prepared,
                wanted.masks_itself,
                caller_gone,
            )
            .await
        };
        let answer = answer.await;
        entry.set_reason(reason(&answer, is_built_in));
        let (mut result, outcome) = conclude(answer);
        entry.flagged |= screen(&mut result);
        if outcome == Outcome::Ok {
            (self.on_success)(caller);
        }
        let audit = self.app.audit.clone();
        let finish = move |outcome| {
            // It may have gone well after its call gave up.
            entry.reason.take_if(|_| outcome == Outcome::Ok);
            entry.end(outcome, started);
            audit.finish(entry, begun);
        };
        match ending.filter(|ending| ending.is_empty()) {
            Some(ending) => drop(tokio::spawn(async move {
                finish(ending.await.unwrap_or(Outcome::Failed));
            })),
            None => finish(outcome),
        }
        result
    }

    async fn begin(&self, entry: &Entry) -> Result<Begun, ToolError> {
        let (audit, entry) = (self.app.audit.clone(), entry.clone());
        let written = tokio::task::spawn_blocking(move || audit.begin(&entry))
            .await
            .map_err(|_| ToolError::crashed())?;
        written.map_err(|error| {
            ToolError::Refused(format!(
                "Nothing was done, because it could not be written to the audit ({error}). Ask the owner to run `edgeward doctor`; the disk may be full."
            ))
        })
    }

    async fn run(
        &self,
        caller: &Caller,
        permit: Permit,
        policy: Arc<Policy>,
        prepared: Prepared,
        masks_itself: bool,
        caller_gone: &CancellationToken,
    ) -> Result<Reply, ToolError> {
        let limit = policy.request_timeout;
        let cancel = caller_gone.child_token();
        let _stop_leftover_work = cancel.clone().drop_guard();
        let folders = &permit.principal().folders;
        let call = Call {
            workspace: if folders.is_empty() {
                policy.workspace.clone()
            } else {
                policy.workspace.narrowed(folders)
            },
            permit,
            policy,
            state: Arc::clone(&self.app.tools),
            approvals: self.app.approvals.clone(),
            tasks: self.app.tasks.clone(),
            network: self.app.network.clone(),
            cancel,
            deadline: Instant::now() + limit - WRAP_UP.min(limit / 4),
            origin: caller.origin.clone(),
        };
        let work = async {
            call.survey_secrets().await;
            (prepared.run)(call.clone()).await
        };
        let work = AssertUnwindSafe(work).catch_unwind();
        match tokio::time::timeout(limit, work).await {
            Ok(Ok(Ok(reply))) if masks_itself => Ok(reply),
            Ok(Ok(answer)) => call.masked(answer).await,
            Ok(Err(_panic)) => Err(ToolError::crashed()),
            Err(_elapsed) => Err(ToolError::Failed(format!(
                "No answer within {}. If this call changes something, it may still finish: check before you repeat it. Otherwise ask for less.",
                humantime::format_duration(limit)
            ))),
        }
    }
}

/// Runs it in a task of its own, which tells the outcome even if nobody waits for the answer.
fn detached(mut prepared: Prepared, tell: oneshot::Sender<Outcome>) -> Prepared {
    let run = prepared.run;
    prepared.run = Box::new(move |call| {
        let task = tokio::spawn(run(call).inspect(move |answer| {
            let _ = tell.send(match answer {
                Ok(_) => Outcome::Ok,
                Err(ToolError::Refused(_)) => Outcome::Refused,
                Err(_) => Outcome::Failed,
            });
        }));
        task.map(|ended| ended.unwrap_or_else(|_| Err(ToolError::crashed())))
            .boxed()
    });
    prepared
}

/// For the audit. A provider's own words could be anything, so they stay out.
fn reason(answer: &Result<Reply, ToolError>, is_built_in: bool) -> &str {
    match answer {
        Ok(Reply(result)) if result.is_error != Some(true) => "",
        Ok(Reply(result)) if is_built_in => {
            let first = result.content.iter().find_map(ContentBlock::as_text);
            first.map_or("", |block| &block.text)
        }
        Ok(_) | Err(ToolError::Protocol(_)) => "The provider answered with an error.",
        Err(ToolError::Refused(why) | ToolError::Failed(why)) => why,
    }
}

fn conclude(answer: Result<Reply, ToolError>) -> (Result<CallToolResult, ErrorData>, Outcome) {
    let failure = |why: String| CallToolResult::error(vec![ContentBlock::text(why)]);
    let (mut result, outcome) = match answer {
        Ok(Reply(result)) if result.is_error == Some(true) => (result, Outcome::Failed),
        Ok(Reply(result)) => (result, Outcome::Ok),
        Err(ToolError::Refused(why)) => (failure(why), Outcome::Refused),
        Err(ToolError::Failed(why)) => (failure(why), Outcome::Failed),
        Err(ToolError::Protocol(error)) => return (Err(error), Outcome::Failed),
    };
    cut_to_limit(&mut result.content);
    (Ok(result), outcome)
}

/// Adds the notice if the answer addresses the model, and says whether it does.
fn screen(answer: &mut Result<CallToolResult, ErrorData>) -> bool {
    let suspicion = match answer {
        Ok(result) => screening::of_result(result),
        Err(error) => screening::of_json(&serde_json::json!(error)),
    };
    let Some(notice) = suspicion.map(|suspicion| suspicion.notice("result")) else {
        return false;
    };
    match answer {
        Ok(result) => result.content.push(ContentBlock::text(notice)),
        Err(error) => error.message = format!("{}\n{notice}", error.message).into(),
    }
    true
}

fn cut_to_limit(blocks: &mut Vec<ContentBlock>) {
    const NOTICE: &str = "[Cut: one result holds at most 100,000 characters. Ask for a smaller part to see the rest.]";
    let texts = || {
        blocks
            .iter()
            .filter_map(ContentBlock::as_text)
            .map(|block| &block.text)
    };
    if texts().map(String::len).sum::<usize>() <= MAX_RESULT_CHARS
        || texts().map(|text| text.chars().count()).sum::<usize>() <= MAX_RESULT_CHARS
    {
        return;
    }
    let mut room = MAX_RESULT_CHARS - NOTICE.len();
    blocks.retain_mut(|block| {
        let ContentBlock::Text(block) = block else {
            return true;
        };
        if let Some((end, _)) = block.text.char_indices().nth(room) {
            block.text.truncate(end);
        }
        room -= block.text.chars().count();
        !block.text.is_empty()
    });
    blocks.push(ContentBlock::text(NOTICE));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths_after_cut(lengths: &[usize]) -> Vec<usize> {
        let mut blocks = lengths
            .iter()
            .map(|length| ContentBlock::text("é".repeat(*length)))
            .collect();
        cut_to_limit(&mut blocks);
        blocks
            .iter()
            .map(|block| block.as_text().unwrap().text.chars().count())
            .collect()
    }

    #[test]
    fn the_limit_counts_characters_across_blocks() {
        assert_eq!(lengths_after_cut(&[60_000, 40_000]), [60_000, 40_000]);
        let cut = lengths_after_cut(&[60_000, 60_000, 5]);
        assert_eq!(
            (cut.len(), cut[0], cut.iter().sum()),
            (3, 60_000, MAX_RESULT_CHARS)
        );
    }
}
