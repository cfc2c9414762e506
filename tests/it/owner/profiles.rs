//! Every tool under every profile.

use serde_json::{Value, json};

use crate::support::{Mcp, World, assert_has};

/// A call that works for a profile that may make it, and whether `observe` may.
fn calls(task: &str, request: &str) -> Vec<(&'static str, Value, bool)> {
    vec![
        ("overview", json!({}), true),
        ("read_text_file", json!({"path": "a.txt"}), true),
        ("read_image", json!({"path": "dot.png"}), true),
        ("list_directory", json!({"path": "."}), true),
        ("get_file_info", json!({"path": "a.txt"}), true),
        ("find_path", json!({"query": "a"}), true),
        ("search_content", json!({"query": "one"}), true),
        (
            "write_file",
            json!({"path": "new.txt", "content": "x"}),
            false,
        ),
        (
            "edit_file",
            json!({"path": "a.txt", "edits": [{"oldText": "one", "newText": "two"}]}),
            false,
        ),
        ("create_directory", json!({"path": "folder"}), false),
        (
            "move_file",
            json!({"source": "b.txt", "destination": "c.txt"}),
            false,
        ),
        (
            "copy_path",
            json!({"source": "c.txt", "destination": "d.txt"}),
            false,
        ),
        (
            "transfer_file",
            json!({"path": "a.txt", "direction": "download"}),
            true,
        ),
        ("delete_path", json!({"path": "a.txt"}), false),
        ("list_changes", json!({}), true),
        ("undo_change", json!({}), false),
        ("run_cmd", json!({"command": "ls"}), true),
        ("task_output", json!({"id": task, "waitSeconds": 0}), true),
        ("task_input", json!({"id": task, "text": "\n"}), false),
        ("task_cancel", json!({"id": task}), true),
        ("run_operation", json!({"id": "touch"}), false),
        ("wait_for_approval", json!({"id": request}), false),
        (
            "task_board",
            json!({"action": "create", "title": "x"}),
            false,
        ),
    ]
}

async fn start_task(mcp: &Mcp) -> String {
    let started = mcp
        .ok(
            "run_cmd",
            json!({"command": "sleep 60", "background": true}),
        )
        .await;
    regex::Regex::new(r"task-\w+")
        .unwrap()
        .find(&started)
        .unwrap()
        .as_str()
        .to_owned()
}

/// Empty for a client that can't ask.
async fn approved_request(world: &World, mcp: &Mcp) -> String {
    let asked = mcp
        .err("write_file", json!({"path": ".envrc", "content": "true"}))
        .await;
    let Some((_, rest)) = asked.split_once("/approve/") else {
        return String::new();
    };
    let id = rest.split(' ').next().unwrap();
    world.run(&["approvals", "allow", id]).await.ok();
    id.to_owned()
}

fn files(world: &World) -> Vec<(String, Vec<u8>)> {
    let entries = std::fs::read_dir(&world.shared)
        .unwrap()
        .map(Result::unwrap);
    let mut files: Vec<_> = entries
        .map(|entry| {
            (
                entry.file_name().into_string().unwrap(),
                std::fs::read(entry.path()).unwrap_or_default(),
            )
        })
        .collect();
    files.sort();
    files
}

async fn walk(profile: &str) -> (World, crate::support::Process, Mcp) {
    let mut world = World::new();
    world.write("a.txt", "one\n");
    world.write("b.txt", "b\n");
    image::RgbImage::new(2, 2)
        .save(world.shared.join("dot.png"))
        .unwrap();
    world.write_config(
        "[[commands.allow]]\nprefix = \"sleep\"\nread_only = true\n[[commands.allow]]\nprefix = \"touch\"\n\
         [operations.recipes.touch]\ndescription = \"Makes a file\"\nargv = [\"touch\", \"touched\"]\n",
    );
    let instance = world.with_system_programs().start_local().await;
    let (mcp, widest) = (
        world.client("walker", profile).await,
        world.client("widest", "autonomous").await,
    );
    let request = approved_request(&world, &mcp).await;
    let (before, calls) = (files(&world), calls(&start_task(&mcp).await, &request));

    let names = |tools: Vec<Value>| {
        tools
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(
        names(widest.tools().await),
        calls.iter().map(|(name, ..)| name.to_string()).collect(),
        "a tool is not walked"
    );
    let listed = names(mcp.tools().await);
    for (tool, arguments, observe_may) in calls {
        let answer = mcp.call(tool, arguments).await;
        let may = observe_may || profile != "observe";
        assert_eq!(answer.is_error, !may, "{profile} {tool}: {}", answer.text);
        assert!(
            listed.contains(tool) || !may,
            "{tool} works for {profile}, but is not listed"
        );
        if !may {
            assert_has(&answer.text, "observe");
        }
    }
    assert_eq!(files(&world) == before, profile == "observe");
    (world, instance, mcp)
}

#[tokio::test]
async fn observe_changes_nothing() {
    let (world, _instance, mcp) = walk("observe").await;
    for command in ["touch made", "mkdir made"] {
        mcp.err("run_cmd", json!({"command": command})).await;
    }
    assert!(!world.shared.join("made").exists());
    assert_eq!(
        world.json(&["approvals", "list"]).await["approvals"],
        json!([])
    );
    assert!(
        !mcp.tools()
            .await
            .iter()
            .any(|tool| tool["name"] == "write_file")
    );
}

#[tokio::test]
async fn operate_runs_what_is_allowed_and_asks_for_the_rest() {
    let (_world, _instance, mcp) = walk("operate").await;
    mcp.ok("run_cmd", json!({"command": "touch made"})).await;
    assert_has(
        &mcp.err("run_cmd", json!({"command": "mkdir other"})).await,
        "/approve/",
    );
}

#[tokio::test]
async fn autonomous_runs_any_command_unconfined() {
    let (world, _instance, mcp) = walk("autonomous").await;
    let outside = world.home.join("outside");
    mcp.ok(
        "run_cmd",
        json!({"command": format!("mkdir {}", outside.display())}),
    )
    .await;
    assert!(outside.is_dir());
}
