//! Real nginx, in one process, with all its files in a scratch folder.

use super::{Process, World, eventually, program};

pub struct Nginx {
    _process: Process,
}

impl Nginx {
    /// `servers` is the inside of the `http` block. Returns once `address` takes connections.
    pub async fn start(world: &World, servers: &str, address: &str) -> Self {
        let dir = tempfile::tempdir_in(&world.dir).unwrap().keep();
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        let config = format!(
            "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {} {servers} }}",
            temp_paths.join(" ")
        );
        let config = world.write(dir.join("nginx.conf"), config);
        let mut process = Process::spawn(
            world
                .program(program("nginx"))
                .args(["-e", "stderr", "-p"])
                .arg(dir)
                .arg("-c")
                .arg(config),
        );
        eventually("nginx to listen", async || {
            assert!(process.is_running(), "nginx exited");
            tokio::net::TcpStream::connect(address).await.ok()
        })
        .await;
        Self { _process: process }
    }
}
