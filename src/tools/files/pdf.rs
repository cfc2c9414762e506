//! A PDF's text. The parser has overflowed the stack on bad files, so it runs in a limited child.

use std::{
    fs::File,
    io::{self, Read, Write},
    panic::AssertUnwindSafe,
    time::Duration,
};

use anyhow::{Context, ensure};
use pdf_extract::{Document, PlainTextOutput};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::{
    platform::runtime,
    tools::{Call, ToolError},
};

const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_TEXT: u64 = 32 << 20;
const MAX_MEMORY: u64 = 1 << 30;
const MAX_CPU: Duration = Duration::from_secs(40);

pub struct Extracted {
    pub text: Vec<u8>,
    /// Why the text ends early.
    pub trouble: Option<&'static str>,
}

/// Stops once `enough` holds for the number of lines so far and the bytes since `first_line`.
pub async fn text(
    call: &Call,
    file: File,
    first_line: u64,
    enough: impl Fn(u64, u64) -> bool,
) -> Result<Extracted, ToolError> {
    let failed = |why: &dyn std::fmt::Display| {
        ToolError::Failed(format!(
            "The PDF's text can't be read: {why}. Ask the user for a copy as text or images."
        ))
    };
    let _turn = call.state.files.decoders.acquire().await;
    let mut child = super::decoder::spawn("pdf-text", file)
        .await
        .map_err(|error| failed(&format_args!("its reader did not start ({error})")))?;
    let mut output =
        BufReader::new(child.stdout.take().ok_or_else(ToolError::crashed)?).take(MAX_TEXT);

    let mut text = Vec::new();
    let gather = async {
        let (mut lines, mut bytes) = (0, 0);
        while let Ok(length @ 1..) = output.read_until(b'\n', &mut text).await {
            lines += 1;
            if lines >= first_line {
                bytes += length as u64;
            }
            if enough(lines, bytes) {
                return Ok(None);
            }
        }
        if output.limit() == 0 {
            return Ok(Some("Only the first 32 MiB of a PDF's text can be read."));
        }
        let mut stderr = Vec::new();
        if let Some(pipe) = &mut child.stderr {
            let _ = pipe.read_to_end(&mut stderr).await;
        }
        stderr
            .ends_with(FINISHED.as_bytes())
            .then_some(None)
            .ok_or(stderr)
    };
    let trouble = match tokio::time::timeout_at(call.deadline, gather).await {
        Ok(Ok(trouble)) => trouble,
        Ok(Err(stderr)) if text.is_empty() => {
            let said = String::from_utf8_lossy(&stderr);
            let reason = said.lines().find_map(|line| line.strip_prefix(REASON));
            return Err(failed(&reason.unwrap_or(
                "it is damaged, or needs more memory or time than it may have",
            )));
        }
        Ok(Err(_)) => {
            Some("The rest of the PDF can't be read: it is damaged, or needs too much memory.")
        }
        Err(_) if text.is_empty() => return Err(failed(&"the time ran out")),
        Err(_) => Some("The time ran out before the end of the PDF."),
    };
    Ok(Extracted { text, trouble })
}

/// Marks the child's own reason for failing, among whatever the runtime prints.
const REASON: &str = "pdf-text: ";
/// The child's last word. An exit code is less sure: under Wine a stack overflow gives 0.
const FINISHED: &str = "pdf-text finished";

/// The child: reads a PDF from stdin and prints its text, page by page. Says whether it could.
pub fn print_text() -> bool {
    runtime::limit_self(MAX_MEMORY, MAX_CPU);
    // A page that makes the parser panic is reported in its place.
    std::panic::set_hook(Box::new(|_| {}));
    print_pages()
        .inspect(|()| eprint!("{FINISHED}"))
        .inspect_err(|fault| eprintln!("{REASON}{fault}"))
        .is_ok()
}

fn print_pages() -> anyhow::Result<()> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "it is larger than 128 MiB"
    );
    let mut document = Document::load_mem(&bytes).context("it is damaged")?;
    drop(bytes);
    if document.is_encrypted() {
        document.decrypt("").context("it needs a password")?;
    }
    let pages = document.get_pages();
    ensure!(!pages.is_empty(), "it has no pages that can be found");
    let mut out = io::stdout().lock();
    for number in pages.keys() {
        let mut text = String::new();
        let extract = || {
            pdf_extract::output_doc_page(&document, &mut PlainTextOutput::new(&mut text), *number)
        };
        let text = match std::panic::catch_unwind(AssertUnwindSafe(extract)) {
            Ok(Ok(())) if text.trim().is_empty() => "[This page has no text; it may be a scan.]",
            Ok(Ok(())) => text.trim(),
            _ => "[This page can't be read.]",
        };
        writeln!(out, "--- Page {number} of {} ---\n{text}", pages.len())?;
    }
    Ok(())
}
