//! Expands `~` and wildcards as a shell would, without showing what the policy keeps from view.

mod wildcard;

use std::path::Path;

use wildcard::Wildcard;

use super::{Context, ExecError, walk::left_out};
use crate::{access::permit::Profile, config::commands::split::Word};

const MAX_MATCHES: usize = 10_000;

impl Context {
    /// The arguments, and a note if some match was left out.
    pub(super) fn expand(
        &self,
        words: Vec<Word>,
        profile: Profile,
    ) -> Result<(Vec<String>, Option<String>), ExecError> {
        let visible = |path: &str| {
            profile == Profile::Autonomous
                || !self.operand(path).is_err_and(|error| error.is_refusal())
        };
        let home = self.home().to_string_lossy();
        let (mut argv, mut refused) = (Vec::new(), Vec::new());
        for Word {
            mut text,
            glob,
            from_home,
            ..
        } in words
        {
            let (start, skipped) = if from_home { (&*home, 1) } else { ("", 0) };
            text.replace_range(..skipped, start);
            let matches = match glob.filter(|_| !argv.is_empty() && !text.starts_with('-')) {
                Some(glob) => self.matches(start, &glob[skipped..], &visible, &mut refused)?,
                None => Vec::new(),
            };
            if matches.is_empty() {
                argv.push(text);
            }
            // A file's name must not turn into a flag.
            argv.extend(matches.into_iter().map(|path| {
                if path.starts_with('-') {
                    format!("./{path}")
                } else {
                    path
                }
            }));
            check_count(argv.len())?;
        }
        Ok((argv, left_out(&refused)))
    }

    fn matches(
        &self,
        start: &str,
        glob: &str,
        visible: &impl Fn(&str) -> bool,
        refused: &mut Vec<String>,
    ) -> Result<Vec<String>, ExecError> {
        let mut found = vec![start.to_owned()];
        for part in glob.split_inclusive(std::path::is_separator) {
            let pattern = part.trim_end_matches(std::path::is_separator);
            let separator = &part[pattern.len()..];
            if !pattern.contains(['*', '?', '[']) {
                found.iter_mut().for_each(|path| path.push_str(part));
                continue;
            }
            let Some(wildcard) = Wildcard::new(pattern) else {
                return Ok(Vec::new());
            };
            let mut deeper = Vec::new();
            for folder in found.iter().filter(|folder| visible(folder)) {
                self.check_cancelled()?;
                let names = self
                    .cwd
                    .join(folder)
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten();
                let names = names.filter_map(|entry| entry.file_name().into_string().ok());
                deeper.extend(
                    names
                        .filter(|name| wildcard.fits(name))
                        .map(|name| format!("{folder}{name}{separator}"))
                        .take(MAX_MATCHES + 1),
                );
                check_count(deeper.len())?;
            }
            if deeper.is_empty() {
                return Ok(deeper);
            }
            found = deeper;
        }
        found.retain(|path| self.cwd.join(path).symlink_metadata().is_ok());
        found.sort();
        // Below a folder that is out of view, not even a name is told.
        let in_view = |path: &String| {
            Path::new(path)
                .parent()
                .and_then(Path::to_str)
                .is_some_and(visible)
        };
        refused.extend(found.extract_if(.., |path| !visible(path)).filter(in_view));
        Ok(found)
    }
}

fn check_count(count: usize) -> Result<(), ExecError> {
    if count > MAX_MATCHES {
        let why = "The command would have more than 10,000 arguments.";
        return Err(ExecError::Refused(format!(
            "{why} Narrow its wildcards, or name a folder."
        )));
    }
    Ok(())
}
