//! Git's transports inside the sandbox. Each is a symlink to this binary, and has no more rights
//! than the command that runs it.
#![allow(
    clippy::disallowed_methods,
    reason = "a shim's children end with the command that it is part of"
)]

use std::{
    ffi::{OsStr, OsString},
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, Shutdown, TcpStream},
    path::{Path, PathBuf},
    process::{ExitCode, Stdio},
    sync::Arc,
};

use anyhow::{Context, anyhow, bail};
use edgeward_common::process::unguarded;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::wire::{RESPONSE_END, data_length};
use crate::{
    config::network::RemoteUrl,
    exec::{network::Gateway, process::Command, programs::real},
    platform::fs,
};

/// In the command's temp folder. It stands in for git's own folder of programs,
const FOLDER: &str = ".git-core";
/// to which this symlink in it leads.
const REAL: &str = "real";
const SSH: &str = "edgeward-ssh";
const WEB: [&str; 2] = ["git-remote-http", "git-remote-https"];
const LOCAL: [&str; 2] = ["git-upload-pack", "git-receive-pack"];
/// Holds `PORT:PASSWORD`.
const GATEWAY: &str = "EDGEWARD_GATEWAY";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Service {
    Fetch,
    Push,
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub password: String,
    /// None asks only whether the URL is that of the client's own server, which gives `Direct`.
    pub service: Option<Service>,
    pub url: RemoteUrl,
    #[serde(with = "edgeward_common::os_text")]
    pub cwd: PathBuf,
    /// False once that has been tried.
    pub may_go_direct: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// Git's protocol follows.
    Served,
    /// Use git's own transport, inside the sandbox.
    Direct,
    Refused(String),
}

/// Git's folder of programs, and those in it that are not git itself under another name.
struct Programs {
    git: PathBuf,
    folder: PathBuf,
    names: Vec<OsString>,
}

impl Programs {
    fn of(git: PathBuf) -> Option<Arc<Self>> {
        static KNOWN: Mutex<Option<Arc<Programs>>> = Mutex::new(None);
        let mut known = KNOWN.lock();
        if known.as_ref().is_none_or(|known| known.git != git) {
            let printed = unguarded(&git).arg("--exec-path").output().ok()?.stdout;
            let folder = real(fs::name_from_bytes(printed.trim_ascii_end()))?;
            let size = |name: &OsStr| Some(folder.join(name).metadata().ok()?.len());
            let size_of_git = size("git".as_ref());
            let entries = folder.read_dir().ok()?.flatten();
            let names = (entries.map(|entry| entry.file_name()))
                .filter(|name| name == "git" || size(name) != size_of_git)
                .collect();
            *known = Some(Arc::new(Self { git, folder, names }));
        }
        known.clone()
    }
}

/// Does nothing where there is no git. Blocks.
pub fn install(gateway: &Gateway, command: &mut Command, port: u16) -> io::Result<()> {
    let git = gateway.context.program("git").ok().and_then(real);
    let (Some(programs), Some(own), Some(temp)) = (
        git.and_then(Programs::of),
        real(&gateway.network().0.own_exe),
        &command.temp,
    ) else {
        return Ok(());
    };
    let folder = temp.join(FOLDER);
    let temp = fs::open_dir(temp)?;
    temp.create_dir(FOLDER)?;
    let links = fs::open_dir_in(&temp, FOLDER.as_ref())?;
    let shims = [&WEB[..], &LOCAL, &[SSH]].concat();
    for name in &shims {
        fs::link_in(&links, name.as_ref(), &own, false)?;
    }
    for name in &programs.names {
        if !shims.iter().any(|shim| name == shim) {
            fs::link_in(&links, name, &programs.folder.join(name), false)?;
        }
    }
    fs::link_in(&links, REAL.as_ref(), &programs.folder, true)?;
    let plan = command.sandbox.get_or_insert_default();
    plan.read.extend([own, programs.folder.clone()]);
    // Git puts that folder first on PATH.
    (command.env("GIT_EXEC_PATH", folder))
        .env("GIT_SSH_COMMAND", SSH)
        .env("GIT_SSH_VARIANT", "ssh")
        .env(GATEWAY, format!("{port}:{}", gateway.password.expose()));
    Ok(())
}

