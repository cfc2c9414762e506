//! The `status`, `serve` and `funnel` commands of Tailscale 1.103, after its source. It keeps the
//! traps: a handler is replaced in silence, and `off` without a path removes every handler.

use std::{path::Path, process::exit, time::Duration};

use serde_json::{Value, json};

use crate::{
    fail,
    flags::Flags,
    record_call,
    steering::{Cure, Policy, Steering, Tailscale},
};

pub fn main(folder: &Path, args: &[String]) {
    record_call(folder, Tailscale::PROGRAM);
    let node = Tailscale::load(folder);
    let words: Vec<_> = args.iter().map(String::as_str).collect();
    match words[..] {
        ["version"] => println!("{}\n  go version: go1.26.3", node.version),
        _ if !node.daemon_running => fail(
            1,
            "failed to connect to local tailscaled; it doesn't appear to be running (sudo systemctl start tailscaled ?)",
        ),
        ["status", "--json"] | ["status", "--json", "--peers=false"] => {
            println!("{:#}", status(&node))
        }
        ["serve" | "funnel", "status", "--json"] if node.still_logging_in => {
            Tailscale::update(folder, |node| node.still_logging_in = false);
            println!("{{}}");
        }
        ["serve" | "funnel", "status", "--json"] => println!("{:#}", node.serve),
        ["serve" | "funnel", "reset"] => Tailscale::update(folder, |node| node.serve = json!({})),
        [command @ ("serve" | "funnel"), ..] => configure(folder, command == "funnel", &args[1..]),
        _ => fail(
            2,
            &format!("tailscale: unknown subcommand or flag: {}", args.join(" ")),
        ),
    }
}

fn status(node: &Tailscale) -> Value {
    let logged_in = node.backend_state != "NeedsLogin";
    let mut capabilities = json!({"https": null});
    if node.policy == Policy::Allowed {
        capabilities["funnel"] = Value::Null;
        capabilities["https://tailscale.com/cap/funnel-ports?ports=443,8443,10000"] = Value::Null;
    }
    json!({
        "Version": format!("{}-t0dfe672b3-g1a2b3c4d5", node.version),
        "BackendState": node.backend_state,
        "AuthURL": if logged_in || !node.has_login_link { "" } else { "https://login.tailscale.com/a/0123456789" },
        "TailscaleIPs": logged_in.then_some(["100.101.102.103"]),
        "Health": (!node.health.is_empty()).then_some(&node.health),
        "CertDomains": logged_in.then_some([&node.name]),
        "CurrentTailnet": logged_in.then(|| json!({"MagicDNSSuffix": "tail0.ts.net", "MagicDNSEnabled": true})),
        "Self": {
            "DNSName": if logged_in { format!("{}.", node.name) } else { String::new() },
            "Online": node.backend_state == "Running",
            "KeyExpiry": node.key_expiry,
            "CapMap": logged_in.then_some(capabilities),
        },
        "Peer": null,
    })
}

fn configure(folder: &Path, funnel: bool, args: &[String]) {
    let mut flags = Flags::default();
    let target = match flags.read(args, &["bg", "yes"], &["https", "set-path"]) {
        Ok([target]) => target,
        Ok(_) => fail(1, "Error: invalid number of arguments"),
        Err(complaint) => fail(2, &complaint),
    };
    match Tailscale::load(folder).backend_state.as_str() {
        "NeedsLogin" => fail(1, "Logged out."),
        "Stopped" => fail(1, "Tailscale is stopped."),
        _ => {}
    }
    if funnel {
        wait_until_allowed(folder);
    }
    assert!(
        target == "off" || flags.get("bg").is_some(),
        "the foreground is not modelled"
    );
    let port = flags.get("https").unwrap_or("443");
    let outcome = Tailscale::update(folder, |node| {
        if !node.operator {
            return Err("sending serve config: Access denied: serve config denied\n\nUse 'sudo tailscale funnel'.\nTo not require root, use 'sudo tailscale set --operator=$USER' once.".into());
        }
        match target.as_str() {
            "off" => remove(node, port, flags.get("set-path")),
            _ => set(
                node,
                port,
                flags.get("set-path").unwrap_or("/"),
                target,
                funnel,
            ),
        }
    });
    outcome.unwrap_or_else(|error| fail(1, &error));
}

