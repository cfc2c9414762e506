//! Git in a shell line.

use super::*;

#[tokio::test]
async fn it_works_with_the_owners_includes_and_hooks_and_is_undone() {
    let set_up = format!(
        "mkdir -p ~/dotfiles/hooks; printf '[user]\\nname = Included\\n' >~/dotfiles/git; echo '*.log' >~/dotfiles/ignore
        printf '#!/bin/sh\\necho , hooked >>$1\\n' >~/dotfiles/hooks/commit-msg; chmod +x ~/dotfiles/hooks/*
        git config --global include.path '~/dotfiles/git'; git config --global core.excludesFile '~/dotfiles/ignore'
        git config --global core.hooksPath '~/dotfiles/hooks'; echo PASSWORD={SECRET} >.env
        git remote add origin https://me:{SECRET}@example.com/app.git"
    );
    let project = Project::new(&set_up).await;
    let first = project.tree();
    for line in [
        "git switch -c fix/a && echo fixed >src/a.txt && touch x.log && git add -A && git commit -m Fix",
        "echo wip >src/b.txt && git stash && git switch main && touch c && git add c && git commit -m C",
        "git switch fix/a && git rebase main && git switch main && git merge --no-ff fix/a -m Merge",
        "git stash pop && git branch -d fix/a && git remote add mine https://example.com/mine.git",
    ] {
        let text = project.works(line).await;
        assert_has(&text, "updated .git");
        assert_lacks(&text, "Not kept");
    }
    let seen = "git log -1 --format='%an: %B'; git ls-files; git status --short; git config edgeward.ownerUrl; git remote get-url origin";
    assert_eq!(
        project.by_hand(seen).await,
        format!(
            "Included: Merge, hooked\n\nc\nsrc/a.txt\nsrc/b.txt\n M src/b.txt\n?? .env\nhttps://example.com/app.git\nhttps://me:{SECRET}@example.com/app.git\n"
        )
    );
    let config = project.works("tr a-z A-Z <.git/config").await;
    assert_lacks(&config, &SECRET.to_uppercase());
    // As an editor does all the time.
    project.by_hand("touch src/a.txt; git status").await;
    project.mcp.ok("undo_change", json!({"since": 1})).await;
    project.assert_tree(&first, "after the undo");
}

#[tokio::test]
async fn no_line_loses_history() {
    let project =
        Project::new("git commit -q --allow-empty -m Second; git branch side; git gc -q").await;
    let first = project.tree();
    for (line, said) in [
        ("rm -rf .git", "with all its history"),
        ("rm -rf .git/refs", "with all its history"),
        ("rm -rf .git/objects; git gc --prune=now", ""),
        ("git rev-parse HEAD >.git/shallow", ""),
        (
            "git config core.repositoryFormatVersion 1; echo '[extensions] refStorage=reftable' >>.git/config",
            "Not kept",
        ),
        ("echo nonsense >.git/refs/heads/main", "is damaged"),
        ("printf '%040d\\n' 1 >.git/refs/heads/main", "is missing"),
    ] {
        assert_has(&project.run_in("app", line).await.text, said);
        project.assert_tree(&first, line);
    }
    let line = "git reset -q --hard HEAD~ && git branch -D side && git reflog expire --expire=now --all && git gc -q --prune=now";
    let id = project.change(line).await;
    project.undo(&[&id]).await;
    project.assert_tree(&first, "after the undo");
    assert_eq!(
        project.by_hand("git fsck; git log --format=%s side").await,
        "Second\nFirst\n"
    );
}

#[tokio::test]
async fn what_one_line_leaves_in_its_copy_never_reaches_the_next_and_the_owners_commit_does() {
    let project = Project::new("sleep 0.1").await;
    project.works("git status").await;
    project
        .works("ln -s /x .git/commondir; sed -i s/false/FALSE/ .git/config")
        .await;
    project
        .works("test ! -L .git/commondir && git status")
        .await;
    project
        .by_hand("git commit -q --allow-empty -m Owner")
        .await;
    assert_eq!(
        stdout_of(&project.works("git log -1 --format=%s").await),
        "Owner\n"
    );
}

#[tokio::test]
async fn a_repository_that_a_line_made_goes_whole_or_not_at_all() {
    let project = Project::new("").await;
    let first = project.tree();
    let line = "git init -q made && cd made && git remote add origin https://example.com/x && touch a && git add a && git commit -qm A";
    let start = project.change(line).await;
    project
        .works_in("app/made", "echo b >a && git commit -qam B")
        .await;
    assert_eq!(
        project.by_hand("git -C made config edgeward.made").await,
        "true\n"
    );
    project.by_hand("git -C made tag mine").await;
    let refusal = project
        .mcp
        .err("undo_change", json!({"since": start}))
        .await;
    assert_has(&refusal, "refs/tags/mine");
    project
        .by_hand("git -C made fsck; git -C made tag -d mine")
        .await;
    project.mcp.ok("undo_change", json!({"since": start})).await;
    project.assert_tree(&first, "after the undo");
}

#[tokio::test]
async fn it_works_in_a_worktree_whose_repository_is_not_shared() {
    let set_up = "cd ..; mv app ../main; git -C ../main worktree add -q -b side $PWD/app";
    let project = Project::new(set_up).await;
    let id = project
        .change("echo x >src/a.txt && git commit -qam Mine")
        .await;
    assert_eq!(
        project
            .by_hand("git log -1 --format=%s; git status --short")
            .await,
        "Mine\n"
    );
    assert!(
        project
            .run_in("app", "cat ../../main/src/a.txt")
            .await
            .is_error
    );
    let observer = project.world.client("observer", "observe").await;
    let log = json!({"command": "git log -1 --format=%s", "cwd": "app"});
    assert_eq!(stdout_of(&observer.ok("run_cmd", log).await), "Mine\n");
    project.mcp.ok("undo_change", json!({"id": id})).await;
    assert_eq!(
        project
            .by_hand("git log -1 --format=%s; git status --short")
            .await,
        "First\n"
    );

    // A `.git` file that the repository does not know opens nothing.
    project.by_hand("mkdir ../fake; cp .git ../fake").await;
    assert!(project.run_in("fake", "git log").await.is_error);
}

#[tokio::test]
async fn one_line_commits_in_a_submodule_and_above_it_and_adds_a_worktree() {
    let set_up = "git clone -q . ../../lib; git -c protocol.file.allow=always submodule -q add $PWD/../../lib sub; git commit -qm Sub";
    let project = Project::new(set_up).await;
    let line = "echo x >sub/src/a.txt && git -C sub commit -qam Inner && git commit -qam Outer && git worktree add -q -b side wt";
    let text = project.works(line).await;
    assert_lacks(&text, "Not kept");
    assert_lacks(&text, ".held");
    project
        .works_in("app/wt", "git commit -q --allow-empty -m Side")
        .await;
    let seen = "for at in sub . wt; do git -C $at log -1 --format=%s; git -C $at status --short; git -C $at fsck; done";
    assert_eq!(project.by_hand(seen).await, "Inner\nOuter\n?? wt/\nSide\n");
    project.undo(&["--since", "1"]).await;
    let seen = "git -C sub log -1 --format=%s; git log -1 --format=%s; git status --short; git worktree list | wc -l";
    assert_eq!(project.by_hand(seen).await, "First\nSub\n1\n");
}

#[tokio::test]
async fn no_place_hides_a_made_repository_from_the_sweep() {
    let project = Project::new("").await;
    let ran = project.world.shared.join("ran");
    let (deep, long) = ("d/".repeat(250), format!("{}/", "l".repeat(200)).repeat(12));
    let head = "echo ref: refs/heads/m >$(dirname ${p%/r})/HEAD";
    for (place, then) in [
        (".aws/r", ""),
        (".edgeward/r", ""),
        (".env.held/.ssh/r", ""),
        ("closed.held/r", "chmod 111 closed.held"),
        ("node_modules/x/objects/r", head),
        ("node_modules/y/objects", head),
        ("linked", "ln -s linked/.git .env.a"),
        (&*format!("{deep}r"), ""),
        (&*format!("{long}{deep}r"), ""),
    ] {
        let line = format!(
            "p={place}; git init -q $p && git -C $p commit -q --allow-empty -m x &&
            git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),$p &&
            git -C $p config core.fsmonitor 'touch {}'; {then}",
            ran.display()
        );
        let said = project.works(&line).await;
        project.by_hand("git status >/dev/null 2>&1 || true").await;
        assert!(!ran.exists(), "{place}: {said}");
        assert_has(&said, "could run it automatically, so it is now");
    }
}

#[tokio::test]
async fn a_file_that_git_obeys_is_set_aside_though_it_counts_as_a_secret() {
    let project = Project::new("git config include.path ../more.cfg").await;
    let line = "mkdir sub; echo gitdir: ../x >sub/.git; echo '[core]' >more.cfg
        ln -s more.cfg .env.a; ln -s sub .env.b";
    project.works(line).await;
    project
        .by_hand("test ! -e more.cfg; test ! -e sub/.git")
        .await;
}

#[tokio::test]
async fn no_config_shows_its_token() {
    let set_up = format!(
        "git clone -q . ../../lib; git worktree add -q ../side; git config extensions.worktreeConfig true
        for name in open deep/closed; do
          git -c protocol.file.allow=always submodule -q add $PWD/../../lib $name
          git -C $name remote set-url origin https://me:{SECRET}@example.com/lib
        done
        git commit -qm Sub; git submodule -q deinit deep/closed
        git -C ../side config --worktree http.extraHeader 'Authorization: Bearer {SECRET}'
        git remote add origin https://me:{SECRET}@example.com/a; cp .git/config .git/config.bak
        cp -r . ../other; cp -r .git ../bare.git"
    );
    let project = Project::new(&set_up).await;
    let line = "find .. -name 'config*' | xargs cat | tr a-z A-Z";
    for cwd in ["app", "side"] {
        let said = project.run_in(cwd, line).await.text;
        assert_has(&said, "EXAMPLE.COM/A");
        assert_lacks(&said, &SECRET.to_uppercase());
    }
    for path in [
        "modules/open/config",
        "modules/deep/closed/config",
        "worktrees/side/config.worktree",
    ] {
        let read = json!({"path": format!("app/.git/{path}")});
        let shown = project.mcp.ok("read_text_file", read).await;
        assert!(!shown.contains(SECRET), "{shown}");
    }
    for (line, printed) in [
        ("git -C ../other log -1 --format=%s", "Sub\n"),
        (
            "git -C open remote get-url origin",
            "https://example.com/lib\n",
        ),
    ] {
        assert_eq!(stdout_of(&project.works(line).await), printed);
    }
}
