//! A socket tells the edge: each edge's requests are served by a gate that names its origin.

use std::collections::HashMap;

use axum::Router;
use edgeward_ingress::EdgeKind;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Gate, listener};
use crate::health::{
    edges::Sockets,
    supervisor::{Socket, Supervisor},
};

/// Serves `GATEKEEPER_PORT`, and each edge's own socket for as long as that edge runs. Returns
/// after `stop`, once the requests under way have been answered.
pub async fn serve(
    gate: Gate,
    shared: Vec<TcpListener>,
    mut own: Sockets,
    stop: CancellationToken,
) {
    let tasks = TaskTracker::new();
    for socket in shared {
        let routers = SharedPort {
            gate: gate.clone(),
            routers: Mutex::default(),
        };
        let router_for = move |host: Option<&str>| routers.router_for(host);
        tasks.spawn(listener::serve(socket, router_for, stop.clone()));
    }
    while let Some(Some((edge, socket))) = stop.run_until_cancelled(own.recv()).await {
        let (router, close) = (gate.router_of(&edge, Socket::Own), stop.child_token());
        tasks.spawn(listener::serve(
            socket,
            move |_| router.clone(),
            close.clone(),
        ));
        tokio::spawn(async move {
            edge.ingress().ended().await;
            close.cancel();
        });
    }
    for edge in gate.edges.all() {
        edge.echo().release_all();
    }
    tasks.close();
    tasks.wait().await;
}

struct SharedPort {
    gate: Gate,
    routers: Mutex<HashMap<EdgeKind, (Supervisor, Router)>>,
}

impl SharedPort {
    fn router_for(&self, host: Option<&str>) -> Router {
        let edge = self.gate.edges.on_shared_port(host);
        let mut routers = self.routers.lock();
        match routers.get(&edge.kind()) {
            Some((known, router)) if *known == edge => router.clone(),
            _ => {
                let router = self.gate.router_of(&edge, Socket::Shared);
                routers.insert(edge.kind(), (edge, router.clone()));
                router
            }
        }
    }
}
