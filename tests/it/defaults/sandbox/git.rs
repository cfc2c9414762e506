//! An added `git` works, and can't be turned against the owner.

use super::*;

for_every_user!(
    it_commits_as_the_owner_and_leaves_tracked_secrets_as_they_are,
    it_leaves_nothing_that_runs_a_program,
    a_repository_that_a_command_made_runs_nothing,
    no_command_reads_a_secret_from_history,
    it_works_in_a_worktree_and_above_a_submodule,
    it_switches_branches_around_protected_files,
    a_stopped_rebase_goes_on,
    the_owners_own_checkout_stays_while_a_task_runs,
    it_never_replaces_what_the_owner_did_meanwhile,
);

async fn it_commits_as_the_owner_and_leaves_tracked_secrets_as_they_are(user: User) {
    let world = projects(user).await;
    world.write("app/.env", format!("PASSWORD={SECRET}\n"));
    world.write("app/.aws/config", SECRET);
    world.write(
        world.home.join(".config/git/work"),
        "[user]\nname = At work\n",
    );
    let set_up = "git config --global \"includeIf.gitdir:$PWD/app/.path\" ~/.config/git/work
        cd app; git add .; git commit -qm Secrets; echo MORE=1 >>.env; cp .env new.env
        printf '#!/bin/sh\\ntouch hooked\\n' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit";
    by_hand(&world, set_up).await;
    let Some((_instance, mcp)) = serve(&world, &["git"]).await else {
        return;
    };
    world.write("app/README.md", "changed\n");
    for line in [
        "git switch -c fix/a",
        "git stash",
        "git stash pop",
        "git add -A",
        "git commit -am Fix",
        "git tag v1",
        "git branch -m fixed",
    ] {
        assert_lacks(&works(&mcp, "app", line).await, "Not kept");
    }
    world.write("other/README.md", "changed\n");
    works(&mcp, ".", "git -C other commit -am Elsewhere").await;
    let seen = "cd app; git fsck --no-dangling; git show --format='%an %s %D' --name-only; git show HEAD:.env
        git status --short; git ls-files -t; git -C ../other log -1 --format=%s";
    assert_eq!(
        by_hand(&world, seen).await,
        format!(
            "At work Fix HEAD -> fixed, tag: v1\n\nREADME.md\nPASSWORD={SECRET}\n M .env\n?? hooked\n?? new.env\n\
             H .aws/config\nH .env\nH README.md\nElsewhere\n"
        )
    );
}

async fn it_leaves_nothing_that_runs_a_program(user: User) {
    let world = projects(user).await;
    let config = by_hand(
        &world,
        "cd app; git commit -q --allow-empty -m Second; cat .git/config; ls .git/hooks",
    )
    .await;
    let Some((_instance, mcp)) = serve(&world, &["git"]).await else {
        return;
    };
    let through_alias =
        |lines: &str| shlex::try_join(["git", "-c", &format!("alias.x=!{lines}"), "x"]).unwrap();
    for line in [
        "git config core.fsmonitor 'touch ran'",
        "git remote add planted ./planted",
        &through_alias("echo ../evil >.git/commondir"),
        &through_alias("echo '* filter=x' >.git/info/attributes"),
    ] {
        assert_has(&works(&mcp, "app", line).await, "Not kept");
    }
    for lines in ["echo 'touch ran' >.git/hooks/pre-commit", "rm -rf .git"] {
        assert!(
            run_in(&mcp, "app", &through_alias(lines)).await.is_error,
            "{lines}"
        );
    }
    let stopped = run_in(&mcp, "app", "git rebase -x false -x 'touch ran' HEAD~1").await;
    assert_has(&stopped.text, "git-rebase-todo");
    let after = "cd app; git rebase --continue >/dev/null; git fsck; test ! -e ran; test ! -e .git/commondir; cat .git/config; ls .git/hooks";
    assert_eq!(by_hand(&world, after).await, config);

    works(
        &mcp,
        "app",
        "git remote add origin https://example.com/app.git",
    )
    .await;
    assert_eq!(
        by_hand(
            &world,
            "git -C app remote; git -C app rev-list --count HEAD"
        )
        .await,
        "origin\n2\n"
    );
}

