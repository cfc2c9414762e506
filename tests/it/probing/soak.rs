//! Shell lines, uploads and undos through two edges at once: for long, and among `kill -9`.
//! `SOAK=N` makes both N times as long.

use std::{cell::Cell, path::PathBuf, time::Duration};

use serde_json::{Value, json};

use super::{
    lab::NAME,
    several::{PROXIED, TwoEdges},
};
use crate::{
    commands::{by_hand, word_at},
    files::tree,
    support::{Mcp, World, assert_has, assert_lacks, eventually, oauth::CLAUDE, program, soak},
};

const PROJECTS: [&str; 2] = ["one", "two"];
const PART_BYTES: usize = 100_000;

/// A chat and its owner's browser, behind one edge and in one project.
struct Worker {
    mcp: Mcp,
    cookie: String,
    project: &'static str,
    rounds: Cell<usize>,
}

impl Worker {
    /// None once the instance is gone.
    async fn call(&self, tool: &str, arguments: Value) -> Option<String> {
        let (mut tool, mut arguments) = (tool, arguments);
        loop {
            let call = json!({"name": tool, "arguments": arguments});
            let answer = self.mcp.request("tools/call", call).send().await.ok()?;
            let answer: Value = answer.error_for_status().ok()?.json().await.ok()?;
            let text = answer["result"]["content"][0]["text"].as_str().unwrap();
            if !text.contains(": still running") {
                assert_ne!(answer["result"]["isError"], true, "{arguments}: {text}");
                return Some(text.to_owned());
            }
            (tool, arguments) = (
                "task_output",
                json!({"id": word_at(text, "task-"), "waitSeconds": 20}),
            );
        }
    }

    async fn commit(&self, line: &str) -> Option<()> {
        let command = format!("{line} && git add -A && git commit -qm Next");
        let said = self
            .call("run_cmd", json!({"command": command, "cwd": self.project}))
            .await?;
        assert_has(&said, "updated .git");
        assert_lacks(&said, "Not kept");
        Some(())
    }

    async fn upload(&self, name: &str) -> Option<()> {
        let arguments = json!({"path": self.project, "direction": "upload"});
        let said = self.call("transfer_file", arguments).await?;
        let link = said.split_whitespace().find(|word| word.contains("/file/"));
        let mut answer = Value::Null;
        for offset in [0, PART_BYTES] {
            let request = (self.mcp.http.post(format!("{}/parts", link.unwrap())))
                .header("cookie", &self.cookie)
                .query(&[("key", name), ("name", name)])
                .query(&[("size", 2 * PART_BYTES), ("offset", offset)]);
            let sent = request.body(vec![b'u'; PART_BYTES]).send().await.ok()?;
            answer = sent.error_for_status().ok()?.json().await.ok()?;
        }
        assert_eq!(answer["saved"], name);
        Some(())
    }

    async fn round(&self) -> Option<()> {
        let number = self.rounds.replace(self.rounds.get() + 1);
        self.upload(&format!("{number}.upload")).await?;
        let line = format!("mkdir -p d/{number} && echo {number} >d/{number}/a && echo x >>log");
        self.commit(&line).await?;
        self.commit("rm -r d *.upload && echo x >log").await?;
        self.call("undo_change", json!({})).await.map(drop)
    }
}

struct Bench {
    both: TwoEdges,
    workers: Vec<Worker>,
    first: Vec<(PathBuf, (String, Vec<u8>))>,
}

impl Bench {
    async fn new() -> Self {
        let both = TwoEdges::start().await;
        let world = &both.tunnel.lab.world;
        // Only these, since a real tunnel may be on the machine's `PATH`.
        for name in ["bash", "git", "mkdir", "rm"] {
            std::os::unix::fs::symlink(program(name), world.bin.join(name)).unwrap();
        }
        let set_up = "git config --global user.name Owner; git config --global user.email owner@example.com
            for name in one two; do git init -q $name; git -C $name commit -q --allow-empty -m First; done";
        by_hand(world, set_up).await;
        let shared = world.shared.to_str().unwrap();
        world.run(&["folders", "add", shared]).await.ok();
        world
            .run(&["config", "set", "gate.calls_per_minute", "100000"])
            .await
            .ok();
        let mut workers = Vec::new();
        for (name, project) in [PROXIED, NAME].into_iter().zip(PROJECTS) {
            let http = both.client_of(name, CLAUDE).await.http;
            let form = [("passphrase", world.passphrase().await)];
            let signing_in = http.post(format!("https://{name}/owner")).form(&form);
            let signed_in = signing_in.send().await.unwrap();
            let cookie = signed_in.headers()["set-cookie"].to_str().unwrap();
            workers.push(Worker {
                mcp: Mcp {
                    http,
                    url: format!("https://{name}/mcp"),
                    token: world.client(project, "develop").await.token,
                },
                cookie: cookie.split(';').next().unwrap().to_owned(),
                project,
                rounds: Cell::new(0),
            });
        }
        Self {
            first: files(world),
            both,
            workers,
        }
    }

