//! Real package managers, with no setting for the proxy.

use std::{os::unix::fs::MetadataExt, path::Path};

use super::lab::{Lab, fails, works};
use crate::{
    commands::by_hand,
    support::{Mcp, Process, assert_has},
};

/// The line is stopped at the host, and works once the owner has allowed all registries.
async fn installs(lab: &Lab, line: &str, host: &str) -> (Process, Mcp, String) {
    let (instance, mcp) = lab.serve().await;
    let stopped = fails(&mcp, line).await;
    assert_has(&stopped, &format!("It was stopped at {host}"));
    lab.approve(&stopped, "--registries").await;
    let text = works(&mcp, line).await;
    (instance, mcp, text)
}

#[tokio::test]
async fn pip() {
    let line =
        "/usr/bin/pip3 install --retries 0 --target lib greet && /usr/bin/python3 lib/greet.py";
    assert_has(
        &installs(&Lab::new().await, line, "pypi.org").await.2,
        "Hello",
    );
}

#[tokio::test]
async fn uv() {
    let line = "uv pip install --python /usr/bin/python3 --target lib greet && cat lib/greet.py";
    assert_has(
        &installs(&Lab::new().await, line, "pypi.org").await.2,
        "Hello",
    );
}

#[tokio::test]
async fn cargo() {
    let mut lab = Lab::new().await;
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    lab.world.set("PATH", format!("{toolchain}:/usr/bin:/bin"));
    lab.world.write(lab.world.home.join(".cargo/env"), "");
    lab.world.write("app/src/lib.rs", "");
    let manifest = "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\ngreet = '1'\n";
    lab.world.write("app/Cargo.toml", manifest);
    let (.., text) = installs(&lab, "cargo fetch", "index.crates.io").await;
    assert_has(&text, "Downloaded greet v1.0.0");
}

#[tokio::test]
async fn go() {
    let lab = Lab::new().await;
    lab.world.write("app/go.mod", "module app\n");
    // The stand-in can't sign for the checksum database.
    let line = "GOSUMDB=off go get example.com/greet@v1.0.0";
    let (.., text) = installs(&lab, line, "proxy.golang.org").await;
    assert_has(&text, "added example.com/greet v1.0.0");
}

#[tokio::test]
async fn maven() {
    let lab = Lab::new().await;
    let pom = "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><parent><groupId>test</groupId>
        <artifactId>greet</artifactId><version>1</version><relativePath/></parent></project>";
    lab.world.write("app/pom.xml", pom);
    // Java reads its authorities from a store of its own, and its home from /etc/passwd.
    let store = "mkdir ~/.m2; keytool -importcert -noprompt -file $SSL_CERT_FILE -keystore app/trusted -storetype JKS -storepass public";
    by_hand(&lab.world, store).await;
    let line =
        r#"MAVEN_OPTS="-Djavax.net.ssl.trustStore=trusted -Duser.home=$HOME" mvn -B -U validate"#;
    assert_has(
        &installs(&lab, line, "repo.maven.apache.org").await.2,
        "BUILD SUCCESS",
    );
}

#[tokio::test]
async fn pnpm_which_leaves_the_owners_store_alone() {
    let lab = Lab::new().await;
    lab.world.write("app/package.json", "{}");
    let as_owner = "cd app; NODE_EXTRA_CA_CERTS=$SSL_CERT_FILE pnpm add --package-import-method hardlink greet; ln node_modules/greet/index.js ~/stored";
    by_hand(&lab.world, as_owner).await;
    let installed = lab.world.shared.join("app/node_modules/greet/index.js");
    assert_eq!(installed.metadata().unwrap().nlink(), 3);
    let line = "pnpm add again@npm:greet && echo '// changed' >>node_modules/greet/index.js";
    let (_instance, mcp) = lab.serve().await;
    fails(&mcp, "echo '// changed' >>node_modules/greet/index.js").await;
    lab.approve(&fails(&mcp, line).await, "--registries").await;
    works(&mcp, line).await;
    assert_has(
        &works(&mcp, r#"node -p 'require("again")("you")'"#).await,
        "Hello, you!",
    );
    let stored = std::fs::read_to_string(lab.world.home.join("stored")).unwrap();
    assert_eq!(
        std::fs::read_to_string(installed).unwrap(),
        stored + "// changed\n"
    );
}
