//! Each edge's own loopback socket, which tells the gate how a request came.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    ops::RangeInclusive,
};

use crate::{Context, EdgeKind, storage};

const FUNNEL_PORT_FILE: &str = "funnel-port.json";
/// Funnel's handler outlives us, so it must point where no other program listens. IANA has
/// assigned none of these, and systems pick free ports from higher ones.
const FUNNEL_PORTS: RangeInclusive<u16> = 29_170..=29_998;

/// None for an edge that only the owner can point at the gate.
pub(crate) fn bind(kind: EdgeKind, context: &Context) -> io::Result<Option<TcpListener>> {
    match kind {
        EdgeKind::Local | EdgeKind::External => Ok(None),
        EdgeKind::Funnel => bind_for_funnel(context).map(Some),
        _ => TcpListener::bind(loopback(0)).map(Some),
    }
}

/// Funnel's socket in this run, or else in the last.
pub(crate) fn of_funnel(context: &Context) -> SocketAddr {
    let remembered = || loopback(remembered_port(context).unwrap_or_default());
    context.socket.unwrap_or_else(remembered)
}

fn bind_for_funnel(context: &Context) -> io::Result<TcpListener> {
    let fresh = std::iter::repeat_with(|| fastrand::u16(FUNNEL_PORTS)).take(50);
    let ports = remembered_port(context).into_iter().chain(fresh);
    let listener = TcpListener::bind(&ports.map(loopback).collect::<Vec<_>>()[..])?;
    // If this can't be saved, neither can the ledger, and the edge reports that.
    let port = listener.local_addr()?.port();
    storage::write_json(&context.file(FUNNEL_PORT_FILE), &port).ok();
    Ok(listener)
}

fn remembered_port(context: &Context) -> Option<u16> {
    storage::read_json(&context.file(FUNNEL_PORT_FILE)).filter(|port| FUNNEL_PORTS.contains(port))
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}
