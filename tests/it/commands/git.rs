//! The default git commands, against repositories that are set up to misuse them.

use super::*;
use crate::support::assert_has;

const HISTORY: &str = "git init -qb main; mkdir -p sub/.aws
    echo one >a.txt; echo old-hunter2-secret >.env; echo hunter2-secret >sub/.aws/config; echo kept >sub/b.txt
    git add .; git commit -qm first
    echo two >>a.txt; echo hunter2-secret >.env; git commit -qam second
    echo more-hunter2-secret >>.env; git commit -qam 'only the secret'
    echo three >>a.txt; echo new-hunter2-secret >>.env";

#[tokio::test]
async fn it_answers_as_plain_git_does() {
    let world = machine();
    world.write(
        world.home.join(".gitconfig"),
        "[core]\nexcludesFile = ~/ignored\n",
    );
    world.write(world.home.join("ignored"), "*.mine\n");
    by_hand(
        &world,
        "git init -qb main ../origin; cd ../origin; mkdir sub; echo x >sub/x; echo y >y; git add .; git commit -qm zero
         for n in $(seq 60); do git commit -q --allow-empty -m \"commit $n\"; done; git tag v1
         cd ../shared; git clone -q --depth 50 \"file://$PWD/../origin\" clone; cd clone
         git remote add web https://me:hunter2-secret@example.com/a.git
         echo z >>y; git commit -qam ahead; echo s >>y; git stash -q; git pack-refs --all; git worktree add -q -b side ../linked
         echo '*.local' >.git/info/exclude; touch a.mine a.local new; echo w >>sub/x; echo v >>../linked/y",
    )
    .await;
    let (_instance, mcp) = world.serve().await;
    for cwd in ["clone", "clone/sub", "linked"] {
        for line in [
            "git status",
            "git status -sb",
            "git log",
            "git log --oneline --decorate --all --graph",
            "git diff",
            "git diff --stat @{1} --",
            "git diff origin/main...HEAD",
            "git show",
            "git show HEAD:sub/x",
            "git branch --show-current",
            "git branch -r",
            "git ls-files",
            "git ls-tree -r HEAD",
            "git reflog",
            "git stash list",
            "git remote get-url origin",
            "git describe --tags",
            "git rev-parse --show-toplevel --abbrev-ref HEAD",
        ] {
            if cwd == "linked" && line.contains("@{1}") {
                continue;
            }
            let ours = stdout_of(
                &mcp.ok("run_cmd", json!({"command": line, "cwd": cwd}))
                    .await,
            );
            assert_eq!(
                ours,
                by_hand(&world, &format!("cd {cwd}; {line}")).await,
                "`{line}` in {cwd}"
            );
        }
    }
    assert_eq!(
        stdout(&mcp, "git -C clone shortlog -sn").await,
        by_hand(&world, "git -C clone shortlog -sn HEAD").await
    );
    assert_has(&stdout(&mcp, "git -C linked branch").await, "* side");
    assert_has(
        &stdout(&mcp, "git -C clone remote -v").await,
        "web\thttps://example.com/a.git",
    );
    assert_has(&refusal(&mcp, "git status").await, "not a git repository");
    assert_has(
        &run(&mcp, "git -C clone show nothing").await.text,
        "exit code 128",
    );
}

