//! The words of a notice. They pass through others' servers, so they hold no command, path or
//! secret, and nothing that a client wrote: only a link, which needs the owner's sign-in.

use std::time::Duration;

use edgeward_ingress::Origin;

use crate::events::Event;

pub struct Message {
    pub event: &'static str,
    pub text: String,
    pub url: Option<String>,
    pub is_urgent: bool,
}

/// How things stand at the moment of sending, which may be long after the event.
pub struct Moment {
    /// One that works, if any does. None if edgeward is not running.
    pub origin: Option<Origin>,
    pub has_panel: bool,
    /// The ids of the requests that wait, oldest first.
    pub waiting: Vec<String>,
}

impl Moment {
    fn panel(&self, screen: &str) -> Option<String> {
        let origin = self.origin.as_ref().filter(|_| self.has_panel)?;
        Some(format!("{origin}/owner#{screen}"))
    }
}

impl Message {
    pub fn test(moment: &Moment) -> Self {
        Self {
            event: "test",
            text: "This is a test. Notifications from edgeward reach you here.".to_owned(),
            url: moment.panel("home"),
            is_urgent: false,
        }
    }

    /// `event` is the latest of `count` like it. None if there is nothing to tell any more.
    pub(super) fn of(event: &Event, count: u32, moment: &Moment) -> Option<Self> {
        let times = match count {
            1 => String::new(),
            count => format!(", {count} times"),
        };
        let (name, text, screen) = match event {
            Event::ProbePassed => return None,
            Event::Approval => return Self::of_requests(moment),
            Event::TaskEnded { .. } if count > 1 => (
                "task_ended",
                format!("{count} long tasks have ended."),
                "activity/tasks",
            ),
            Event::TaskEnded { after, succeeded } => {
                let how = if *succeeded { "finished" } else { "failed" };
                let text = format!("A task {how} after {}.", in_words(*after));
                ("task_ended", text, "activity/tasks")
            }
            Event::ClientSignedIn => {
                let text = format!("A client signed in{times}. If that was not you, revoke it.");
                ("sign_in", text, "access/clients")
            }
            Event::BrowserSignedIn => {
                let text = format!(
                    "A browser signed in to your panel without a passkey{times}. If that was not you, pause edgeward and change the passphrase."
                );
                ("sign_in", text, "settings/devices")
            }
            Event::NewPasskey => {
                let text = format!(
                    "A passkey was added{times}. If that was not you, remove it and change the passphrase."
                );
                ("sign_in", text, "settings/devices")
            }
            Event::ProviderSignInLapsed { name } => {
                let text = format!("The provider {name} needs you to sign in again.");
                ("provider_sign_in", text, "access/providers")
            }
            Event::EdgeDown { edge, cause } => {
                let text = format!(
                    "An edge is down, and was not repaired within a minute: {}. Cause: {cause}.",
                    edge.title()
                );
                ("edge_down", text, "settings/edges")
            }
            Event::EdgeUp { edge, cause, after } => {
                let text = format!(
                    "An edge is back after {}: {}. The cause was {cause}.",
                    in_words(*after),
                    edge.title()
                );
                ("edge_up", text, "settings/edges")
            }
            Event::NewUrl(origin) => {
                let text = format!("The quick tunnel has a new URL. Give your chats {origin}/mcp");
                ("url_changed", text, "connect")
            }
        };
        Some(Self {
            event: name,
            text,
            url: moment.panel(screen),
            is_urgent: matches!(event, Event::EdgeDown { .. } | Event::NewPasskey),
        })
    }

    fn of_requests(moment: &Moment) -> Option<Self> {
        let newest = moment.waiting.last()?;
        let page = (moment.origin.as_ref()).map(|origin| format!("{origin}/approve/{newest}"));
        let (text, url) = match moment.waiting.len() {
            1 => ("A request waits for your answer.".to_owned(), page),
            count => (
                format!("{count} requests wait for your answer."),
                moment.panel("home").or(page),
            ),
        };
        Some(Self {
            event: "approval",
            text,
            url,
            is_urgent: true,
        })
    }
}

fn in_words(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} seconds"),
        seconds @ ..7_200 => format!("{} minutes", seconds / 60),
        seconds => format!("{} hours", seconds / 3_600),
    }
}
