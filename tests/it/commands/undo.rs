//! What a command changes is one change, and can be undone.

mod git;
mod planting;
mod random;
mod removing;
mod room;

use std::{collections::BTreeMap, os::unix::fs::MetadataExt};

use serde_json::json;

use super::{SECRET, approve, by_hand, machine_of, stdout_of, word_at};
use crate::support::{Answer, Mcp, Process, User, World, assert_has, assert_lacks, eventually};

/// A repository `app` with one commit, and a client that has a shell.
struct Project {
    world: World,
    instance: Process,
    mcp: Mcp,
}

/// By path: the mode, and a file's bytes or where a link leads.
type Tree = BTreeMap<String, (u32, String)>;

impl Project {
    async fn new(set_up: &str) -> Self {
        Self::of(machine_of(User::Ordinary), set_up).await
    }

    async fn of(world: World, set_up: &str) -> Self {
        let first =
            "git config --global user.name Owner; git config --global user.email owner@example.com
            git init -q -b main app; cd app; mkdir src; echo one >src/a.txt; echo two >src/b.txt
            git add .; git commit -qm First";
        by_hand(&world, &format!("{first}\n{set_up}")).await;
        let instance = world.start_local().await;
        let mcp = world.client("tester", "develop").await;
        Self {
            world,
            instance,
            mcp,
        }
    }

    async fn run_in(&self, cwd: &str, line: &str) -> Answer {
        let arguments = json!({"command": line, "cwd": cwd});
        let answer = self.mcp.call("run_cmd", arguments).await;
        if answer.text.contains(": still running") {
            return self.wait_for(&word_at(&answer.text, "task-")).await;
        }
        answer
    }

    async fn works_in(&self, cwd: &str, line: &str) -> String {
        let answer = self.run_in(cwd, line).await;
        assert!(!answer.is_error, "`{line}`: {}", answer.text);
        answer.text
    }

    async fn works(&self, line: &str) -> String {
        self.works_in("app", line).await
    }

    /// Gives the id of the change that the line made.
    async fn change(&self, line: &str) -> String {
        word_at(&self.works(line).await, "change-")
    }

    /// Gives the task's id once the line has run. The task then waits for a file `go`, to run `then`.
    async fn start(&self, line: &str, then: &str) -> String {
        let command =
            format!("{line}\necho reached; until test -e ../go; do sleep 0.05; done; {then}");
        let arguments = json!({"command": command, "cwd": "app", "background": true});
        let id = word_at(&self.mcp.ok("run_cmd", arguments).await, "task-");
        eventually("the line to run", async || {
            let output = self.mcp.call("task_output", json!({"id": id})).await;
            output.text.contains("reached\n").then_some(())
        })
        .await;
        id
    }

    async fn wait_for(&self, task: &str) -> Answer {
        loop {
            let arguments = json!({"id": task, "waitSeconds": 40});
            let answer = self.mcp.call("task_output", arguments).await;
            if !answer.text.contains(": still running") {
                return answer;
            }
        }
    }

    /// Starts again after a crash, and waits until what was under way is finished.
    async fn restart(&mut self) {
        self.instance = self.world.start_local().await;
        let runs = self.world.state_dir().join("caches/runs");
        eventually("the recovery", async || {
            (runs.read_dir().unwrap().count() == 0).then_some(())
        })
        .await;
    }

    async fn undo(&self, args: &[&str]) -> String {
        word_at(
            &self.world.run(&[&["undo"], args].concat()).await.ok(),
            "change-",
        )
    }