fn wait_until_allowed(folder: &Path) {
    let policy = || Tailscale::load(folder).policy;
    if policy() == Policy::Allowed {
        return;
    }
    if policy() == Policy::DeniedSlowly {
        std::thread::sleep(Duration::from_secs(4));
    }
    println!("\nFunnel is not enabled on your tailnet.\nTo enable, visit:\n");
    println!("         https://login.tailscale.com/f/funnel?node=nABC123CNTRL\n");
    if policy() == Policy::DeniedAndExitsZero {
        exit(0);
    }
    while policy() != Policy::Allowed {
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn set(
    node: &mut Tailscale,
    port: &str,
    path: &str,
    target: &str,
    funnel: bool,
) -> Result<(), String> {
    let mut sessions = node.serve["Foreground"].as_object().into_iter().flatten();
    if sessions.any(|(_, session)| !session["TCP"][port].is_null()) {
        return Err(format!(
            "foreground listener already exists for port {port}"
        ));
    }
    if node
        .serve
        .pointer(&format!("/TCP/{port}/TCPForward"))
        .is_some()
    {
        return Err("cannot serve web; already serving TCP".into());
    }
    if funnel && node.shields_up {
        return Err("Unable to turn on Funnel while shields-up is enabled".into());
    }
    let handler = match target.strip_prefix("text:") {
        Some(text) => json!({"Text": text}),
        None if target.parse::<u16>().is_ok() => {
            json!({"Proxy": format!("http://127.0.0.1:{target}")})
        }
        None if target.contains("://") => json!({"Proxy": target}),
        None => json!({"Proxy": format!("http://{target}")}),
    };
    let key = format!("{}:{port}", node.name);
    let was_on = node.serve.get("AllowFunnel").is_some();
    let repeated = node
        .serve
        .get("Web")
        .is_some_and(|web| web[&key]["Handlers"][path] == handler);
    node.serve["TCP"][port] = json!({"HTTPS": true});
    node.serve["Web"][&key]["Handlers"][path] = handler;
    if funnel {
        node.serve["AllowFunnel"][&key] = true.into();
        node.desync.take_if(|cure| match cure {
            Cure::Reapply => repeated || !was_on,
            Cure::Toggle => !was_on,
            Cure::Nothing => false,
        });
        println!("Available on the internet:\n\nhttps://{}/\n", node.name);
        for handler in node.serve["Web"][&key]["Handlers"]
            .as_object()
            .unwrap()
            .values()
        {
            println!(
                "|-- proxy {}",
                handler["Proxy"].as_str().unwrap_or_default()
            );
        }
        println!("Funnel started and running in the background.");
    } else {
        forget(&mut node.serve, "AllowFunnel", &key);
    }
    Ok(())
}

fn remove(node: &mut Tailscale, port: &str, path: Option<&str>) -> Result<(), String> {
    let key = format!("{}:{port}", node.name);
    let missing = "error: failed to remove web serve: handler does not exist";
    let handlers = node.serve.pointer_mut(&format!("/Web/{key}/Handlers"));
    let handlers = handlers.and_then(Value::as_object_mut).ok_or(missing)?;
    match path {
        Some(path) => drop(handlers.remove(path).ok_or(missing)?),
        None => handlers.clear(),
    }
    if handlers.is_empty() {
        forget(&mut node.serve, "Web", &key);
        forget(&mut node.serve, "AllowFunnel", &key);
        forget(&mut node.serve, "TCP", port);
    }
    Ok(())
}

/// Empty sections are left out, as in the real output.
fn forget(serve: &mut Value, section: &str, key: &str) {
    let serve = serve.as_object_mut().unwrap();
    if let Some(Value::Object(entries)) = serve.get_mut(section) {
        entries.remove(key);
        if entries.is_empty() {
            serve.remove(section);
        }
    }
}
