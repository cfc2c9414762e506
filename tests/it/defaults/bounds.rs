//! No call or command can use up the machine.

use futures::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    commands::{allow, by_hand, machine_of, run, script, serve_in},
    edges::standins::{Cloudflared, Standins},
    support::{Mcp, Process, User, World, assert_has, eventually, for_every_user, program},
};

for_every_user!(
    twelve_greps_of_one_long_line_are_bounded,
    memory_is_bounded_for_one_command_and_for_all,
    a_fork_loop_is_ended,
    a_huge_image_is_refused_under_a_memory_cap,
    a_dense_answer_is_refused_under_a_memory_cap,
    sigterm_to_the_instance_and_its_guards_leaves_no_orphan,
);

/// With `python3` and `./job` allowed, in the sandbox where there is one.
async fn serve_with(world: &World, settings: &str) -> (Process, Mcp) {
    world.write_config(&format!("[commands]\n{settings}\n"));
    for program in ["/usr/bin/python3", "./job"] {
        if world.user.has_namespaces() {
            allow(world, &[program]).await;
        } else {
            allow(world, &[program, "--unconfined"]).await;
        }
    }
    serve_in(world, &world.shared).await
}

async fn serve_capped(world: &World, megabytes: u32) -> (Process, Mcp) {
    let (prlimit, cap) = (program("prlimit"), format!("--data={}", megabytes << 20));
    let launcher = [prlimit.to_str().unwrap(), &cap];
    let mut capped = world.command_under(&launcher, &["--local", "--root", "shared"]);
    // Each worker's stack counts, and there is one for each core.
    capped.envs([("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2")]);
    let instance = world.start_with(&mut capped).await;
    (instance, world.client("tester", "operate").await)
}

/// The id, the parent's id and the command line of each process that names the world's folder.
async fn processes_in(world: &World) -> Vec<(i32, i32, String)> {
    let all = by_hand(world, "ps -A -ww -o pid=,ppid=,args=").await;
    let ours = all
        .lines()
        .filter(|line| line.contains(world.dir.to_str().unwrap()));
    ours.map(|line| {
        let mut numbers = line.split_whitespace().map(|word| word.parse().unwrap());
        (
            numbers.next().unwrap(),
            numbers.next().unwrap(),
            line.into(),
        )
    })
    .collect()
}

async fn twelve_greps_of_one_long_line_are_bounded(user: User) {
    let world = machine_of(user);
    let file = std::fs::File::create(world.shared.join("line")).unwrap();
    file.set_len(250 << 20).unwrap();
    let _instance = world.start_local().await;
    let mcp = world.client("tester", "observe").await;
    let answers = join_all((0..12).map(|_| run(&mcp, "grep -a -c needle line"))).await;
    let (ended, finished): (Vec<_>, Vec<_>) = answers
        .iter()
        .map(|answer| answer.text.as_str())
        .partition(|text| text.contains("MB of memory"));
    assert_has(&ended.concat(), "joint limit of 576 MB of memory");
    for text in finished {
        assert_has(text, "--- stdout ---\n0\n");
    }
}

async fn memory_is_bounded_for_one_command_and_for_all(user: User) {
    let world = machine_of(user);
    let fills = "import os, sys, time\nheld = b'x' * (int(sys.argv[1]) << 20)\n";
    world.write("hold.py", format!("{fills}time.sleep(20)"));
    let forks = "for _ in range(3): os.fork()\ntime.sleep(1)";
    world.write("share.py", format!("{fills}{forks}"));
    script(&world, "job", "head -c 80M /dev/zero >/dev/shm/f; sleep 20");
    let (_instance, mcp) = serve_with(&world, "memory_mb = 64").await;
    let python = async |line: &str| run(&mcp, &format!("/usr/bin/python3 {line}")).await;

    let alone = python("hold.py 80").await;
    assert!(alone.is_error);
    assert_has(&alone.text, "its limit of 64 MB of memory");
    assert_has(&alone.text, "commands.memory_mb");
    let shared = python("share.py 25").await;
    assert!(!shared.is_error, "{}", shared.text);
    if user.has_namespaces() {
        assert_has(&run(&mcp, "./job").await.text, "its limit of 64 MB");
    }
    let first_to_end = tokio::select! {
        answer = python("hold.py 50") => answer,
        answer = python("hold.py 51") => answer,
    };
    assert_has(&first_to_end.text, "joint limit of 96 MB of memory");
}

