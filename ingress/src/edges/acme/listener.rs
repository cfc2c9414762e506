//! The TLS listener. It faces the internet bare, so everything that a stranger can hold is bounded.
//!
//! It ends TLS and passes the bytes to the gate, whose limits on headers and requests then apply.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::future::select_all;
use parking_lot::Mutex;
use rustls::{ServerConfig, server::Acceptor};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::{AbortHandle, JoinSet},
};
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};
use tokio_util::sync::CancellationToken;

use super::{
    certificate::{CHALLENGE_PROTOCOL, Certificate},
    splice::splice,
};
use crate::{Code, Context, Finding, origin::dialable};

const HANDSHAKE_TIME_LIMIT: Duration = Duration::from_secs(10);
/// Past this the oldest handshake is dropped, so that idle sockets can't keep a real client out.
const MAX_HANDSHAKES: usize = 256;
const MAX_CONNECTIONS: usize = 512;
const MAX_CONNECTIONS_PER_PEER: usize = 64;
/// For the last bytes of the calls that the gate has drained.
const CLOSING_TIME: Duration = Duration::from_millis(300);

/// What new handshakes are answered with. Open connections keep what they had.
#[derive(Default)]
pub(super) struct Identities {
    served: Mutex<Option<Arc<ServerConfig>>>,
    challenge: Mutex<Option<Arc<ServerConfig>>>,
}

impl Identities {
    pub fn serve(&self, certificate: Option<&Certificate>) {
        *self.served.lock() = certificate.map(|certificate| certificate.config.clone());
    }

    pub fn answer_challenge(&self, answer: Option<Arc<ServerConfig>>) {
        *self.challenge.lock() = answer;
    }
}

pub(super) async fn bind(context: &Context) -> Result<Vec<TcpListener>, Finding> {
    let address = context.acme.listen;
    let first = TcpListener::bind(address).await;
    let taken = first
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
    if address.ip() != Ipv6Addr::UNSPECIFIED || taken {
        return first
            .map(|listener| vec![listener])
            .map_err(|error| cannot_listen(&error, context));
    }
    // `[::]` covers IPv4 on some systems only, and some machines have no IPv6.
    match (
        first,
        TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await,
    ) {
        (Err(_), Err(error)) => Err(cannot_listen(&error, context)),
        (v6, v4) => Ok(v6.into_iter().chain(v4).collect()),
    }
}

/// For `doctor`. A service that listens already may hold a right that this process lacks.
pub(super) async fn check_permission(context: &Context) -> Result<(), Finding> {
    let address = context.acme.listen;
    let attempt = TcpSocket::new_v4()
        .and_then(|socket| socket.bind((Ipv4Addr::UNSPECIFIED, address.port()).into()));
    match attempt {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let listening = TcpStream::connect(dialable(address)).await;
            listening
                .map(drop)
                .map_err(|_| cannot_listen(&error, context))
        }
        _ => Ok(()),
    }
}

fn cannot_listen(error: &io::Error, context: &Context) -> Finding {
    let port = context.acme.listen.port();
    let remedy = match error.kind() {
        ErrorKind::PermissionDenied if cfg!(target_os = "linux") => format!(
            "Run `sudo setcap cap_net_bind_service=+ep {}` and start edgeward again; repeat it after each update. \
             Or set ACME_LISTEN=8443 and forward port 443 there.",
            shlex::try_quote(&context.own_exe.to_string_lossy()).unwrap_or_default()
        ),
        ErrorKind::AddrInUse => "Stop the program that has the port. If that is your own proxy, \
            point it at the gate and use --origin without --acme."
            .into(),
        _ => "Set ACME_LISTEN to a free port of this machine, such as 8443, and forward port 443 there.".into(),
    };
    Finding::new(
        Code::AcmeCannotListen,
        format!("edgeward can't listen on port {port}: {error}."),
        remedy,
    )
}

