//! Listing requests, and answering them.

use anyhow::{Context, ensure};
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
        approvals::{Approval, Request, State, Subject},
        card::{Answer, Choice},
        reach::{Card, Reach},
    },
    audit::Entry,
    config::{commands::Rights, network::HostRule},
};

#[derive(Serialize, Deserialize)]
pub struct ListApprovals {}

#[derive(Serialize, Deserialize, TS)]
pub struct Waiting {
    pub approvals: Vec<Shown>,
    /// Allowed, and not yet used up or expired. Denying one withdraws it.
    pub standing: Vec<Shown>,
    /// Their clients can't ask again yet. Allowing one changes the answer.
    #[serde(default)]
    pub denied: Vec<Shown>,
}

#[derive(Serialize, Deserialize, TS)]
#[ts(rename = "ShownApproval")]
pub struct Shown {
    #[serde(flatten)]
    pub approval: Approval,
    pub command: String,
    /// Only then do its rights mean anything.
    #[serde(default)]
    pub is_command: bool,
    pub rights: Rights,
    pub card: Card,
    pub choices: Vec<Choice>,
}

impl Shown {
    fn new(owner: &Owner, approval: Approval) -> Self {
        Self {
            command: approval.request.command_line(),
            rights: approval.request.rights(&owner.app.policy.current().config),
            is_command: approval.is_command(),
            card: approval.card(),
            choices: approval.choices(),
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
        let all = owner.app.approvals.list()?;
        let those = |states: &[State]| {
            let those = all.iter().filter(|one| states.contains(&one.state));
            those.map(|one| Shown::new(owner, one.clone())).collect()
        };
        Ok(Waiting {
            approvals: those(&[State::Waiting]),
            standing: those(&[State::Once, State::Hour]),
            denied: those(&[State::Denied]),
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
    /// The state that the owner was looking at. An allowance is refused if that has changed.
    #[serde(default)]
    pub was: Option<State>,
}

/// The request no longer stands as the owner thinks.
#[derive(Debug, thiserror::Error)]
#[error("{}", match .0 {
    State::Always => "This was allowed permanently, and is a rule now. Nothing was changed; to take it back, remove that rule.",
    State::Denied => "This was denied meanwhile, so nothing was changed. Answer again if you still want to allow it.",
    _ => "This was allowed meanwhile, so nothing was changed.",
})]
pub struct Stale(State);

impl AnswerApproval {
    fn state_for(&self, approval: &Approval) -> State {
        match self.answer {
            Answer::Once => State::Once,
            Answer::Hour if approval.request.is_elevated() => State::Once,
            Answer::Hour if matches!(approval.reach, Some(Reach::Push(_))) => State::Once,
            Answer::Hour | Answer::Project => State::Hour,
            Answer::Always => State::Always,
            Answer::Deny => State::Denied,
        }
    }

    /// What is allowed in the request's place, unless that has been put there already.
    fn wider(&self, approval: &Approval) -> anyhow::Result<Option<Subject>> {
        let Approval {
            request,
            reach,
            project,
            ..
        } = approval;
        let is_for_registries = matches!(
            reach,
            Some(Reach::Host {
                rule: HostRule::Registries,
                ..
            })
        );
        Ok(
            if self.answer == Answer::Project && !request.argv.is_empty() {
                let project = project
                    .as_ref()
                    .ok_or_else(|| usage("this request is not for a command in a project"))?;
                Some(Subject::from(&Request::of_project(project)))
            } else if self.registries && self.answer != Answer::Deny && !is_for_registries {
                let all = reach.as_ref().and_then(Reach::for_all_registries);
                let all = all.ok_or_else(|| usage("this request is not for a package registry"))?;
                Some(Subject::reaching(all, request.cwd.clone()))
            } else {
                None
            },
        )
    }
}

async fn add_rule(owner: &Owner, approval: &Approval) -> anyhow::Result<()> {
    if let Some(reach) = &approval.reach {
        let rules = Rule::all_for(reach).ok_or_else(|| {
            usage("a forced push, a deletion and a tag ask each time; allow it once")
        })?;
        rules.iter().try_for_each(|rule| rule.add(owner))
    } else if approval.request.is_elevated() {
        Err(usage("what runs as root asks each time; allow it once"))
    } else if approval.request.operation.is_some() {
        Err(usage(
            "a destructive operation asks each time; to stop that, change `destructive` in config.toml",
        ))
    } else if approval.change.is_some() {
        Err(usage(
            "each change to such a file asks; to stop that, add its path to `files.unprotect` in config.toml",
        ))
    } else {
        let which = Which::Argv(approval.request.argv.clone());
        let rights = Rights::default();
        AddCommand { which, rights }.run(owner).await.map(drop)
    }
}

impl Action for AnswerApproval {
    const NAME: &'static str = "approvals.answer";
    type Output = Shown;

    fn level(&self, owner: &Owner) -> Level {
        let approval = owner.app.approvals.find(&self.id).ok().flatten();
        match (self.answer, approval.and_then(|approval| approval.reach)) {
            (Answer::Deny, _) => Level::SignedIn,
            (_, Some(Reach::Host { rule, .. })) => Level::to_connect(&rule),
            // This also comes before any push to a remote that is not the owner's.
            (
                _,
                Some(Reach::Fetch {
                    url,
                    is_owners: false,
                    ..
                }),
            ) => Level::to_use_remote(&url),
            (Answer::Once | Answer::Hour, _) | (Answer::Always, Some(_)) => Level::FreshProof,
            (Answer::Always | Answer::Project, _) => Level::to_allow(Rights::default(), owner),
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
            approval.describe(&format!("{}{wider}", self.answer), entry);
        }
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Shown> {
        static ANSWERING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _one_at_a_time = ANSWERING.lock().await;
        let approvals = &owner.app.approvals;
        let id = &self.id;
        let gone = || {
            format!(
                "no request has the id {id}; it may have expired. See `edgeward approvals list`"
            )
        };
        let mut approval = approvals.find(&self.id)?.with_context(gone)?;
        let (now, state) = (approval.state, self.state_for(&approval));
        let wider = self.wider(&approval)?;
        if now == state && wider.is_none() {
            return Ok(Shown::new(owner, approval));
        }
        let is_as_shown = self.answer == Answer::Deny || self.was.is_none_or(|was| was == now);
        ensure!(is_as_shown && now != State::Always, Stale(now));
        if let Some(wider) = wider {
            approvals.widen(id, &wider)?;
            (approval.request, approval.reach, approval.project) =
                (wider.request, wider.reach, None);
        }
        if self.answer == Answer::Always {
            add_rule(owner, &approval).await?;
        }
        let expires = approvals.answer(id, state).optional()?.with_context(gone)?;
        Ok(Shown::new(
            owner,
            Approval {
                state,
                expires,
                ..approval
            },
        ))
    }
}