async fn a_fork_loop_is_ended(user: User) {
    let world = machine_of(user);
    // It stops at 128 processes by itself, each in a session of its own.
    let forks = "import os, time\nfor _ in range(7): os.fork() or os.setsid()\ntime.sleep(20)";
    let path = world.write("forks.py", forks);
    let (_instance, mcp) = serve_with(&world, "processes = 20").await;
    let text = run(&mcp, &format!("/usr/bin/python3 {}", path.display()))
        .await
        .text;
    assert_has(&text, "its limit of 20 processes");
    assert_has(&text, "commands.processes");
    let left = processes_in(&world).await;
    assert!(!left.iter().any(|(.., line)| line.contains("forks.py")));
}

async fn a_huge_image_is_refused_under_a_memory_cap(user: User) {
    const BLACK_PNG: &str = r#"import struct, sys, zlib
def chunk(body): return struct.pack('>I', len(body) - 4) + body + struct.pack('>I', zlib.crc32(body))
for name, w, h in ('huge.png', 8000, 6000), ('small.png', 8, 6):
    head, rows = struct.pack('>IIBBBBB', w, h, 8, 2, 0, 0, 0), zlib.compress(bytes(h * (1 + 3 * w)), 1)
    open(name, 'wb').write(b'\x89PNG\r\n\x1a\n' + chunk(b'IHDR' + head) + chunk(b'IDAT' + rows) + chunk(b'IEND'))"#;
    let world = machine_of(user);
    world.write("png.py", BLACK_PNG);
    by_hand(&world, "/usr/bin/python3 png.py").await;
    // Too little for even one, which an unoptimised build would take long to scale down.
    let (_instance, mcp) = serve_capped(&world, 128).await;
    let read = || mcp.err("read_image", json!({"path": "huge.png"}));
    for text in join_all([read(), read()]).await {
        assert_has(&text, "needs more memory");
    }
    let small = mcp.ok("read_image", json!({"path": "small.png"})).await;
    assert_has(&small, "8x6");
}

/// `before` is Python that the provider runs as it starts.
async fn add_provider(world: &World, before: &str) {
    const SERVER: &str = r#"
for line in sys.stdin:
    asked = json.loads(line)
    if 'id' not in asked: continue
    given = asked.get('params', {}).get('arguments', {})
    result = {
        'initialize': '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"p","version":"1"}}',
        'tools/list': '{"tools":[{"name":"run","inputSchema":{"type":"object"}}]}',
        'tools/call': '{"content":[{"type":"text","text":"%s"}],"structuredContent":{"n":[%s0]}}' % ('x' * given.get('text', 1), '0,' * given.get('zeros', 0)),
    }.get(asked['method'])
    body = '"result":' + result if result else '"error":{"code":-32601,"message":"no"}'
    print('{"jsonrpc":"2.0","id":%s,%s}' % (json.dumps(asked['id']), body), flush=True)"#;
    let text = format!("import json, os, sys, time\n{before}{SERVER}");
    let path = world.write(world.dir.join("provider/server.py"), text);
    let path = path.to_str().unwrap();
    let args = ["providers", "add", "p", "--", "/usr/bin/python3", path];
    world.run(&args).await.ok();
}