pub(super) async fn serve(
    listeners: Vec<TcpListener>,
    identities: Arc<Identities>,
    gate: SocketAddr,
    stop: &CancellationToken,
) {
    let mut handshakes = JoinSet::new();
    let mut oldest_first = VecDeque::<AbortHandle>::new();
    let mut connections = JoinSet::new();
    let mut peers = Peers::default();
    loop {
        let accepts = select_all(listeners.iter().map(|listener| Box::pin(listener.accept())));
        tokio::select! {
            () = stop.cancelled() => break,
            (accepted, ..) = accepts => {
                oldest_first.retain(|handshake| !handshake.is_finished());
                if (accepted.is_err() || oldest_first.len() >= MAX_HANDSHAKES)
                    && let Some(oldest) = oldest_first.pop_front()
                {
                    oldest.abort();
                }
                match accepted {
                    Ok((stream, _)) => oldest_first.push_back(handshakes.spawn(handshake(stream, identities.clone()))),
                    // Most likely out of descriptors, and then the error would come again at once.
                    Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
                }
            }
            Some(finished) = handshakes.join_next() => {
                if let Ok(Some((stream, peer))) = finished && peers.admit(peer) {
                    connections.spawn(async move {
                        splice(stream, dialable(gate)).await.ok();
                        peer
                    });
                }
            }
            Some(Ok(peer)) = connections.join_next() => peers.release(peer),
        }
    }
    drop(listeners);
    tokio::time::timeout(CLOSING_TIME, connections.join_all())
        .await
        .ok();
}

/// Gives the connection of a client. That of a validating authority ends with the handshake.
async fn handshake(
    stream: TcpStream,
    identities: Arc<Identities>,
) -> Option<(TlsStream<TcpStream>, Peer)> {
    let peer = Peer::of(stream.peer_addr().ok()?.ip());
    stream.set_nodelay(true).ok()?;
    let shake = async {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream)
            .await
            .ok()?;
        let offered = start.client_hello().alpn();
        let is_challenge =
            offered.is_some_and(|mut offered| offered.any(|name| name == CHALLENGE_PROTOCOL));
        let identity = if is_challenge {
            &identities.challenge
        } else {
            &identities.served
        };
        let config = identity.lock().clone()?;
        let stream = start.into_stream(config).await.ok()?;
        (!is_challenge).then_some((stream, peer))
    };
    tokio::time::timeout(HANDSHAKE_TIME_LIMIT, shake)
        .await
        .ok()?
}

/// An IPv4 address, or the IPv6 /64 that one subscriber gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Peer(IpAddr);

impl Peer {
    fn of(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

#[derive(Default)]
struct Peers {
    open: HashMap<Peer, usize>,
    total: usize,
}

impl Peers {
    fn admit(&mut self, peer: Peer) -> bool {
        let held = self.open.get(&peer).copied().unwrap_or_default();
        // The second half is kept for newcomers, so that a few peers can't take all.
        let share = if self.total < MAX_CONNECTIONS / 2 {
            MAX_CONNECTIONS_PER_PEER
        } else {
            4
        };
        let has_room = self.total < MAX_CONNECTIONS && held < share;
        if has_room {
            self.open.insert(peer, held + 1);
            self.total += 1;
        }
        has_room
    }

    fn release(&mut self, peer: Peer) {
        self.total -= 1;
        if let Some(held) = self.open.remove(&peer).filter(|held| *held > 1) {
            self.open.insert(peer, held - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_peers_cannot_take_every_connection() {
        let mut peers = Peers::default();
        let peer = |last| Peer::of([203, 0, 113, last].into());
        let mut admitted = |last| (0..1000).filter(|_| peers.admit(peer(last))).count();
        assert_eq!(
            [1, 2, 3, 4, 5, 6].map(&mut admitted),
            [64, 64, 64, 64, 4, 4]
        );
        assert_eq!(
            (7..=255).map(admitted).sum::<usize>(),
            MAX_CONNECTIONS - 264
        );
        (0..4).for_each(|_| peers.release(peer(5)));
        assert!(!peers.open.contains_key(&peer(5)) && peers.admit(peer(255)));
    }

    #[test]
    fn one_subscriber_is_one_peer() {
        let peer = |address: &str| Peer::of(address.parse().unwrap());
        assert_eq!(peer("2001:db8::1"), peer("2001:db8::ffff:2"));
        assert_ne!(peer("2001:db8::1"), peer("2001:db8:0:1::1"));
        assert_eq!(peer("::ffff:203.0.113.1"), peer("203.0.113.1"));
    }
}
