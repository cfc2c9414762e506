//! The command tools.

mod run;
mod tasks;

use super::{Registered, Reply, ToolError};
use crate::{exec::ExecError, tasks::Ending};

pub fn tools() -> Vec<Registered> {
    vec![
        Registered::of::<run::RunCmd>(),
        Registered::of::<tasks::TaskOutput>(),
        Registered::of::<tasks::TaskInput>(),
        Registered::of::<tasks::TaskCancel>(),
        Registered::of::<run::RunOperation>(),
    ]
}

impl From<ExecError> for ToolError {
    fn from(error: ExecError) -> Self {
        match error {
            ExecError::Refused(why) => Self::Refused(why),
            ExecError::Failed(why) => Self::Failed(why),
        }
    }
}

/// A line about the state, the output, and then each note in brackets. A failure is an error result.
fn reply(state: &str, output: &str, ending: Option<&Ending>, next: Option<String>) -> Reply {
    let mut text = format!("{state}\n{output}");
    let notes = ending.into_iter().flat_map(|ending| &ending.notes);
    for note in notes.chain(&next) {
        let gap = if text.ends_with('\n') { "" } else { "\n" };
        text.extend([gap, "[", note, "]"]);
    }
    let mut reply = Reply::text(text);
    reply.0.is_error = Some(ending.is_some_and(|ending| !ending.outcome.is_success()));
    reply
}

fn with_screen(output: &str, screen: Option<String>) -> String {
    let gap = if output.is_empty() || output.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    screen.map_or_else(
        || output.to_owned(),
        |screen| format!("{output}{gap}--- screen ---\n{screen}"),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definitions_are_small() {
        let definitions: Vec<_> = super::tools()
            .into_iter()
            .map(|tool| tool.definition)
            .collect();
        assert!(serde_json::to_string(&definitions).unwrap().len() < 3_700);
    }
}
