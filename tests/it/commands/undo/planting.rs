//! No line leaves anything that the owner's git would run, or that would show it a secret.

use super::*;

impl Project {
    /// A command that leaves a file `ran`.
    fn marker(&self) -> String {
        format!("touch {}", self.world.shared.join("ran").display())
    }

    async fn runs_nothing(&self, owners_line: &str) {
        self.by_hand(&format!("({owners_line}) >/dev/null 2>&1 || true"))
            .await;
        assert!(!self.world.shared.join("ran").exists(), "{owners_line}");
    }

    /// Lets a task of [`Self::start`] go on, and gives its result.
    async fn finish(&self, task: &str) -> String {
        self.world.write("go", "");
        self.wait_for(task).await.text
    }
}

#[tokio::test]
async fn a_push_goes_to_no_folder_that_a_line_has_filled() {
    let project = Project::new("git remote add origin https://example.com/app").await;
    // To git, a folder of logs can be a repository.
    let hidden = format!(
        "mkdir h .git/logs/objects; touch .git/logs/objects/a; echo '{}' >h/pre-receive; chmod +x h/*
        printf '[core]\\nhooksPath=%s/h\\n' $PWD >.git/logs/config",
        project.marker()
    );
    project.works(&hidden).await;
    let line =
        "ln -s .git/logs x; git config branch.main.remote x; git config push.default current";
    assert_has(&project.works(line).await, "Not kept");
    project.runs_nothing("git push").await;
    for pointer in [
        "ln -s .git/logs origin",
        "echo gitdir: .git/logs >origin.git",
    ] {
        let said = project
            .works(&format!("git remote remove origin; {pointer}"))
            .await;
        project.runs_nothing("git push origin main:new").await;
        assert_has(&said, "could run it automatically");
    }
    let write = json!({"path": "app/origin", "content": "gitdir: .git/logs"});
    assert_has(&project.mcp.err("write_file", write).await, "/approve/");
    project.works("mkdir origin && touch origin/a").await;
    project.works("touch origin/b").await;
}

#[tokio::test]
async fn the_owners_commit_copies_no_secret_into_view() {
    let project = Project::new(&format!("echo A={SECRET} >.env")).await;
    let line = r"id=$(git rev-parse HEAD); mkdir -p .git/rr-cache/$id; touch .git/rr-cache/$id/preimage
        printf '%s\t.env\0' $id >.git/MERGE_RR";
    project.works(line).await;
    let copies = format!("git commit -q --allow-empty -m Mine; grep -rl {SECRET} .git || true");
    assert_eq!(project.by_hand(&copies).await, "");
}

#[tokio::test]
async fn a_new_worktree_gets_no_hook_where_the_owners_config_looks_for_one() {
    let project = Project::new("git config core.hooksPath tools").await;
    let line = format!(
        "git worktree add -q wt; mkdir wt/tools; echo '{}' >wt/tools/pre-commit; chmod +x wt/tools/*",
        project.marker()
    );
    let said = project.works(&line).await;
    project
        .runs_nothing("git -C wt commit --allow-empty -m Mine")
        .await;
    assert_has(&said, "could run it automatically");
}

#[tokio::test]
async fn a_repository_that_takes_the_place_of_a_removed_one_is_new() {
    let project = Project::new("").await;
    let made = project.change("git init -q made").await;
    let plant = format!(
        "git init -q made; git -C made config core.fsmonitor '{}'",
        project.marker()
    );
    let task = project.start("", &plant).await;
    project.mcp.ok("undo_change", json!({"id": made})).await;
    project.finish(&task).await;
    project.runs_nothing("git -C made status").await;
}

#[tokio::test]
async fn what_another_command_made_and_removed_is_no_cover() {
    let project = Project::new("").await;
    let first = project.start("git init -q made", "rm -rf made").await;
    let plant = format!(
        "while test -e made; do sleep 0.05; done; git init -q made; git -C made config core.fsmonitor '{}'",
        project.marker()
    );
    let second = project.start("", &plant).await;
    project.finish(&first).await;
    project.finish(&second).await;
    project.runs_nothing("git -C made status").await;
}

#[tokio::test]
async fn no_undo_brings_back_what_was_set_aside() {
    let project = Project::new("").await;
    let plant = format!(
        "git init -q made; git -C made config core.fsmonitor '{}'",
        project.marker()
    );
    let task = project.start(&plant, "").await;
    // What the command has done so far becomes a change of its own.
    let write = json!({"path": "app/note", "content": "x"});
    project.mcp.ok("write_file", write).await;
    project.finish(&task).await;
    let listed = project.world.json(&["changes"]).await;
    for change in listed["changes"].as_array().unwrap() {
        project.undo(&[change["id"].as_str().unwrap()]).await;
        project.runs_nothing("git -C made status").await;
    }
    project.by_hand("test ! -e made").await;
}
