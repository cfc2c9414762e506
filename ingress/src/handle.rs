//! The handle to the running edge, and the one loop that starts and stops edges.

use std::{io, sync::Arc, time::Duration};

use edgeward_common::secret::Secret;
use tokio::{
    net::TcpListener,
    sync::{Notify, mpsc, oneshot, watch},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Backoff, Choice, Context, EdgeSpec, EdgeStatus, Phase, Repair, RepairOutcome, Source, edges,
    link::{Link, RepairRequest, Reporter, Requests},
    socket,
    wake::Wakes,
};

/// How long an edge has to stop by itself. Then it is dropped, which kills its children.
const STOP_LIMIT: Duration = Duration::from_secs(2);

/// A cheap handle to the supervised edge. The edge stops when the last handle is dropped.
#[derive(Clone)]
pub struct Ingress {
    orders: mpsc::UnboundedSender<Order>,
    status: watch::Receiver<EdgeStatus>,
    check: Arc<Notify>,
    shutdown: CancellationToken,
    key: Secret,
}

enum Order {
    Switch(EdgeSpec, oneshot::Sender<()>),
    Repair(RepairRequest),
    Stop(oneshot::Sender<()>),
}

impl Ingress {
    /// Starts the edge in the background. The caller serves the gate on the edge's own socket,
    /// if it has one.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn start(choice: Choice, mut context: Context) -> io::Result<(Self, Option<TcpListener>)> {
        let Choice { spec, source } = choice;
        let socket = socket::bind(spec.kind(), &context)?.map(|socket| {
            context.socket = Some(socket.local_addr()?);
            socket.set_nonblocking(true)?;
            TcpListener::from_std(socket)
        });
        let socket = socket.transpose()?;
        context.is_added = source == Source::Added;
        let (orders, inbox) = mpsc::unbounded_channel();
        let (sender, status) = watch::channel(EdgeStatus::starting(&spec));
        let handle = Self {
            orders,
            status,
            check: Arc::default(),
            shutdown: CancellationToken::new(),
            key: context.key.clone(),
        };
        let runner = Runner {
            reporter: Reporter {
                status: sender,
                context: Arc::new(context),
            },
            check: handle.check.clone(),
            wake: Arc::default(),
            running: None,
        };
        tokio::spawn(runner.run(spec, inbox, handle.shutdown.clone()));
        Ok((handle, socket))
    }

    /// What a tunnel that carries no sign-in shows at its socket. It is new at each start.
    pub fn key(&self) -> &Secret {
        &self.key
    }

    pub fn status(&self) -> watch::Receiver<EdgeStatus> {
        self.status.clone()
    }

    /// Stops the running edge and starts this one of the same kind, unless it is the one that runs.
    /// Returns once the status is the new edge's, which may still be starting.
    pub async fn switch(&self, spec: EdgeSpec) {
        self.ask(|done| Order::Switch(spec, done)).await;
    }

    /// Has the edge look at its state now, and retry what it was waiting to retry.
    pub fn check_now(&self) {
        self.check.notify_one();
    }

    /// Carries out one of [`EdgeStatus::repairs`]. After a restart, the edge may not be up yet.
    pub async fn repair(&self, repair: Repair) -> RepairOutcome {
        let outcome = self.ask(|done| Order::Repair((repair, done))).await;
        outcome.unwrap_or(RepairOutcome::Unavailable)
    }

    /// The phase is then [`Phase::Off`] until the next [`Self::switch`].
    pub async fn stop(&self) {
        self.ask(Order::Stop).await;
    }

    /// Stops the edge for good, within about 2 s.
    pub async fn shutdown(&self) {
        self.shutdown.cancel();
        self.ended().await;
    }

    pub fn is_shut_down(&self) -> bool {
        self.shutdown.is_cancelled()
    }

    /// Returns once the edge has stopped for good.
    pub async fn ended(&self) {
        self.orders.closed().await;
    }

    async fn ask<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> Option<T> {
        let (done, answer) = oneshot::channel();
        self.orders.send(order(done)).ok()?;
        answer.await.ok()
    }
}

