//! The commands, operations and running tasks, as `overview` tells a model of them.

use std::fmt::Write;

use edgeward_common::text::printable;

use super::{Exec, default_commands};
use crate::{
    access::permit::{Permit, Profile},
    config::{
        Config,
        commands::{Added, Rights},
    },
    tasks::Tasks,
};

const SANDBOX: &str = "A sandboxed command writes only in /tmp and in the project that holds `cwd` or a leading `cd DIR &&`. It can't read secrets, and reaches only the hosts that the owner allows. Files in /tmp stay between calls; `cd` and variables don't.";

fn reach(rights: Rights, config: &Config) -> &'static str {
    match (rights.network, rights.read_only) {
        _ if rights.unconfined || !config.commands.sandbox => "unconfined",
        (true, true) => "read-only, with network",
        (true, false) => "with network",
        (false, true) => "read-only, allowed hosts only",
        (false, false) => "allowed hosts only",
    }
}

impl Exec {
    pub fn overview(&self, permit: &Permit, config: &Config, tasks: &Tasks) -> String {
        let principal = permit.principal();
        let is_confined = super::why_unconfined(config).is_none();
        let has_shell = is_confined && principal.profile == Profile::Develop;
        let mut text = "# Commands\n".to_owned();
        text += &match principal.profile {
            Profile::Autonomous => {
                "`run_cmd` runs any shell line. None is sandboxed, so none can be undone.\n"
                    .to_owned()
            }
            _ if has_shell => format!("`run_cmd` runs any shell line, in the sandbox. {SANDBOX}\n"),
            _ => format!(
                "For `run_cmd`. Allowed commands can be joined by `|`, `&&`, `||` and `;`, with `cd`, `2>&1` and `2>/dev/null`. In forms that only read: {}.\n",
                Vec::from_iter(default_commands()).join(", ")
            ),
        };
        let is_news = |added: &&Added| match principal.profile {
            Profile::Autonomous => false,
            _ if has_shell => added.rights.network || added.rights.unconfined,
            profile => added.rights.read_only || profile >= Profile::Operate,
        };
        for added in config.commands.allow.iter().filter(is_news) {
            let arguments = match added.exact {
                true => "exactly so",
                false => "with any further arguments",
            };
            let rights = reach(added.rights, config);
            let _ = writeln!(text, "- `{}`, {arguments} ({rights})", added.what);
        }
        match principal.profile {
            Profile::Observe | Profile::Autonomous => {}
            _ if has_shell => {}
            _ if config.commands.sandbox && !is_confined => text.push_str(
                "This machine has no complete sandbox, so any other command runs only once the owner has added it.\n",
            ),
            _ => {
                let sandbox = if is_confined { SANDBOX } else { "" };
                let _ = writeln!(
                    text,
                    "Any other line gives one link, at which the owner can approve it. {sandbox}"
                );
            }
        }

        let operations = config.operations.enabled();
        if principal.may_use(Profile::Operate) && !operations.is_empty() {
            text.push_str("\n# Operations\nFor `run_operation`.\n");
            for (id, recipe) in operations {
                let approval = if recipe.destructive {
                    " (needs the owner's approval)"
                } else {
                    ""
                };
                let (what, rights) = (&recipe.description, reach(recipe.rights(), config));
                let _ = writeln!(text, "- `{id}`{approval}: {what} ({rights})");
                for (name, param) in &recipe.params {
                    let default = param
                        .default
                        .as_ref()
                        .map(|value| format!(", by default {value}"))
                        .unwrap_or_default();
                    let description = param
                        .description
                        .as_ref()
                        .map(|text| format!(". {text}"))
                        .unwrap_or_default();
                    let _ = writeln!(
                        text,
                        "  - `{}`: {}{default}{description}",
                        name.0, param.kind
                    );
                }
            }
        }

        let mut heading = "\n# Running tasks\n";
        for task in tasks
            .running()
            .iter()
            .filter(|task| task.identity.grant == principal.grant)
        {
            let _ = writeln!(
                text,
                "{}- {}: {}",
                std::mem::take(&mut heading),
                task.id,
                printable(&task.identity.command, 200)
            );
        }
        text
    }
}
