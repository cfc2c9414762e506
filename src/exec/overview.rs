//! The commands, operations and running tasks, as `overview` tells a model of them.

use std::fmt::Write;

use edgeward_common::text::printable;

use super::{Exec, default_commands};
use crate::{
    access::permit::{Permit, Profile},
    config::Config,
    platform::sandbox,
    tasks::Tasks,
};

impl Exec {
    pub fn overview(&self, permit: &Permit, config: &Config, tasks: &Tasks) -> String {
        let principal = permit.principal();
        let defaults: Vec<&str> = default_commands().collect();
        let mut text = format!(
            "# Commands\nFor `run_cmd`. In forms that only read: {}.\n",
            defaults.join(", ")
        );
        let usable = config
            .commands
            .allow
            .iter()
            .filter(|added| added.rights.read_only || principal.may_use(Profile::Operate));
        for added in usable {
            let offline =
                config.commands.sandbox && !added.rights.network && !added.rights.unconfined;
            let _ = writeln!(
                text,
                "- `{}`, {}{}",
                added.what,
                if added.exact {
                    "exactly so"
                } else {
                    "with any further arguments"
                },
                if offline { " (no network)" } else { "" }
            );
        }
        text.push_str(match principal.profile {
            Profile::Observe => "",
            Profile::Operate | Profile::Develop if config.commands.sandbox && sandbox::shortfall().is_some() => {
                "This machine has no complete sandbox, so any other command runs only once the owner has added it.\n"
            }
            Profile::Develop if config.commands.sandbox => "Any other line runs too, in the sandbox.\n",
            Profile::Operate | Profile::Develop => {
                "Any other command gives a link at which the owner can approve it.\n"
            }
            Profile::Autonomous => "Any other command runs too, and none is confined.\n",
        });

        let operations = config.operations.enabled();
        if principal.may_use(Profile::Operate) && !operations.is_empty() {
            text.push_str("\n# Operations\nFor `run_operation`.\n");
            for (id, recipe) in operations {
                let approval = if recipe.destructive {
                    " (needs the owner's approval)"
                } else {
                    ""
                };
                let _ = writeln!(text, "- `{id}`{approval}: {}", recipe.description);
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
