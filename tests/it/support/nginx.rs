//! Real nginx, in one process, with all its files in a scratch folder.

use super::{Authority, Process, World, eventually, free_port, program};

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

/// nginx in front of the gate: it ends TLS, with a bare `proxy_pass`.
pub struct TlsProxy {
    pub origin: String,
    pub ca_file: std::path::PathBuf,
    _nginx: Nginx,
}

impl TlsProxy {
    pub async fn start(world: &World) -> Self {
        let (authority, port) = (Authority::new(&world.dir), free_port());
        let (certificate, key) = authority.certify("localhost");
        let server = format!(
            "server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {certificate:?}; ssl_certificate_key {key:?};
               location / {{ proxy_pass {}; }} }}",
            world.gate()
        );
        Self {
            _nginx: Nginx::start(world, &server, &format!("127.0.0.1:{port}")).await,
            origin: format!("https://localhost:{port}"),
            ca_file: authority.file,
        }
    }
}
