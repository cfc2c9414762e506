//! Providers, the bridge, the task board and screening.

mod adding;
mod board;
mod bridge;
mod call;
mod calls;
#[cfg(target_os = "linux")]
mod keychain;
#[cfg(unix)]
mod login;
#[cfg(unix)]
mod odd;
mod pinning;
#[cfg(unix)]
mod preset;
#[cfg(unix)]
mod real;
mod supervision;
mod tasks;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Mcp, Output, Process, World, eventually, free_port, program};

fn node() -> String {
    program("node").display().to_string()
}

fn in_tests(path: &str) -> String {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    tests.join(path).display().to_string()
}

/// The script of one of the official servers.
fn official(server: &str) -> String {
    in_tests(&format!(
        "clients/node_modules/@modelcontextprotocol/server-{server}/dist/index.js"
    ))
}

async fn add(world: &World, name: &str, flags: &[&str], command: &[&str]) -> Output {
    world
        .run(&[&["providers", "add", name], flags, &["--"], command].concat())
        .await
}

/// The names that start with `prefix`.
async fn listed(client: &Mcp, prefix: &str) -> Vec<String> {
    let tools = client.tools().await;
    let names = tools.iter().filter_map(|tool| tool["name"].as_str());
    names
        .filter(|name| name.starts_with(prefix))
        .map(str::to_owned)
        .collect()
}

/// Waits until `status` shows the provider in this state, and gives its entry.
async fn when(world: &World, name: &str, state: &str) -> Value {
    let entry = |status: &Value| {
        let mut providers = status["providers"].as_array()?.iter();
        providers
            .find(|entry| entry["name"] == name && entry["state"] == state)
            .cloned()
    };
    let what = format!("{name} to be {state}");
    let status = world.status_when(&what, |status| entry(status).is_some());
    entry(&status.await).unwrap()
}

/// Waits for the audit rows of a tool, and gives each as its outcome and whether it is flagged.
async fn audited(world: &World, tool: &str, count: usize) -> Vec<(String, bool)> {
    eventually("audit rows", async || {
        let (store, query) = (world.store(), "SELECT outcome, flagged FROM audit WHERE action = ?1 AND outcome != 'started' ORDER BY id");
        let mut query = store.prepare(query).unwrap();
        let rows = query.query_map([tool], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
        Some(rows.map(Result::unwrap).collect::<Vec<_>>()).filter(|rows| rows.len() >= count)
    })
    .await
}

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

/// The controls of one `scripted.mjs`.
struct Scripted {
    name: &'static str,
    folder: PathBuf,
}

impl Scripted {
    fn new(world: &World, name: &'static str, tools: &[Value]) -> Self {
        let folder = world.dir.join(name);
        std::fs::create_dir(&folder).unwrap();
        let scripted = Self { name, folder };
        scripted.offer(tools);
        scripted
    }

    /// One with the single tool `run`, added to the world.
    async fn added(world: &World, name: &'static str) -> Self {
        let scripted = Self::new(world, name, &[tool("run", "Runs.")]);
        scripted.add(world, &[]).await.ok();
        scripted
    }

    fn command(&self) -> [String; 3] {
        [
            node(),
            in_tests("it/providers/scripted.mjs"),
            self.folder.display().to_string(),
        ]
    }

    async fn add(&self, world: &World, flags: &[&str]) -> Output {
        add(
            world,
            self.name,
            flags,
            &self.command().each_ref().map(String::as_str),
        )
        .await
    }

    /// Starts it as an HTTP server, and adds that.
    async fn add_by_url(&self, world: &World) -> Process {
        let ([node, script, folder], port) = (self.command(), free_port().to_string());
        let server = Process::spawn(world.program(node).args([&script, &folder, &port]));
        server.printed("listening").await;
        let url = format!("http://127.0.0.1:{port}/mcp");
        world
            .run(&["providers", "add", self.name, "--url", &url])
            .await
            .ok();
        server
    }

    fn set(&self, file: &str, text: &str) {
        let draft = self.folder.join("draft");
        std::fs::write(&draft, text).unwrap();
        std::fs::rename(draft, self.folder.join(file)).unwrap();
    }

    fn offer(&self, tools: &[Value]) {
        self.set("tools.json", &json!(tools).to_string());
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }

    /// Waits until its log has `part` that many times.
    async fn saw(&self, part: &str, times: usize) {
        eventually(part, async || {
            (self.log().matches(part).count() >= times).then_some(())
        })
        .await;
    }
}

#[cfg(unix)]
fn kill(pid: &Value) {
    use rustix::process::{Pid, Signal, kill_process};
    kill_process(
        Pid::from_raw(pid.as_i64().unwrap() as i32).unwrap(),
        Signal::KILL,
    )
    .unwrap();
}
