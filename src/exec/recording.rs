//! Makes a confined command undoable, and tells its caller what it changed and what it could not.

use std::path::PathBuf;

use super::{Context, ExecError};
use crate::{
    access::approvals::{Request, State, Subject},
    platform::sandbox::Plan,
    workspace::{
        Fault, Proposal,
        journal::{Command, Recorded, Recording, Unsaved, listed},
    },
};

/// What programs say of a path that the sandbox keeps from being changed.
const SIGNS: [&str; 5] = [
    "read-only file system",
    "resource busy",
    "not permitted",
    "erofs",
    "ebusy",
];

/// What a command can change.
pub struct Scope<'a> {
    pub writable: &'a [PathBuf],
    /// What it can't change in those.
    pub guarded: &'a [PathBuf],
    /// Each `.git` that it can.
    pub removable: &'a [PathBuf],
}

pub struct Undoable {
    pub recording: Recording,
    request: Request,
    unsaved: Unsaved,
}

impl Undoable {
    /// Saves what the command can change in the shared folders. What can't be saved, the plan
    /// freezes, unless the owner has approved its loss.
    pub fn begin(
        context: &Context,
        id: i64,
        argv: &[String],
        scope: Scope,
        plan: &mut Plan,
    ) -> Result<Option<Self>, ExecError> {
        let mut folders = scope.writable.to_vec();
        folders.retain(|folder| folder.is_dir() && context.layout.is_in_writable_folder(folder));
        let Some(caller) = context.caller.as_ref().filter(|_| !folders.is_empty()) else {
            return Ok(None);
        };
        let (client, approvals) = (caller.permit.principal(), &caller.approvals);
        let request = Request {
            operation: None,
            argv: argv.to_vec(),
            cwd: context.cwd.clone(),
        };
        let command = Command {
            id,
            grant: &client.grant,
            client: &client.name,
            line: &request.command_line(),
            folders: &folders,
            guarded: scope.guarded.iter().map(PathBuf::as_path).collect(),
            removable: scope.removable,
        };
        let may_lose = |paths: &[PathBuf]| {
            let loss = Some(loss_of(context, paths));
            let mut all = approvals.list().unwrap_or_default().into_iter();
            let own = all
                .find(|it| it.grant == client.grant && it.request == request && it.change == loss);
            own.is_some_and(|it| {
                it.state == State::Hour || approvals.use_up(&it.id).unwrap_or(false)
            })
        };
        let begun = (context.journal).record(&context.policy.workspace, command, may_lose);
        let (recording, unsaved) = begun.map_err(|fault| {
            ExecError::Failed(match fault {
                Fault::Journal(_) => format!("The project {fault}"),
                _ => format!("Its project can't be saved for undo, since it {fault}"),
            })
        })?;
        if !unsaved.is_allowed {
            plan.frozen.extend(unsaved.paths.iter().cloned());
        }
        Ok(Some(Self {
            recording,
            request,
            unsaved,
        }))
    }

    /// For the command's result.
    pub fn notes(
        &self,
        context: &Context,
        recorded: Result<Recorded, String>,
        printed: &str,
        failed: bool,
    ) -> Vec<String> {
        let show = |path: &std::path::Path| context.layout.shown(path);
        let recorded = match recorded {
            Ok(recorded) => recorded,
            Err(why) => {
                return vec![format!(
                    "What it changed can't be undone until edgeward next starts. Tell the owner: the journal's record {why}"
                )];
            }
        };
        let mut notes: Vec<String> = (recorded.changes.iter())
            .map(|change| format!("{}: {}.", change.id, change.describe(show)))
            .collect();
        if recorded.had_company && !notes.is_empty() {
            notes.push(
                "Another command ran in this project meanwhile, and some of that may be its work."
                    .to_owned(),
            );
        }
        notes.extend(
            listed(recorded.builds.iter().map(|path| show(path) + "/")).map(|names| {
                format!("Build output is not saved, so undo leaves it as it is now: {names}.")
            }),
        );
        let names = listed(self.unsaved.paths.iter().map(|path| show(path)));
        let printed = printed.to_lowercase();
        let was_stopped =
            SIGNS.iter().any(|sign| printed.contains(sign)) || failed && printed.trim().is_empty();
        match names {
            Some(names) if self.unsaved.is_allowed => notes.push(format!(
                "As the owner approved, these were not saved, so changes to them can't be undone: {names}."
            )),
            Some(names) if was_stopped => notes.push(format!(
                "The journal has no room to save these, so they are read-only to commands: {names}. To change them permanently, with no undo: {}",
                self.ask(context)
            )),
            _ => {}
        }
        notes
    }

    fn ask(&self, context: &Context) -> String {
        const RETRY: &str = "repeat this exact call";
        let subject = Subject {
            change: Some(loss_of(context, &self.unsaved.paths)),
            ..Subject::from(&self.request)
        };
        let next = context.caller.as_ref().and_then(|caller| {
            let grant = &caller.permit.principal().grant;
            let verdict = caller.approvals.ask_ahead(grant, &subject).ok()?;
            verdict.next_step(&caller.origin, RETRY)
        });
        next.unwrap_or_else(|| format!("{RETRY}."))
    }
}

fn loss_of(context: &Context, paths: &[PathBuf]) -> Proposal {
    Proposal::of_loss(
        "These are too large for the journal. What this command does to them can't be undone",
        paths.iter().map(|path| context.layout.shown(path)),
    )
}
