//! Without network namespaces there is only the machine's loopback, of which a command gets one port.

use std::io;

use tokio::net::TcpSocket;

use super::Network;

pub struct Loopback;

impl Loopback {
    pub const IS_PRIVATE: bool = false;

    pub fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn network(&self, proxy_port: u16) -> Network {
        Network::OnlyPort(proxy_port)
    }

    pub fn socket(&self, is_ipv6: bool) -> io::Result<TcpSocket> {
        match is_ipv6 {
            true => TcpSocket::new_v6(),
            false => TcpSocket::new_v4(),
        }
    }

    pub fn listening(&self) -> Vec<u16> {
        Vec::new()
    }
}
