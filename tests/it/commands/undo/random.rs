//! Random destructive lines, some of them killed, are undone byte for byte. `SOAK=N` tries N times
//! as many seeds.

use fastrand::Rng;

use super::*;

/// Each `@` becomes a path.
const COMMANDS: [&str; 38] = [
    "rm -rf @",
    "rm -rf @ @",
    "rm -rf *",
    "rm -rf .git",
    "rm -rf .git/logs .git/index",
    "find . -type f -name '*a*' -not -path './.git/*' -delete",
    "mv @ @",
    "cp -a @ @",
    "cp -al @ @",
    "echo $RANDOM >@",
    "echo $RANDOM >>@",
    "head -c 600000 /dev/urandom >@",
    "truncate -s 2 @",
    "sed -i s/o/0/ @",
    "mkdir -p @/@",
    "rm -rf @; mkdir @",
    "ln -sfn @ @",
    "ln -f @ @",
    "chmod 755 @",
    "chmod -R a-w @",
    "chmod 000 @",
    "chmod -R u+rwx .",
    "git add -A",
    "git add -A && git commit -m $RANDOM",
    "git commit -a --amend -m $RANDOM",
    "git reset --hard HEAD~",
    "git clean -fdx",
    "git stash -u",
    "git stash pop",
    "git stash clear",
    "git switch -c topic/$RANDOM",
    "git checkout -f side",
    "git branch -D side",
    "git merge side",
    "git rebase side",
    "git tag -f v1",
    "git reflog expire --expire=now --all; git gc --prune=now",
    "git init inner && git -C inner commit --allow-empty -m Inner",
];
const PATHS: [&str; 11] = [
    "src",
    "src/a.txt",
    "src/b.txt",
    "src/deep",
    "src/deep/c",
    "docs",
    "docs/twin",
    "link",
    "new",
    "'with space'",
    "$'not\\xffutf8'",
];
const SET_UP: &str = "git switch -qc side; echo side >src/a.txt; git commit -qam Side; git switch -q main
    mkdir -p src/deep docs empty; echo main >src/a.txt; echo c >src/deep/c; chmod 750 src/deep/c; ln -s src link
    ln src/b.txt docs/twin; git add .; git commit -qm Second; echo stashed >src/a.txt; git stash -q
    echo staged >src/deep/c; git add .; echo unstaged >>src/deep/c; echo untracked >'with space'";
const LINES: usize = 10;

fn line(random: &mut Rng) -> String {
    let command = |_| {
        let parts = random.choice(COMMANDS).unwrap().split('@');
        let filled = parts.map(str::to_owned);
        (filled.reduce(|start, rest| start + random.choice(PATHS).unwrap() + &rest)).unwrap()
    };
    (0..3).map(command).collect::<Vec<_>>().join("; ")
}

async fn undoes_all(user: User, seed: u64) {
    let mut project = Project::of(machine_of(user), SET_UP).await;
    let (first, mut random) = (project.tree(), Rng::with_seed(seed));
    let mut story = format!("seed {seed}");
    for _ in 0..LINES {
        let (line, ending) = (line(&mut random), random.u8(..8));
        story += &format!("\n{ending}: {line}");
        // What runs in the background is cut off wherever it has got to.
        let racing = format!("({line}) & sleep 0.0{}", random.u8(..4));
        match ending {
            0 => drop(
                project
                    .run_in("app", &format!("{racing}; kill -9 $! $$"))
                    .await,
            ),
            1 => {
                let task = project.start(&racing, "").await;
                project.mcp.call("task_cancel", json!({"id": task})).await;
                project.wait_for(&task).await;
            }
            2 => {
                project.start(&racing, "").await;
                project.instance.kill().await;
                project.restart().await;
            }
            _ => drop(project.run_in("app", &line).await),
        }
    }
    let last = project.tree();
    let listed = project.world.json(&["changes", "--limit", "100"]).await;
    let changes = listed["changes"].as_array().unwrap().iter();
    let ids: Vec<&str> = changes.map(|it| it["id"].as_str().unwrap()).collect();
    assert!(ids.len() > 2 && last != first, "{story}");
    eprintln!("{story}");

    let undo = project.undo(&ids).await;
    project.assert_tree(&first, &story);
    project.undo(&[&undo]).await;
    project.assert_tree(&last, &story);
    for id in ids {
        project.undo(&[id]).await;
    }
    project.assert_tree(&first, &story);
    assert_eq!(
        project
            .by_hand("git fsck --strict --no-dangling 2>&1")
            .await,
        "",
        "{story}"
    );
}

async fn for_seeds(user: User, first: u64) {
    let rounds = std::env::var("SOAK").map_or(1, |times| times.parse().unwrap());
    for seed in (first..).take(2 * rounds) {
        undoes_all(user, seed).await;
    }
}

#[tokio::test]
async fn as_an_ordinary_user() {
    for_seeds(User::Ordinary, 1).await;
}

#[tokio::test]
async fn as_root() {
    for_seeds(User::Root, 1001).await;
}
