//! Writing to the terminal. Colour is dropped for a pipe, and a closed pipe is no error.

use std::{
    fmt::Display,
    io::{IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
use edgeward_common::{
    finding::{Finding, Severity},
    text::printable,
};
use edgeward_ingress::State;
use jiff::{Timestamp, tz::TimeZone};

use crate::owner::usage;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Whether stdout is still open. Others' text must go through [`clean`] first.
pub fn line(text: impl Display) -> bool {
    writeln!(anstream::stdout(), "{text}").is_ok()
}

/// To stderr, beside a result that must stay alone on stdout.
pub fn note(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// Asks on the terminal. Only a yes is one.
pub fn agrees(question: &str) -> std::io::Result<bool> {
    note(question);
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Says what a change would widen, and passes if the owner agrees or has said `--yes`.
pub fn confirm(widening: Option<String>, yes: bool) -> anyhow::Result<()> {
    let Some(widening) = widening else {
        return Ok(());
    };
    note(wrapped(&widening, 0));
    if !yes && !std::io::stdin().is_terminal() {
        return Err(usage("nothing was changed; add --yes if you accept that"));
    }
    anyhow::ensure!(yes || agrees("Continue? [y/N]")?, "nothing was changed");
    Ok(())
}

/// Bypasses the colour filter, so that every byte stays as it is.
pub fn raw_line(text: &str) -> bool {
    writeln!(std::io::stdout(), "{text}").is_ok()
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    raw_line(&serde_json::to_string_pretty(value)?);
    Ok(())
}

pub fn error(error: &anyhow::Error) {
    for fault in format!("{error:#}").lines() {
        note(format_args!("{BAD}error:{BAD:#} {}", clean(fault)));
    }
}

/// Text that can't move the cursor or hide anything.
pub fn clean(text: impl Display) -> String {
    printable(&text.to_string(), 4_000)
}

/// Cleaned, and on a terminal broken between words to fit 80 columns after `indent`.
pub fn wrapped(text: &str, indent: usize) -> String {
    let text = clean(text);
    if !std::io::stdout().is_terminal() {
        return text;
    }
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if indent + line.chars().count() + word.chars().count() < 80 => {
                line.extend([" ", word])
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join(&format!("\n{:indent$}", ""))
}

/// A label and its value, in the two columns of the banner. The value may hold styles.
pub fn field(label: &str, value: impl Display) {
    line(format_args!("  {DIM}{label:<14}{DIM:#}{value}"));
}

/// One value a line, with the label on the first.
pub fn fields(label: &str, values: impl IntoIterator<Item: Display>) {
    for (index, value) in values.into_iter().enumerate() {
        field(if index == 0 { label } else { "" }, value);
    }
}

/// Cells are cleaned here.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(clean)).collect();
    let heading = heading.map(str::to_owned);
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .chain([&heading])
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let padded = |row: &[String; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:<width$}  "))
            .collect();
        cells.trim_end().to_owned()
    };
    line(format_args!("{DIM}{}{DIM:#}", padded(&heading)));
    for row in &rows {
        line(padded(row));
    }
}

/// On a terminal, also as a QR code. It is black on white whatever the theme, as cameras expect.
pub fn qr_link(url: &str) {
    let paper = AnsiColor::Black.on(AnsiColor::BrightWhite);
    if let (true, Ok(code)) = (std::io::stdout().is_terminal(), qrcode::QrCode::new(url)) {
        let drawn = code.render::<qrcode::render::unicode::Dense1x2>().build();
        for row in drawn.lines() {
            line(format_args!("{paper}{row}{paper:#}"));
        }
    }
    line(url);
}

/// In the machine's time zone.
pub fn time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

pub fn state(state: State) -> String {
    let style = match state {
        State::Ready | State::Verified => GOOD,
        State::NeedsAttention | State::NotConfigured => WARN,
        State::Blocked => BAD,
    };
    format!("{style}{}{style:#}", state.in_words())
}

/// Each with its remedy.
pub fn findings(findings: &[Finding]) {
    findings.iter().for_each(|one| finding(one, true));
}

/// The finding's message on one line, and its remedy below if `with_remedy`.
pub fn finding(finding: &Finding, with_remedy: bool) {
    let (style, mark) = match finding.severity {
        Severity::Error => (BAD, '✗'),
        Severity::Warning => (WARN, '!'),
        Severity::Info => (DIM, 'i'),
    };
    let message = wrapped(&format!("{} ({})", finding.message, finding.code), 4);
    line(format_args!("  {style}{mark}{style:#} {message}"));
    if with_remedy && !finding.remedy.is_empty() {
        // Further lines are commands to paste.
        let mut lines = finding.remedy.lines();
        line(format_args!(
            "    {}",
            wrapped(lines.next().unwrap_or_default(), 4)
        ));
        for command in lines {
            line(format_args!("      {}", clean(command)));
        }
    }
}
