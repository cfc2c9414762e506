//! Links for downloads and uploads, and ChatGPT's attachments.

use std::io::{Cursor, Write};

use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use super::tree;
use crate::support::{
    Authority, Mcp, Nginx, Process, TlsProxy, World, assert_has, assert_lacks, free_port, http,
};

async fn link(mcp: &Mcp, direction: &str, path: &str) -> String {
    let text = mcp
        .ok(
            "transfer_file",
            json!({"path": path, "direction": direction}),
        )
        .await;
    let link = text.split_whitespace().find(|word| word.contains("/file/"));
    link.unwrap().to_owned()
}

/// The owner's, signed in.
struct Browser {
    cookie: String,
}

impl Browser {
    async fn new(world: &World) -> Self {
        let form = [("passphrase", world.passphrase().await)];
        let signed_in = http()
            .post(world.gate() + "/owner")
            .form(&form)
            .send()
            .await
            .unwrap();
        let cookie = signed_in.headers()["set-cookie"].to_str().unwrap();
        Self {
            cookie: cookie.split(';').next().unwrap().to_owned(),
        }
    }

    fn get(&self, url: String) -> RequestBuilder {
        http().get(url).header("cookie", &self.cookie)
    }

    async fn content(&self, link: &str) -> Response {
        self.get(format!("{link}/content")).send().await.unwrap()
    }

    /// `at` is the file's size and the part's offset.
    fn part(&self, link: &str, key: &str, name: &str, at: (u64, u64)) -> RequestBuilder {
        let request = http()
            .post(format!("{link}/parts"))
            .header("cookie", &self.cookie);
        request
            .query(&[("key", key), ("name", name)])
            .query(&[("size", at.0), ("offset", at.1)])
    }
}

async fn sent(request: RequestBuilder, body: &'static str) -> Value {
    request
        .body(body)
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap()
}

#[tokio::test]
async fn only_the_owner_downloads_and_never_as_a_page() {
    let world = World::new();
    let page = "<script>alert(1)</script>";
    world.write("<b>\"ü\".html", page);
    world.write(".env", "KEY=hunter2");
    let (_instance, mcp) = world.serve().await;
    for (path, why) in [
        (".env", "protected"),
        ("../home", "outside"),
        ("gone", "does not exist"),
    ] {
        let arguments = json!({"path": path, "direction": "download"});
        assert_has(&mcp.err("transfer_file", arguments).await, why);
    }
    let link = link(&mcp, "download", "<b>\"ü\".html").await;
    for url in [link.clone(), format!("{link}/content"), format!("{link}x")] {
        let by_the_chat = http()
            .get(url)
            .bearer_auth(&mcp.token)
            .send()
            .await
            .unwrap();
        let text = by_the_chat.text().await.unwrap();
        assert_has(&text, "name=\"passphrase\"");
        assert_lacks(&text, ".html");
    }

    let browser = Browser::new(&world).await;
    let shown = browser
        .get(link.clone())
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_has(&shown, "25 B");
    assert_lacks(&shown, "<b>");
    let whole = browser.content(&link).await;
    let header = |name: &str| whole.headers()[name].to_str().unwrap().to_owned();
    assert_eq!(header("content-type"), "application/octet-stream");
    assert_eq!(
        header("content-disposition"),
        "attachment; filename*=UTF-8''%3Cb%3E%22%C3%BC%22%2Ehtml"
    );
    assert_eq!(header("x-content-type-options"), "nosniff");
    let tag = header("etag");
    assert_eq!(whole.text().await.unwrap(), page);
    for (known, status, expected) in [(&*tag, 206, &page[8..]), ("\"older\"", 200, page)] {
        let request = browser
            .get(format!("{link}/content"))
            .header("if-range", known);
        let rest = request.header("range", "bytes=8-").send().await.unwrap();
        assert_eq!(
            (rest.status().as_u16(), &*rest.text().await.unwrap()),
            (status, expected)
        );
    }
    let upload = browser
        .part(&link, "1", "a.txt", (0, 0))
        .send()
        .await
        .unwrap();
    assert_eq!(upload.status(), 404);
    assert_has(&world.run(&["audit"]).await.ok(), "file.download");
}

