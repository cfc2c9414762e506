//! Credentials and token files as people really have them.

use super::{standins::*, *};
use crate::support::{assert_has, assert_lacks};

/// As Windows PowerShell's `>` writes it.
fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[tokio::test]
async fn files_work_in_any_form_and_from_any_path() {
    let (world, standins) = machine_with::<Cloudflared>();
    let clean = std::fs::read_to_string(standins.credentials_file()).unwrap();
    let pretty = format!("{:#}", clean.parse::<Value>().unwrap());
    let install_line = format!("sudo cloudflared service install {}", tunnel_token());
    for (flag, typed, contents) in [
        (
            "--tunnel",
            "~/my tunnel/it's.json",
            format!("\u{feff}{pretty}\n")
                .replace('\n', "\r\n")
                .into_bytes(),
        ),
        ("--tunnel", "home/relative.json", utf16(&clean)),
        (
            "--tunnel-token",
            "~/token.txt",
            format!("\u{feff}\"{}\"\r\n", tunnel_token()).into_bytes(),
        ),
        ("--tunnel-token", "~/line.txt", utf16(&install_line)),
    ] {
        world.write(world.dir.join(typed.replace('~', "home")), contents);
        world
            .run(&["edge", "save", flag, typed, "--origin", HOST])
            .await
            .ok();
        let mut instance = world
            .start_with(world.command(&[]).current_dir(&world.shared))
            .await;
        up(&world).await;
        instance.stop().await;
    }
}

#[tokio::test]
async fn a_wrong_file_gets_one_message_with_the_next_step() {
    let world = World::new();
    let credentials = std::fs::read_to_string(Standins::new(&world).credentials_file()).unwrap();
    for (flag, contents, step) in [
        ("--tunnel", "{}".to_owned(), "it has no AccountTag"),
        ("--tunnel", String::new(), "it is empty"),
        (
            "--tunnel",
            "tunnel: abc\ncredentials-file: x".to_owned(),
            "not valid JSON",
        ),
        (
            "--tunnel",
            "-----BEGIN ARGO TUNNEL TOKEN-----\n".to_owned(),
            "cert.pem",
        ),
        (
            "--tunnel",
            credentials.replace(TUNNEL_ID, "--help"),
            "not a UUID",
        ),
        ("--tunnel", tunnel_token(), "pass it with --tunnel-token"),
        ("--tunnel-token", credentials, "pass it with --tunnel."),
        (
            "--tunnel-token",
            tunnel_token()[..70].to_owned(),
            "cut short",
        ),
    ] {
        let file = world.write("file", contents);
        let error = world
            .run(&[flag, file.to_str().unwrap(), "--origin", HOST])
            .await
            .failed(2);
        assert_has(&error, step);
        assert_eq!(error.trim().lines().count(), 1, "{error}");
        assert_lacks(&error, TUNNEL_SECRET);
        assert_lacks(&error, &tunnel_token()[..20]);
    }
    let folder = world
        .run(&["--tunnel", "home", "--origin", HOST])
        .await
        .failed(2);
    assert_has(&folder, "not a regular file");
}

#[tokio::test]
async fn a_saved_file_that_is_gone_blocks_until_it_is_back() {
    let (world, standins) = machine_with::<Cloudflared>();
    let file = world.write(world.home.join("token"), tunnel_token());
    world.write_config(
        "[edge]\nkind = 'cloudflare'\norigin = 'MCP.example.com/mcp'\ntoken_file = '~/token'\n",
    );
    std::fs::remove_file(&file).unwrap();
    let _instance = world.start(&[]).await;
    assert_has(
        &finding(&world, "tunnel_credentials_missing", "blocked").await,
        "does not exist",
    );
    assert!(standins.calls::<Cloudflared>().is_empty());
    world.write(file, tunnel_token());
    assert_eq!(up(&world).await["origin"], ORIGIN);
}

#[tokio::test]
async fn a_token_is_in_no_command_line_log_or_report_and_no_tool_reads_it() {
    let (world, standins) = machine_with::<Cloudflared>();
    standins.steer(|tunnel: &mut Cloudflared| tunnel.hostile_log = true);
    world.write(
        "mine.txt",
        format!("cloudflared service install {}", tunnel_token()),
    );
    let flags = [
        "--tunnel-token",
        "shared/mine.txt",
        "--origin",
        HOST,
        "--root",
        "shared",
    ];
    let mut instance = world.start(&flags).await;
    assert_has(
        &finding(&world, "tunnel_exited", "failing").await,
        "cannot use [secret]",
    );

    let client = world.client("reader", "observe").await;
    client
        .err("read_text_file", json!({"path": "mine.txt"}))
        .await;
    let calls = standins.calls::<Cloudflared>();
    assert!(calls[0].args.contains(&"--token-file".to_owned()));
    let status = world.json(&["status"]).await;
    instance.stop().await;
    let log = instance.stdout() + &instance.stderr();
    assert!(log.len() < 8000 && !log.contains('\x1b'), "{log}");
    assert_lacks(&format!("{log}{status}{calls:?}"), &tunnel_token()[..30]);
    assert!(!world.state_dir().join("edge/cloudflared-secret").exists());
}
