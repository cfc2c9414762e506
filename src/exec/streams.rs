//! Starts one process, and carries its input and output: by pipes, or through a terminal.

use std::{io, process::ExitStatus, sync::Arc, time::Duration};

use edgeward_common::process::{Child, Stdin};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::ChildStdin,
    sync::{Mutex, mpsc},
};

use super::process::{Command, explain};
use crate::{
    platform::{process::handles_for, terminal::Terminal},
    tasks::{SCREEN_SIZE, Stream, Task},
    workspace::masking::{MaskedStream, Masker},
};

/// How long the pipes may stay open after the command, held by a process that could not be ended.
const DRAIN_TIME: Duration = Duration::from_millis(500);
const PIECE_BYTES: usize = 64 << 10;

/// What the chat can send to a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Input {
    #[default]
    None,
    Pipe,
    Terminal,
}

pub struct Streams {
    pub input: Option<Source>,
    pub out: Sink,
    pub err: Sink,
    /// Both go to one place, and so must keep their order.
    pub merged: bool,
}

#[derive(Clone)]
pub enum Sink {
    Task(Stream),
    Pipe(mpsc::Sender<Vec<u8>>),
    Nowhere,
}

/// The commands of a line read what is typed in turn.
#[derive(Clone)]
pub struct Source {
    pieces: Arc<Mutex<mpsc::Receiver<Vec<u8>>>>,
    masker: Option<Masker>,
    is_typed: bool,
}

impl Default for Streams {
    fn default() -> Self {
        Self {
            input: None,
            out: Sink::Task(Stream::Out),
            err: Sink::Task(Stream::Err),
            merged: false,
        }
    }
}

impl Sink {
    /// False once its reader has gone.
    pub async fn write(&self, task: &Task, bytes: &[u8]) -> bool {
        match self {
            Self::Task(stream) => task.write(*stream, bytes),
            Self::Pipe(pipe) => return pipe.send(bytes.to_vec()).await.is_ok(),
            Self::Nowhere => {}
        }
        true
    }

    /// Closes `from` when the reader has gone, so that its writer gets SIGPIPE.
    async fn fill(&self, task: &Task, from: Option<impl AsyncRead + Unpin>) {
        let Some(mut from) = from else {
            return;
        };
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        while from.read_buf(&mut piece).await.is_ok_and(|read| read > 0)
            && self.write(task, &piece).await
        {
            piece.clear();
        }
    }
}

impl Source {
    pub fn of(typed: mpsc::Receiver<Vec<u8>>) -> Self {
        Self {
            pieces: Arc::new(Mutex::new(typed)),
            masker: None,
            is_typed: true,
        }
    }

    pub fn pipe(masker: Option<&Masker>) -> (Sink, Self) {
        let (sender, receiver) = mpsc::channel(1);
        let source = Self {
            masker: masker.cloned(),
            is_typed: false,
            ..Self::of(receiver)
        };
        (Sink::Pipe(sender), source)
    }

    async fn feed(&self, mut stdin: ChildStdin) -> io::Result<()> {
        let mut pieces = self.pieces.lock().await;
        let mut masks = self.masker.clone().map(MaskedStream::new);
        while let Some(piece) = pieces.recv().await {
            let masked = masks.as_mut().map(|masks| masks.push(&piece));
            stdin.write_all(&masked.unwrap_or(piece)).await?;
        }
        let held = masks.map(|mut masks| masks.finish());
        stdin.write_all(&held.unwrap_or_default()).await
    }
}

/// Also says which limit ended it, if one did.
pub type Ended = (ExitStatus, Option<String>);

impl Streams {
    pub async fn run(&self, command: &Command, input: Input, task: &Task) -> io::Result<Ended> {
        let typed = self.input.as_ref().filter(|source| source.is_typed);
        match (typed, &self.out) {
            (Some(typed), Sink::Task(_)) if input == Input::Terminal => {
                in_terminal(command.clone(), typed, task).await
            }
            _ => self.with_pipes(command, task).await,
        }
    }

    async fn with_pipes(&self, command: &Command, task: &Task) -> io::Result<Ended> {
        let mut handles = handles_for(command.sandbox.as_ref()).await?;
        handles.stdin = self.input.as_ref().map(|_| Stdin::Piped);
        let merging = self.merged.then(|| Command {
            merges_outputs: true,
            ..command.clone()
        });
        let mut child = (merging.as_ref().unwrap_or(command).spawn_with(handles)).await?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feeding = async {
            if let Some((source, stdin)) = self.input.as_ref().zip(stdin) {
                let _ = source.feed(stdin).await;
            }
        };
        let copying = async {
            tokio::join!(self.out.fill(task, stdout), self.err.fill(task, stderr));
        };
        let is_piped = [&self.out, &self.err]
            .iter()
            .any(|sink| matches!(sink, Sink::Pipe(_)));
        attend(child, task, feeding, copying, is_piped).await
    }
}

async fn in_terminal(mut command: Command, typed: &Source, task: &Task) -> io::Result<Ended> {
    let (terminal, device) = Terminal::open(SCREEN_SIZE)?;
    let mut handles = handles_for(command.sandbox.as_ref()).await?;
    handles.stdin = Some(Stdin::File(device.try_clone()?));
    handles.log = Some(device);
    command.env("TERM", "xterm-256color").has_terminal = true;
    let child = command.spawn_with(handles).await?;
    task.output().open_screen();
    let typing = async {
        let mut pieces = typed.pieces.lock().await;
        while let Some(piece) = pieces.recv().await
            && terminal.write_all(&piece).await.is_ok()
        {}
    };
    let showing = async {
        let mut piece = [0; 4096];
        while let Ok(read @ 1..) = terminal.read(&mut piece).await {
            task.write(Stream::Out, &piece[..read]);
            let answers = task.output().answers();
            terminal.offer(&answers);
            // A few bytes can be much work for the screen.
            tokio::task::yield_now().await;
        }
    };
    let ended = attend(child, task, typing, showing, false).await;
    task.output().close_screen();
    ended
}

/// `is_piped` if another command reads its output, and may take its time.
async fn attend(
    mut child: Child,
    task: &Task,
    feeding: impl Future<Output = ()>,
    copying: impl Future<Output = ()>,
    is_piped: bool,
) -> io::Result<Ended> {
    let (mut feeding, mut copying) = (std::pin::pin!(feeding), std::pin::pin!(copying));
    let (mut fed, mut copied, mut stopping) = (false, false, false);
    let status = loop {
        tokio::select! {
            () = &mut feeding, if !fed => fed = true,
            () = &mut copying, if !copied => copied = true,
            () = task.stopped(), if !stopping => {
                stopping = true;
                child.kill();
            }
            status = child.wait() => break status,
        }
    };
    let over_limit = child.exceeded().map(explain);
    drop(child);
    let patience = async {
        if is_piped {
            task.stopped().await;
        }
        tokio::time::sleep(DRAIN_TIME).await;
    };
    if !copied {
        tokio::select! {
            () = copying => {}
            () = patience => {}
        }
    }
    Ok((status?, over_limit))
}
