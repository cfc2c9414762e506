//! A real Secret Service: GNOME Keyring, on a D-Bus of the test's own.

use std::path::Path;

use super::{Output, Process, World, eventually, program};

/// With no service folder, so that nothing starts by itself.
const BUS: &str = r#"<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
    <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
    </busconfig>"#;

pub struct Keyring {
    daemon: Option<Process>,
    _bus: Process,
}

impl Keyring {
    /// Only the bus.
    pub async fn absent(world: &mut World) -> Self {
        let address = format!("unix:path={}/bus", world.dir.display());
        let config = world.write(world.dir.join("bus.conf"), BUS);
        let mut bus = world.program(program("dbus-daemon"));
        bus.args([
            "--nofork",
            "--print-address",
            "--address",
            &address,
            "--config-file",
        ]);
        let bus = Process::spawn(bus.arg(config));
        bus.printed("unix:").await;
        world.set("DBUS_SESSION_BUS_ADDRESS", address);
        Self {
            daemon: None,
            _bus: bus,
        }
    }

    /// As after signing in to the desktop.
    pub async fn unlock(&mut self, world: &World) {
        self.restart(world, "--unlock <password", "false").await;
    }

    /// As after a boot with nobody there.
    pub async fn lock(&mut self, world: &World) {
        self.restart(world, "", "true").await;
    }

    async fn restart(&mut self, world: &World, flags: &str, is_locked: &str) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.stop().await;
        }
        world.write(world.dir.join("password"), "the login password");
        let line = format!(r#"exec "$0" --foreground --components=secrets {flags}"#);
        let mut shell = world.program("/bin/sh");
        self.daemon = Some(Process::spawn(
            shell
                .args(["-c", &line])
                .arg(program("gnome-keyring-daemon")),
        ));
        let ask = "--session --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets/collection/login org.freedesktop.DBus.Properties.Get string:org.freedesktop.Secret.Collection string:Locked";
        eventually("the keyring", async || {
            let said = Output::of(world.program(program("dbus-send")).args(ask.split(' '))).await;
            said.stdout.contains(is_locked).then_some(())
        })
        .await;
    }

    /// Whether any file in the state folder holds the text.
    pub fn lies_open(world: &World, secret: &str) -> bool {
        let holds = |file: &Path| {
            std::fs::read(file)
                .is_ok_and(|bytes| memchr::memmem::find(&bytes, secret.as_bytes()).is_some())
        };
        let mut files = ignore::WalkBuilder::new(world.state_dir())
            .standard_filters(false)
            .build()
            .flatten();
        files.any(|file| holds(file.path()))
    }
}
