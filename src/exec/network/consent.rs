//! Whether the owner allows what a command reaches for, and asking them if they have not said.

use std::collections::HashSet;

use super::Gateway;
use crate::{
    access::{
        approvals::{Approval, State, Subject, Verdict},
        reach::Reach,
    },
    audit::{Entry, Kind, Outcome},
    config::network::Destination,
};

/// A line that tries host after host must not fill the owner's phone.
const MAX_REQUESTS: usize = 4;
const MAX_REMEMBERED_ROWS: usize = 1_000;

#[derive(Default)]
pub struct Ledger {
    /// Those given once, which hold until the line ends.
    used: Vec<Approval>,
    asked: Vec<Reach>,
    recorded: HashSet<(String, Outcome)>,
}

/// A sentence for the model, with what to do next.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        Self(format!(
            "edgeward can't use its own store ({error}). Ask the owner to run `edgeward doctor`."
        ))
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self(format!("edgeward could not serve it: {error}."))
    }
}

/// All of these block.
impl Gateway {
    pub(super) fn may_connect(&self, to: &Destination) -> rusqlite::Result<bool> {
        let policy = self.network().0.policy.current();
        let mut rules = policy.config.network.hosts.iter();
        Ok(rules.any(|rule| rule.covers(to)) || self.is_approved(&self.reach_host(to))?)
    }

    pub(super) fn reach_host(&self, to: &Destination) -> Reach {
        Reach::Host {
            rule: to.rule(),
            is_registry: to.is_registry(),
            command: self.task.identity.command.clone(),
        }
    }

    /// The owner's answers to this client that have a say in it.
    fn answers(&self, wanted: &Reach) -> rusqlite::Result<Vec<Approval>> {
        let mut answers = self.caller.approvals.list()?;
        answers.retain(|one| one.grant == self.task.identity.grant && covers(one, wanted));
        Ok(answers)
    }

    pub(super) fn is_approved(&self, wanted: &Reach) -> rusqlite::Result<bool> {
        let mut ledger = self.caller.line.ledger.lock();
        if ledger.used.iter().any(|used| covers(used, wanted)) {
            return Ok(true);
        }
        let answers = self.answers(wanted)?;
        if answers.iter().any(|answer| answer.state == State::Hour) {
            return Ok(true);
        }
        for answer in answers {
            if answer.state != State::Once || !self.is_for_this_line(&answer) {
                continue;
            }
            let is_push = matches!(wanted, Reach::Push(_));
            // See `file`.
            let will_run_again = !ledger.asked.is_empty() && !is_push;
            if will_run_again || self.caller.approvals.use_up(&answer.id)? {
                ledger.used.extend((!is_push).then_some(answer));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Or a task in the background would take what was meant for another command.
    fn is_for_this_line(&self, answer: &Approval) -> bool {
        let line = &self.task.identity;
        match &answer.reach {
            Some(Reach::Host { command, .. }) => {
                *command == line.command && answer.request.cwd == line.cwd
            }
            _ => true,
        }
    }

    /// Files the request, and tells the model. `why` says what was stopped, and `retry` what to do
    /// once it is approved.
    pub(super) fn ask(&self, wanted: Reach, why: &str, retry: &str) -> Refusal {
        let refusal = match self.file(wanted, retry) {
            Ok(next) => Refusal(format!("{why} {next}")),
            Err(error) => error.into(),
        };
        self.task.alert(&refusal.0);
        refusal
    }

    fn file(&self, wanted: Reach, retry: &str) -> rusqlite::Result<String> {
        let (approvals, line) = (&self.caller.approvals, &self.task.identity);
        let mut ledger = self.caller.line.ledger.lock();
        let is_denied = |answer: &Approval| answer.state == State::Denied;
        let verdict = if self.answers(&wanted)?.iter().any(is_denied) {
            Verdict::Denied
        } else {
            if !ledger.asked.contains(&wanted) {
                if ledger.asked.len() >= MAX_REQUESTS {
                    return Ok("Have the requests above answered first.".to_owned());
                }
                ledger.asked.push(wanted.clone());
                // The line must run again, and two hosts that are each allowed once would take
                // turns at stopping it.
                (ledger.used.iter()).try_for_each(|used| approvals.give_back(used))?;
            }
            approvals.ask_ahead(&line.grant, &Subject::reaching(wanted, line.cwd.clone()))?
        };
        let next = verdict.next_step(&self.caller.origin, retry);
        Ok(next.unwrap_or_else(|| format!("The owner has just approved it, so {retry}.")))
    }

    pub(super) fn entry(&self, action: &str, subject: &str) -> Entry {
        let client = self.caller.permit.principal();
        Entry {
            grant: Some(client.grant.clone()),
            ..Entry::new(Kind::Call, &client.name, action, subject)
        }
    }

    /// A line gets one row for each subject and outcome.
    pub(super) fn record(&self, action: &str, subject: &str, outcome: Outcome, reason: &str) {
        let recorded = &mut self.caller.line.ledger.lock().recorded;
        if recorded.len() >= MAX_REMEMBERED_ROWS {
            recorded.clear();
        }
        if recorded.insert((format!("{action} {subject}"), outcome)) {
            let mut entry = self.entry(action, subject);
            entry.outcome = outcome;
            entry.set_reason(reason);
            self.network().0.audit.record(entry);
        }
    }
}

fn covers(approval: &Approval, wanted: &Reach) -> bool {
    (approval.reach.as_ref()).is_some_and(|reach| reach.covers(wanted))
}
