//! Secrets in ordinary files and in output are masked.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::projects;
use crate::{
    commands::{allow, by_hand, script, stdout, word_at},
    support::{Mcp, Process, User, World, assert_has, assert_lacks, eventually, for_every_user},
};

for_every_user!(
    credentials_in_gits_config_are_masked,
    a_token_in_a_remote_is_masked,
    passwords_in_others_arguments_are_masked,
    known_values_are_masked_and_settings_are_not,
    a_lifted_file_is_not_masked,
    no_cut_shows_part_of_a_secret,
    output_in_pieces_is_masked,
    a_masked_file_can_be_changed,
    a_mask_is_never_written_and_frees_no_secret,
);

const MASK: &str = "[redacted:";

/// Made here, so that the repository holds nothing that looks like a secret.
fn dummy(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let pick = |at| match at % 3 {
        0 => random.uppercase(),
        1 => random.digit(10),
        _ => random.lowercase(),
    };
    (0..length).map(pick).collect()
}

fn token() -> String {
    format!("ghp_{}", dummy(1, 36))
}

#[track_caller]
fn assert_masked(text: &str, secret: &str) {
    assert_has(text, MASK);
    for start in 0..=secret.len() - 8 {
        assert_lacks(text, &secret[start..start + 8]);
    }
}

/// Without the notes.
async fn read(mcp: &Mcp, path: &str) -> String {
    let answer = mcp.call("read_text_file", json!({"path": path})).await;
    assert!(!answer.is_error, "{}", answer.text);
    answer.result["content"][0]["text"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "edits": [{"oldText": old, "newText": new, "replaceAll": true}]})
}

fn write(path: &str, content: &str, mode: &str) -> Value {
    json!({"path": path, "content": content, "mode": mode})
}

fn on_disk(world: &World, path: &str) -> String {
    std::fs::read_to_string(world.shared.join(path)).unwrap()
}

async fn a_token_in_a_remote_is_masked(user: User) {
    let (world, secret) = (projects(user).await, dummy(2, 20));
    by_hand(
        &world,
        &format!("git -C app remote add web https://me:{secret}@host/a.git"),
    )
    .await;
    let (_instance, mcp) = world.serve().await;
    let search = |query: &str| json!({"query": query, "path": "app/.git/config"});
    for text in [
        read(&mcp, "app/.git/config").await,
        mcp.ok("search_content", search("url")).await,
        stdout(&mcp, "cat app/.git/config").await,
    ] {
        assert_masked(&text, &secret);
        assert_has(&text, "]@host/a.git");
    }
    let guess = search(&format!("me:{}", &secret[..2]));
    assert_has(&mcp.ok("search_content", guess).await, "No line matches");
}

async fn passwords_in_others_arguments_are_masked(user: User) {
    let world = projects(user).await;
    let [a, b, c, d] = [3, 4, 5, 6].map(|seed| dummy(seed, 10));
    let program = script(&world, world.dir.join("mysql"), "sleep 60; :");
    let arguments = format!("--password={a} --password {b} -p{c} FOO_TOKEN={d} --port 3306");
    let _other = Process::spawn(
        world
            .program("/bin/sh")
            .arg(&program)
            .args(arguments.split(' ')),
    );
    let (_instance, mcp) = world.serve().await;
    let listed = stdout(&mcp, "ps auxww").await;
    let line = listed
        .lines()
        .find(|line| line.contains(program.to_str().unwrap()));
    for secret in [a, b, c, d] {
        assert_masked(line.unwrap(), &secret);
    }
    assert_has(line.unwrap(), "] --port 3306");
}