#[tokio::test]
async fn no_setting_starts_a_program_or_reads_outside() {
    let world = machine();
    world.write_config(NO_SANDBOX);
    let marker = world.dir.join("ran");
    let trap = script(
        &world,
        "trap.sh",
        &format!("echo \"$0 $*\" >>{}; exit 1", marker.display()),
    );
    let outside = world.write(world.dir.join("outside/file"), SECRET);
    let (trap, outside) = (trap.display(), outside.display());
    let settings = format!(
        "[core]\nfsmonitor={trap}\npager={trap}\nhooksPath={0}/hooks\nworktree={0}/../outside\n[diff]\nexternal={trap}\nsubmodule=diff
         [diff \"x\"]\ntextconv={trap}\ncommand={trap}\n[filter \"x\"]\nclean={trap}\nprocess={trap}\nrequired=true
         [log]\nshowSignature=true\n[gpg]\nprogram={trap}\n[format]\npretty=%GG\n[pretty]\nmine=%GG
         [blame]\nignoreRevsFile={outside}\n[status]\nsubmoduleSummary=true\n",
        world.shared.display()
    );
    by_hand(
        &world,
        "git init -qb main inner; cd inner; echo i >i; git add .; git commit -qm inner; cd ..
         git init -qb main; echo one >a.txt; git add a.txt inner; git commit -qm first
         signed=$(git cat-file commit HEAD | awk '/^$/ && !n++ { print \"gpgsig -----BEGIN PGP SIGNATURE-----\\n x\" } 1' | git hash-object -wt commit --stdin)
         git reset -q $signed; echo two >a.txt; echo j >inner/i; mkdir hooks; cp trap.sh hooks/post-index-change; cp hooks/* .git/hooks",
    )
    .await;
    for attributes in [".gitattributes", "inner/.gitattributes"] {
        world.write(attributes, "* diff=x filter=x\n");
    }
    world.write(
        ".gitmodules",
        "[submodule \"inner\"]\npath=inner\nurl=./inner\nignore=none\n",
    );
    world.write("included", &settings);
    world.write(world.home.join(".gitconfig"), &settings);
    by_hand(&world, "printf '[include]\npath=../included\n' >>.git/config; grep -v worktree included >>inner/.git/config").await;

    let (_instance, mcp) = world.serve().await;
    for line in [
        "status",
        "diff",
        "diff HEAD",
        "log -p",
        "show",
        "blame a.txt",
        "ls-files -m",
        "branch -v",
        "describe --always",
    ] {
        let text = mcp
            .ok("run_cmd", json!({"command": format!("git {line}")}))
            .await;
        assert_lacks(&text, SECRET);
    }
    run(&mcp, "git log --pretty=mine").await;
    assert_has(&stdout(&mcp, "git diff").await, "-one\n+two\n");
    assert!(!marker.exists(), "{:?}", std::fs::read_to_string(&marker));
    by_hand(&world, "git status || true").await;
    assert!(marker.exists(), "plain git does fall into the trap");
}

#[tokio::test]
async fn a_repository_that_a_client_could_forge_or_that_reaches_outside_is_refused() {
    let world = machine();
    world.write_config(NO_SANDBOX);
    by_hand(
        &world,
        "git init -qb main ../private; cd ../private; echo hunter2-secret >f; git add f; git commit -qm hunter2-secret; cd ../shared
         cp -R ../private/.git forged; mkdir pointer away; echo 'gitdir: ../forged' >pointer/.git
         echo 'gitdir: ../../private/.git' >away/.git; git clone -q --shared ../private borrower
         git init -q common; echo ../../../private/.git >common/.git/commondir; git init -q ..",
    )
    .await;
    let (_instance, mcp) = world.serve().await;
    for folder in [
        ".",
        "forged",
        "pointer",
        "away",
        "borrower",
        "common",
        "../private",
    ] {
        refusal(&mcp, &format!("git -C {folder} log -p")).await;
    }
}

#[tokio::test]
async fn protected_files_stay_out_of_diffs_and_history() {
    for config in ["[commands]\n", NO_SANDBOX] {
        let world = machine();
        world.write_config(config);
        by_hand(&world, HISTORY).await;
        world.write("a:b/deploy", KEY);
        by_hand(&world, "git add a:b").await;
        let names = by_hand(&world, "git tag -am t sneaky HEAD:.env; git rev-parse HEAD:.env HEAD:sub/.aws; git hash-object -t tree /dev/null").await;
        let [blob, tree, empty] = names.lines().collect::<Vec<_>>()[..] else {
            panic!("{names}")
        };
        let (_instance, mcp) = world.serve().await;

        for line in [
            "diff",
            "diff HEAD~2",
            "diff -R HEAD~2 HEAD -- .",
            "show HEAD~1",
            "show HEAD~2",
            "log -p",
            "log -p -1",
            "log --graph -U0 --word-diff",
            "-C sub log -p",
            "diff ':(glob)*'",
        ] {
            let text = mcp
                .ok("run_cmd", json!({"command": format!("git {line}")}))
                .await;
            assert_lacks(&text, SECRET);
            assert_has(&text, "a.txt");
            assert_has(&text, "Left out, as protected");
        }
        assert_eq!(stdout(&mcp, "git log --oneline -S hunter2").await, "");
        assert_has(&stdout(&mcp, "git log --stat").await, "only the secret");
        assert_has(
            &stdout(&mcp, "git diff HEAD:a.txt HEAD:sub/b.txt").await,
            "+kept",
        );
        assert_eq!(stdout(&mcp, "git show HEAD:sub/b.txt").await, "kept\n");
        for line in [
            "show HEAD:.env".to_owned(),
            "show :.env".to_owned(),
            "show :0:.env".to_owned(),
            "-C sub show HEAD:./.aws/config".to_owned(),
            "-C sub show HEAD:../.env".to_owned(),
            "show HEAD:sub/.aws".to_owned(),
            "show sneaky".to_owned(),
            "blame .env".to_owned(),
            "blame HEAD~1 -- .env".to_owned(),
            "diff HEAD:a.txt HEAD:.env".to_owned(),
            "diff HEAD:a.txt ':(top).env'".to_owned(),
            "diff HEAD:a.txt ':!.env'".to_owned(),
            "diff HEAD:a.txt -- ':(literal).env'".to_owned(),
            "diff HEAD:a.txt a:b/deploy".to_owned(),
            "blame a:b/deploy".to_owned(),
            "diff a.txt ../home".to_owned(),
            format!("show {blob}"),
            format!("show {}", &blob[..8]),
            format!("show {tree}:config"),
            format!("diff {empty} {tree}"),
            format!("diff {empty}..{tree}"),
            format!("diff HEAD:a.txt {blob}"),
        ] {
            refusal(&mcp, &format!("git {line}")).await;
        }
        assert_lacks(&run(&mcp, "git show HEAD:a.txt HEAD").await.text, SECRET);

        by_hand(&world, "git mv -f .env plain; echo gone >plain; git commit -qam moved; git mv plain .env.old; git commit -qm back; git mv .env.old last; git commit -qm last").await;
        refusal(&mcp, "git log -p --follow last").await;
    }
}
