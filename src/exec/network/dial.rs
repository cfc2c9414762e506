//! Connects to a host that is allowed: at a public address, and through the machine's own proxy.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, ensure};
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::{Intercept, Matcher},
};
use tokio::{
    net::{TcpStream, lookup_host},
    time::{sleep, timeout},
};
use tower::ServiceExt;

use super::{Network, consent::Refusal};
use crate::config::network::{Destination, HostRule};

const CONNECT_TIME: Duration = Duration::from_secs(15);
/// Behind a proxy, the machine may have no resolver that answers.
const LOOKUP_TIME_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// From trying one address to trying the next as well.
const STAGGER: Duration = Duration::from_millis(250);

/// Each a network, and the length of its prefix.
const NOT_PUBLIC: [([u8; 4], u32); 10] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's host agent.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 168, 0, 0], 16),
    ([224, 0, 0, 0], 3),
];

fn is_public(address: IpAddr) -> bool {
    let embedded =
        |high, low| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match address.to_canonical() {
        IpAddr::V4(address) => NOT_PUBLIC.iter().all(|(network, length)| {
            (address.to_bits() ^ u32::from_be_bytes(*network)).leading_zeros() < *length
        }),
        IpAddr::V6(address) => match address.segments() {
            // NAT64, and 6to4.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            // Teredo.
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

/// A public address may still be this machine's, or with IPv6 a neighbour's.
fn is_local(address: SocketAddr) -> bool {
    let any = match address {
        SocketAddr::V4(_) => IpAddr::from(Ipv4Addr::UNSPECIFIED),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    // This sends nothing.
    let source = UdpSocket::bind((any, 0))
        .and_then(|socket| socket.connect(address).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| match (source.ip(), address.ip()) {
        (IpAddr::V6(ours), IpAddr::V6(theirs)) => ours.segments()[..4] == theirs.segments()[..4],
        (ours, theirs) => ours == theirs,
    })
}

impl Network {
    /// The owner's own port stays barred, named or not.
    pub(super) fn is_named(&self, address: SocketAddr) -> bool {
        let rules = &self.0.policy.current().config.network.hosts;
        address.port() != self.0.owner_port && rules.contains(&HostRule::Address(address))
    }

    pub(super) fn check_address(&self, to: &Destination, at: SocketAddr) -> Result<(), Refusal> {
        if is_public(at.ip()) && !is_local(at) || self.is_named(at) {
            return Ok(());
        }
        Err(Refusal(format!(
            "It was stopped at {}, since {at} is on this machine or a private network. Only the owner can open that, on the machine: `edgeward network allow {at}`.",
            to.host
        )))
    }

    /// The addresses that are checked here are those that are dialled. A refusal is a [`Refusal`].
    pub(super) async fn route(&self, to: &Destination, is_tunnel: bool) -> anyhow::Result<Route> {
        static MACHINES_PROXY: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
        let scheme = if is_tunnel { "https" } else { "http" };
        let uri: http::Uri = format!("{scheme}://{}:{}", to.host, to.port).parse()?;
        let proxy = MACHINES_PROXY.intercept(&uri);
        let limit = (proxy.as_ref()).map_or(CONNECT_TIME, |_| LOOKUP_TIME_BEHIND_PROXY);
        let found = timeout(limit, lookup_host(format!("{}:{}", to.host, to.port))).await;
        let (mut addresses, mut refusal) = (Vec::new(), None);
        for mut address in found.into_iter().flatten().flatten() {
            address.set_ip(address.ip().to_canonical());
            match self.check_address(to, address) {
                Ok(()) => addresses.push(address),
                Err(why) => refusal = refusal.or(Some(why)),
            }
        }
        let is_on_loopback = addresses.iter().any(|address| address.ip().is_loopback());
        match (proxy.filter(|_| !is_on_loopback), refusal) {
            // The machine's proxy would resolve the name again, and might pick that address.
            (Some(_), Some(refusal)) => Err(refusal.into()),
            (Some(proxy), None) => Ok(Route::Proxy(Box::new(proxy), uri)),
            (None, _) if !addresses.is_empty() => Ok(Route::Direct(addresses)),
            (None, Some(refusal)) => Err(refusal.into()),
            (None, None) => anyhow::bail!("its name does not resolve"),
        }
    }
}

pub enum Route {
    Direct(Vec<SocketAddr>),
    Proxy(Box<Intercept>, http::Uri),
}

impl Route {
    /// Through a proxy and with no tunnel, the other end is that proxy.
    pub async fn connect(&self, is_tunnel: bool) -> anyhow::Result<TcpStream> {
        let connecting = async {
            match self {
                Self::Direct(addresses) => first_to_answer(addresses).await,
                Self::Proxy(proxy, to) => through(proxy, is_tunnel.then_some(to))
                    .await
                    .context("the machine's own proxy did not connect"),
            }
        };
        let connected = timeout(CONNECT_TIME, connecting).await.ok();
        let stream = connected.context("it did not answer")??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

async fn first_to_answer(addresses: &[SocketAddr]) -> anyhow::Result<TcpStream> {
    let mut attempts = Vec::new();
    for (turn, address) in (0..).zip(addresses.iter().copied()) {
        attempts.push(Box::pin(async move {
            if turn > 0 {
                sleep(STAGGER * turn).await;
            }
            TcpStream::connect(address).await
        }));
    }
    Ok(futures::future::select_ok(attempts).await?.0)
}

async fn through(proxy: &Intercept, tunnel_to: Option<&http::Uri>) -> anyhow::Result<TcpStream> {
    ensure!(
        proxy.uri().scheme_str() == Some("http"),
        "only an `http://` proxy can be used"
    );
    let Some(to) = tunnel_to else {
        let connected = HttpConnector::new().oneshot(proxy.uri().clone()).await?;
        return Ok(connected.into_inner());
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(tunnel.oneshot(to.clone()).await?.into_inner())
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_form_of_a_private_address_is_public() {
        let private = "0.0.0.0 10.255.0.1 100.127.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 224.0.0.1
            255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1
            fd00::1 fe80::1 ff02::1";
        let public =
            "100.128.0.1 172.32.0.1 203.0.113.9 ::ffff:203.0.113.9 64:ff9b::cb00:7109 2001:db8::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                let is_public = super::is_public(address.parse().unwrap());
                assert_eq!(is_public, expected, "{address}");
            }
        }
    }
}