async fn known_values_are_masked_and_settings_are_not(user: User) {
    let world = projects(user).await;
    let [own, far, home, late] =
        [7, 8, 9, 10].map(|seed| dummy(seed, 12) + "/&" + &dummy(seed + 9, 9));
    let settings = "MODE=production\nHOST=localhost\nPORT=3000\nAPI=https://api.example.com/v1\n";
    world.write("app/.env", format!("{settings}DB_PASSWORD='{own}'\n"));
    world.write("other/deploy/.env", format!("API_KEY={far}\n"));
    world.write(
        world.home.join(".aws/credentials"),
        format!("aws_secret_access_key = {home}\n"),
    );
    let (_instance, mcp) = world.serve().await;
    let basic = BASE64_STANDARD.encode(format!("someone:{own}"));
    let (in_url, passphrase) = (own.replace("/&", "%2F%26"), world.passphrase().await);
    world.write(
        "app/log/out.txt",
        format!("{settings}{own} {basic} {in_url}"),
    );
    let text = read(&mcp, "app/log/out.txt").await;
    assert!(text.starts_with(settings), "{text}");
    for secret in [&own, &basic[12..], &in_url] {
        assert_masked(&text, secret);
    }

    world.write("app/log/.env", format!("SECRET={late}\n"));
    world.write(
        "app/log/out.txt",
        format!("{late} {passphrase} {}", mcp.token),
    );
    let text = read(&mcp, "app/log/out.txt").await;
    for secret in [&late, &passphrase, &mcp.token] {
        assert_masked(&text, secret);
    }

    world.write("AGENTS.md", format!("Use {far} and {home}."));
    eventually("the survey of the other folders", async || {
        let overview = mcp.ok("overview", json!({})).await;
        (overview.matches(MASK).count() == 2).then_some(())
    })
    .await;
}

async fn a_lifted_file_is_not_masked(user: User) {
    let (world, kept) = (projects(user).await, dummy(11, 20));
    let lifted = format!("PASSWORD={}\nGITHUB={}\n", dummy(12, 20), token());
    let path = world.write("app/.env", &lifted);
    world.write("app/.env.production", format!("PASSWORD={kept}\n"));
    world.write("app/copy.txt", format!("{lifted}{kept}"));
    world.write_config(&format!("[files]\nunprotect = [{path:?}]\n"));
    let (_instance, mcp) = world.serve().await;
    assert_eq!(read(&mcp, "app/.env").await, lifted);
    assert_eq!(stdout(&mcp, "cat app/.env").await, lifted);
    let copy = read(&mcp, "app/copy.txt").await;
    assert_has(&copy, &lifted);
    assert_masked(&copy, &kept);
}

