//! The usual homes of secrets are protected, and their harmless namesakes are not.

use serde_json::json;

use super::{on_disk, writing};
use crate::{
    commands::{SECRET, by_hand, refusal, run, serve_in, stdout},
    defaults::projects,
    support::{Output, User, assert_has, assert_lacks, for_every_user},
};

for_every_user!(
    a_search_prints_no_usual_home_of_secrets,
    content_decides_where_a_name_is_ambiguous,
    gits_objects_are_not_ordinary_files,
    any_state_folder_is_known_by_its_marker,
    a_new_env_file_can_be_made_and_configures_nothing,
    one_file_can_be_lifted,
    a_link_with_a_secrets_name_protects_its_target,
);

async fn a_search_prints_no_usual_home_of_secrets(user: User) {
    let world = projects(user).await;
    let by_name = ".env~ .env-production prod.env #.env# .prod.env.swp terraform.tfvars a.tfstate
        a.tfstate.backup kubeconfig config/secrets.yml credentials.json .dev.vars local.settings.json
        wp-config.php wp-config.php.bak .htpasswd .s3cfg config/master.key";
    let by_name = by_name.split_whitespace().map(|name| (name, "token @"));
    let by_content = [
        (".envrc", "use flake\nexport API_TOKEN=@\n"),
        (".envrc~", "export API_TOKEN='@'\n"),
        ("db/.envrc", "# token\nexport DB=postgres://me:@@db/app\n"),
        (
            "web/.envrc",
            "# token @\nexport PAY=a81bc93d02ef47a1b6c5d7e9\n",
        ),
        (".yarnrc.yml", "npmAuthToken: \"@\"\n"),
        (".npmrc", "//registry.example/:_authToken=@\n"),
        (
            "auth.json",
            "{\"github-oauth\": {\"github.com\": \"@\"}, \"token\": \"\"}",
        ),
        ("prod.tfvars", "token = \"@\"\n"),
    ];
    let files: Vec<_> = by_name.chain(by_content).collect();
    for (name, content) in &files {
        world.write(format!("app/{name}"), content.replacen('@', SECRET, 1));
    }
    world.write("app/notes.txt", "a token of thanks\n");
    let _instance = world.start_local().await;
    let mcp = world.client("reader", "observe").await;
    let found = mcp.ok("search_content", json!({"query": "token"})).await;
    for text in [
        found,
        stdout(&mcp, "grep -ri --exclude-dir=.git token app").await,
    ] {
        assert_has(&text, "thanks");
        assert_eq!(text.to_lowercase().matches("token").count(), 1, "{text}");
    }
    for (name, _) in files {
        let read = mcp.err("read_text_file", json!({"path": format!("app/{name}")}));
        assert_has(&read.await, "is protected");
    }
}