    async fn by_hand(&self, lines: &str) -> String {
        by_hand(&self.world, &format!("cd app; {lines}")).await
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.world.shared.join("app").join(path)).unwrap()
    }

    /// All but the objects of `app`, of which none is ever removed.
    fn tree(&self) -> Tree {
        let top = self.world.shared.join("app");
        let mut walk = ignore::WalkBuilder::new(&top);
        let objects = top.join(".git/objects");
        walk.standard_filters(false)
            .filter_entry(move |entry| entry.path() != objects);
        let state = |entry: ignore::DirEntry| {
            let (path, found) = (entry.path(), entry.path().symlink_metadata().unwrap());
            let held = if found.is_file() {
                std::fs::read(path).unwrap().escape_ascii().to_string()
            } else {
                format!("{:?}", path.read_link().ok())
            };
            let name = format!("{:?}", path.strip_prefix(&top).unwrap());
            (name, (found.mode(), held))
        };
        walk.build().map(|entry| state(entry.unwrap())).collect()
    }

    #[track_caller]
    fn assert_tree(&self, expected: &Tree, what: &str) {
        let now = self.tree();
        let names = expected.keys().chain(now.keys());
        let differing: BTreeMap<_, _> = (names
            .filter(|name| now.get(*name) != expected.get(*name)))
        .map(|name| (name, format!("{:.200}", format!("{:?}", now.get(name)))))
        .collect();
        assert!(differing.is_empty(), "{what}: {differing:#?}");
    }
}

#[tokio::test]
async fn a_line_is_one_change_that_names_its_files_and_has_a_diff() {
    let set_up = format!(
        "mkdir -p old/deep empty; echo x >old/deep/x; chmod 500 old/deep; ln -s src/a.txt link; ln src/b.txt twin
        echo PASSWORD={SECRET} >.env"
    );
    let project = Project::new(&set_up).await;
    let first = project.tree();
    assert_lacks(
        &project
            .works("cat src/a.txt; touch src/b.txt; git status")
            .await,
        "change-",
    );
    let line = "sed -i s/one/uno/ src/a.txt; echo more >>twin; chmod -R u+w old; rm -r old empty; ln -sfn twin link
        mkdir -p new/deep; echo y >new/deep/y; chmod 000 new/deep/y; mkfifo pipe";
    assert_has(
        &project.works(line).await,
        "change-1: deleted app/empty/, app/old/; changed app/link, app/src/a.txt, app/src/b.txt, app/twin; created app/new/, app/pipe.",
    );
    let listed = project.world.run(&["changes"]).await.ok();
    assert_has(&listed, "sed -i s/one/uno/ src/a.txt;");
    let shown = project.world.run(&["changes", "1"]).await.ok();
    assert_has(&shown, "src/a.txt @@\n@@ -1 +1 @@\n-one\n+uno\n");
    assert_has(&shown, "sed -i s/one/uno/");
    assert_has(
        &shown,
        "/app: deleted empty/, old/; changed link, src/a.txt,",
    );
    assert_has(
        &project.mcp.ok("list_changes", json!({})).await,
        "you: deleted app/empty/",
    );

    assert_has(
        &project.mcp.ok("undo_change", json!({})).await,
        "restored app/empty/, app/old/",
    );
    project.assert_tree(&first, "after the undo");
    assert_eq!(project.by_hand("stat -c %h twin").await, "2\n");
    let stored = by_hand(
        &project.world,
        &format!("grep -rl {SECRET} ~/.edgeward/journal || true"),
    )
    .await;
    assert_eq!(stored, "");
    project.mcp.ok("undo_change", json!({"id": 2})).await;
    assert_eq!(
        project.read("src/a.txt") + &project.read("new/deep/y"),
        "uno\ny\n"
    );
}

#[tokio::test]
async fn a_write_through_a_passing_hard_link_is_seen() {
    let project = Project::new("mkdir other").await;
    project.works("sleep 0.1").await;
    project.works("true").await;
    let text = project
        .works("ln src/a.txt other/x; echo lost >other/x; rm other/x")
        .await;
    assert_has(&text, "change-1: changed app/src/a.txt.");
}

