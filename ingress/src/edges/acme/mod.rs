//! Our own TLS on port 443, with a certificate obtained by ACME and TLS-ALPN-01.

mod authority;
mod certificate;
mod dns;
mod listener;
mod schedule;
mod splice;

use std::{path::PathBuf, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tokio::net::TcpListener;

use self::{
    authority::{Authority, MAX_ADVICE_INTERVAL},
    certificate::Certificate,
    listener::Identities,
    schedule::Schedule,
};
use crate::{
    Code, Context, Finding, Inspection, Origin, Phase,
    link::{Link, Request},
    storage,
};

const RETRY_BIND: Duration = Duration::from_secs(2);
const RETRY_LOCALLY: SignedDuration = SignedDuration::from_secs(8);
/// Deadlines are in wall time, which can jump, so no sleep is longer than this.
const MAX_SLEEP: SignedDuration = SignedDuration::from_mins(1);

pub(super) async fn run(origin: Origin, mut link: Link) {
    let (context, stop) = (link.context.clone(), link.stop.clone());
    let Some(listeners) = stop.run_until_cancelled(bind(&mut link)).await else {
        return;
    };
    let identities = Arc::new(Identities::default());
    let renewer = Renewer::new(origin, link, identities.clone());
    tokio::join!(
        listener::serve(listeners, identities, context.target(), &stop),
        stop.run_until_cancelled(renewer.run()),
    );
}

pub(super) async fn inspect(origin: &Origin, context: &Context) -> Inspection {
    let (certificate, schedule) = Files::new(context, origin).load();
    let (held, now) = (certificate.as_ref(), Timestamp::now());
    let mut findings = Vec::from_iter(listener::check_permission(context).await.err());
    if schedule.is_due(held, now) {
        let obstacle = dns::check(origin, context).await.err();
        let trouble = obstacle.or_else(|| schedule.finding(origin));
        findings.extend(trouble.map(|cause| in_light_of(cause, held, now)));
    }
    Inspection {
        findings,
        ..Inspection::default()
    }
}

async fn bind(link: &mut Link) -> Vec<TcpListener> {
    loop {
        match listener::bind(&link.context).await {
            Ok(listeners) => return listeners,
            Err(finding) => link.reporter.update(|status| {
                status.phase = Phase::Blocked;
                status.findings = vec![finding];
            }),
        }
        tokio::time::timeout(RETRY_BIND, link.requests.next())
            .await
            .ok();
    }
}

/// One folder for each directory, so that a staging certificate is never served in production.
struct Files {
    account: PathBuf,
    /// The key and its chain in one file, so that they are replaced together.
    certificate: PathBuf,
    schedule: PathBuf,
}

impl Files {
    fn new(context: &Context, origin: &Origin) -> Self {
        let directory = context
            .acme
            .directory
            .as_str()
            .trim_start_matches("https://");
        let name = directory.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let folder = context.file("acme").join(name);
        Self {
            account: folder.join("account.json"),
            certificate: folder.join(format!("{}.pem", origin.host())),
            schedule: folder.join(format!("{}.schedule.json", origin.host())),
        }
    }

    fn load(&self) -> (Option<Certificate>, Schedule) {
        let pem = std::fs::read(&self.certificate).unwrap_or_default();
        (
            Certificate::from_pem(&pem).ok(),
            storage::read_json(&self.schedule).unwrap_or_default(),
        )
    }
}

/// Gets the first certificate and every later one.
struct Renewer {
    origin: Origin,
    link: Link,
    files: Files,
    identities: Arc<Identities>,
    certificate: Option<Certificate>,
    schedule: Schedule,
    /// A certificate in use that could not be written yet.
    unsaved_pem: Option<String>,
    ask_advice_at: Timestamp,
}

impl Renewer {
    fn new(origin: Origin, link: Link, identities: Arc<Identities>) -> Self {
        let files = Files::new(&link.context, &origin);
        let (certificate, schedule) = files.load();
        identities.serve(certificate.as_ref());
        let ask_advice_at = Timestamp::now();
        Self {
            origin,
            link,
            files,
            identities,
            certificate,
            schedule,
            unsaved_pem: None,
            ask_advice_at,
        }
    }

    async fn run(mut self) {
        self.report(None);
        loop {
            self.follow_clock(Timestamp::now());
            self.take_advice().await;
            let obstacle = self
                .renew_if_due()
                .await
                .err()
                .or_else(|| self.save_certificate().err());
            let now = Timestamp::now();
            let wait = match obstacle {
                Some(_) => RETRY_LOCALLY,
                None => self
                    .next_deadline(now)
                    .duration_since(now)
                    .clamp(SignedDuration::ZERO, MAX_SLEEP),
            };
            self.report(obstacle);
            let request =
                tokio::time::timeout(wait.unsigned_abs(), self.link.requests.next()).await;
            if let Ok(Request::Check { woke: true }) = request {
                self.schedule.network_changed();
            }
        }
    }

    /// Deadlines that were set by a clock that ran ahead would put renewal off by as much.
    fn follow_clock(&mut self, now: Timestamp) {
        self.ask_advice_at = self.ask_advice_at.min(now + MAX_ADVICE_INTERVAL);
        if self.schedule.follow_clock(now) {
            storage::write_json(&self.files.schedule, &self.schedule).ok();
        }
    }

    fn next_deadline(&self, now: Timestamp) -> Timestamp {
        let order = self.schedule.next_order(self.certificate.as_ref());
        let expiry = self
            .certificate
            .as_ref()
            .map(|held| held.not_after)
            .filter(|at| *at > now);
        expiry.map_or(order, |expiry| order.min(expiry))
    }

    /// Asks the authority when to renew (ARI). It moves that forward before it revokes.
    async fn take_advice(&mut self) {
        let Some(held) = self
            .certificate
            .as_ref()
            .filter(|_| Timestamp::now() >= self.ask_advice_at)
        else {
            return;
        };
        let authority = Authority::new(&self.link.context.acme, &self.files.account);
        let (window, ask_again_in) = authority.renewal_window(held).await;
        self.ask_advice_at = Timestamp::now() + ask_again_in;
        if let Some(window) = window {
            self.schedule.advise(window);
            storage::write_json(&self.files.schedule, &self.schedule).ok();
        }
    }

    /// An error is an obstacle on our side, which cost no order and is soon looked at again.
    async fn renew_if_due(&mut self) -> Result<(), Finding> {
        if Timestamp::now() < self.schedule.next_order(self.certificate.as_ref()) {
            return Ok(());
        }
        dns::check(&self.origin, &self.link.context).await?;
        // Recorded first, so that neither a crash loop nor a full disk can spend order after order.
        let mut attempted = self.schedule.clone();
        attempted.attempting(Timestamp::now());
        storage::write_json(&self.files.schedule, &attempted)?;

        let authority = Authority::new(&self.link.context.acme, &self.files.account);
        let replaces = self
            .certificate
            .as_ref()
            .filter(|_| self.schedule.is_advised());
        match authority
            .order(&self.origin, replaces, &self.identities)
            .await
        {
            Ok((certificate, pem)) => {
                tracing::info!(
                    "got a certificate for {}, valid until {}",
                    self.origin.host(),
                    certificate.not_after
                );
                self.identities.serve(Some(&certificate));
                self.schedule.succeeded(&certificate, Timestamp::now());
                self.certificate = Some(certificate);
                self.unsaved_pem = Some(pem);
                self.ask_advice_at = Timestamp::now();
                self.save_certificate()?;
            }
            Err(failure) => self.schedule.failed(failure, Timestamp::now()),
        }
        storage::write_json(&self.files.schedule, &self.schedule)
    }

    fn save_certificate(&mut self) -> Result<(), Finding> {
        if let Some(pem) = &self.unsaved_pem {
            storage::write(&self.files.certificate, pem.as_bytes())?;
            self.unsaved_pem = None;
        }
        Ok(())
    }

    fn report(&self, obstacle: Option<Finding>) {
        let (held, now) = (self.certificate.as_ref(), Timestamp::now());
        let phase = match (&obstacle, self.schedule.finding(&self.origin)) {
            _ if held.is_some_and(|held| now < held.not_after) => Phase::Up,
            (Some(_), _) => Phase::Blocked,
            (None, Some(_)) => Phase::Failing,
            (None, None) => Phase::Starting,
        };
        let trouble = obstacle.or_else(|| self.schedule.finding(&self.origin));
        self.link.reporter.update(|status| {
            status.phase = phase;
            status.findings = Vec::from_iter(trouble.map(|cause| in_light_of(cause, held, now)));
        });
    }
}

/// While the old certificate is valid, whatever keeps us from a new one is a warning.
fn in_light_of(cause: Finding, held: Option<&Certificate>, now: Timestamp) -> Finding {
    match held.filter(|held| now < held.not_after) {
        Some(held) => Finding::new(
            Code::AcmeRenewalFailed,
            format!(
                "The certificate expires at {} and is not renewed yet. {}",
                held.not_after, cause.message
            ),
            cause.remedy,
        ),
        None => cause,
    }
}
