//! The path policy, on a real folder and with no server.

use std::{fs, os::unix::fs::symlink};

use super::*;

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n";

struct Home {
    path: PathBuf,
    _scratch: tempfile::TempDir,
}

impl Home {
    /// Each file is in the shared folder `p`, and holds its own name unless it has `=TEXT`.
    fn with(files: &[&str]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().canonicalize().unwrap();
        for file in files.iter().chain(&["frozen/a", "../outside/a"]) {
            let (name, text) = file.split_once('=').unwrap_or((file, file));
            let file = path.join("p").join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        Self {
            path,
            _scratch: scratch,
        }
    }

    fn link(&self, name: &str, target: &str) {
        symlink(target, self.path.join("p").join(name)).unwrap();
    }

    fn workspace(&self, lifted: &[&str]) -> Workspace {
        let folder = |name, read_only| Folder {
            path: self.path.join(name),
            read_only,
        };
        Workspace::open(WorkspaceSpec {
            folders: vec![folder("p", false), folder("p/frozen", true)],
            home: self.path.clone(),
            state_dir: self.path.join(".edgeward"),
            lifted: lifted.iter().map(|entry| (*entry).to_owned()).collect(),
            ..WorkspaceSpec::default()
        })
    }
}

/// `rw`, `r` or nothing, and `ask` for a write that needs approval.
fn rights(workspace: &Workspace, path: &str) -> &'static str {
    let layout = workspace.layout();
    let may = |access| {
        let opened = (layout.resolve(path, None, access))
            .and_then(|target| layout.open_for(&target, access).map(drop));
        !opened.is_err_and(|error| error.is_refusal())
    };
    let asks = || {
        layout.protection(layout.resolve(path, None, Access::Read).unwrap().real())
            == Some(Level::Ask)
    };
    match (may(Access::Read), may(Access::Write)) {
        (true, true) if asks() => "ask",
        (true, true) => "rw",
        (true, false) => "r",
        (false, false) => "",
        (false, true) => panic!("{path} is written, but not read"),
    }
}

#[track_caller]
fn assert_rights(workspace: &Workspace, expected: &[(&str, &str)]) {
    let found: Vec<_> = expected
        .iter()
        .map(|(path, _)| (*path, rights(workspace, path)))
        .collect();
    assert_eq!(found, expected);
}

#[test]
fn a_path_is_judged_by_where_it_leads() {
    let home = Home::with(&["a", ".env"]);
    for (name, target) in [
        ("out", "../outside"),
        ("cold", "frozen"),
        ("alias", ".env"),
        ("frozen/back", "../a"),
    ] {
        home.link(name, target);
    }
    assert_rights(
        &home.workspace(&[]),
        &[
            ("a", "rw"),
            ("~/p/new/../a", "rw"),
            ("frozen/a", "r"),
            ("cold/a", "r"),
            ("frozen/back", "rw"),
            ("../outside/a", ""),
            ("out/a", ""),
            ("alias", ""),
            ("/etc/passwd", ""),
        ],
    );
}

#[test]
fn a_name_counts_at_any_depth_and_in_any_spelling() {
    assert_rights(
        &Home::with(&[]).workspace(&[]),
        &[
            ("a/b/.ENV", ""),
            (".env.", ""),
            (".e\u{200c}nv", ""),
            (".env.local~", ""),
            (".env.example", "rw"),
            ("x/.ssh/config", ""),
            ("x/.Git/hooks/pre-commit", "r"),
            ("x/.vscode/tasks.json", "ask"),
            ("node_modules/x/.vscode/tasks.json", "rw"),
            ("node_modules/x/.env", ""),
            ("environment", "rw"),
        ],
    );
}

#[test]
fn content_decides_where_a_name_does_not() {
    let key = format!("deploy={KEY}");
    let home = Home::with(&[
        &key,
        "a/.npmrc=fund=false",
        "b/.npmrc=_authToken=abc123",
        "state/.edgeward-state",
        "state/a",
    ]);
    fs::hard_link(home.path.join("p/b/.npmrc"), home.path.join("p/b/twin")).unwrap();
    assert_rights(
        &home.workspace(&[]),
        &[
            ("deploy", ""),
            ("a/.npmrc", "rw"),
            ("b/.npmrc", ""),
            ("b/twin", ""),
            ("state/a", ""),
        ],
    );
}

#[test]
fn a_lift_opens_only_what_it_names() {
    let home = Home::with(&["a/.env", "b/.env", "state/.edgeward-state"]);
    assert_rights(
        &home.workspace(&["~/p/a/.env", "editors", "~/p/state"]),
        &[
            ("a/.env", "rw"),
            ("a/.env.local", ""),
            ("b/.env", ""),
            (".vscode/a", "rw"),
            (".mcp.json", "ask"),
            ("state/a", ""),
        ],
    );
}

#[test]
fn narrowing_never_widens() {
    let home = Home::with(&["a/x", "b/x"]);
    home.link("moved", "../outside");
    let limits = ["p/a", "p/frozen", "outside", "p/moved"].map(|name| home.path.join(name));
    let narrowed = home.workspace(&[]).narrowed(&limits);
    assert_rights(
        &narrowed,
        &[
            ("~/p/a/x", "rw"),
            ("~/p/b/x", ""),
            ("~/p/frozen/a", "r"),
            ("~/outside/a", ""),
        ],
    );
}

/// The sandbox is built from the inventory, and must agree with the file tools.
#[test]
fn the_inventory_covers_just_what_the_file_tools_refuse() {
    let key = format!("a/deploy={KEY}");
    let files = [
        "a/main.c",
        "a/.env",
        &key,
        "a/.aws/config",
        "a/.npmrc=fund=false",
        "a/.git/HEAD",
        "a/.git/objects/ab/cd",
        "a/.git/config=[core]\nhooksPath = run\n",
        "a/run/pre-commit",
        "a/.vscode/tasks.json",
        "a/.vscode/sftp.json={\"password\": \"abc123\"}",
        "node_modules/x/.vscode/a",
        "node_modules/x/id_rsa",
    ];
    let home = Home::with(&files);
    let workspace = home.workspace(&[]);
    let found = workspace.inventory(&[home.path.join("p")]).protected;
    for name in files.map(|file| file.split('=').next().unwrap()) {
        let covering = found
            .iter()
            .filter(|found| home.path.join("p").join(name).starts_with(&found.path));
        let in_sandbox = match covering.map(|found| found.group.level).max() {
            None => "rw",
            Some(Level::Ask) => "ask",
            Some(Level::NoWrite) => "r",
            Some(Level::Secret | Level::Own) => "",
        };
        assert_eq!(in_sandbox, rights(&workspace, name), "{name}");
    }
}
