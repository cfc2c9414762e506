//! The fault lab: two resolvers, relays on public addresses, and a real proxy ending TLS.
//!
//! ```text
//! probe → resolvers (.53, .54) → relay (ADDRESS:443) → proxy (loopback) → gate, or a tunnel's stand-in
//! ```

use std::{
    any::Any,
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use rcgen::{CertificateParams, KeyPair};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::resolver::Resolver;
use crate::support::{
    Authority, Mcp, Nginx, Process, World, eventually, free_port, http_builder, program,
};

pub const NAME: &str = "mcp.example.com";
pub const URL: &str = "https://mcp.example.com/mcp";
pub const ADDRESS: &str = "203.0.113.1";
pub const SECOND_ADDRESS: &str = "203.0.113.2";
pub const IPV6_ADDRESS: &str = "2001:db8::1";
pub const RESOLVERS: [&str; 2] = ["203.0.113.53", "203.0.113.54"];

/// What a relay does with one connection.
#[derive(Clone, Copy)]
pub enum Fate {
    Pass,
    /// Each piece of data waits for up to this long.
    Delay(Duration),
    /// Closes after the client's first message, as Tailscale's relays do for a node that they don't know.
    Drop,
    Hang,
    /// After this long, ends the handshake as Go does when it has no certificate.
    Alert(Duration),
}

#[derive(Clone, Copy)]
pub enum Proxy {
    Nginx,
    Caddy,
    Haproxy,
}

type Rule = Arc<Mutex<Box<dyn FnMut() -> Fate + Send>>>;

pub struct Lab {
    pub world: World,
    pub authority: Authority,
    pub resolvers: [Resolver; 2],
    /// The public name.
    pub name: String,
    /// What the proxy serves, from its next start.
    pub certificate: (PathBuf, PathBuf),
    /// Where the proxy forwards to, from its next start.
    pub upstream: String,
    pub http2: bool,
    rule: Rule,
    proxy_address: Arc<Mutex<SocketAddr>>,
    /// Runs until it is replaced.
    proxy: Option<Box<dyn Any>>,
}

impl Lab {
    /// The name resolves and its relay listens. Nothing is behind it until [`Lab::proxy`].
    pub async fn new(name: &str) -> Self {
        let mut world = World::new();
        run("ip", "address add 203.0.113.254/24 dev lo");
        let authority = Authority::new(&world.dir);
        world
            .set("PROBE_RESOLVERS", RESOLVERS.join(","))
            .set("PROBE_CA_FILE", &authority.file);
        let lab = Self {
            resolvers: [
                Resolver::plain(RESOLVERS[0]).await,
                Resolver::plain(RESOLVERS[1]).await,
            ],
            name: name.to_owned(),
            certificate: authority.certify(name),
            upstream: world.gate(),
            http2: false,
            rule: Arc::new(Mutex::new(Box::new(|| Fate::Pass))),
            proxy_address: Arc::new(Mutex::new(([127, 0, 0, 1], free_port()).into())),
            proxy: None,
            world,
            authority,
        };
        lab.publish(&[ADDRESS]).await;
        lab.relay(ADDRESS, 443).await;
        lab
    }

    /// edgeward behind the owner's own nginx, which has these lines in its `server` block.
    pub async fn own_edge(directives: &str) -> (Self, Process) {
        let mut lab = Self::new(NAME).await;
        lab.proxy(directives).await;
        let instance = lab.start(&["--origin", NAME]).await;
        (lab, instance)
    }

    pub async fn start(&self, flags: &[&str]) -> Process {
        let instance = self.world.start(flags).await;
        self.world
            .status_when("the edge to settle", |status| {
                status["edge"]["phase"] != "starting"
            })
            .await;
        instance
    }

    pub async fn publish(&self, addresses: &[&str]) {
        for resolver in &self.resolvers {
            resolver.set(&self.name, addresses).await;
        }
    }

    /// Replaces the proxy with nginx.
    pub async fn proxy(&mut self, directives: &str) {
        self.run_proxy(Proxy::Nginx, directives).await;
    }

    /// Replaces the proxy with one that forwards everything, but for `lines`. `UPSTREAM` in them
    /// stands for where it forwards to.
    pub async fn run_proxy(&mut self, proxy: Proxy, lines: &str) {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let lines = lines.replace("UPSTREAM", &self.upstream);
        let running: Box<dyn Any> = match proxy {
            Proxy::Nginx => Box::new(self.nginx(address, &lines).await),
            Proxy::Caddy => Box::new(self.caddy(address, &lines).await),
            Proxy::Haproxy => Box::new(self.haproxy(address, &lines).await),
        };
        *self.proxy_address.lock() = address;
        self.proxy = Some(running);
    }

    async fn nginx(&self, address: SocketAddr, lines: &str) -> Nginx {
        let (certificate, key) = (self.certificate.0.display(), self.certificate.1.display());
        let (protocol, upstream) = (if self.http2 { "http2" } else { "" }, &self.upstream);
        let server = format!(
            "log_format nosy '$uri|$http_user_agent|$http_edgeward_echo'; client_max_body_size 16m; \
             limit_req_zone $binary_remote_addr zone=slow:64k rate=1r/m; \
             limit_req_zone $binary_remote_addr zone=usual:64k rate=10r/s; \
             server {{ listen {address} ssl {protocol}; ssl_certificate {certificate}; ssl_certificate_key {key}; \
             {lines} location / {{ proxy_pass {upstream}; }} }}"
        );
        Nginx::start(&self.world, &server, &address.to_string()).await
    }

    async fn caddy(&self, address: SocketAddr, lines: &str) -> Process {
        let ((certificate, key), port) = (&self.certificate, address.port());
        let config = format!(
            "{{\nadmin off\nauto_https off\n}}\nhttps://:{port} {{\nbind 127.0.0.1\n\
             tls {certificate:?} {key:?}\n{lines}\nreverse_proxy {}\n}}\n",
            self.upstream
        );
        let args = ["run", "--adapter", "caddyfile", "--config"];
        self.listening("caddy", &args, &config, address).await
    }

    /// With the timeouts of Debian's haproxy.cfg.
    async fn haproxy(&self, address: SocketAddr, lines: &str) -> Process {
        let both =
            [&self.certificate.0, &self.certificate.1].map(|file| std::fs::read(file).unwrap());
        let pem = self
            .world
            .write(self.world.dir.join("haproxy.pem"), both.concat());
        let config = format!(
            "global\nmaxconn 200\nnbthread 1\n\
             defaults\nmode http\ntimeout connect 5s\ntimeout client 50s\ntimeout server 50s\n\
             backend empty\n\
             listen gate\nbind {address} ssl crt {pem:?} alpn h2,http/1.1\n{lines}\nserver gate {}\n",
            self.upstream.trim_start_matches("http://")
        );
        self.listening("haproxy", &["-db", "-f"], &config, address)
            .await
    }

    async fn listening(&self, name: &str, args: &[&str], config: &str, at: SocketAddr) -> Process {
        let file = self
            .world
            .write(self.world.dir.join(format!("{name}.conf")), config);
        let mut process = Process::spawn(self.world.program(program(name)).args(args).arg(file));
        eventually("the proxy to listen", async || {
            assert!(process.is_running(), "{name} exited");
            TcpStream::connect(at).await.ok()
        })
        .await;
        process
    }

    /// Serves a certificate for the name that is valid between these days, counted from now.
    pub async fn certify_days(&mut self, from: i32, to: i32) {
        let mut params = CertificateParams::new([self.name.clone()]).unwrap();
        let day = |offset: i32| {
            let seconds = jiff::Timestamp::now().as_second() + i64::from(offset) * 86_400;
            SystemTime::UNIX_EPOCH + Duration::from_secs(seconds as u64)
        };
        (params.not_before, params.not_after) = (day(from).into(), day(to).into());
        let key = KeyPair::generate().unwrap();
        std::fs::write(
            &self.certificate.0,
            params
                .signed_by(&key, &self.authority.issuer)
                .unwrap()
                .pem(),
        )
        .unwrap();
        std::fs::write(&self.certificate.1, key.serialize_pem()).unwrap();
        self.proxy("").await;
    }

    /// Decides the fate of every connection from now on.
    pub fn fate(&self, rule: impl FnMut() -> Fate + Send + 'static) {
        *self.rule.lock() = Box::new(rule);
    }

    /// Leads one more public address and port to the proxy.
    pub async fn relay(&self, ip: &str, port: u16) {
        let listener = TcpListener::bind((ip, port)).await.unwrap();
        let (rule, proxy) = (self.rule.clone(), self.proxy_address.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, *proxy.lock(), rule.lock()()));
            }
        });
    }

    pub fn add_ipv6(&self) {
        run(
            "ip",
            &format!("address add {IPV6_ADDRESS}/128 dev lo nodad"),
        );
    }

    /// Comes in through the proxy, whatever the relays do, as from another network.
    pub fn outside_http(&self) -> reqwest::Client {
        let root =
            reqwest::Certificate::from_pem(&std::fs::read(&self.authority.file).unwrap()).unwrap();
        let http = http_builder()
            .tls_certs_only([root])
            .resolve(&self.name, *self.proxy_address.lock());
        http.build().unwrap()
    }

    pub async fn outside_client(&self) -> Mcp {
        Mcp {
            http: self.outside_http(),
            url: format!("https://{}/mcp", self.name),
            ..self.world.client("phone", "operate").await
        }
    }

    pub async fn state_becomes(&self, state: &str) -> Value {
        self.world
            .status_when(state, |status| status["state"] == state)
            .await
    }

    /// `doctor` has this as its first finding and no other error, and its exit code fits its state.
    pub async fn doctor_finds(&self, code: &str) -> Value {
        let output = self.world.run(&["doctor", "--json"]).await;
        let report = output.json();
        assert_root_cause(&report, code);
        let is_healthy = report["state"] == "ready" || report["state"] == "verified";
        assert_eq!(output.code, Some(i32::from(!is_healthy)), "{report:#}");
        report
    }

    /// The same for `probe`.
    pub async fn probe_finds(&self, url: &str, code: &str) -> Value {
        let output = self.world.run(&["probe", url, "--json"]).await;
        let report = output.json();
        assert_root_cause(&report, code);
        let (verdict, exit) = match code {
            "probe_offline" => ("inconclusive", 3),
            _ if report["findings"][0]["severity"] == "error" => ("unreachable", 1),
            _ => ("reachable", 0),
        };
        assert_eq!(
            (&report["schema"], &report["verdict"], output.code),
            (&1.into(), &verdict.into(), Some(exit))
        );
        report
    }

    /// Both commands name it, and the state follows. Returns the finding's message.
    pub async fn both_find(&self, code: &str) -> String {
        let probe = self.probe_finds(URL, code).await;
        let state = if probe["verdict"] == "reachable" {
            "ready"
        } else {
            "needs_attention"
        };
        assert_eq!(self.doctor_finds(code).await["state"], state);
        probe["findings"][0]["message"].as_str().unwrap().to_owned()
    }

    /// The JSON of a command that must succeed with no finding.
    pub async fn finds_nothing(&self, args: &[&str]) -> Value {
        let output = self.world.run(&[args, &["--json"]].concat()).await;
        let report = output.json();
        assert_eq!(
            (codes(&report), output.code),
            (vec![], Some(0)),
            "{report:#}"
        );
        report
    }

    /// What the panel is given.
    pub async fn health(&self) -> Value {
        self.health_of(serde_json::json!({})).await
    }

    pub async fn health_of(&self, parameters: Value) -> Value {
        let card = std::fs::read(self.world.state_dir().join("instance.json")).unwrap();
        let card: Value = serde_json::from_slice(&card).unwrap();
        let request = crate::support::http().post(format!("{}/api/health", self.world.panel()));
        let request = request
            .bearer_auth(card["key"].as_str().unwrap())
            .json(&parameters);
        request.send().await.unwrap().json().await.unwrap()
    }
}