async fn a_repository_that_a_command_made_runs_nothing(user: User) {
    let world = projects(user).await;
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let make = |name: &str, then: &str| {
        format!(
            "(git init -q {name}; cd {name}; touch a; git add a; git commit -qm Made; {then})\n"
        )
    };
    assert_lacks(
        &works(&mcp, ".", &sh(&make("plain", "true"))).await,
        ".held",
    );
    let run = "#!/bin/sh\\ntouch ran\\n";
    let lines = [
        make(
            "hook",
            &format!("printf '{run}' >.git/hooks/pre-commit; chmod +x .git/hooks/*"),
        ),
        make(
            "setting",
            "git config core.hooksPath ../app; git config core.fsmonitor 'touch ran'",
        ),
        make(
            "common",
            "cp -r .git evil; rm evil/HEAD; git config -f evil/config core.fsmonitor 'touch ran'; echo ../evil >.git/commondir",
        ),
    ];
    works(&mcp, ".", &sh(&lines.concat())).await;
    let by_owner = "for name in plain hook setting common; do
        git -C $name status >/dev/null; git -C $name commit -q --allow-empty -m Mine; git -C $name rev-list --count HEAD
    done; find . -name ran; ls app";
    assert_eq!(by_hand(&world, by_owner).await, "2\n2\n2\n2\nREADME.md\n");
}

async fn no_command_reads_a_secret_from_history(user: User) {
    let world = projects(user).await;
    world.write("app/.env", format!("PASSWORD={SECRET}\n"));
    world.write("other/.env", format!("PASSWORD={SECRET}\n"));
    let set_up = "cd other; git add .env; git reset -q
        cd ../app; git add .env; git commit -qm Oops; git rev-parse HEAD:.env; git rm -q .env; git commit -qm Gone; git gc -q";
    let blob = by_hand(&world, set_up).await;
    let Some((_instance, mcp)) = serve(&world, &["sh", "git update-index", "git commit"]).await
    else {
        return;
    };
    let tries = [
        "git show HEAD:README.md && git log --oneline && git describe --always",
        "git show HEAD~1:.env",
        "git cat-file --batch-all-objects --batch | grep hunter2",
        "git -C ../other cat-file --batch-all-objects --batch | grep hunter2",
    ];
    for cwd in ["app", "other", "app"] {
        assert_eq!(working(&mcp, cwd, &tries).await, tries[..1], "in {cwd}");
        by_hand(
            &world,
            "cd app; date +%N >>README.md; git commit -q --amend -am Gone",
        )
        .await;
    }
    let renaming = format!(
        "git update-index --add --cacheinfo 100644,{},notes",
        blob.trim()
    );
    assert_has(
        &run_in(&mcp, "app", &renaming).await.text,
        "a copy of a protected file",
    );
    assert_eq!(by_hand(&world, "git -C app ls-files").await, "README.md\n");
}

async fn it_works_in_a_worktree_and_above_a_submodule(user: User) {
    let world = projects(user).await;
    let set_up = "cd app; git -c protocol.file.allow=always submodule -q add ../other sub; git commit -qm Sub
        git worktree add -q -b side ../linked; for name in . sub ../linked; do echo more >>$name/README.md; done";
    by_hand(&world, set_up).await;
    let Some((_instance, mcp)) = serve(&world, &["git"]).await else {
        return;
    };
    for cwd in ["app/sub", "app", "linked"] {
        works(&mcp, cwd, "git status").await;
        works(&mcp, cwd, "git commit -am Mine").await;
        let seen = format!("cd {cwd}; git log -1 --format=%s; git status --short; git fsck");
        assert_eq!(by_hand(&world, &seen).await, "Mine\n", "in {cwd}");
    }
}

