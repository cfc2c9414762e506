//! Answering requests on the machine itself.

use anyhow::Context;
use rusqlite::OptionalExtension;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{
    Action, Level, Owner,
    commands::{AddCommand, Which},
    network::Rule,
    usage,
};
use crate::{
    access::{
        approvals::{Approval, State, Subject},
        reach::{Card, Reach},
    },
    audit::Entry,
    config::commands::Rights,
};

#[derive(Serialize, Deserialize)]
pub struct ListApprovals {}

#[derive(Serialize, Deserialize, TS)]
pub struct Waiting {
    pub approvals: Vec<Shown>,
    /// Allowed, and not yet used up or expired. Denying one withdraws it.
    pub standing: Vec<Shown>,
}

#[derive(Serialize, Deserialize, TS)]
#[ts(rename = "ShownApproval")]
pub struct Shown {
    #[serde(flatten)]
    pub approval: Approval,
    pub command: String,
    pub rights: Rights,
    /// Set if it is for a host, a fetch or a push. It then stands in for all other wording.
    pub card: Option<Card>,
}

impl Shown {
    fn new(owner: &Owner, approval: Approval) -> Self {
        Self {
            command: approval.request.command_line(),
            rights: approval.request.rights(&owner.app.policy.current().config),
            card: approval.reach.as_ref().map(Reach::card),
            approval,
        }
    }
}

impl Action for ListApprovals {
    const NAME: &'static str = "approvals.list";
    type Output = Waiting;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Waiting> {
        let mut open = owner.app.approvals.list()?;
        open.retain(|approval| approval.state != State::Denied);
        let (approvals, standing) = open
            .into_iter()
            .map(|approval| Shown::new(owner, approval))
            .partition(|shown| shown.approval.state == State::Waiting);
        Ok(Waiting {
            approvals,
            standing,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct AnswerApproval {
    pub id: String,
    pub answer: Answer,
    /// The answer is for all registries, in place of the one that was asked for.
    #[serde(default)]
    pub registries: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Once,
    Hour,
    /// Adds exactly this command line to the allowed commands, for every client; or the host,
    /// repository or branch to `[network]`.
    Always,
    Deny,
}

impl Action for AnswerApproval {
    const NAME: &'static str = "approvals.answer";
    type Output = Shown;

    fn level(&self, owner: &Owner) -> Level {
        match self.answer {
            Answer::Deny => Level::SignedIn,
            Answer::Once | Answer::Hour => Level::FreshProof,
            Answer::Always => Level::to_allow(Rights::default(), owner),
        }
    }

    fn change(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn describe(&self, owner: &Owner, entry: &mut Entry) {
        if let Ok(Some(approval)) = owner.app.approvals.find(&self.id) {
            let wider = if self.registries {
                ", all registries"
            } else {
                ""
            };
            approval.describe(&format!("{:?}{wider}", self.answer).to_lowercase(), entry);
        }
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Shown> {
        let approvals = &owner.app.approvals;
        let id = &self.id;
        let gone = || {
            format!(
                "no request has the id {id}; it may have expired. See `edgeward approvals list`"
            )
        };
        let mut approval = approvals.find(&self.id)?.with_context(gone)?;
        if self.registries && self.answer != Answer::Deny {
            let all = approval.reach.as_ref().and_then(Reach::for_all_registries);
            let all = all.ok_or_else(|| usage("this request is not for a package registry"))?;
            let wider = Subject::reaching(all, approval.request.cwd);
            approvals.widen(id, &wider)?;
            (approval.request, approval.reach) = (wider.request, wider.reach);
        }
        let state = match self.answer {
            Answer::Once => State::Once,
            Answer::Hour if matches!(approval.reach, Some(Reach::Push(_))) => State::Once,
            Answer::Hour => State::Hour,
            Answer::Deny => State::Denied,
            Answer::Always if let Some(reach) = &approval.reach => {
                let rules = Rule::all_for(reach).ok_or_else(|| {
                    usage("a forced push, a deletion and a tag ask each time; allow it once")
                })?;
                rules.iter().try_for_each(|rule| rule.add(owner))?;
                State::Once
            }
            Answer::Always if approval.request.operation.is_some() => {
                return Err(usage(
                    "a destructive operation asks each time; to stop that, change `destructive` in config.toml",
                ));
            }
            Answer::Always if approval.change.is_some() => {
                return Err(usage(
                    "each change to such a file asks; to stop that, add its path to `files.unprotect` in config.toml",
                ));
            }
            Answer::Always => {
                let which = Which::Argv(approval.request.argv.clone());
                let rights = Rights::default();
                AddCommand { which, rights }.run(owner).await?;
                State::Once
            }
        };
        approvals.answer(id, state).optional()?.with_context(gone)?;
        Ok(Shown::new(owner, Approval { state, ..approval }))
    }
}
