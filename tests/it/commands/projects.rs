//! The real job: find a failing test, fix it and see it pass, with only the test command added,
//! or in the shell, with a commit on a branch.

use super::*;
use crate::support::assert_has;

struct Project {
    command: &'static str,
    /// The first has the bug.
    files: &'static [(&'static str, &'static str)],
}

const RUST: Project = Project {
    command: "cargo test",
    files: &[
        (
            "src/lib.rs",
            "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds_up() { assert_eq!(add(2, 3), 5); }\n",
        ),
        (
            "Cargo.toml",
            "[package]\nname = \"sums\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
        ),
    ],
};
const NODE: Project = Project {
    command: "npm test",
    files: &[
        ("add.js", "exports.add = (a, b) => a - b;\n"),
        (
            "add.test.js",
            "require('node:test')('adds_up', () => require('node:assert').equal(require('./add').add(2, 3), 5));\n",
        ),
        (
            "package.json",
            r#"{"name": "sums", "scripts": {"test": "node --test"}}"#,
        ),
    ],
};
const PYTHON: Project = Project {
    command: "python3 -m unittest",
    files: &[
        ("sums.py", "def add(a, b):\n    return a - b\n"),
        (
            "test_sums.py",
            "import unittest, sums\nclass T(unittest.TestCase):\n    def test_adds_up(self):\n        self.assertEqual(sums.add(2, 3), 5)\n",
        ),
    ],
};

const GO: Project = Project {
    command: "go test ./...",
    files: &[
        (
            "sums.go",
            "package sums\n\nfunc Add(a, b int) int { return a - b }\n",
        ),
        (
            "sums_test.go",
            "package sums\n\nimport \"testing\"\n\nfunc Test_adds_up(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n",
        ),
        ("go.mod", "module example.com/sums\n\ngo 1.16\n"),
    ],
};
const JAVA: Project = Project {
    command: "javac -d build *.java && java -ea -cp build Check",
    files: &[
        (
            "Sums.java",
            "class Sums { static int add(int a, int b) { return a - b; } }\n",
        ),
        (
            "Check.java",
            "class Check { public static void main(String[] none) throws Exception { java.io.File.createTempFile(\"sums\", null); assert Sums.add(2, 3) == 5 : \"adds_up\"; } }\n",
        ),
    ],
};

fn machine_with_toolchains(user: User) -> World {
    let mut world = machine_of(user);
    let rustup = std::env::var_os("RUSTUP_HOME").map_or_else(
        || std::env::home_dir().unwrap().join(".rustup"),
        PathBuf::from,
    );
    world.set("RUSTUP_HOME", rustup);
    world
}

async fn fix(project: &Project, user: User) {
    let world = machine_with_toolchains(user);
    for (name, text) in project.files {
        world.write(name, text);
    }
    allow(&world, &[project.command]).await;
    let (_instance, mcp) = serve_in(&world, &world.shared).await;
    assert_eq!(
        world.json(&["status"]).await["confinement"]["sandboxed"],
        true
    );

    let failed = to_the_end(&mcp, project.command).await;
    assert!(failed.is_error, "{}", failed.text);
    assert_has(&failed.text, "adds_up");
    assert_lacks(&failed.text, "sandbox");
    let path = stdout(&mcp, "grep -rlI 'a - b' --exclude-dir=target").await;
    assert_eq!(path.trim(), project.files[0].0);
    mcp.ok(
        "edit_file",
        json!({"path": path.trim(), "edits": [{"oldText": "a - b", "newText": "b + a + 0"}]}),
    )
    .await;
    let passed = to_the_end(&mcp, project.command).await;
    assert!(!passed.is_error, "{user:?}: {}", passed.text);
    assert_has(&passed.text, "exit code 0");
}

async fn fix_as_everyone(project: &Project) {
    fix(project, User::Root).await;
    #[cfg(target_os = "linux")]
    fix(project, User::Ordinary).await;
}

#[tokio::test]
async fn rust() {
    fix_as_everyone(&RUST).await;
}

#[tokio::test]
async fn node() {
    fix_as_everyone(&NODE).await;
}

#[tokio::test]
async fn python() {
    fix_as_everyone(&PYTHON).await;
}

/// The project is one of several in the shared folder, and nothing is added or approved.
async fn fix_and_commit(project: &Project) {
    let world = machine_with_toolchains(User::Root);
    for (name, text) in project.files {
        world.write(format!("sums/{name}"), text);
    }
    world.write(
        "sums/.gitignore",
        "/target\n/build\n__pycache__\nCargo.lock\n",
    );
    world.write(
        world.home.join(".gitconfig"),
        "[user]\nname = Owner\nemail = owner@example.com\n",
    );
    by_hand(
        &world,
        "git init -q other; cd sums; git init -qb main; git add -A; git commit -qm Start",
    )
    .await;
    let _instance = world.start_local().await;
    let mcp = world.client("dev", "develop").await;

    let test = project.command;
    let failed = to_the_end(&mcp, &format!("cd sums && {test}")).await;
    assert!(failed.is_error, "{}", failed.text);
    assert_has(&failed.text, "adds_up");
    assert_lacks(&failed.text, "sandbox");
    assert_lacks(&failed.text, "/approve/");
    let line = format!(
        "cd sums && git switch -c fix && git grep -l 'a - b' | xargs perl -pi -e 's/a - b/b + a + 0/' && {test} && git add -A && git commit -m 'Add, not subtract'"
    );
    let passed = to_the_end(&mcp, &line).await;
    assert!(!passed.is_error, "{}", passed.text);
    let owners_view = "cd sums; git fsck --no-progress; git status -sb; git log --format='%an: %s' --name-only main..";
    assert_eq!(
        by_hand(&world, owners_view).await,
        format!(
            "## fix\nOwner: Add, not subtract\n\n{}\n",
            project.files[0].0
        )
    );
}

#[tokio::test]
async fn rust_in_the_shell() {
    fix_and_commit(&RUST).await;
}

#[tokio::test]
async fn node_in_the_shell() {
    fix_and_commit(&NODE).await;
}

#[tokio::test]
async fn python_in_the_shell() {
    fix_and_commit(&PYTHON).await;
}

#[tokio::test]
async fn go_in_the_shell() {
    fix_and_commit(&GO).await;
}

#[tokio::test]
async fn java_in_the_shell() {
    fix_and_commit(&JAVA).await;
}