#[tokio::test]
async fn an_undo_never_touches_the_owners_later_work() {
    let project = Project::new("").await;
    let id = project
        .change("echo 1 >src/a.txt; mkdir made; echo 2 >made/theirs")
        .await;
    project
        .by_hand("echo mine >src/b.txt; echo mine >made/mine; echo mine >src/a.txt")
        .await;
    let before = project.tree();
    let refusal = project.mcp.err("undo_change", json!({"id": id})).await;
    assert_has(&refusal, "`app/src/a.txt` has changed since");
    assert_has(&refusal, "--force");
    project.assert_tree(&before, "after a refusal");

    project.by_hand("echo 1 >src/a.txt").await;
    assert_has(
        &project.mcp.ok("undo_change", json!({"id": id})).await,
        "Left in place",
    );
    assert_eq!(
        project.by_hand("cat src/* made/*").await,
        "one\nmine\nmine\n"
    );

    let id = project.change("echo 3 >src/a.txt").await;
    project.by_hand("echo mine >src/a.txt").await;
    let forced = project.undo(&[&id, "--force"]).await;
    assert_eq!(project.read("src/a.txt"), "one\n");
    project.undo(&[&forced]).await;
    assert_eq!(project.read("src/a.txt"), "mine\n");
}

#[tokio::test]
async fn a_clients_run_is_taken_back_as_one_change_or_not_at_all() {
    let project = Project::new("").await;
    let (mcp, other) = (&project.mcp, project.world.client("other", "operate").await);
    let first = project.tree();
    let start = project
        .change("echo 1 >src/a.txt; git commit -qam Mine")
        .await;
    mcp.ok("write_file", json!({"path": "app/new/c", "content": "c"}))
        .await;
    other
        .ok("write_file", json!({"path": "theirs", "content": "t"}))
        .await;
    mcp.ok(
        "move_file",
        json!({"source": "app/src", "destination": "app/lib"}),
    )
    .await;
    project.change("rm -r new; echo 2 >lib/a.txt").await;
    project.change("touch withdrawn").await;
    mcp.ok("undo_change", json!({})).await;
    let last = project.tree();

    project.by_hand("git branch -m renamed").await;
    let (blocked, listed) = (project.tree(), mcp.ok("list_changes", json!({})).await);
    assert_has(
        &mcp.err("undo_change", json!({"since": start})).await,
        "change-1 was not undone",
    );
    project.assert_tree(&blocked, "after a refusal");
    assert_eq!(mcp.ok("list_changes", json!({})).await, listed);
    project.by_hand("git branch -m main; for log in HEAD refs/heads/main; do sed -i '/Branch: renamed/d' .git/logs/$log; done").await;

    let undo = word_at(
        &mcp.ok("undo_change", json!({"since": start})).await,
        "change-",
    );
    project.assert_tree(&first, "after the undo");
    assert!(project.world.shared.join("theirs").exists());
    let now = mcp.ok("list_changes", json!({})).await;
    assert_eq!(now.lines().count(), listed.lines().count() + 1, "{now}");
    assert_eq!(
        now.matches(&format!("(undone by {undo})")).count(),
        4,
        "{now}"
    );
    let again = project
        .world
        .run(&["undo", "--since", &start])
        .await
        .failed(1);
    assert_has(&again, "already undone");

    project.undo(&[&undo]).await;
    project.assert_tree(&last, "after the redo");
    assert_has(
        &project.world.run(&["undo", &undo]).await.failed(1),
        "already undone",
    );
    project.undo(&["1", "5", "4", "2"]).await;
    project.assert_tree(&first, "after undoing them by id");
}

#[tokio::test]
async fn a_long_task_is_recorded_around_the_changes_made_meanwhile() {
    let project = Project::new("").await;
    let first = project.tree();
    let task = project
        .start("echo task >src/a.txt", "echo late >>src/a.txt")
        .await;
    let edit = json!({"path": "app/src/a.txt", "content": "edit\n", "mode": "overwrite"});
    assert_has(&project.mcp.ok("write_file", edit).await, "change-2");
    assert_has(
        &project.works("echo line >src/b.txt").await,
        "change-3: changed app/src/b.txt.",
    );
    project.world.write("go", "");
    let ended = project.wait_for(&task).await.text;
    assert_has(&ended, "change-1: changed app/src/a.txt.");
    assert_has(&ended, "change-4: changed app/src/a.txt.");
    project.undo(&["4"]).await;
    assert_eq!(
        project.read("src/a.txt") + &project.read("src/b.txt"),
        "edit\nline\n"
    );
    project.undo(&["--since", "1"]).await;
    project.assert_tree(&first, "after the undo");
}