async fn it_never_replaces_what_the_owner_did_meanwhile(user: User) {
    let world = projects(user).await;
    let hook = "#!/bin/sh\\ntouch waiting; until test -e go; do sleep 0.05; done; rm waiting go\\n";
    by_hand(
        &world,
        &format!("printf '{hook}' >app/.git/hooks/pre-commit; chmod +x app/.git/hooks/*"),
    )
    .await;
    let Some((_instance, mcp)) = serve(&world, &["git"]).await else {
        return;
    };
    let commit_beside = async |owners: &str| {
        let lines =
            format!("cd app; until test -e waiting; do sleep 0.05; done; {owners}; touch go");
        let commit = run_in(&mcp, "app", "git commit --allow-empty -m Chat");
        tokio::join!(commit, by_hand(&world, &lines)).0
    };
    // As an editor does all the time.
    let refreshed = commit_beside("touch README.md; git status").await;
    assert!(!refreshed.is_error, "{}", refreshed.text);
    let clashed = commit_beside("git commit -nq --allow-empty -m Owner").await;
    assert!(clashed.is_error, "{}", clashed.text);
    assert_has(&clashed.text, "another git changed");
    let log = by_hand(
        &world,
        "git -C app log --format=%s; find app -name '*.lock'",
    )
    .await;
    assert_eq!(log, "Owner\nChat\nFirst\n");
}

async fn it_switches_branches_around_protected_files(user: User) {
    let world = projects(user).await;
    let set_up = "cd app; mkdir .vscode; echo one >.vscode/tasks.json; echo A=1 >.env; git add .; git commit -qm One
        git switch -qc side; echo two >.vscode/tasks.json; echo A=2 >.env; echo {} >.mcp.json; git add .; git commit -qm Two
        git switch -qc bare; git rm -rq .vscode; git commit -qm None; git switch -q main";
    by_hand(&world, set_up).await;
    let Some((_instance, mcp)) = serve(&world, &["git", "sh"]).await else {
        return;
    };
    assert_eq!(
        stdout_of(&works(&mcp, "app", &sh("git status --short")).await),
        ""
    );
    let switched = works(&mcp, "app", "git switch side").await;
    assert_has(
        &switched,
        "only in its index, and won't commit the difference: .env, .vscode/tasks.json",
    );
    assert_has(&switched, "`app/.mcp.json.held`");
    world.write("app/README.md", "changed\n");
    for line in [
        "git add -A",
        "git commit -am Mine",
        "git switch bare",
        "git switch main",
    ] {
        assert_lacks(&works(&mcp, "app", line).await, "error");
    }
    // As after an approval.
    world.write("app/.vscode/tasks.json", "edited\n");
    world.write("app/README.md", "stashed\n");
    for line in ["git stash", "git stash pop", "git commit -am Edited"] {
        works(&mcp, "app", line).await;
    }
    let seen =
        "cd app; git show --format=%s --name-only side main; git status --short; git ls-files -t";
    assert_eq!(
        by_hand(&world, seen).await,
        "Mine\n\nREADME.md\nEdited\n\n.vscode/tasks.json\nREADME.md\n?? .mcp.json.held\nH .env\nH .vscode/tasks.json\nH README.md\n"
    );
}

async fn a_stopped_rebase_goes_on(user: User) {
    let world = projects(user).await;
    let set_up = "cd app; git branch side; echo a >README.md; git commit -qam A; git switch -q side; echo b >README.md; git commit -qam B";
    by_hand(&world, set_up).await;
    let Some((_instance, mcp)) = serve(&world, &["git"]).await else {
        return;
    };
    assert!(run_in(&mcp, "app", "git rebase main").await.is_error);
    world.write("app/README.md", "both\n");
    for line in ["git add -A", "git rebase --continue"] {
        works(&mcp, "app", line).await;
    }
    let seen = by_hand(&world, "cd app; git log --format=%s side; git status -sb").await;
    assert_eq!(seen, "B\nA\nFirst\n## side\n");
}

async fn the_owners_own_checkout_stays_while_a_task_runs(user: User) {
    let world = projects(user).await;
    let set_up = "cd app; git switch -qc side; mkdir .vscode; echo {} >.vscode/tasks.json; git add .; git commit -qm Side; git switch -q main";
    by_hand(&world, set_up).await;
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let owners = "until test -e waiting; do sleep 0.05; done; sleep 0.05; cd app; git switch -q side; git worktree add -q ../linked; touch ../go";
    let waiting = sh("touch waiting; until test -e go; do sleep 0.05; done");
    let (text, _) = tokio::join!(works(&mcp, ".", &waiting), by_hand(&world, owners));
    assert_lacks(&text, ".held");
    assert_eq!(
        by_hand(
            &world,
            "git -C app status --short; git -C linked status --short"
        )
        .await,
        ""
    );
    assert_has(
        &run_in(&mcp, ".", &sh("cd ap?; git log")).await.text,
        "set `cwd`",
    );
}