async fn content_decides_where_a_name_is_ambiguous(user: User) {
    let world = projects(user).await;
    let npmrc = "save-exact=true\n//registry.example/:_authToken=${NPM_TOKEN}\n";
    world.write("app/Talk.key", b"PK\x03\x04slides");
    world.write("app/.npmrc", npmrc);
    world.write("app/.envrc", "use flake\nPATH_add ./bin\n");
    world.write("app/locales/en/auth.json", r#"{"password": "Password"}"#);
    world.write("app/example.env", "TOKEN=change-me\n");
    world.write("other/.npmrc", format!("_authToken={SECRET}\n"));
    let lines = "for name in app other; do git -C $name add .; git -C $name commit -qm More; done
        echo save-exact=true >other/.npmrc";
    by_hand(&world, lines).await;
    let (_instance, mcp) = world.serve().await;
    for name in [".npmrc", ".envrc", "locales/en/auth.json", "example.env"] {
        mcp.ok("read_text_file", json!({"path": format!("app/{name}")}))
            .await;
    }
    mcp.ok("write_file", writing("app/.npmrc", "fund=false\n"))
        .await;
    let moving = json!({"source": "app/Talk.key", "destination": "app/Keynote.key"});
    mcp.ok("move_file", moving).await;

    for command in ["show HEAD:.npmrc", "show", "diff", "log -p"] {
        let other = run(&mcp, &format!("git -C other {command}")).await.text;
        assert_has(&other, "protected");
        assert_lacks(&other, "_authToken");
    }
}

async fn gits_objects_are_not_ordinary_files(user: User) {
    let world = projects(user).await;
    world.write("app/.env", SECRET);
    world.write("app/.git/lfs/objects/ab/cd", SECRET);
    let lines = "cd app; git add -f .env; git commit -qm Oops; git rev-parse HEAD:.env
        git rm -q --cached .env; git commit -qm Untrack; git clone -q --bare --no-hardlinks . ../mirror";
    let hash = by_hand(&world, lines).await;
    let loose = format!("objects/{}/{}", &hash[..2], hash[2..].trim());
    let (_instance, mcp) = world.serve().await;
    let lfs = "app/.git/lfs/objects/ab/cd".to_owned();
    for path in [format!("app/.git/{loose}"), format!("mirror/{loose}"), lfs] {
        assert!(world.shared.join(&path).is_file());
        let compared = refusal(&mcp, &format!("cmp -l {path} app/README.md")).await;
        assert_has(&compared, "git's objects");
        assert_has(
            &mcp.err("get_file_info", json!({"path": path})).await,
            "git's objects",
        );
    }
    assert_has(&stdout(&mcp, "git -C app log").await, "Untrack");
    assert_has(
        &stdout(&mcp, "find app -name README.md").await,
        "app/README.md",
    );
    let compared = run(&mcp, "diff -r app other").await.text;
    assert_has(&compared, "README.md");
    assert_lacks(&compared, SECRET);
}

async fn any_state_folder_is_known_by_its_marker(user: User) {
    let world = projects(user).await;
    world.write(world.home.join("work/state/.edgeward-state"), "");
    world.write(world.home.join("work/state/inner/words"), SECRET);
    let (_instance, mcp) = serve_in(&world, &world.home).await;
    let words = json!({"path": "work/state/inner/words"});
    assert_has(&mcp.err("read_text_file", words).await, "edgeward's own");
    for (tool, arguments) in [
        ("search_content", json!({"query": "hunter"})),
        ("find_path", json!({"query": "words"})),
        ("list_directory", json!({"path": "work", "depth": 3})),
        ("run_cmd", json!({"command": "grep -r hunter work"})),
    ] {
        assert_lacks(&mcp.ok(tool, arguments).await, "inner/");
    }
    mcp.err("write_file", writing("work/state/config.toml", ""))
        .await;
    mcp.err("delete_path", json!({"path": "work/state/.edgeward-state"}))
        .await;
    mcp.err(
        "move_file",
        json!({"source": "work", "destination": "play"}),
    )
    .await;
}

async fn a_new_env_file_can_be_made_and_configures_nothing(user: User) {
    let world = projects(user).await;
    let (_instance, mcp) = world.serve().await;
    let widening = "MCP_DATA_DIR=/\n";
    mcp.ok(
        "write_file",
        json!({"path": "app/.env", "content": widening}),
    )
    .await;
    assert_has(
        &mcp.err("write_file", writing("app/.env", "")).await,
        "is protected",
    );
    mcp.err("read_text_file", json!({"path": "app/.env"})).await;
    mcp.err("write_file", writing("app/.git/.env", "")).await;
    assert_eq!(on_disk(&world, "app/.env").unwrap(), widening);

    let mut check = world.command(&["config", "check"]);
    let check = Output::of(check.current_dir(world.shared.join("app"))).await;
    assert_has(&check.failed(2), "--env-file .env");
}

async fn one_file_can_be_lifted(user: User) {
    let world = projects(user).await;
    let names = [
        "app/.env",
        "app/.npmrc",
        "app/.env.production",
        "other/.env",
        "other/.npmrc",
    ];
    for name in names {
        world.write(name, "API_TOKEN=abc\n");
    }
    let app = world.shared.join("app");
    let lifted = [app.join(".env"), app.join(".npmrc")];
    world.write_config(&format!("[files]\nunprotect = {lifted:?}\n"));
    let (_instance, mcp) = world.serve().await;
    for name in &names[..2] {
        mcp.ok("read_text_file", json!({"path": name})).await;
    }
    for name in &names[2..] {
        mcp.err("read_text_file", json!({"path": name})).await;
    }
}

async fn a_link_with_a_secrets_name_protects_its_target(user: User) {
    let world = projects(user).await;
    world.write("app/config/dev.conf", format!("plain {SECRET}\n"));
    world.write("app/config/npm.conf", format!("_authToken={SECRET}\n"));
    by_hand(
        &world,
        "cd app; ln -s config/dev.conf .env; ln -s config/npm.conf .npmrc",
    )
    .await;
    let (_instance, mcp) = world.serve().await;
    for path in ["app/config/dev.conf", "app/config/npm.conf", "app/.npmrc"] {
        assert_has(
            &mcp.err("read_text_file", json!({"path": path})).await,
            "is protected",
        );
    }
    assert_lacks(
        &mcp.ok("search_content", json!({"query": "hunter"})).await,
        ".conf:",
    );
    assert_lacks(&run(&mcp, "grep -r hunter app").await.text, SECRET);
    mcp.err(
        "move_file",
        json!({"source": "app/config", "destination": "app/open"}),
    )
    .await;
}