/// Does a shim's job, if this process was started as one.
pub fn run() -> Option<ExitCode> {
    let mut args = std::env::args_os();
    let program = PathBuf::from(args.next()?);
    let name = program.file_name()?.to_str()?;
    let words = || Vec::from_iter(args.map(|arg| arg.to_string_lossy().into_owned()));
    let done = match name {
        SSH => as_ssh(&words()),
        _ if WEB.contains(&name) => as_web_helper(name, &words()),
        _ if LOCAL.contains(&name) => as_local_server(name, &words()),
        _ => return None,
    };
    Some(done.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "edgeward: {error:#}");
        ExitCode::from(128)
    }))
}

fn service(program: &str) -> anyhow::Result<Service> {
    match program {
        "git-upload-pack" => Ok(Service::Fetch),
        "git-receive-pack" => Ok(Service::Push),
        _ => bail!("A remote can only be fetched from and pushed to; `{program}` can't run there."),
    }
}

fn real_program(name: &str) -> std::process::Command {
    let folder = std::env::var_os("GIT_EXEC_PATH").unwrap_or_default();
    std::process::Command::new(Path::new(&folder).join(REAL).join(name))
}

/// Git runs `ssh [OPTIONS] LOGIN "git-upload-pack 'PATH'"`.
fn as_ssh(args: &[String]) -> anyhow::Result<ExitCode> {
    let [options @ .., login, line] = args else {
        bail!("Only git can use this ssh.");
    };
    let port = options.iter().skip_while(|word| *word != "-p").nth(1);
    let port = port.map(|port| port.parse()).transpose()?;
    let words = shlex::split(line).unwrap_or_default();
    let service = service(words.first().map_or("", String::as_str))?;
    let path = words.get(1).filter(|_| words.len() == 2);
    let url = RemoteUrl::ssh(login, port, path.map_or("", String::as_str));
    let served = call(service, url.map_err(|why| anyhow!(why))?, false)?;
    relay(served.context("ssh can't be used here")?)
}

/// Git runs `git-upload-pack PATH` for a remote that is a folder.
fn as_local_server(name: &str, args: &[String]) -> anyhow::Result<ExitCode> {
    if let [path] = args
        && !path.starts_with('-')
        && std::env::var_os(GATEWAY).is_some()
    {
        let path = match path.starts_with("~/") {
            true => path.into(),
            false => std::path::absolute(path)?,
        };
        if let Ok(url) = RemoteUrl::folder(&path.to_string_lossy())
            && let Some(served) = call(service(name)?, url, true)?
        {
            return relay(served);
        }
    }
    let subcommand = name.trim_start_matches("git-");
    hand_over(real_program("git").arg(subcommand).args(args))
}

fn hand_over(program: &mut std::process::Command) -> anyhow::Result<ExitCode> {
    let code = program.status()?.code();
    Ok(code.map_or(ExitCode::FAILURE, |code| (code as u8).into()))
}

/// As gitremote-helpers(7) has it. Git runs `git-remote-https REMOTE URL`.
fn as_web_helper(name: &str, args: &[String]) -> anyhow::Result<ExitCode> {
    let url = args.last().context("no URL was given")?;
    let url: RemoteUrl = url.parse().map_err(|why: &str| anyhow!(why))?;
    if call(None, url.clone(), true)?.is_none() {
        return hand_over(real_program(name).args(args));
    }
    let service = loop {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        match line.trim_end().split_once(' ') {
            Some(("connect", program)) => break service(program)?,
            None if line == "capabilities\n" => say(b"connect\n\n")?,
            _ => return Ok(ExitCode::SUCCESS),
        }
    };
    let mut served = call(service, url.clone(), true)?;
    if served.is_none() {
        if fetch_as_anyone(name, args)? {
            return Ok(ExitCode::SUCCESS);
        }
        served = call(service, url, false)?;
    }
    say(b"\n")?;
    relay(served.context("that remote can't be used here")?)
}