#[tokio::test]
async fn a_folder_comes_as_a_zip_without_its_secrets() {
    let world = World::new();
    for name in ["a.txt", "dist/ü.txt", ".env", ".git/HEAD", ".ssh/config"] {
        world.write(format!("app/{name}"), name);
    }
    world.write("app/plain.txt", "-----BEGIN PRIVATE KEY-----\nhunter2\n");
    std::os::unix::fs::symlink(
        world.write("../outside", "hunter2"),
        world.shared.join("app/link"),
    )
    .unwrap();
    let (_instance, mcp) = world.serve().await;
    let (link, browser) = (
        link(&mcp, "download", "app").await,
        Browser::new(&world).await,
    );
    let shown = browser
        .get(link.clone())
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_has(&shown, "in 2 files");
    assert_has(&shown, "Left out: 5 ");
    let bytes = browser.content(&link).await.bytes().await.unwrap();
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let names: Vec<_> = zip.file_names().map(Result::unwrap).collect();
    assert_eq!(names, ["app/", "app/a.txt", "app/dist/", "app/dist/ü.txt"]);
    assert_eq!(
        std::io::read_to_string(zip.by_index(3).unwrap()).unwrap(),
        "dist/ü.txt"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn names_in_a_legacy_encoding_stay_apart_in_a_zip() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let world = World::new();
    for name in [b"old/M\xFCller", b"old/M\xF6ller"] {
        world.write(OsStr::from_bytes(name), "");
    }
    let (_instance, mcp) = world.serve().await;
    let link = link(&mcp, "download", "old").await;
    let zip = Browser::new(&world).await.content(&link).await;
    let zip = zip::ZipArchive::new(Cursor::new(zip.bytes().await.unwrap())).unwrap();
    assert_eq!(zip.len(), 3);
}

#[tokio::test]
async fn a_link_does_only_what_its_client_still_may_and_expires() {
    let mut world = World::new();
    let file = world.write("one/a.txt", "one");
    world.write("two/b.txt", "two");
    let (_instance, mcp) = world.with_own_clock().serve().await;
    let (link, browser) = (
        link(&mcp, "download", "one/a.txt").await,
        Browser::new(&world).await,
    );
    let status = async || browser.content(&link).await.status().as_u16();
    let two = world.shared.join("two");
    for (narrow, restore) in [
        (&["pause"][..], &["resume"][..]),
        (
            &["clients", "folders", "tester", two.to_str().unwrap()],
            &["clients", "folders", "tester"],
        ),
    ] {
        world.run(narrow).await.ok();
        assert_eq!(status().await, 410, "{narrow:?}");
        world.run(restore).await.ok();
        assert_eq!(status().await, 200, "{restore:?}");
    }
    let upload = self::link(&mcp, "upload", "one").await;
    world
        .run(&["clients", "profile", "tester", "observe"])
        .await
        .ok();
    let answer = sent(browser.part(&upload, "1", "new.txt", (1, 0)), "x").await;
    assert_has(&answer["error"].to_string(), "may now only read");
    let another = json!({"path": "one", "direction": "upload"});
    assert_has(&mcp.err("transfer_file", another).await, "needs `operate`");
    assert_eq!(status().await, 200);

    std::fs::rename(&file, world.shared.join("aside")).unwrap();
    std::os::unix::fs::symlink("../two/b.txt", &file).unwrap();
    assert_eq!(status().await, 410);
    std::fs::rename(world.shared.join("aside"), &file).unwrap();
    world.set_clock("+50m");
    assert_eq!(status().await, 200);
    let later = self::link(&mcp, "download", "one/a.txt").await;
    world.set_clock("+61m");
    assert_eq!(status().await, 410);
    assert_eq!(browser.content(&later).await.status(), 200);
    world.run(&["clients", "revoke", "tester"]).await.ok();
    assert_eq!(browser.content(&later).await.status(), 410);
    let signed_out = http().get(later + "/content").send().await.unwrap();
    assert_eq!(signed_out.status(), 403);
}

#[tokio::test]
async fn an_upload_survives_repeats_overwrites_nothing_and_can_be_undone() {
    let world = World::new();
    world.write("photo.jpg", "old");
    let before = tree(&world.shared);
    let (_instance, mcp) = world.serve().await;
    let (link, browser) = (link(&mcp, "upload", ".").await, Browser::new(&world).await);
    let photo = |offset| browser.part(&link, "1", "../../photo.jpg", (6, offset));

    let stranger = http().post(format!("{link}/parts?key=1&name=a&size=0&offset=0"));
    assert_eq!(
        stranger
            .bearer_auth(&mcp.token)
            .send()
            .await
            .unwrap()
            .status(),
        401
    );
    let from_elsewhere = photo(0).header("origin", "https://chat.example");
    assert_eq!(from_elsewhere.send().await.unwrap().status(), 403);
    for (name, size, why) in [
        (".env", 1, "protected"),
        (".pre-commit-config.yaml", 1, "asks for approval"),
        ("..", 1, "no file's name"),
        ("vast", 17 << 30, "at most 16 GiB"),
        ("long", 0, "longer than"),
    ] {
        let answer = sent(browser.part(&link, name, name, (size, 0)), "x").await;
        assert_has(&answer["error"].to_string(), why);
    }
    for offset in [0, 0, 5] {
        assert_eq!(sent(photo(offset), "abc").await, json!({"received": 3}));
    }
    assert_eq!(tree(&world.shared), before);
    for _ in 0..2 {
        assert_eq!(
            sent(photo(3), "def").await,
            json!({"saved": "photo (2).jpg"})
        );
    }
    assert_eq!(
        std::fs::read(world.shared.join("photo (2).jpg")).unwrap(),
        b"abcdef"
    );
    assert_has(
        &mcp.ok("list_changes", json!({})).await,
        "created photo (2).jpg",
    );
    mcp.ok("undo_change", json!({})).await;
    assert_eq!(tree(&world.shared), before);
}

/// nginx has its default limit of 1 MB for a request. `TRANSFER_MB=1024` is the full-size run.
#[tokio::test]
async fn a_large_file_goes_up_and_down_through_nginx_in_chromium() {
    let world = World::new();
    let megabytes = std::env::var("TRANSFER_MB").map_or(100, |typed| typed.parse().unwrap());
    let (large, small) = (world.dir.join("film ü.mov"), world.write("../<i>.txt", ""));
    let (mut file, mut block) = (std::fs::File::create(&large).unwrap(), vec![0; 1 << 20]);
    let mut hash = ring::digest::Context::new(&ring::digest::SHA256);
    fastrand::Rng::with_seed(6).fill(&mut block);
    for index in 0..megabytes {
        block[..8].copy_from_slice(&u64::to_le_bytes(index));
        file.write_all(&block).unwrap();
        hash.update(&block);
    }
    world.write("inbox/<i>.txt", "old");
    let proxy = TlsProxy::start(&world).await;
    let instance = world
        .start(&["--origin", &proxy.origin, "--root", "shared"])
        .await;
    let mcp = world.client("phone", "operate").await;
    let mut script = world.browser_script("transfer.mjs").await;
    script
        .arg(format!("{}/mcp", proxy.origin))
        .args([large, small]);
    script
        .env("TOKEN", &mcp.token)
        .env("NODE_EXTRA_CA_CERTS", &proxy.ca_file);

    let (mut script, mut peak_kb) = (Process::spawn(&mut script), 0);
    while script.is_running() {
        peak_kb = instance.memory_kb().max(peak_kb);
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    let hash = hex::encode(hash.finish());
    assert_eq!(
        script.stdout(),
        format!("Saved\nSaved as <i> (2).txt\nfilm ü.mov {hash}\n")
    );
    eprintln!(
        "{peak_kb} kB of heap, {} MiB with the binary",
        super::peak_memory(instance.pid)
    );
    assert!(peak_kb < 30_000, "{peak_kb} kB");
}

/// Stands in for the internet: whatever host is asked for, it connects to this port.
async fn proxy_to(port: u16) -> (String, std::sync::mpsc::Receiver<String>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (tell, asked)) = (
        format!("http://{}", listener.local_addr().unwrap()),
        std::sync::mpsc::channel(),
    );
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (tokio::io::BufReader::new(client), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            tell.send(head.split(' ').nth(1).unwrap().to_owned())
                .unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut host = tokio::net::TcpStream::connect(("127.0.0.1", port))
                .await
                .unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut host).await },
            );
        }
    });
    (url, asked)
}