async fn a_dense_answer_is_refused_under_a_memory_cap(user: User) {
    let world = machine_of(user);
    let (_instance, mcp) = serve_capped(&world, 256).await;
    add_provider(&world, "").await;
    let dense = mcp.err("p__run", json!({"zeros": 7_500_000})).await;
    assert_has(&dense, "over 250000 JSON values");
    let long = mcp.ok("p__run", json!({"text": 15_000_000})).await;
    assert_has(&long, "[Cut:");
    assert_eq!(mcp.ok("p__run", json!({"zeros": 100_000})).await, "x");
}

async fn sigterm_to_the_instance_and_its_guards_leaves_no_orphan(user: User) {
    const STRAY: &str = "import os, sys, time\nif not os.fork():\n    os.setsid(); os.fork() and os._exit(0)\n    os.closerange(0, 3); os.execv('/bin/sh', ['sh', '-c', 'trap \"\" TERM; sleep 100; :', 'stray', sys.argv[0]])\n";
    let world = machine_of(user);
    let standins = Standins::new(&world);
    standins.install::<Cloudflared>();
    let stray = world.write(world.dir.join("wrappers/stray.py"), STRAY);
    let wrapper = format!(
        "[ $1 = tunnel ] && /usr/bin/python3 {}\nexec {}/cloudflared \"$@\"",
        stray.display(),
        world.bin.display()
    );
    let wrapper = script(&world, world.dir.join("wrappers/cloudflared"), &wrapper);
    std::os::unix::fs::symlink(program("sleep"), wrapper.with_file_name("sleep")).unwrap();
    let job = world.write("job.py", format!("{STRAY}time.sleep(100)"));
    let rule = ["/usr/bin/python3", "--unconfined"];
    allow(&world, &rule[..if user.has_namespaces() { 1 } else { 2 }]).await;
    let mut start = world.command(&["--quick", "--root", "shared"]);
    // With no real tunnel on it.
    start.env("PATH", wrapper.parent().unwrap());
    let mut instance = world.start_with(&mut start).await;
    let mcp = world.client("tester", "operate").await;
    add_provider(&world, STRAY).await;
    let command = format!("/usr/bin/python3 {}", job.display());
    mcp.ok("run_cmd", json!({"command": command, "background": true}))
        .await;

    let guards = eventually("three strays, adopted by their guards", async || {
        let mut strays = processes_in(&world).await;
        strays.retain(|(_, parent, line)| {
            let adopter = std::fs::read_to_string(format!("/proc/{parent}/cmdline"));
            line.contains(" stray ") && adopter.is_ok_and(|line| line.contains("__keep"))
        });
        let has = |name| strays.iter().any(|(.., line)| line.contains(name));
        let all = ["stray.py", "server.py", "job.py"].into_iter().all(has);
        all.then_some(strays)
    })
    .await;
    for (_, guard, _) in guards {
        // The one that `providers add` used may be gone.
        let _ = kill_process(Pid::from_raw(guard).unwrap(), Signal::TERM);
    }
    instance.stop().await;
    let none_left = async || processes_in(&world).await.is_empty().then_some(());
    eventually("all to be gone", none_left).await;
}

#[tokio::test]
async fn a_command_lowers_no_priority_but_its_own() {
    let world = machine_of(User::Ordinary);
    let lines = "nice -n 1 true && echo own; renice -n 19 -p $1 || ionice -c 3 -p $1 || chrt -i -p 0 $1 || echo refused";
    script(&world, "job", lines);
    let (instance, mcp) = serve_with(&world, "").await;
    let answer = run(&mcp, &format!("./job {}", instance.pid)).await;
    assert_has(&answer.text, "own\nrefused\n");
}

#[tokio::test]
async fn a_name_that_is_not_utf8_reaches_a_default_command() {
    let world = machine_of(User::Root);
    by_hand(&world, r#"echo needle >"$(printf 'caf\351')""#).await;
    let (_instance, mcp) = world.serve().await;
    let answer = run(&mcp, "grep -r -h needle .").await;
    assert_has(&answer.text, "--- stdout ---\nneedle\n");
}