/// Through git's own helper, and so through the proxy. False if that did not get in.
fn fetch_as_anyone(name: &str, args: &[String]) -> anyhow::Result<bool> {
    let mut helper = (real_program(name).args(args))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let (Some(mut input), Some(output), Some(mut errors)) = (
        helper.stdin.take(),
        helper.stdout.take(),
        helper.stderr.take(),
    ) else {
        bail!("git's helper has no pipes");
    };
    let (mut output, mut reply) = (BufReader::new(output), String::new());
    let _ = input.write_all(b"stateless-connect git-upload-pack\n");
    output.read_line(&mut reply)?;
    if reply != "\n" {
        drop(input);
        helper.wait()?;
        return Ok(false);
    }
    say(b"\n")?;
    std::thread::spawn(move || pump(io::stdin(), input));
    let complaining = std::thread::spawn(move || io::copy(&mut errors, &mut io::stderr()));
    // Git believes that it has a connection, on which responses have no such end.
    let mut packet = vec![0; 4];
    while output.read_exact(&mut packet[..4]).is_ok() {
        packet.resize(4 + data_length(&packet[..4])?, 0);
        output.read_exact(&mut packet[4..])?;
        if packet != RESPONSE_END {
            say(&packet)?;
        }
    }
    helper.wait()?;
    let _ = complaining.join();
    Ok(true)
}

/// None if git's own transport is to be used.
fn call(
    service: impl Into<Option<Service>>,
    url: RemoteUrl,
    may_go_direct: bool,
) -> anyhow::Result<Option<BufReader<TcpStream>>> {
    let gateway = std::env::var(GATEWAY).unwrap_or_default();
    let (port, password) = (gateway.split_once(':'))
        .with_context(|| format!("Git needs ${GATEWAY} to reach a remote."))?;
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse::<u16>()?))?;
    stream.set_nodelay(true)?;
    let hello = Hello {
        password: password.to_owned(),
        service: service.into(),
        url,
        cwd: std::env::current_dir()?,
        may_go_direct,
    };
    stream.write_all((serde_json::to_string(&hello)? + "\n").as_bytes())?;
    let (mut stream, mut line) = (BufReader::new(stream), String::new());
    stream.read_line(&mut line)?;
    match serde_json::from_str(&line).context("edgeward gave no answer")? {
        Answer::Served => Ok(Some(stream)),
        Answer::Direct => Ok(None),
        Answer::Refused(why) => bail!(why),
    }
}

fn relay(served: BufReader<TcpStream>) -> anyhow::Result<ExitCode> {
    let sending = served.get_ref().try_clone()?;
    std::thread::spawn(move || {
        let _ = pump(io::stdin(), &sending);
        sending.shutdown(Shutdown::Write)
    });
    pump(served, io::stdout())?;
    Ok(ExitCode::SUCCESS)
}

/// Unlike `io::copy`, it holds nothing back.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length])?,
        }
        to.flush()?;
    }
}

fn say(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)?;
    io::stdout().flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_shim_hello() {
        let seed = r#"{"password":"a","service":"Push","url":"ssh://me@example.com:22/a%20b","cwd":"/a","may_go_direct":true}"#;
        edgeward_fuzz::bytes([seed], |bytes| {
            if let Ok(hello) = serde_json::from_slice::<Hello>(bytes) {
                let again = serde_json::from_slice::<Hello>(&serde_json::to_vec(&hello).unwrap());
                assert_eq!(again.unwrap().url, hello.url);
                assert!(!hello.url.as_str().starts_with('-'));
            }
        });
    }
}
