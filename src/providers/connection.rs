//! One connection to a provider, on rmcp's client: over a child's stdio, or Streamable HTTP.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    time::Duration,
};

use edgeward_common::{
    private,
    process::{self, Lines, Stdin},
    text::{printable, redact},
};
use parking_lot::Mutex;
use rmcp::{
    ClientHandler, Peer, RoleClient, ServiceError,
    model::{ClientConfig, Implementation, PaginatedRequestParams, ProtocolVersion, Tool},
    service::{
        ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, NotificationContext,
        RunningService,
    },
    transport::{
        StreamableHttpClientTransport, common::client_side_sse::FixedInterval,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{sync::Notify, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Secrets, catalog,
    fault::{describe, describe_start},
    http::Http,
    pace::{self, Paced},
    provider::MAX_CALLS_AT_ONCE,
    stdio::StdioTransport,
    target::{Program, Target},
};
use crate::platform::runtime;

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Far more than a model can read, or than the definitions of all its tools can hold.
pub const MAX_MESSAGE_VALUES: usize = 250_000;
/// The memory that rmcp may need for a byte of JSON.
const MAX_BYTES_FOR_A_BYTE: u64 = 256;
const MAX_TOOLS: usize = 500;
const MAX_DEFINITION_BYTES: usize = 2 << 20;
/// Long enough for `npx` to fetch a package.
const START_TIME: Duration = Duration::from_secs(60);
/// For each step of a stop: closing its input, and then SIGTERM.
const GRACE: Duration = Duration::from_millis(300);
const STDERR_LINES: usize = 20;

/// Which protocol to open with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handshake {
    /// `server/discover`, and `initialize` if that is refused.
    Modern,
    /// `initialize` at once. Some old servers exit on, or ignore, anything else.
    Legacy,
}

/// What passes between a provider's connections and the rest.
pub struct Signals {
    /// Asks the supervisor to check the provider now.
    pub look_now: Notify,
    /// The same from the owner, who is not made to wait between two checks.
    pub owner_asks: Notify,
    pub calls: AtomicU32,
    /// The last request over HTTP was refused for want of a sign-in.
    pub is_challenged: AtomicBool,
    /// The `WWW-Authenticate` header of the latest such refusal.
    pub challenge: Mutex<Option<String>>,
    /// The access token in use.
    pub token: Mutex<String>,
    stderr: Mutex<VecDeque<String>>,
    secret_words: Vec<String>,
}

impl Signals {
    pub fn new(secrets: &Secrets) -> Self {
        Self {
            look_now: Notify::new(),
            owner_asks: Notify::new(),
            calls: AtomicU32::new(0),
            is_challenged: false.into(),
            challenge: Mutex::default(),
            token: Mutex::default(),
            stderr: Mutex::default(),
            secret_words: secrets.words(),
        }
    }

    /// The provider's text, fit for a report.
    pub fn clean(&self, text: &str) -> String {
        let token = Some(self.token.lock().clone()).filter(|token| !token.is_empty());
        let words = token.iter().chain(&self.secret_words).map(String::as_str);
        printable(&redact(text, words), 400)
    }

    pub fn last_lines(&self) -> Vec<String> {
        self.stderr
            .lock()
            .iter()
            .map(|line| self.clean(line))
            .collect()
    }
}

/// Offers nothing: no roots, no sampling and no elicitation.
struct Client(Arc<Signals>);

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let ourselves = Implementation::new("edgeward", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(Default::default(), ourselves)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.look_now.notify_one();
    }
}

pub struct Connection {
    pub peer: Peer<RoleClient>,
    pub handshake: Handshake,
    /// Ends when the transport closes.
    service: AbortOnDropHandle<()>,
    close: rmcp::service::RunningServiceCancellationToken,
    child: Option<Child>,
}

struct Child {
    process: process::Child,
    stderr: AbortOnDropHandle<()>,
}

impl Connection {
    /// Connects, and lists the tools. A fault completes "the provider is down:", and may hold secrets.
    pub async fn open(
        target: &Target,
        first: Handshake,
        signals: &Arc<Signals>,
    ) -> Result<(Self, Vec<Tool>), String> {
        let second = match first {
            Handshake::Modern => Handshake::Legacy,
            Handshake::Legacy => Handshake::Modern,
        };
        let opened = async {
            let connection = match Self::start(target, first, signals).await {
                Ok(connection) => connection,
                // A server that speaks only the first has said what it wants.
                Err(fault) if signals.is_challenged.load(Ordering::Relaxed) => {
                    Self::start(target, second, signals).await.map_err(|_| {
                        signals.is_challenged.store(true, Ordering::Relaxed);
                        fault
                    })?
                }
                Err(_) => Self::start(target, second, signals).await?,
            };
            let tools = list_tools(&connection.peer).await;
            let tools = tools.map_err(|fault| fault.to_string())?;
            Ok((connection, tools))
        };
        timeout(START_TIME, opened).await.unwrap_or_else(|_| {
            Err(format!(
                "it did not answer as an MCP server within {} s",
                START_TIME.as_secs()
            ))
        })
    }