async fn no_cut_shows_part_of_a_secret(user: User) {
    let (world, token, body) = (projects(user).await, token(), dummy(13, 64));
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    let key = format!(
        "{}key = '''{begin}\n{body}\n{body}\n{end}'''\n",
        "\n".repeat(1000)
    );
    world.write("app/key.py", &key);
    let wide = "\u{feff}".encode_utf16().chain(key.encode_utf16());
    world.write(
        "app/wide.py",
        wide.flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    world.write("app/long.txt", format!("{}{token} end", " ".repeat(98_470)));
    world.write(
        "app/line.txt",
        format!("start{}{token}{}", " ".repeat(370), " ".repeat(99)),
    );
    world.write(
        "AGENTS.md",
        format!("{}{token}{}", "-".repeat(19_940), " x".repeat(99)),
    );
    let (_instance, mcp) = world.serve().await;
    for path in ["app/key.py", "app/wide.py"] {
        for (tool, arguments) in [
            ("read_text_file", json!({"path": path, "offset": 1003})),
            ("read_text_file", json!({"path": path, "tail": 2})),
            (
                "search_content",
                json!({"path": path, "query": "END RSA", "context": 1}),
            ),
        ] {
            assert_masked(&mcp.ok(tool, arguments).await, &body);
        }
    }
    for (tool, arguments) in [
        ("read_text_file", json!({"path": "app/long.txt"})),
        (
            "read_text_file",
            json!({"path": "app/long.txt", "skipBytes": 98_460}),
        ),
        (
            "search_content",
            json!({"path": "app/line.txt", "query": "start"}),
        ),
        ("overview", json!({})),
    ] {
        assert_masked(&mcp.ok(tool, arguments).await, &token);
    }
    let inside = json!({"path": "app/long.txt", "skipBytes": 98_480});
    assert_lacks(&mcp.ok("read_text_file", inside).await, &token[20..]);
}

async fn output_in_pieces_is_masked(user: User) {
    let (world, token, known) = (projects(user).await, token(), dummy(14, 24));
    world.write(".env", format!("SECRET={known}\n"));
    let print = |secret: &str| {
        format!(
            "printf ' {}'; sleep 0.1; printf {}\n",
            &secret[..14],
            &secret[14..]
        )
    };
    let body = format!("{}echo\n{}", print(&known), print(&token));
    let program = script(&world, world.dir.join("tools/leak"), &body);
    let program = program.to_str().unwrap();
    allow(&world, &[program, "--unconfined"]).await;
    let (_instance, mcp) = world.serve().await;
    let started = mcp
        .ok("run_cmd", json!({"command": program, "background": true}))
        .await;
    let id = word_at(&started, "task-");
    let output = mcp
        .ok("task_output", json!({"id": id, "waitSeconds": 30}))
        .await;
    assert_eq!(output.matches(MASK).count(), 2, "{output}");
    assert_masked(&output, &token);
    assert_masked(&output, &known);
}

async fn a_masked_file_can_be_changed(user: User) {
    let (world, token, password) = (projects(user).await, token(), dummy(15, 12));
    let real = format!("a = 1\r\ntoken = {token}\r\nredis = db://me:{password}@one/x\r\n");
    world.write("app/a.conf", &real);
    let (_instance, mcp) = world.serve().await;
    let shown = read(&mcp, "app/a.conf").await;
    let url = shown.lines().last().unwrap();

    let diff = mcp
        .ok(
            "edit_file",
            edit("app/a.conf", url, &url.replace("@one", "@two")),
        )
        .await;
    assert_masked(&diff, &password);
    assert_eq!(on_disk(&world, "app/a.conf"), real.replace("@one", "@two"));
    assert_masked(&mcp.ok("undo_change", json!({})).await, &password);
    let miss = mcp
        .err("edit_file", edit("app/a.conf", "a = 1\ntoken = ghp_", ""))
        .await;
    assert_masked(&miss, &token);

    // Every mask holds these letters too.
    mcp.ok("edit_file", edit("app/a.conf", "red", "RED")).await;
    let real = real.replacen("redis", "REDis", 1);
    assert_eq!(on_disk(&world, "app/a.conf"), real);

    let whole = read(&mcp, "app/a.conf").await.replace("\r\n", "\n") + "b = [redacted]\n";
    let diff = mcp
        .ok("write_file", write("app/a.conf", &whole, "overwrite"))
        .await;
    assert_masked(&diff, &token);
    assert_eq!(on_disk(&world, "app/a.conf"), real + "b = [redacted]\r\n");
}

async fn a_mask_is_never_written_and_frees_no_secret(user: User) {
    let world = projects(user).await;
    let real = format!("db://me:{}@one/x\n{}", dummy(16, 12), token());
    world.write("app/a.conf", &real);
    let (_instance, mcp) = world.serve().await;
    let shown = read(&mcp, "app/a.conf").await;
    let mask = &shown["db://me:".len()..shown.find('@').unwrap()];
    let (foreign, exposed) = ("stands for no secret", "would no longer be redacted");
    for (tool, arguments, why) in [
        (
            "write_file",
            write("app/new.conf", &shown, "create"),
            foreign,
        ),
        (
            "write_file",
            write("app/README.md", &shown, "overwrite"),
            foreign,
        ),
        (
            "write_file",
            write("app/README.md", &shown, "append"),
            foreign,
        ),
        ("edit_file", edit("app/README.md", "app", mask), foreign),
        ("edit_file", edit("app/a.conf", "db://", ""), exposed),
        (
            "write_file",
            write("app/a.conf", mask, "overwrite"),
            exposed,
        ),
        (
            "write_file",
            write("app/a.conf", "EXAMPLE", "append"),
            exposed,
        ),
        (
            "edit_file",
            edit("app/a.conf", mask, "[redacted]"),
            "cut short or altered",
        ),
        (
            "run_cmd",
            json!({"command": format!("echo '{mask}'")}),
            "hold a redaction marker",
        ),
    ] {
        assert_has(&mcp.err(tool, arguments).await, why);
    }
    assert_eq!(on_disk(&world, "app/a.conf"), real);
    assert_eq!(on_disk(&world, "app/README.md"), "app\n");
    assert!(!world.shared.join("app/new.conf").exists());
}

async fn credentials_in_gits_config_are_masked(user: User) {
    let world = projects(user).await;
    let values = ["eDpzZWNyZXQ5OTc3MzE4", "Zq7k4Wm9Tb2R"];
    let config = format!(
        "[http]\nextraheader = AUTHORIZATION: basic {}\n[sendemail]\nsmtppass = {}\n",
        values[0], values[1]
    );
    world.write("app/.git/config", config);
    let (_instance, mcp) = world.serve().await;
    let text = mcp
        .ok("read_text_file", json!({"path": "app/.git/config"}))
        .await;
    assert_eq!(text.matches("[redacted:").count(), 2, "{text}");
    values.iter().for_each(|value| assert_lacks(&text, value));
}