pub fn codes(report: &Value) -> Vec<&str> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["code"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn assert_root_cause(report: &Value, code: &str) {
    assert_eq!(codes(report).first(), Some(&code), "{report:#}");
    let findings = report["findings"].as_array().unwrap();
    assert!(
        findings[1..]
            .iter()
            .all(|finding| finding["severity"] != "error"),
        "an echo: {report:#}"
    );
    assert_ne!(findings[0]["remedy"], "");
}

fn run(name: &str, args: &str) {
    let status = std::process::Command::new(program(name))
        .args(args.split(' '))
        .status();
    assert!(status.unwrap().success(), "{name} {args}");
}

async fn carry(mut client: TcpStream, proxy: SocketAddr, fate: Fate) -> std::io::Result<()> {
    let delay = match fate {
        Fate::Pass => Duration::ZERO,
        Fate::Delay(delay) => delay,
        Fate::Drop => return client.read(&mut [0; 4096]).await.map(drop),
        Fate::Hang => return client.read_to_end(&mut Vec::new()).await.map(drop),
        Fate::Alert(after) => {
            const INTERNAL_ERROR: [u8; 7] = [21, 3, 3, 0, 2, 2, 80];
            tokio::time::sleep(after).await;
            client.write_all(&INTERNAL_ERROR).await?;
            return client.read_to_end(&mut Vec::new()).await.map(drop);
        }
    };
    let mut server = TcpStream::connect(proxy).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::try_join!(
        pump(from_client, to_server, delay),
        pump(from_server, to_client, delay)
    )
    .map(drop)
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    delay: Duration,
) -> std::io::Result<()> {
    let (mut buffer, mut jitter) = (vec![0; 64 << 10], fastrand::Rng::with_seed(4));
    loop {
        let size = from.read(&mut buffer).await?;
        if size == 0 {
            return to.shutdown().await;
        }
        if !delay.is_zero() {
            tokio::time::sleep(delay.mul_f32(jitter.f32())).await;
        }
        to.write_all(&buffer[..size]).await?;
    }
}
