//! A provider as it was typed here, made to mean the same to an instance that runs elsewhere.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::{
    config::expand_home,
    owner::{providers::AddProvider, usage},
    providers::Secrets,
};

#[derive(clap::Args)]
pub struct SecretArgs {
    /// A variable for the command. NAME alone takes this shell's value, and keeps it out of the history
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// A header for the URL
    #[arg(long, value_name = "'NAME: VALUE'")]
    header: Vec<String>,
    /// A file that holds a bearer token for the URL; - reads stdin
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl SecretArgs {
    pub fn read(self) -> anyhow::Result<Secrets> {
        let mut secrets = Secrets::default();
        for typed in self.env {
            let (name, value) = match typed.split_once('=') {
                Some((name, value)) => (name, value.to_owned()),
                None => {
                    // What was typed may be the secret itself, so it is not repeated.
                    let unset = "an --env names a variable that is not set here; export it, or write --env NAME=VALUE";
                    (&*typed, std::env::var(&typed).map_err(|_| usage(unset))?)
                }
            };
            secrets.env.insert(name.trim().to_owned(), value);
        }
        for typed in self.header {
            let (name, value) = typed
                .split_once(':')
                .ok_or_else(|| usage("write a header as --header 'Name: value'"))?;
            secrets
                .headers
                .insert(name.trim().to_owned(), value.trim().to_owned());
        }
        if let Some(file) = self.token_file {
            let text = read_text(&file)?;
            let token = text.trim().trim_start_matches("Bearer ");
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(usage(format!(
                    "{} must hold the token and nothing else",
                    file.display()
                )));
            }
            secrets
                .headers
                .insert("Authorization".to_owned(), format!("Bearer {token}"));
        }
        Ok(secrets)
    }
}

/// A file, or stdin for `-`.
pub fn read_text(file: &Path) -> anyhow::Result<String> {
    use std::io::Read;
    const MAX_BYTES: u64 = 16 << 20;
    let mut bytes = Vec::new();
    let read = match file.to_str() {
        Some("-") => std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes),
        _ => std::fs::File::open(file)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)),
    };
    let length = read.with_context(|| format!("can't read {}", file.display()))?;
    anyhow::ensure!(
        length as u64 <= MAX_BYTES,
        "{} is over 16 MiB; is it the right file?",
        file.display()
    );
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => anyhow::bail!(
            "{} is not UTF-8; save it again in that encoding",
            file.display()
        ),
    }
}

/// Finds the program on this shell's `PATH`, and writes out the paths that are relative to `here`.
pub fn anchor(provider: &mut AddProvider, here: &Path, home: &Path) {
    let absolute = |base: &Path, path: &Path| {
        base.join(expand_home(path, home))
            .components()
            .collect::<PathBuf>()
    };
    provider.cwd = provider.cwd.as_deref().map(|cwd| absolute(here, cwd));
    let Some((program, args)) = provider.command.split_first_mut() else {
        return;
    };
    let search = provider
        .secrets
        .env
        .get("PATH")
        .map(Into::into)
        .or_else(|| std::env::var_os("PATH"));
    let base = provider.cwd.as_deref().unwrap_or(here);
    if let Ok(found) = which::which_in(expand_home(Path::new(program), home), search, base) {
        *program = absolute(base, &found).display().to_string();
    }
    if provider.cwd.is_some() {
        return;
    }
    for arg in args {
        // A bare word such as `run` is no path, even if a folder here has that name.
        let path = Path::new(arg);
        if path.is_relative() && arg.contains(['.', '/', '\\']) && here.join(path).exists() {
            *arg = absolute(here, path).display().to_string();
        }
    }
}
