//! Has documents and images parsed by a child of this binary, and keeps the text for the next page.

use std::{
    collections::VecDeque,
    ffi::OsString,
    fs::File,
    io,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use cap_std::fs::Metadata;
use edgeward_common::process::{Child, Command, Stdin, own_program};
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    sync::{Semaphore, watch},
};

use crate::{
    documents::{
        self,
        picture::{Fault, Picture},
    },
    platform::fs::Stamp,
    tools::Call,
};

/// Each can take hundreds of megabytes.
const CHILDREN_AT_ONCE: usize = 2;
const MAX_TEXT_BYTES: usize = 32 << 20;
const MAX_KEPT_BYTES: usize = 40 << 20;
const MAX_KEPT_FILES: usize = 256;
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

pub struct Decoder {
    turns: Semaphore,
    /// The least recently used first. A child stops once nobody holds its text.
    kept: Mutex<VecDeque<(Stamp, watch::Receiver<Extracted>)>>,
}

/// A document's text, as far as it has come.
#[derive(Default)]
pub struct Extracted {
    pub text: Vec<u8>,
    pub lines: u64,
    pub has_ended: bool,
    /// Why it has ended early. Goes on from "It can't be read:".
    pub trouble: Option<String>,
}

impl Decoder {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            turns: Semaphore::new(CHILDREN_AT_ONCE),
            kept: Mutex::default(),
        })
    }

    /// Waits until there is `enough` text, or no more, or no time. The child goes on meanwhile.
    /// `file` must stand at its start.
    pub async fn text(
        self: &Arc<Self>,
        call: &Call,
        (file, metadata): (File, Metadata),
        mut enough: impl FnMut(&Extracted) -> bool,
    ) -> watch::Receiver<Extracted> {
        let mut text = self.kept_or_started(file, Stamp::of(&metadata));
        let ready = async {
            let _ = text.wait_for(|text| text.has_ended || enough(text)).await;
        };
        let in_time = tokio::time::timeout_at(call.deadline, ready);
        call.cancel.run_until_cancelled(in_time).await;
        text
    }

    fn kept_or_started(self: &Arc<Self>, file: File, stamp: Stamp) -> watch::Receiver<Extracted> {
        let mut kept = self.kept.lock();
        let known = kept.iter().position(|(known, _)| *known == stamp);
        let text = known.and_then(|at| kept.remove(at)).map_or_else(
            || {
                let (sender, text) = watch::channel(Extracted::default());
                tokio::spawn(Arc::clone(self).extract(file, stamp, sender));
                text
            },
            |(_, text)| text,
        );
        if stamp.has_settled(SystemTime::now()) {
            kept.push_back((stamp, text.clone()));
        }
        text
    }

    async fn extract(self: Arc<Self>, file: File, stamp: Stamp, sender: watch::Sender<Extracted>) {
        let trouble = tokio::select! {
            outcome = self.gather(file, &sender) => outcome.unwrap_or_else(|error| Some(not_run(&error))),
            () = sender.closed() => return,
        };
        // A failure at the very start may be the machine's, and costs little to repeat.
        let is_worth_keeping = trouble.is_none() || !sender.borrow().text.is_empty();
        sender.send_modify(|text| {
            text.text.shrink_to_fit();
            (text.has_ended, text.trouble) = (true, trouble);
        });
        if is_worth_keeping {
            self.make_room();
            let _ = tokio::time::timeout(KEPT_FOR, sender.closed()).await;
        }
        let own = sender.subscribe();
        (self.kept.lock()).retain(|(known, text)| *known != stamp || !text.same_channel(&own));
    }

    fn make_room(&self) {
        let mut kept = self.kept.lock();
        let mut bytes: usize = kept.iter().map(|(_, text)| text.borrow().text.len()).sum();
        while (bytes > MAX_KEPT_BYTES || kept.len() > MAX_KEPT_FILES)
            && let Some((_, oldest)) = kept.pop_front()
        {
            bytes = bytes.saturating_sub(oldest.borrow().text.len());
        }
    }

    async fn gather(
        &self,
        file: File,
        sender: &watch::Sender<Extracted>,
    ) -> io::Result<Option<String>> {
        let _turn = self.turns.acquire().await;
        let mut child = spawn(vec!["document-text".into()], file).await?;
        let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (mut buffer, mut room) = (vec![0; 64 << 10], MAX_TEXT_BYTES);
        while let length @ 1.. = stdout.read(&mut buffer).await? {
            let fitting = &buffer[..length.min(room)];
            sender.send_modify(|text| {
                text.text.extend_from_slice(fitting);
                text.lines += memchr::memchr_iter(b'\n', fitting).count() as u64;
            });
            if length > room {
                return Ok(Some("only the first 32 MiB of its text are kept. Ask the user for the part that you need.".to_owned()));
            }
            room -= length;
        }
        let mut stderr = Vec::new();
        if let Some(pipe) = &mut child.stderr {
            pipe.read_to_end(&mut stderr).await?;
        }
        Ok(documents::reason_in(&String::from_utf8_lossy(&stderr)).map(str::to_owned))
    }

    pub async fn picture(
        &self,
        file: File,
        page: usize,
        converter: Option<&Path>,
    ) -> Result<Picture, Fault> {
        let _turn = self.turns.acquire().await;
        let answer = async {
            let mut arguments = vec!["fit-image".into(), page.to_string().into()];
            let scratch = converter.map(|_| private_scratch()).transpose()?;
            if let Some((program, scratch)) = converter.zip(scratch.as_ref()) {
                arguments.extend(["--program".into(), program.into()]);
                arguments.extend(["--scratch".into(), scratch.path().into()]);
            }
            let (mut child, mut answer) = (spawn(arguments, file).await?, Vec::new());
            if let Some(stdout) = &mut child.stdout {
                stdout.read_to_end(&mut answer).await?;
            }
            io::Result::Ok(answer)
        };
        let answer = answer
            .await
            .map_err(|error| Fault::Unreadable(not_run(&error)))?;
        serde_json::from_slice(&answer).unwrap_or(Err(Fault::DecoderDied))
    }
}

fn private_scratch() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("edgeward-image").tempdir()
}

fn not_run(error: &io::Error) -> String {
    format!("its reader can't be run ({error}). Ask the owner to run `edgeward doctor`.")
}

/// Runs a hidden subcommand with the file as its stdin.
async fn spawn(arguments: Vec<OsString>, file: File) -> io::Result<Child> {
    let mut command = Command::new(own_program()?);
    command
        .args(arguments)
        .envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
    command.spawn_with(Stdin::File(file).into()).await
}
