//! A tunnel's running program, as a stream of lines that ends in an exit.

use std::{io, time::Duration};

use edgeward_common::{
    process::{self, Command, Lines},
    text::redact,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream, Fuse},
};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::AsyncRead;

const MAX_LINE_BYTES: usize = 16 * 1024;
/// A pipe stays open if a descendant has escaped, so its end is not waited for longer than this.
const LAST_LINE_WAIT: Duration = Duration::from_millis(200);

pub(crate) struct Invocation {
    pub command: Command,
    /// Cut out of every line before anything else sees it.
    pub secrets: Vec<SecretString>,
}

pub(super) enum Output {
    Line(String),
    /// Comes after the last line, and says how the child ended.
    Exit(String),
}

pub(super) struct Child {
    pub process: process::Child,
    lines: Fuse<BoxStream<'static, String>>,
    secrets: Vec<SecretString>,
    ended: Option<String>,
}

impl Child {
    pub async fn spawn(invocation: Invocation) -> io::Result<Self> {
        let mut process = invocation.command.spawn().await?;
        let both = stream::select(lines(process.stdout.take()), lines(process.stderr.take()));
        Ok(Self {
            process,
            lines: both.boxed().fuse(),
            secrets: invocation.secrets,
            ended: None,
        })
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Output {
        loop {
            if let Some(how) = &self.ended {
                return match tokio::time::timeout(LAST_LINE_WAIT, self.lines.next()).await {
                    Ok(Some(line)) => self.redacted(line),
                    _ => Output::Exit(how.clone()),
                };
            }
            tokio::select! {
                Some(line) = self.lines.next() => return self.redacted(line),
                status = self.process.wait() => {
                    self.ended = Some(status.map_or_else(|error| error.to_string(), |status| status.to_string()));
                }
            }
        }
    }

    fn redacted(&self, line: String) -> Output {
        let secrets = self.secrets.iter().map(ExposeSecret::expose_secret);
        Output::Line(redact(&line, secrets))
    }
}

fn lines(pipe: Option<impl AsyncRead + Unpin + Send + 'static>) -> BoxStream<'static, String> {
    let reader = pipe.map(|pipe| Lines::new(pipe, MAX_LINE_BYTES));
    stream::unfold(reader, |mut reader| async {
        Some((reader.as_mut()?.next().await?, reader))
    })
    .boxed()
}
