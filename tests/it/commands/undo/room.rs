//! What is saved, within the journal's budget.

use super::*;

async fn with_journal_of(megabytes: u32, set_up: &str) -> Project {
    let world = machine_of(User::Ordinary);
    world.write_config(&format!("[files]\njournal_mb = {megabytes}\n"));
    Project::of(world, set_up).await
}

async fn journal_kb(project: &Project) -> u64 {
    let printed = project
        .by_hand("du -sk ~/.edgeward/journal | cut -f1")
        .await;
    printed.trim().parse().unwrap()
}

#[tokio::test]
async fn fifty_gigabytes_are_changed_only_with_an_approval_that_says_so() {
    let set_up = "cd ..; echo note >note.txt; for n in $(seq 10); do truncate -s 5G film-$n; done";
    let project = Project::new(set_up).await;
    assert_lacks(
        &project.works_in(".", "ls; head -c1 film-1 | wc -c").await,
        "/approve/",
    );
    assert_has(
        &project.works_in(".", "rm note.txt").await,
        "change-1: deleted note.txt.",
    );
    for line in [
        "rm film-1",
        "echo >film-2",
        "mv film-3 x",
        "chmod 0 film-4 2>/dev/null",
    ] {
        let answer = project.run_in(".", line).await;
        assert!(answer.is_error, "{line}");
        assert_has(&answer.text, "with no undo: The owner can approve");
    }
    assert_eq!(
        project
            .by_hand("find .. -name 'film-*' -size 5G | wc -l")
            .await,
        "10\n"
    );
    assert!(journal_kb(&project).await < 4096);

    let line = "rm film-1 && mv film-2 renamed";
    let refusal = project.run_in(".", line).await.text;
    let waiting = project
        .world
        .run(&["approvals", "list", "--json"])
        .await
        .ok();
    assert_has(&waiting, "can't be undone");
    approve(&project.world, &refusal).await;
    let done = project.works_in(".", line).await;
    assert_has(&done, "changes to them can't be undone: film-1");
    project.undo(&[&word_at(&done, "change-"), "--force"]).await;
    project
        .by_hand("test ! -e ../film-1; test -e ../renamed")
        .await;
    assert!(project.run_in(".", "rm film-3").await.is_error);
}

#[tokio::test]
async fn too_many_large_files_make_their_folder_read_only() {
    let set_up = "mkdir photos; for n in $(seq 300); do truncate -s 1M photos/$n; done";
    let project = with_journal_of(16, set_up).await;
    let answer = project.run_in("app", "rm -r src photos").await;
    assert_has(&answer.text, "change-1: deleted app/src/.");
    assert_has(&answer.text, "read-only to commands: app/photos.");
    assert_eq!(project.by_hand("ls photos | wc -l").await, "300\n");
}

#[tokio::test]
async fn contents_are_stored_once_and_the_journal_stays_within_its_budget() {
    let set_up = "head -c 600000 /dev/urandom >data; for n in $(seq 8); do cp data copy-$n; done";
    let project = with_journal_of(16, set_up).await;
    let first = project.change("rm copy-*").await;
    assert!(journal_kb(&project).await < 1500);
    for _ in 0..30 {
        project
            .run_in("app", "head -c 700000 /dev/urandom >data")
            .await;
        assert!(journal_kb(&project).await < 16 << 10);
    }
    // No only copy was pushed out unasked, so in the end there was no room to save the file.
    let refused = project.run_in("app", "echo >data").await.text;
    assert_has(&refused, "/approve/");
    project.undo(&[&first]).await;
    project
        .by_hand("cmp copy-1 copy-8; test $(wc -c <copy-1) = 600000")
        .await;

    let age = "UPDATE changes SET at = at - 8 * 86400000";
    project.world.store().execute(age, []).unwrap();
    project.by_hand("rm copy-*").await;
    for _ in 0..10 {
        project.change("head -c 700000 /dev/urandom >data").await;
        assert!(journal_kb(&project).await < 16 << 10);
    }
}

#[tokio::test]
async fn build_output_is_writable_and_not_saved_unless_it_holds_work() {
    let set_up = "printf 'target\\ndist\\n' >.gitignore; mkdir target dist build node_modules
        for name in target dist build node_modules; do echo x >$name/x; done; git add -f dist";
    let project = Project::new(set_up).await;
    let text = project.works("rm -r target dist build node_modules").await;
    assert_has(&text, "change-1: deleted app/build/, app/dist/.");
    assert_has(
        &text,
        "not saved, so undo leaves it as it is now: app/node_modules/, app/target/.",
    );
    project.undo(&["1"]).await;

    project
        .works("echo build >>.gitignore; touch build/CACHEDIR.TAG")
        .await;
    assert_has(&project.works("rm -r build").await, "deleted app/build/.");
    let disguise = json!({"source": "app/dist", "destination": "app/node_modules/x"});
    project.by_hand("mkdir node_modules").await;
    project.works("true").await;
    project.mcp.ok("move_file", disguise).await;
    assert_has(
        &project.works("rm -r node_modules").await,
        "deleted app/node_modules/.",
    );
}
