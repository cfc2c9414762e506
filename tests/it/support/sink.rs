//! Stands in for ntfy, a webhook and a heartbeat service: it keeps what it is sent.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use axum::{Router, http::request::Parts};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::Value;

use super::eventually;

#[derive(Clone, Debug)]
pub struct Received {
    pub request: Parts,
    pub body: String,
    /// What it was answered.
    pub status: u16,
}

#[derive(Clone)]
pub struct Sink {
    /// Any path below it will do.
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    status: Arc<AtomicU16>,
}

impl Sink {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let sink = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            received: Arc::default(),
            status: Arc::new(AtomicU16::new(200)),
        };
        let shared = sink.clone();
        let app = Router::new().fallback(async move |request: Parts, body: String| {
            let status = shared.status.load(Ordering::SeqCst);
            (shared.received.lock()).push(Received {
                request,
                body,
                status,
            });
            StatusCode::from_u16(status).unwrap()
        });
        tokio::spawn(async move { axum::serve(listener, app).await });
        sink
    }

    pub fn answer_with(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub fn at(&self, path: &str) -> Vec<Received> {
        let mut all = self.received.lock().clone();
        all.retain(|one| one.request.uri.path() == path);
        all
    }

    /// The webhook's bodies with this `event` that it has taken.
    pub fn notices(&self, event: &str) -> Vec<Value> {
        let all = self.received.lock().clone().into_iter();
        let taken = all.filter(|one| one.status == 200);
        let bodies = taken.filter_map(|one| serde_json::from_str::<Value>(&one.body).ok());
        bodies.filter(|body| body["event"] == event).collect()
    }

    /// Waits for the one at this place among them.
    pub async fn notice(&self, event: &str, place: usize) -> Value {
        eventually(event, async || self.notices(event).into_iter().nth(place)).await
    }
}
