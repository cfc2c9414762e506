//! A machine, and a second network namespace that plays the internet. Neither leads anywhere else.

use std::path::{Path, PathBuf};

use rcgen::{CertificateParams, KeyPair};
use rustix::{
    mount::MountPropagationFlags,
    thread::{UnshareFlags, unshare_unsafe},
};
use serde_json::{Value, json};

use crate::{
    commands::{by_hand, machine_of, word_at},
    support::{Answer, Authority, Mcp, Process, User, World, assert_lacks, program},
};

/// Set aside for documentation, and so public to the proxy and routed nowhere.
pub const MACHINE: &str = "203.0.113.1";
pub const FAR: &str = "203.0.113.2";
/// The far side again, on a private network.
pub const NEIGHBOUR: &str = "10.9.0.2";
const NAMES: &str = "site.test api.site.test other.test git.test registry.npmjs.org pypi.org files.pythonhosted.org index.crates.io static.crates.io proxy.golang.org repo.maven.apache.org";

pub struct Lab {
    pub world: World,
    /// Holds the remotes.
    pub far: PathBuf,
    /// Prints each request.
    pub internet: Process,
    sshd: Option<Process>,
}

impl Lab {
    pub async fn new() -> Self {
        Self::of(User::Root).await
    }

    pub async fn of(user: User) -> Self {
        let mut world = machine_of(user);
        let far = world.dir.join("far");
        let hosts = format!(
            "127.0.0.1 localhost loop.site.test\n{MACHINE} own.site.test\n{NEIGHBOUR} inner.site.test\n{FAR} {NAMES}\n"
        );
        use_hosts_file(&world.write(far.join("hosts"), hosts));
        let authority = Authority::new(&world.dir);
        let names = NAMES
            .split(' ')
            .chain(["inner.site.test", "unresolved.test"]);
        let mut params = CertificateParams::new(Vec::from_iter(names.map(str::to_owned))).unwrap();
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &authority.issuer).unwrap();
        world.write(
            far.join("site.pem"),
            certificate.pem() + &key.serialize_pem(),
        );
        world.set("SSL_CERT_FILE", &authority.file);
        world.write(
            world.home.join(".gitconfig"),
            "[user]\nname = Owner\nemail = owner@example.com\n[init]\ndefaultBranch = main\n",
        );

        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/network/internet.py");
        let mut command = world.program(program("unshare"));
        command
            .args(["--net", "/usr/bin/python3"])
            .arg(script)
            .arg(&far);
        let internet = Process::spawn(&mut command);
        internet.printed("listening").await;
        let (ip, pid) = (program("ip"), internet.pid);
        let wiring = format!(
            "ip={ip:?}; there() {{ nsenter -t {pid} -n $ip \"$@\"; }}
             $ip link add near type veth peer name far netns {pid}
             $ip address add {MACHINE}/24 dev near; $ip address add 10.9.0.1/24 dev near
             there address add {FAR}/24 dev far; there address add {NEIGHBOUR}/24 dev far
             $ip link set near up; there link set far up; there link set lo up"
        );
        by_hand(&world, &wiring).await;
        Self {
            world,
            far,
            internet,
            sshd: None,
        }
    }

    /// Real sshd at `git.test`. The owner's git knows its key, and has one that it takes.
    pub async fn start_sshd(&mut self) {
        let (world, far) = (&self.world, self.far.display());
        let ssh = world.home.join(".ssh");
        let ssh = ssh.display();
        // ssh finds its files through /etc/passwd, and so is told where they are.
        let setup = format!(
            r#"mkdir {ssh}; for key in {far}/host {ssh}/id; do ssh-keygen -q -t ed25519 -N '' -f $key; done
               echo "git.test $(cat {far}/host.pub)" >{ssh}/known_hosts
               printf '%s\n' 'IdentityFile {ssh}/id' 'UserKnownHostsFile {ssh}/known_hosts' >{ssh}/config
               git config --global core.sshCommand 'ssh -F {ssh}/config'"#
        );
        by_hand(world, &setup).await;
        let config = format!(
            "HostKey {far}/host\nAuthorizedKeysFile {ssh}/id.pub\nStrictModes no\nPidFile none\nPermitUserRC no\nSetEnv HOME={far}\n"
        );
        let config = world.write(self.far.join("sshd_config"), config);
        // As root it needs /run/sshd, which is made in a /run of its own.
        let start =
            r#"mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && exec "$0" -D -e -f "$1""#;
        let mut command = world.program(program("nsenter"));
        command.args(["-n", "-t", &self.internet.pid.to_string()]);
        command.args(["unshare", "--mount", "sh", "-c", start]);
        let sshd = Process::spawn(command.arg(program("sshd")).arg(config));
        sshd.printed("Server listening").await;
        self.sshd = Some(sshd);
    }

    pub fn ssh_url(&self, name: &str) -> String {
        format!("git.test:{}/{name}.git", self.far.display())
    }

    /// The owner's git then signs in to `https://git.test`.
    pub async fn store_password(&self) {
        let lines = "git config --global credential.helper store; echo https://me:hunter2-git-token@git.test >~/.git-credentials";
        by_hand(&self.world, lines).await;
    }

    /// Makes `far/NAME.git` with one commit, and a colleague's clone of it in `far/NAME`.
    pub async fn make_remote(&self, name: &str) {
        let far = self.far.display();
        let lines =
            format!("cd {far}; git init -q --bare {name}.git; git clone -q {name}.git {name}");
        by_hand(&self.world, &lines).await;
        self.colleague_pushes(name, "echo first >first.txt").await;
    }

    pub async fn colleague_pushes(&self, name: &str, change: &str) {
        let far = self.far.display();
        let lines = format!(
            "cd {far}/{name}; git pull -q || true; {change}; git add -A; git commit -qm 'By a colleague'; git push -q origin HEAD"
        );
        by_hand(&self.world, &lines).await;
    }

    /// The shared project `app`, whose `origin` is the remote of that name, at this URL.
    pub async fn make_project(&self, url: &str) {
        self.make_remote("app").await;
        let far = self.far.display();
        let lines = format!(
            "git clone -q --no-local {far}/app.git; git -C app remote set-url origin '{url}'"
        );
        by_hand(&self.world, &lines).await;
    }

    /// What git prints in the remote `app`.
    pub async fn at_remote(&self, args: &str) -> String {
        let line = format!("git -C {}/app.git {args}", self.far.display());
        by_hand(&self.world, &line).await.trim().to_owned()
    }

    /// With a `develop` client.
    pub async fn serve(&self) -> (Process, Mcp) {
        std::fs::create_dir_all(self.world.shared.join("app")).unwrap();
        let instance = self.world.start_local().await;
        (instance, self.world.client("tester", "develop").await)
    }

    pub async fn owner(&self, line: &str) -> String {
        self.world.run(&Vec::from_iter(line.split(' '))).await.ok()
    }

    /// Allows the request whose link this text holds.
    pub async fn approve(&self, text: &str, flags: &str) {
        let line = format!("approvals allow {} {flags}", request_in(text));
        self.owner(line.trim()).await;
    }

    pub async fn waiting(&self) -> Vec<Value> {
        let listed = self.world.json(&["approvals", "list"]).await;
        listed["approvals"].as_array().unwrap().clone()
    }
}

