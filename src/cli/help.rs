//! The top-level `--help`, with the commands grouped by what they are for.

use std::fmt::Write;

/// In the order in which a new user needs them.
const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Connect a client",
        &[
            "credentials",
            "edge",
            "token",
            "callbacks",
            "bridge",
            "call",
        ],
    ),
    (
        "Choose what clients may do",
        &[
            "folders",
            "clients",
            "commands",
            "network",
            "operations",
            "providers",
            "desktop",
        ],
    ),
    (
        "Watch, approve and undo",
        &[
            "panel",
            "approvals",
            "tasks",
            "changes",
            "undo",
            "audit",
            "pause",
            "resume",
        ],
    ),
    ("Set up your phone", &["devices", "notify"]),
    ("Troubleshoot", &["status", "doctor", "probe", "repair"]),
    (
        "Install and maintain",
        &[
            "config",
            "service",
            "update",
            "rollback",
            "backup",
            "restore",
            "uninstall",
            "completions",
        ],
    ),
];

/// clap has one heading for all commands, so its list is hidden and ours goes in the template.
pub fn grouped(cli: clap::Command) -> clap::Command {
    let styles = cli.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut groups = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(groups, "{header}{title}:{header:#}");
        for name in names {
            if let Some(about) = cli.find_subcommand(name).and_then(clap::Command::get_about) {
                let _ = writeln!(groups, "  {literal}{name:<11}{literal:#}  {about}");
            }
        }
        groups.push('\n');
    }
    cli.mut_subcommands(|command| command.hide(true))
        .override_usage("edgeward [OPTIONS]\n       edgeward COMMAND [ARGUMENTS]")
        .help_template(format!(
            "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{{all-args}}{{after-help}}"
        ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::{super::Cli, GROUPS, grouped};

    #[test]
    fn every_command_is_in_one_group() {
        let cli = Cli::command();
        let shown = cli.get_subcommands().filter(|it| !it.is_hide_set());
        let mut shown: Vec<_> = shown.map(clap::Command::get_name).collect();
        let mut listed = GROUPS.map(|(_, names)| names).concat();
        shown.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, shown);
    }

    /// clap does not wrap a template's own text.
    #[test]
    fn every_summary_fits_80_columns() {
        let help = grouped(Cli::command()).term_width(80).render_help();
        let help = help.to_string();
        let (commands, _) = help.split_once("\nOptions:").unwrap();
        let long = commands.lines().filter(|line| line.len() > 80);
        assert_eq!(Vec::from_iter(long), [""; 0]);
    }
}