#[tokio::test]
async fn an_attachment_is_fetched_only_from_chatgpts_file_hosts() {
    const HOST: &str = "files.oaiusercontent.com";
    let mut world = World::new();
    let (authority, port) = (Authority::new(&world.dir), free_port());
    let (certificate, key) = authority.certify(HOST);
    let server = format!(
        "server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {certificate:?}; ssl_certificate_key {key:?};
           location /file {{ return 200 hello; }} location /moved {{ return 302 https://other.test/file; }} }}"
    );
    let _nginx = Nginx::start(&world, &server, &format!("127.0.0.1:{port}")).await;
    let (proxy, asked) = proxy_to(port).await;
    world
        .set("ALL_PROXY", proxy)
        .set("SSL_CERT_FILE", &authority.file);
    let (_instance, mcp) = world.serve().await;
    let tools = mcp.tools().await;
    let tool = tools
        .iter()
        .find(|tool| tool["name"] == "transfer_file")
        .unwrap();
    assert_eq!(tool["_meta"]["openai/fileParams"], json!(["attachment"]));
    let at =
        |url: String| json!({"download_url": url, "file_id": "file-1", "file_name": "../a.txt"});
    let save = async |attachment| {
        let arguments = json!({"path": "in", "direction": "upload", "attachment": attachment});
        mcp.ok("transfer_file", arguments).await
    };

    assert_has(
        &save(at(format!("https://{HOST}/file?sig=1"))).await,
        "created in/a.txt",
    );
    assert_eq!(
        std::fs::read(world.shared.join("in/a.txt")).unwrap(),
        b"hello"
    );
    for refused in [
        at(format!("https://{HOST}/moved")),
        at(format!("https://{HOST}.other.test/file")),
        at(format!("https://{HOST}@other.test/file")),
        at(format!("https://127.0.0.1:{port}/file")),
        at(format!("http://{HOST}/file")),
        json!("/mnt/data/a.txt"),
    ] {
        let text = save(refused).await;
        assert_has(&text, "was not saved");
        assert_has(&text, "/file/");
    }
    assert_eq!(
        asked.try_iter().collect::<Vec<_>>(),
        vec![format!("{HOST}:443"); 2]
    );
    assert_eq!(tree(&world.shared).len(), 2);
}