/// For this thread, and all that it starts.
#[allow(unsafe_code)]
fn use_hosts_file(file: &Path) {
    // SAFETY: only unsharing the table of descriptors is unsafe, and this does not.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::FS) }.unwrap();
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", private).unwrap();
    rustix::mount::mount_bind(file, "/etc/hosts").unwrap();
}

#[track_caller]
pub fn request_in(text: &str) -> String {
    word_at(text, "/approve/").replace("/approve/", "")
}

/// Runs a line in `app` to its end. No credential of the owner's may show.
pub async fn run(mcp: &Mcp, line: &str) -> Answer {
    let mut answer = mcp
        .call("run_cmd", json!({"command": line, "cwd": "app"}))
        .await;
    while answer
        .text
        .lines()
        .next()
        .unwrap()
        .ends_with("still running")
    {
        let id = word_at(&answer.text, "task-");
        answer = mcp
            .call("task_output", json!({"id": id, "waitSeconds": 40}))
            .await;
    }
    assert_lacks(&answer.text, "hunter2");
    answer
}

pub async fn works(mcp: &Mcp, line: &str) -> String {
    let answer = run(mcp, line).await;
    assert!(!answer.is_error, "`{line}` failed: {}", answer.text);
    answer.text
}

pub async fn fails(mcp: &Mcp, line: &str) -> String {
    let answer = run(mcp, line).await;
    assert!(answer.is_error, "`{line}` worked: {}", answer.text);
    answer.text
}

/// Gives the task's id.
pub async fn start(mcp: &Mcp, line: &str) -> String {
    let arguments = json!({"command": line, "cwd": "app", "background": true});
    word_at(&mcp.ok("run_cmd", arguments).await, "task-")
}
