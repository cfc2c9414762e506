//! The real job: find a failing test, fix it and see it pass, with only the test command added.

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

async fn fix(project: &Project, user: User) {
    let mut world = machine_of(user);
    let rustup = std::env::var_os("RUSTUP_HOME").map_or_else(
        || std::env::home_dir().unwrap().join(".rustup"),
        PathBuf::from,
    );
    world.set("RUSTUP_HOME", rustup);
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
