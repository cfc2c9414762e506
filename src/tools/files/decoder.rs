//! An untrusted file is parsed by a child of this same binary, which limits itself.

use std::{fs::File, io};

use edgeward_common::process::{Child, Command, Stdin, own_program};

/// Runs the hidden `subcommand` with the file as its stdin.
pub async fn spawn(subcommand: &str, file: File) -> io::Result<Child> {
    let mut command = Command::new(own_program()?);
    command
        .arg(subcommand)
        .envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
    command.spawn_with(Stdin::File(file).into()).await
}
