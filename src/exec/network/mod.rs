//! A confined command's only way out: one port on its client's loopback, on which edgeward serves
//! an HTTP proxy and git's remotes.

mod consent;
mod dial;
mod ports;
mod proxy;
mod remotes;
mod variables;

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use edgeward_common::secret::{Secret, random_letters};
use parking_lot::Mutex;
pub use ports::Ports;
pub use remotes::run_as_shim;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
};
use tokio_util::sync::CancellationToken;

use super::{Caller, Context, enforcer::Request, process::Command};
use crate::{
    access::{permit::Profile, policy::LivePolicy},
    audit::Audit,
    config::Settings,
    tasks::Task,
};

/// On one listener. More wait their turn.
const MAX_CONNECTIONS: usize = 128;
/// How long a loopback outlasts its client's last command, so that an opened port survives the
/// restart of a server.
const LINGER: Duration = Duration::from_secs(5 * 60);
/// How often an open connection is judged again.
const RECHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Network(Arc<Shared>);

struct Shared {
    policy: LivePolicy,
    audit: Audit,
    own_exe: PathBuf,
    owner_port: u16,
    /// By grant.
    loopbacks: Mutex<HashMap<String, Weak<Ports>>>,
}

impl Network {
    pub fn new(settings: &Settings, policy: LivePolicy, audit: Audit) -> Self {
        Self(Arc::new(Shared {
            policy,
            audit,
            own_exe: settings.own_exe.clone(),
            owner_port: settings.panel_port,
            loopbacks: Mutex::default(),
        }))
    }

    pub fn for_line(&self) -> Line {
        Line {
            network: self.clone(),
            ledger: Mutex::default(),
        }
    }

    /// Those of the clients that run a command, or did a moment ago.
    pub fn loopbacks(&self) -> Vec<Arc<Ports>> {
        let loopbacks = self.0.loopbacks.lock();
        loopbacks.values().filter_map(Weak::upgrade).collect()
    }

    /// A new port on this client's loopback. Blocks.
    fn listen_for(&self, caller: &Caller) -> io::Result<(Arc<Ports>, ports::Listener)> {
        let client = caller.permit.principal();
        let mut loopbacks = self.0.loopbacks.lock();
        loopbacks.retain(|_, ports| ports.strong_count() > 0);
        // Its holder may have been killed.
        if let Some(ports) = loopbacks.get(&client.grant).and_then(Weak::upgrade)
            && let Ok(listener) = ports.listen_anywhere()
        {
            return Ok((ports, listener));
        }
        let ports = Ports::new(self.clone(), client)?;
        let listener = ports.listen_anywhere()?;
        loopbacks.insert(client.grant.clone(), Arc::downgrade(&ports));
        Ok((ports, listener))
    }
}

/// What the commands of one call share.
pub struct Line {
    network: Network,
    ledger: Mutex<consent::Ledger>,
}

/// Serves one command.
struct Gateway {
    context: Context,
    caller: Arc<Caller>,
    argv: Vec<String>,
    task: Arc<Task>,
    /// Where the loopback is the machine's, any other program can connect too.
    password: Secret,
    git_turns: Semaphore,
    closed: CancellationToken,
}

/// Dropping it ends every connection of the command.
pub struct OpenGateway {
    ports: Arc<Ports>,
    closed: CancellationToken,
}

impl Drop for OpenGateway {
    fn drop(&mut self) {
        self.closed.cancel();
        self.ports.linger(LINGER);
    }
}

/// Changes the command so that it finds its gateway. One that has the machine's network gets
/// none, and neither does a client that only observes.
pub(super) async fn open(
    request: &Request,
    command: &mut Command,
    task: &Arc<Task>,
) -> io::Result<Option<OpenGateway>> {
    let caller = (request.context.caller.clone())
        .filter(|caller| caller.permit.principal().may_use(Profile::Operate));
    let Some(caller) = caller.filter(|_| !request.rights.network) else {
        return Ok(None);
    };
    let gateway = Arc::new(Gateway {
        context: request.context.clone(),
        caller,
        argv: request.argv.clone(),
        task: Arc::clone(task),
        password: Secret::from(random_letters(24)),
        git_turns: Semaphore::new(remotes::MAX_AT_ONCE),
        closed: CancellationToken::new(),
    });
    let (preparing, mut changed) = (Arc::clone(&gateway), command.clone());
    let prepare = move || {
        let (ports, listener) = preparing.network().listen_for(&preparing.caller)?;
        ports.lend_named_addresses();
        let port = listener.port;
        changed.sandbox.get_or_insert_default().network = ports.network(port);
        variables::point_at_proxy(&mut changed.env, port, &preparing.password);
        remotes::install_shims(&preparing, &mut changed, port)?;
        io::Result::Ok((ports, listener, changed))
    };
    let (ports, listener, changed) = spawn_blocking(prepare).await??;
    *command = changed;
    let closed = gateway.closed.clone();
    let serve = move |stream, slot| Arc::clone(&gateway).serve(stream, slot);
    listener.serve(closed.clone(), serve);
    Ok(Some(OpenGateway { ports, closed }))
}

impl Gateway {
    async fn serve(self: Arc<Self>, stream: TcpStream, slot: OwnedSemaphorePermit) {
        let mut first = [0];
        // A shim speaks JSON, and no HTTP request starts so.
        if stream.peek(&mut first).await.is_ok() && first == *b"{" {
            remotes::serve(&self, stream).await;
        } else {
            proxy::serve(self, stream, slot).await;
        }
    }

    fn network(&self) -> &Network {
        &self.caller.line.network
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> io::Result<T> {
        let gateway = Arc::clone(self);
        Ok(spawn_blocking(move || work(&gateway)).await?)
    }
}

/// Serves each connection in a task of its own, until `closed`.
async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: &TcpListener,
    closed: CancellationToken,
    serve: impl Fn(TcpStream, OwnedSemaphorePermit) -> F,
) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accepting = async {
        while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    tokio::spawn(
                        closed
                            .clone()
                            .run_until_cancelled_owned(serve(stream, slot)),
                    );
                }
                // Out of descriptors, most likely.
                Err(_) => tokio::time::sleep(RECHECK_EVERY).await,
            }
        }
    };
    closed.clone().run_until_cancelled_owned(accepting).await;
}
