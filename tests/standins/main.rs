//! Stand-ins for `cloudflared`, `tailscale` and `tunnel-client`, which need accounts and the
//! internet. One binary acts as the program that it is linked as, and is steered through files
//! beside that link. Tests use it through `tests/it/edges/standins.rs`.
#![allow(clippy::disallowed_methods, reason = "the bans are for the product")]

mod cloudflared;
mod flags;
mod proxy;
mod steering;
mod tailscale;
mod tunnel_client;

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    process::exit,
};

use steering::Call;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut args = std::env::args();
    let link = PathBuf::from(args.next().unwrap());
    let folder = link.parent().unwrap();
    let program = link.file_stem().unwrap().to_str().unwrap();
    let args: Vec<String> = args.collect();
    match program {
        "cloudflared" => cloudflared::main(folder, &args).await,
        "tailscale" => tailscale::main(folder, &args),
        "tunnel-client" => tunnel_client::main(folder, &args).await,
        other => fail(2, &format!("there is no stand-in for {other}")),
    }
}

fn fail(code: i32, message: &str) -> ! {
    eprintln!("{message}");
    exit(code)
}

/// Records this run. The lock that it returns, while held, shows a later run that it has a twin.
fn record_call(folder: &Path, program: &str) -> File {
    let open = |suffix| {
        let path = folder.join(format!("{program}.{suffix}"));
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap()
    };
    let running = open("running");
    let call = Call {
        pid: std::process::id(),
        args: std::env::args().skip(1).collect(),
        env: std::env::vars().collect(),
        had_twin: running.try_lock().is_err(),
    };
    let line = serde_json::to_string(&call).unwrap() + "\n";
    open("calls").write_all(line.as_bytes()).unwrap();
    running
}

async fn serve(address: &str, app: axum::Router) -> std::net::SocketAddr {
    let listener = tokio::net::TcpListener::bind(address).await.unwrap();
    let bound = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, app).await });
    bound
}
