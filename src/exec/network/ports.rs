//! One client's loopback, and the ports that the owner has joined to the machine's.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::OwnedSemaphorePermit,
    task::{AbortHandle, spawn_blocking},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Network, RECHECK_EVERY, accept};
use crate::{
    access::permit::Principal,
    audit::{Entry, Kind},
    config::network::HostRule,
    platform::relay::relay,
    platform::sandbox::{self, Loopback},
};

const BACKLOG: u32 = 1024;

pub struct Ports {
    pub grant: String,
    pub client: String,
    network: Network,
    loopback: Loopback,
    /// Those on which edgeward listens here.
    own: Mutex<BTreeSet<u16>>,
    /// The machine's addresses that lead there from here too.
    lent: Mutex<BTreeMap<SocketAddr, DropGuard>>,
    /// For a port here, the machine's port that leads to it.
    opened: Mutex<BTreeMap<u16, (u16, DropGuard)>>,
    lingering: Mutex<Option<AbortHandle>>,
}

/// One of edgeward's own, on a client's loopback.
pub struct Listener {
    pub port: u16,
    socket: TcpListener,
    ports: Weak<Ports>,
}

impl Listener {
    pub(super) fn serve<F: Future<Output = ()> + Send + 'static>(
        self,
        closed: CancellationToken,
        serve: impl Fn(TcpStream, OwnedSemaphorePermit) -> F + Send + Sync + 'static,
    ) {
        tokio::spawn(async move {
            let listener = self;
            accept(&listener.socket, closed, serve).await;
        });
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(ports) = self.ports.upgrade() {
            ports.own.lock().remove(&self.port);
        }
    }
}

impl Ports {
    pub(super) fn new(network: Network, client: &Principal) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            grant: client.grant.clone(),
            client: client.name.clone(),
            network,
            loopback: Loopback::new()?,
            own: Mutex::default(),
            lent: Mutex::default(),
            opened: Mutex::default(),
            lingering: Mutex::default(),
        }))
    }

    pub(super) fn network(&self, proxy_port: u16) -> sandbox::Network {
        self.loopback.network(proxy_port)
    }

    /// Keeps it for this long from now.
    pub(super) fn linger(self: &Arc<Self>, time: Duration) {
        let kept = Arc::clone(self);
        let keeping = tokio::spawn(async move {
            tokio::time::sleep(time).await;
            drop(kept);
        });
        if let Some(earlier) = self.lingering.lock().replace(keeping.abort_handle()) {
            earlier.abort();
        }
    }

    /// Blocks.
    pub(super) fn listen_anywhere(self: &Arc<Self>) -> io::Result<Listener> {
        self.listen((Ipv4Addr::LOCALHOST, 0).into())
    }

    fn listen(self: &Arc<Self>, address: SocketAddr) -> io::Result<Listener> {
        let socket = self.loopback.socket(address.is_ipv6())?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let port = socket.local_addr()?.port();
        let mut own = self.own.lock();
        let socket = socket.listen(BACKLOG)?;
        own.insert(port);
        Ok(Listener {
            port,
            socket,
            ports: Arc::downgrade(self),
        })
    }

    /// A database's client knows nothing of proxies, so it finds a loopback address that the owner
    /// has named at that same address. Blocks.
    pub(super) fn lend_named_addresses(self: &Arc<Self>) {
        let policy = self.network.0.policy.current();
        let mut lent = self.lent.lock();
        lent.retain(|address, _| self.network.is_named(*address));
        for rule in &policy.config.network.hosts {
            if let HostRule::Address(address) = *rule
                && address.ip().is_loopback()
                && Loopback::IS_PRIVATE
                && self.network.is_named(address)
                && !lent.contains_key(&address)
                && let Ok(listener) = self.listen(address)
            {
                lent.insert(address, self.lend(address, listener));
            }
        }
    }

    fn lend(&self, address: SocketAddr, listener: Listener) -> DropGuard {
        let (network, closed) = (self.network.clone(), CancellationToken::new());
        let (client, grant) = (self.client.clone(), self.grant.clone());
        let is_recorded = AtomicBool::new(false);
        listener.serve(closed.clone(), move |stream, slot| {
            let network = network.clone();
            if !is_recorded.swap(true, Ordering::Relaxed) && network.is_named(address) {
                let mut entry =
                    Entry::new(Kind::Call, &client, "network.connect", &address.to_string());
                entry.grant = Some(grant.clone());
                network.0.audit.record(entry);
            }
            async move {
                let _slot = slot;
                let withdrawn = async {
                    while network.is_named(address) {
                        tokio::time::sleep(RECHECK_EVERY).await;
                    }
                };
                let relaying = async {
                    if let Ok(machines) = TcpStream::connect(address).await {
                        let _ = machines.set_nodelay(true);
                        relay(stream, machines).await;
                    }
                };
                tokio::select! {
                    biased;
                    () = withdrawn => {}
                    () = relaying => {}
                }
            }
        });
        closed.drop_guard()
    }

    /// The ports of the client's servers, each with the machine's port that leads to it. Blocks.
    pub fn servers(&self) -> BTreeMap<u16, Option<u16>> {
        let own = self.own.lock();
        let listening = self.loopback.listening().into_iter();
        let mut servers: BTreeMap<_, _> = (listening.filter(|port| !own.contains(port)))
            .map(|port| (port, None))
            .collect();
        drop(own);
        servers.extend((self.opened.lock().iter()).map(|(port, (at, _))| (*port, Some(*at))));
        servers
    }

    /// Makes the machine's loopback port `at` lead to `port` here.
    pub async fn open(self: &Arc<Self>, port: u16, at: u16) -> io::Result<()> {
        if (self.opened.lock().get(&port)).is_some_and(|(known, _)| *known == at) {
            return Ok(());
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, at)).await?;
        let (ports, closed) = (Arc::downgrade(self), CancellationToken::new());
        let opened = (listener.local_addr()?.port(), closed.clone().drop_guard());
        self.opened.lock().insert(port, opened);
        let serve = move |stream, slot| {
            let ports = ports.upgrade();
            async move {
                let _slot = slot;
                if let Some(ports) = ports
                    && let Some(server) = ports.connect(port).await
                {
                    relay(stream, server).await;
                }
            }
        };
        tokio::spawn(async move { accept(&listener, closed, serve).await });
        Ok(())
    }

    /// Tells whether it was open.
    pub fn close(&self, port: u16) -> bool {
        self.opened.lock().remove(&port).is_some()
    }

    async fn connect(self: Arc<Self>, port: u16) -> Option<TcpStream> {
        // A lent address would lead back out, round and round.
        if self.own.lock().contains(&port) {
            return None;
        }
        // Node takes `localhost` for either.
        for address in [
            SocketAddr::from((Ipv4Addr::LOCALHOST, port)),
            (Ipv6Addr::LOCALHOST, port).into(),
        ] {
            let ports = Arc::clone(&self);
            let socket = spawn_blocking(move || ports.loopback.socket(address.is_ipv6()));
            if let Ok(stream) = socket.await.ok()?.ok()?.connect(address).await {
                let _ = stream.set_nodelay(true);
                return Some(stream);
            }
        }
        None
    }
}
