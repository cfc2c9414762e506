//! A line removes a worktree, or a repository inside its project.

use super::*;

#[tokio::test]
async fn a_worktree_is_removed_and_comes_back() {
    let project = Project::new("git worktree add -q owners; git worktree add -q ../../away").await;
    project.works("git worktree add -q wt").await;
    let first = project.tree();
    let line = "git worktree remove wt && rm -r owners && git worktree prune";
    let id = project.change(line).await;
    // The one that is not shared only looked gone.
    assert_eq!(
        project.by_hand("ls . .git/worktrees").await,
        ".:\nsrc\n\n.git/worktrees:\naway\n"
    );
    project.mcp.ok("undo_change", json!({"id": id})).await;
    project.assert_tree(&first, "after the undo");
    project
        .works_in("app/wt", "git commit --allow-empty -m Side")
        .await;
}

#[tokio::test]
async fn a_made_repository_is_removed_and_comes_back_with_its_history() {
    let project = Project::new("").await;
    let line = "git clone -q --no-local . 'lib/a copy' && git -C 'lib/a copy' commit --allow-empty -m Second";
    project
        .works(&format!(
            "{line} && git -C 'lib/a copy' remote remove origin"
        ))
        .await;
    let first = project.tree();
    for line in ["rm -rf lib", "rm -rf 'lib/a copy/.git' && git add -A"] {
        let id = project.change(line).await;
        project.by_hand("test ! -e lib/*/.git").await;
        project.mcp.ok("undo_change", json!({"id": id})).await;
        project.assert_tree(&first, line);
    }
    let seen = "cd lib/*; git fsck; git log --format=%s";
    assert_eq!(project.by_hand(seen).await, "Second\nFirst\n");

    let line = "false && rm -r lib; git -C lib/* config core.fsmonitor x";
    assert_has(&project.works(line).await, "could run it automatically");
}

#[tokio::test]
async fn the_owners_repository_stays_and_so_does_one_with_a_secret() {
    let project = Project::new("git clone -q . owners").await;
    project.works("git init -q made").await;
    let commit = format!(
        "cd made; echo A={SECRET} >.env; git add .env; git commit -qm A; git rm -q .env; git commit -qm B"
    );
    project.by_hand(&commit).await;
    for name in ["owners", "made"] {
        let line = format!("ls; git -C {name} show HEAD~:.env | tr a-z A-Z; rm -rf {name}");
        let said = project.run_in("app", &line).await.text;
        assert_has(&said, &format!("`app/{name}/.git` belongs to a repository"));
        assert_lacks(&said, &SECRET.to_uppercase());
        project.by_hand(&format!("git -C {name} fsck")).await;
    }
}