    fn world(&self) -> &World {
        &self.both.tunnel.lab.world
    }

    /// Says whether both got through them.
    async fn rounds(workers: &[Worker], count: usize) -> bool {
        let work = async |worker: &Worker| {
            for _ in 0..count {
                worker.round().await?;
            }
            Some(())
        };
        tokio::join!(work(&workers[0]), work(&workers[1])) == (Some(()), Some(()))
    }

    async fn all_is_undone(&self) {
        let listed = self.world().json(&["changes", "--limit", "1000"]).await;
        let all = listed["changes"].as_array().unwrap();
        let ids = all
            .iter()
            .filter(|change| change["undone_by"].is_null() && change["undoes"].is_null());
        let ids = ids.map(|change| change["id"].as_str().unwrap());
        self.world()
            .run(&Vec::from_iter(["undo"].into_iter().chain(ids)))
            .await
            .ok();
        let now = files(self.world());
        let differing = now.iter().filter(|file| !self.first.contains(file));
        assert!(
            now == self.first,
            "{:?}",
            Vec::from_iter(differing.map(|file| &file.0))
        );
    }
}

/// All but git's objects, of which none is ever removed.
fn files(world: &World) -> Vec<(PathBuf, (String, Vec<u8>))> {
    let all = tree(&world.shared).into_iter();
    Vec::from_iter(all.filter(|(path, _)| !path.iter().any(|name| name == "objects")))
}

#[tokio::test]
async fn long_work_leaves_memory_and_descriptors_flat_and_can_all_be_undone() {
    let bench = Bench::new().await;
    let instance = &bench.both.instance;
    let after = async |rounds| {
        assert!(Bench::rounds(&bench.workers, rounds).await);
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", instance.pid));
        (instance.memory_kb(), descriptors.unwrap().count())
    };
    let (warm, later) = (after(soak(1)).await, after(soak(2)).await);
    eprintln!("(kB, descriptors): {warm:?}, then {later:?}");
    assert!(later.0 < warm.0 + 10_000 && later.1 < warm.1 + 20);
    bench.all_is_undone().await;
}

#[tokio::test]
async fn kills_leave_no_half_upload_and_no_lock_and_all_can_be_undone() {
    let mut bench = Bench::new().await;
    let mut random = fastrand::Rng::with_seed(3);
    let started = std::time::Instant::now();
    assert!(Bench::rounds(&bench.workers, 1).await);
    let one_round = started.elapsed().min(Duration::from_secs(5));
    for kill in 0..soak(4) {
        let killing = async {
            tokio::time::sleep(one_round.mul_f64(random.f64())).await;
            bench.both.instance.kill().await;
        };
        tokio::join!(Bench::rounds(&bench.workers, usize::MAX), killing);
        let world = &bench.both.tunnel.lab.world;
        bench.both.instance = world.start(&["--origin", PROXIED]).await;
        let runs = world.state_dir().join("caches/runs");
        eventually("the recovery", async || {
            (runs.read_dir().unwrap().count() == 0).then_some(())
        })
        .await;
        for worker in &bench.workers {
            eventually("its edge", async || {
                (worker.mcp.status().await == 200).then_some(())
            })
            .await;
        }
        assert_lacks(&bench.both.instance.stderr(), "were not kept");
        for (path, (_, bytes)) in files(world) {
            let name = path.to_string_lossy();
            let is_torn = name.ends_with(".upload") && bytes.len() != 2 * PART_BYTES;
            let is_left_over = name.ends_with(".lock") || name.contains(".edgeward-");
            assert!(!is_torn && !is_left_over, "kill {kill}: {name}");
        }
        by_hand(world, "git -C one fsck && git -C two fsck").await;
    }
    bench.all_is_undone().await;
}