    async fn start(
        target: &Target,
        handshake: Handshake,
        signals: &Arc<Signals>,
    ) -> Result<Self, String> {
        let client = Client(Arc::clone(signals));
        let lifecycle = match handshake {
            Handshake::Legacy => ClientLifecycleMode::Initialize,
            Handshake::Modern => ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::LATEST],
                legacy_version: None,
            },
        };
        match target {
            Target::Program(program) => {
                let mut child = Child::spawn(program, signals).await?;
                let pipes = child.process.stdout.take().zip(child.process.stdin.take());
                let (stdout, stdin) = pipes.ok_or("it has no pipes")?;
                let stdout = pace::pipe(stdout, pace::MESSAGE, signals);
                let transport = StdioTransport::new(stdout, stdin);
                match client.serve_with_lifecycle(transport, lifecycle).await {
                    Ok(service) => Ok(Self::running(service, Some(child)).await),
                    Err(error) => Err(child.why_silent(describe_start(error)).await),
                }
            }
            Target::Remote { url, http, tokens } => {
                let signed_in = match tokens {
                    Some(tokens) => tokens.client(url, http.clone()).await.map(Some),
                    None => Ok(None),
                };
                let http = Http {
                    plain: http.clone(),
                    signed_in: signed_in
                        .map_err(|error| format!("its sign-in can't be used: {error}"))?,
                    signals: Arc::clone(signals),
                };
                let transport = StreamableHttpClientTransport::with_client(http, http_config(url));
                let transport = Paced::new(transport, signals);
                let service = client.serve_with_lifecycle(transport, lifecycle).await;
                Ok(Self::running(service.map_err(describe_start)?, None).await)
            }
        }
    }

    async fn running(service: RunningService<RoleClient, Client>, child: Option<Child>) -> Self {
        let peer = service.peer().clone();
        // A cached list would hide both a change and a failure.
        peer.set_response_cache_config(ClientCacheConfig::disabled())
            .await;
        let is_legacy = peer
            .peer_info()
            .is_some_and(|info| info.protocol_version.has_initialize());
        Self {
            peer,
            handshake: if is_legacy {
                Handshake::Legacy
            } else {
                Handshake::Modern
            },
            close: service.cancellation_token(),
            service: AbortOnDropHandle::new(tokio::spawn(async { drop(service.waiting().await) })),
            child,
        }
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref()?.process.id()
    }

    /// Waits until the provider has gone, and says how.
    pub async fn ended(&mut self) -> String {
        let closed = "it closed the connection".to_owned();
        let Some(child) = &mut self.child else {
            let _ = (&mut self.service).await;
            return closed;
        };
        tokio::select! {
            _ = child.process.wait() => {}
            _ = &mut self.service => {}
        }
        child.why_silent(closed).await
    }

    pub async fn close(self) {
        self.close.cancel();
        if !self.service.is_finished() {
            let _ = timeout(GRACE, self.service).await;
        }
        if let Some(mut child) = self.child {
            let _ = child.process.stop(GRACE).await;
        }
    }
}

impl Child {
    async fn spawn(program: &Program, signals: &Arc<Signals>) -> Result<Self, String> {
        private::create_dir(&program.cwd)
            .map_err(|error| format!("its working folder can't be made ({error})"))?;
        let mut process = program
            .command()
            .spawn_with(Stdin::Piped.into())
            .await
            .map_err(|error| format!("its program can't be started ({error})"))?;
        let stderr = process.stderr.take().ok_or("it has no pipes")?;
        let mut lines = Lines::new(pace::pipe(stderr, pace::LOG_LINE, signals), 8 << 10);
        let signals = Arc::clone(signals);
        // Kept for the owner only. The log would let a provider fill the disk.
        let stderr = tokio::spawn(async move {
            let mut is_first = true;
            while let Some(line) = lines.next().await {
                let mut kept = signals.stderr.lock();
                if std::mem::take(&mut is_first) {
                    kept.clear();
                } else if kept.len() == STDERR_LINES {
                    kept.pop_front();
                }
                kept.extend(Some(line).filter(|line| !line.trim().is_empty()));
            }
        });
        Ok(Self {
            process,
            stderr: AbortOnDropHandle::new(stderr),
        })
    }

    /// That it has exited says more than that a pipe closed.
    async fn why_silent(&mut self, otherwise: String) -> String {
        let Ok(Ok(status)) = timeout(GRACE, self.process.wait()).await else {
            return otherwise;
        };
        if !self.stderr.is_finished() {
            let _ = timeout(GRACE, &mut self.stderr).await;
        }
        format!("it ended ({status})")
    }
}

fn http_config(url: &url::Url) -> StreamableHttpClientTransportConfig {
    // rmcp parses these before their values can be counted, so the densest one has to fit.
    let fits = runtime::memory_cap().map_or(u64::MAX, |cap| cap / MAX_BYTES_FOR_A_BYTE);
    let max_bytes = fits.min(MAX_MESSAGE_BYTES as u64) as usize;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .max_concurrent_requests(MAX_CALLS_AT_ONCE + 1)
        .max_sse_event_size(max_bytes)
        .max_json_response_size(max_bytes);
    // By default a broken stream is resumed for ever, and its call would wait as long.
    let mut retry = FixedInterval::default();
    (retry.max_times, retry.duration) = (Some(2), Duration::from_millis(250));
    config.retry_config = Arc::new(retry);
    config
}

#[derive(Debug, thiserror::Error)]
pub enum ListFault {
    #[error("it can't list its tools: {}", describe(.0))]
    Request(#[from] ServiceError),
    #[error("it offers more than {MAX_TOOLS} tools or 2 MiB of definitions, which is the limit")]
    TooMany,
}

pub async fn list_tools(peer: &Peer<RoleClient>) -> Result<Vec<Tool>, ListFault> {
    let (mut tools, mut bytes, mut cursor) = (Vec::new(), 0, None);
    for _page in 0..=MAX_TOOLS {
        let request = PaginatedRequestParams::default().with_cursor(cursor);
        let page = peer.list_tools(Some(request)).await?;
        bytes += serde_json::to_vec(&page.tools).map_or(0, |json| json.len());
        cursor = page.next_cursor.clone().filter(|cursor| !cursor.is_empty());
        tools.extend(catalog::tools_of(page));
        if tools.len() > MAX_TOOLS || bytes > MAX_DEFINITION_BYTES {
            break;
        }
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(ListFault::TooMany)
}
