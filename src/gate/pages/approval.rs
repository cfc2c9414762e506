//! The page of one request: while it waits, and once it is answered.

use askama::Template;
use edgeward_common::text::printable;
use jiff::{Timestamp, tz::TimeZone};

use super::{ICON, ProofFields, SCRIPT, STYLE};
use crate::{
    access::{
        approvals::{Approval, State},
        card::{Answer, Choice},
        reach::Card,
    },
    config::commands::Rights,
};

pub const DENIAL: &str = "denied";

#[derive(Template)]
#[template(path = "approval.html", config = "src/gate/pages/askama.toml")]
pub struct ApprovalPage<'a> {
    pub approval: Approval,
    pub card: Card,
    pub rights: Rights,
    pub ticket: &'a str,
    /// None if it has been given.
    pub proof: Option<ProofFields>,
    pub declined: Option<&'a str>,
    pub has_panel: bool,
}

/// A rule for a command is made in the panel, which says what the program can do.
pub fn choices(approval: &Approval) -> Vec<Choice> {
    let mut choices = approval.choices();
    choices.retain(|choice| !(approval.is_command() && choice.answer == Answer::Always));
    choices
}

/// As the form sends it.
pub fn value_of(choice: &Choice) -> String {
    match choice.answer {
        Answer::Deny => DENIAL.to_owned(),
        answer if choice.registries => format!("{answer}-registries"),
        answer => answer.to_string(),
    }
}

impl ApprovalPage<'_> {
    fn outcome(&self) -> Option<(&'static str, &'static str)> {
        let go_on =
            "Go back to your chat. If it does not continue by itself, tell it to try again.";
        Some(match self.approval.state {
            State::Waiting => return None,
            State::Once => ("Allowed once", go_on),
            State::Hour => ("Allowed for an hour", go_on),
            State::Always => (
                "Allowed from now on",
                "Go back to your chat. This is a rule now; to take it back, remove it in the panel.",
            ),
            State::Denied => (
                "Denied",
                "It will not happen, and until the time below your chat can’t ask for it again.",
            ),
        })
    }

    fn can_allow(&self) -> bool {
        matches!(self.approval.state, State::Waiting | State::Denied)
    }

    fn is_being_answered(&self) -> bool {
        (self.proof.as_ref()).is_some_and(|proof| proof.retry.is_some())
    }

    fn buttons(&self) -> Vec<Choice> {
        let mut choices = choices(&self.approval);
        choices.retain_mut(|choice| match (self.approval.state, choice.answer) {
            (State::Waiting, _) => true,
            (State::Denied, answer) => answer != Answer::Deny,
            (State::Once | State::Hour, Answer::Deny) => {
                "Withdraw and deny".clone_into(&mut choice.label);
                true
            }
            _ => false,
        });
        choices
    }

    fn folder(&self) -> String {
        printable(&self.approval.request.cwd.to_string_lossy(), usize::MAX)
    }

    fn end(&self) -> String {
        let end = self.approval.expires.to_zoned_datetime(TimeZone::system());
        end.strftime("%H:%M %Z").to_string()
    }

    fn time_left(&self) -> String {
        match (self.approval.expires.as_second() - Timestamp::now().as_second() + 30) / 60 {
            ..=1 => "a minute".to_owned(),
            minutes => format!("{minutes} minutes"),
        }
    }
}