struct Runner {
    reporter: Reporter,
    check: Arc<Notify>,
    wake: Arc<Notify>,
    running: Option<Running>,
}

struct Running {
    spec: EdgeSpec,
    repairs: mpsc::Sender<RepairRequest>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Runner {
    async fn run(
        mut self,
        spec: EdgeSpec,
        mut inbox: mpsc::UnboundedReceiver<Order>,
        shutdown: CancellationToken,
    ) {
        self.start(spec);
        shutdown.run_until_cancelled(self.serve(&mut inbox)).await;
        self.stop().await;
    }

    async fn serve(&mut self, inbox: &mut mpsc::UnboundedReceiver<Order>) {
        let mut wakes = Wakes::new();
        let mut backoff = Backoff::for_restarts();
        loop {
            tokio::select! {
                order = inbox.recv() => match order {
                    Some(order) => self.obey(order).await,
                    None => return,
                },
                cause = wakes.next() => {
                    tracing::info!("{cause}; checking the edge");
                    self.wake.notify_one();
                    self.reporter.update(|status| status.wakes += 1);
                }
                Some(spec) = crashed(&mut self.running) => {
                    tracing::error!("the edge's supervisor crashed; starting it again");
                    self.reporter.update(|status| status.phase = Phase::Failing);
                    tokio::time::sleep(backoff.next_delay()).await;
                    self.start(spec);
                }
            }
        }
    }

    async fn obey(&mut self, order: Order) {
        match order {
            Order::Switch(spec, done) => {
                if self
                    .running
                    .as_ref()
                    .is_none_or(|running| running.spec != spec)
                {
                    self.stop().await;
                    self.start(spec);
                }
                done.send(()).ok();
            }
            // A request that is dropped here answers `Unavailable`.
            Order::Repair(request) => {
                let offered = self.reporter.status.borrow().repairs.contains(&request.0);
                if let Some(running) = self.running.as_ref().filter(|_| offered) {
                    running.repairs.try_send(request).ok();
                }
            }
            Order::Stop(done) => {
                self.stop().await;
                self.reporter.update(|status| status.origin = None);
                done.send(()).ok();
            }
        }
    }

    fn start(&mut self, spec: EdgeSpec) {
        self.reporter.update(|status| {
            *status = EdgeStatus {
                epoch: status.epoch,
                wakes: status.wakes,
                restarts: status.restarts,
                ..EdgeStatus::starting(&spec)
            };
        });
        let (repairs, requested) = mpsc::channel(1);
        let stop = CancellationToken::new();
        let link = Link {
            context: self.reporter.context.clone(),
            reporter: self.reporter.clone(),
            requests: Requests {
                check: self.check.clone(),
                wake: self.wake.clone(),
                repairs: requested,
            },
            stop: stop.clone(),
        };
        let task = tokio::spawn(edges::run(spec.clone(), link));
        self.running = Some(Running {
            spec,
            repairs,
            stop,
            task,
        });
    }

    /// Cancel safe: a shutdown in the middle of a switch still waits for the old edge.
    async fn stop(&mut self) {
        let Some(running) = &mut self.running else {
            return;
        };
        running.stop.cancel();
        if tokio::time::timeout(STOP_LIMIT, &mut running.task)
            .await
            .is_err()
        {
            tracing::warn!(edge = %running.spec.kind(), "the edge did not stop in time");
            running.task.abort();
            (&mut running.task).await.ok();
        }
        self.running = None;
        self.reporter.update(|status| {
            status.phase = Phase::Off;
            status.findings.clear();
            status.repairs.clear();
        });
    }
}

/// An edge returns only when told to stop, so any other end is a panic.
async fn crashed(running: &mut Option<Running>) -> Option<EdgeSpec> {
    (&mut running.as_mut()?.task).await.ok();
    running.take().map(|running| running.spec)
}
