//! Flags, the environment, `.env` and `config.toml`.

use serde_json::{Value, json};

use crate::support::{World, assert_has, assert_lacks};

async fn setting(world: &World, name: &str) -> (Value, Value) {
    let shown = world.json(&["config", "show"]).await;
    let setting = shown["settings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|setting| setting["name"] == name)
        .unwrap();
    (setting["value"].clone(), setting["source"]["from"].clone())
}

fn config(world: &World) -> String {
    std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap()
}

#[tokio::test]
async fn the_environment_beats_dot_env_which_beats_the_config_file() {
    let mut world = World::new();
    let name = "MCP_REQUEST_TIMEOUT_MS";
    assert_eq!(
        setting(&world, name).await,
        (json!("45000"), json!("default"))
    );
    world.run(&["config", "set", name, "1000"]).await.ok();
    assert_eq!(
        setting(&world, name).await,
        (json!("1000"), json!("config"))
    );
    world.write("../.env", "MCP_REQUEST_TIMEOUT_MS=2000\n");
    world.set(name, "");
    assert_eq!(
        setting(&world, name).await,
        (json!("2000"), json!("env_file"))
    );
    world.set(name, "3000");
    assert_eq!(
        setting(&world, name).await,
        (json!("3000"), json!("environment"))
    );
    assert_has(
        &world
            .run(&["config", "set", "gate.request_timeout_ms", "5"])
            .await
            .ok(),
        "overrides it",
    );
}

#[tokio::test]
async fn a_dot_env_works_as_people_really_have_it() {
    let world = World::new();
    let (spaced, other) = (world.home.join("My Projects"), world.dir.join("other"));
    world.write(spaced.join("a.txt"), "found");
    world.write(other.join("b.txt"), "");
    let elsewhere = world.dir.join("elsewhere");
    let lines = format!(
        "\u{feff}export PUBLIC_ORIGIN=\"Box.Example/mcp\"\r\nGREETING=it's not ours\r\nEDGEWARD_HOME={}\r\nMCP_DATA_DIR=~/My Projects, other # two\r\n",
        elsewhere.display()
    );
    world.write("../.env", lines);
    let _instance = world.start(&["--root", "shared"]).await;
    let status = world.json(&["status"]).await;
    assert_eq!(
        (&status["edge"]["source"], &status["url"]),
        (&json!("env"), &json!("https://box.example/mcp"))
    );
    let folders: Vec<&Value> = status["folders"]
        .as_array()
        .unwrap()
        .iter()
        .map(|folder| &folder["path"])
        .collect();
    assert_eq!(
        folders,
        [&json!(world.shared), &json!(spaced), &json!(other)]
    );
    assert!(!elsewhere.exists());
}

#[tokio::test]
async fn the_example_env_file_names_every_variable_and_changes_nothing() {
    let world = World::new();
    let example = include_str!("../../../.env.example");
    let before = world.json(&["config", "show"]).await["settings"].take();
    for setting in before.as_array().unwrap() {
        assert_has(example, &format!("{}=", setting["name"].as_str().unwrap()));
    }
    world.write("../.env", example);
    assert_eq!(world.json(&["config", "show"]).await["settings"], before);
}

#[tokio::test]
async fn a_named_env_file_is_loaded_and_protected() {
    let world = World::new();
    world.write("settings.txt", "MCP_DATA_DIR=shared\nAPI_KEY=hunter2\n");
    let _instance = world
        .start(&["--local", "--env-file", "shared/settings.txt"])
        .await;
    let mcp = world.client("tester", "operate").await;
    assert_has(
        &mcp.err("read_text_file", json!({"path": "settings.txt"}))
            .await,
        "protected",
    );
    assert_has(
        &world
            .run(&["config", "check", "--env-file", "missing"])
            .await
            .failed(2),
        "missing",
    );
}

#[tokio::test]
async fn every_fault_is_named_at_once() {
    let mut world = World::new();
    world
        .set("GATEKEEPER_PORT", "99999")
        .set("PUBLIC_ORIGIN", "http://box.example");
    world.write("../.env", "\nMCP_SKIP_BROWSER_OPEN=maybe\n");
    world.write_config("# mine\n[[folders]]\npath = \"~\"\nreadonly = true\n");
    let faults = world
        .run(&["--root", "nowhere", "--tunnel", "absent.json"])
        .await
        .failed(2);
    for part in [
        "GATEKEEPER_PORT",
        "PUBLIC_ORIGIN",
        ".env:2",
        "config.toml:4",
        "readonly",
        "nowhere",
        "--origin",
    ] {
        assert_has(&faults, part);
    }
    let check = world.run(&["config", "check", "--json"]).await;
    assert_eq!(
        (check.code, check.json()["faults"].as_array().unwrap().len()),
        (Some(2), 4)
    );
}

#[tokio::test]
async fn a_fault_in_a_probe_or_certificate_setting_names_its_source() {
    let mut world = World::new();
    world
        .set("PROBE_CA_FILE", "no-such-file.pem")
        .set("ACME_DIRECTORY", "http://ca.example");
    world.write("../.env", "ACME_LISTEN=99999\nACME_CA_FILE=gone.pem\n");
    world.write_config("probe.interval_secs = 0\nacme.email = \"me\"\n");
    let faults = world.run(&["config", "check"]).await.failed(2);
    for (name, source) in [
        ("PROBE_CA_FILE", "the environment"),
        ("ACME_DIRECTORY", "the environment"),
        ("ACME_LISTEN", ".env:1"),
        ("ACME_CA_FILE", ".env:2"),
        ("PROBE_INTERVAL_SECS", "config.toml"),
        ("ACME_EMAIL", "config.toml"),
    ] {
        assert_has(
            faults.lines().find(|line| line.contains(name)).unwrap(),
            source,
        );
    }
}

#[tokio::test]
async fn edits_keep_the_owners_comments_and_never_leave_a_bad_file() {
    let world = World::new();
    let before = "\u{feff}# about everything\r\n[edge]\r\nkind = \"local\"\r\n\r\n[gate]\r\n# why\r\nport = 1234 # mine\r\n";
    world.write_config(before);
    for (key, value) in [
        ("gate.port", "many"),
        ("gate.prot", "1"),
        ("probe.resolvers", "dns.example"),
        ("PUBLIC_ORIGIN", "a.example"),
    ] {
        world.run(&["config", "set", key, value]).await.failed(2);
        assert_eq!(config(&world), before);
    }
    world
        .run(&["config", "set", "gate.port", "4321"])
        .await
        .ok();
    world.run(&["folders", "add", "shared"]).await.ok();
    world.run(&["edge", "reset"]).await.ok();
    assert_has(&config(&world), "# why\r\nport = 4321 # mine\r\n");
    assert_has(&config(&world), "# about everything\r\n");
    world.run(&["config", "unset", "gate.port"]).await.ok();
    assert_lacks(&config(&world), "4321");
}

#[tokio::test]
async fn the_comments_of_a_file_with_no_settings_stay_on_top() {
    let world = World::new();
    world.write_config("# mine\n");
    world.run(&["edge", "save", "--local"]).await.ok();
    assert_eq!(config(&world), "# mine\n\n[edge]\nkind = \"local\"\n");
}

#[tokio::test]
async fn a_bad_value_can_be_repaired_with_config_set() {
    let world = World::new();
    world.write_config("[gate]\nport = \"many\"\n");
    assert_has(
        &world.run(&["folders", "list"]).await.failed(2),
        "config.toml:2",
    );
    world
        .run(&["config", "set", "gate.port", "4321"])
        .await
        .ok();
    world.run(&["config", "check"]).await.ok();

    world.write_config("[probe]\nca_file = \"~/gone.pem\"\n");
    world.write("../.env", "MCP_DATA_DIR=~/gone\n");
    for command in [
        &["pause"][..],
        &["credentials"],
        &["config", "unset", "probe.ca_file"],
        &["config", "set", "MCP_SKIP_BROWSER_OPEN", "yes"],
    ] {
        world.run(command).await.ok();
    }
    assert_has(
        &world
            .run(&["config", "set", "gate.port", "9998"])
            .await
            .failed(2),
        "both 9998",
    );
    assert_has(
        &world.run(&["config", "unset", "gate.prot"]).await.failed(2),
        "has no `gate.prot`",
    );
}

#[tokio::test]
async fn each_callback_keeps_its_own_comment() {
    let world = World::new();
    let list = |lines: &[&str]| format!("[gate]\ncallbacks = [\n    {}\n]\n", lines.join("\n    "));
    let [a, b, c] =
        ["a", "b", "c"].map(|name| format!("\"https://{name}.example/\", # for {name}"));
    world.write_config(&list(&[&a, &b, &c]));
    for (action, name) in [("remove", "a"), ("remove", "c"), ("add", "d")] {
        world
            .run(&["callbacks", action, &format!("https://{name}.example/")])
            .await
            .ok();
    }
    assert_eq!(config(&world), list(&[&b, "\"https://d.example/\","]));
    for vague in ["chat.example:443/cb", "https://chat.example/*"] {
        assert_has(
            &world.run(&["callbacks", "add", vague]).await.failed(2),
            "write it whole",
        );
    }
}

#[tokio::test]
async fn a_hand_edit_holds_from_the_next_call_and_a_broken_one_changes_nothing() {
    let world = World::new();
    world.write_config("[edge]\nkind = \"local\"\n");
    let _instance = world.start(&[]).await;
    let mcp = world.client("tester", "operate").await;
    let read = json!({"path": world.write("a.txt", "here")});
    mcp.err("read_text_file", read.clone()).await;
    world.write_config(&format!(
        "[edge]\nkind = \"local\"\n[[folders]]\npath = {}\n",
        json!(world.shared)
    ));
    assert_eq!(mcp.ok("read_text_file", read.clone()).await, "here");

    for (broken, fault) in [("[edge]\nkind = \"local\n", "config.toml:2"), ("", "empty")] {
        world.write_config(broken);
        assert_eq!(mcp.ok("read_text_file", read.clone()).await, "here");
        let status = world.json(&["status"]).await;
        assert_eq!(
            (&status["edge"]["kind"], &status["findings"][0]["code"]),
            (&json!("local"), &json!("config_invalid"))
        );
        assert_has(status["findings"][0]["message"].as_str().unwrap(), fault);
        assert_has(
            &world.run(&["folders", "add", "home"]).await.failed(1),
            "nothing was changed",
        );
    }
    crate::support::eventually("the edit's audit row", async || {
        world
            .run(&["audit"])
            .await
            .ok()
            .contains("config.reload")
            .then_some(())
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_config_that_is_made_readable_again_comes_into_force() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new();
    let mut command = world.program(crate::support::program("setpriv"));
    command.args([
        "--bounding-set=-all",
        "--inh-caps=-all",
        "--ambient-caps=-all",
    ]);
    command.args([env!("CARGO_BIN_EXE_edgeward"), "--local"]);
    let _instance = world.start_with(&mut command).await;
    let set_mode =
        |path, mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    let (next, file) = (
        world.write(
            "../next",
            "gate.request_timeout_ms = 1234\ncommands.sandbox = false",
        ),
        world.state_dir().join("config.toml"),
    );
    set_mode(&next, 0);
    std::fs::rename(&next, &file).unwrap();
    assert_eq!(
        world.json(&["status"]).await["findings"][0]["code"],
        "config_invalid"
    );
    set_mode(&file, 0o600);
    assert_eq!(world.json(&["status"]).await["findings"], json!([]));
    assert_has(&world.run(&["config", "show"]).await.ok(), "1234");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_folder_whose_name_is_not_utf8_breaks_no_command() {
    use std::os::unix::ffi::OsStrExt;
    let world = World::new();
    let folder = world.dir.join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    std::fs::create_dir(&folder).unwrap();
    let _instance = world
        .start_with(world.command(&["--local", "--root"]).arg(&folder))
        .await;
    assert_has(&world.run(&["status"]).await.ok(), "caf\u{fffd}");
    let added = crate::support::Output::of(world.command(&["folders", "add"]).arg(&folder)).await;
    assert_has(&added.failed(2), "invalid UTF-8");
}