#[tokio::test]
async fn a_timeout_or_a_crash_leaves_it_undoable_and_later_work_apart() {
    let mut project = Project::new("").await;
    let first = project.tree();
    let arguments = json!({"command": "rm -r src; sleep 600", "cwd": "app", "timeoutSeconds": 5});
    assert_has(
        &project.mcp.err("run_cmd", arguments).await,
        "change-1: deleted app/src/.",
    );
    project.undo(&["1"]).await;

    project.start("rm src/a.txt", "").await;
    project.instance.kill().await;
    // As if the owner came a minute later.
    by_hand(
        &project.world,
        "touch -d '1 minute ago' ~/.edgeward/journal/lock; echo mine >app/src/b.txt",
    )
    .await;
    project.undo(&["3"]).await;
    assert_eq!(
        project.read("src/a.txt") + &project.read("src/b.txt"),
        "one\nmine\n"
    );
    project.undo(&["4"]).await;
    project.restart().await;
    project.assert_tree(&first, "after the undo");
}

#[tokio::test]
async fn a_power_cut_that_takes_a_changes_steps_leaves_it_undoable() {
    let mut project = Project::new("").await;
    let first = project.tree();
    project.start("rm src/a.txt", "").await;
    let (state, synced) = ("~/.edgeward/journal/contents.db", "../../synced");
    project
        .by_hand(&format!("mkdir {synced}; cp {state} {state}-wal {synced}"))
        .await;
    project.world.write("go", "");
    eventually("its change", async || {
        let listed = project.mcp.ok("list_changes", json!({})).await;
        listed.contains("change-1").then_some(())
    })
    .await;
    project.instance.kill().await;
    project
        .by_hand(&format!("rm {state}*; cp {synced}/* ~/.edgeward/journal"))
        .await;
    project.restart().await;
    project.mcp.ok("undo_change", json!({})).await;
    project.assert_tree(&first, "after the undo");
}

#[tokio::test]
async fn a_client_brings_back_nothing_that_runs_unasked() {
    let project = Project::new("").await;
    let task = project
        .start(
            "echo evil >.envrc; git init -q inner; echo evil >inner/.git/hooks/pre-commit",
            "",
        )
        .await;
    project
        .mcp
        .ok("write_file", json!({"path": "app/x", "content": ""}))
        .await;
    project.world.write("go", "");
    assert_has(&project.wait_for(&task).await.text, "change-3");
    // The change holds only what was left after the sweep, and even that is not brought back.
    let refusal = project.mcp.err("undo_change", json!({"id": 3})).await;
    approve(&project.world, &refusal).await;
    project.mcp.ok("undo_change", json!({"id": 3})).await;
    let refusal = project.mcp.err("undo_change", json!({"id": 4})).await;
    assert_has(&refusal, "is protected");
    project
        .by_hand("test ! -e .envrc; test ! -e inner/.git/hooks/pre-commit")
        .await;
}

#[tokio::test]
async fn a_restored_backup_can_undo_a_command() {
    let mut project = Project::new("head -c 2000000 /dev/urandom >large").await;
    let first = project.tree();
    let id = project.change("rm -r large src").await;
    let file = project.world.dir.join("backup.tar");
    let file = file.to_str().unwrap();
    project.world.run(&["backup", file]).await.ok();
    project.instance.stop().await;
    std::fs::remove_dir_all(project.world.state_dir()).unwrap();
    project.world.run(&["restore", file]).await.ok();
    project.undo(&[&id]).await;
    project.assert_tree(&first, "after the undo");
}
