//! Providers, printed for people.

use anstyle::{AnsiColor, Style};
use edgeward_common::{finding::Code, text::printable};

use crate::{
    cli::output::{self, BOLD, DIM, WARN, clean},
    owner::providers::ProviderList,
    providers::view::{Details, SignIn, Standing, ToolView},
};

pub fn list(list: &ProviderList) {
    table(list);
    for name in list.left_over.iter().map(clean) {
        output::line(format_args!(
            "{WARN}!{WARN:#} config.toml has no provider {name}, but its secrets are still kept. Put it back, or delete them with `edgeward providers remove {name}`."
        ));
    }
}

fn table(list: &ProviderList) {
    if list.providers.is_empty() {
        output::line(
            "No providers. Add one with `edgeward providers add` or `edgeward providers import`.",
        );
        return;
    }
    let summaries = || list.providers.iter().map(|provider| &provider.summary);
    let rows = summaries().map(|provider| {
        [
            provider.name.clone(),
            provider.state.in_words().to_owned(),
            provider.served.to_string(),
            provider.read_only.to_string(),
            provider.held_back.to_string(),
            printable(&provider.source, 100),
        ]
    });
    output::table(
        ["NAME", "STATE", "TOOLS", "READ-ONLY", "HELD BACK", "SOURCE"],
        rows,
    );
    for finding in summaries().flat_map(|provider| provider.findings()) {
        output::finding(&finding, true);
    }
}

pub fn added(provider: &Details) {
    let name = &provider.summary.name;
    if provider.summary.sign_in == Some(SignIn::Needed) {
        output::line(format_args!(
            "Added {BOLD}{name}{BOLD:#}. It has no tools until you sign in: `edgeward providers login {name}`."
        ));
        return;
    }
    output::line(format_args!(
        "Added {BOLD}{name}{BOLD:#}, and pinned its tools.\n"
    ));
    tools(provider);
    output::line(format_args!(
        "\nIt is not sandboxed: it acts with its own rights, and `undo` does not cover it.\nChoose tools with `edgeward providers tools {name} --allow … --read-only …`."
    ));
}

pub fn details(provider: &Details) {
    let summary = &provider.summary;
    output::line(format_args!(
        "{BOLD}{}{BOLD:#}: {}",
        summary.name,
        summary.state.in_words()
    ));
    output::field("Source", clean(&summary.source));
    if let Some(revision) = &summary.revision {
        output::field("Protocol", clean(revision));
    }
    output::field("Restarts", summary.restarts);
    if !provider.secrets.is_empty() {
        output::field("Secrets", clean(provider.secrets.join(", ")));
    }
    output::fields("Last printed", provider.stderr.iter().map(clean));
    output::line("");
    tools(provider);
    summary
        .findings()
        .iter()
        .for_each(|finding| output::finding(finding, finding.code != Code::ProviderDown));
}

fn tools(provider: &Details) {
    let rows = provider.tools.iter().map(|tool| {
        let served_to = match (tool.allowed, tool.standing, tool.read_only) {
            (false, ..) => "not allowed",
            (_, Standing::New, _) => "held back: new",
            (_, Standing::Changed, _) => "held back: changed",
            (_, Standing::Unfit, _) => "held back: invalid",
            (_, Standing::Withdrawn, _) => "no longer offered",
            (_, Standing::Pinned, true) => "observe",
            (_, Standing::Pinned, false) => "operate",
        };
        let claim = if tool.claims_read_only {
            "it only reads"
        } else {
            ""
        };
        [
            tool.tool.clone(),
            served_to.to_owned(),
            claim.to_owned(),
            (tool.fault.clone()).unwrap_or_else(|| printable(&tool.description, 50)),
        ]
    });
    output::table(["TOOL", "PROFILE", "IT SAYS", "DESCRIPTION"], rows);
    warn_of(&flagged(provider));
}

pub fn flagged(provider: &Details) -> Vec<String> {
    let flagged = provider.tools.iter().filter(|tool| tool.flagged);
    flagged.map(|tool| tool.tool.clone()).collect()
}

pub fn warn_of(flagged: &[String]) {
    for tool in flagged {
        output::line(format_args!(
            "  {WARN}!{WARN:#} The definition of {} holds text that addresses the model.",
            clean(tool)
        ));
    }
}

pub fn difference(tool: &ToolView) {
    let standing = match tool.standing {
        Standing::New => "new",
        Standing::Withdrawn => "no longer offered",
        Standing::Unfit => "unfit",
        Standing::Changed | Standing::Pinned => "changed",
    };
    let mark = match (tool.allowed, tool.read_only) {
        (false, _) => ", and not allowed",
        (_, true) => ", and marked read-only",
        _ => "",
    };
    output::line(format_args!(
        "{BOLD}{}{BOLD:#}: {standing}{mark}",
        clean(&tool.tool)
    ));
    for line in &tool.difference {
        let style: Style = match line.chars().next() {
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            _ => DIM,
        };
        output::line(format_args!("{style}{line}{style:#}"));
    }
    if tool.flagged {
        warn_of(std::slice::from_ref(&tool.tool));
    }
    output::line("");
}
