//! The owner's passkeys and signed-in browsers, and the door on the gate that they open.

use anyhow::{anyhow, ensure};
use edgeward_ingress::Origin;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner, QrLink, usage};
use crate::{access::devices::can_have_passkeys, config::file, gate::door, store::clock};

#[derive(Serialize, Deserialize, TS)]
pub struct Devices {
    pub devices: Vec<Device>,
    /// Whether the gate serves the panel.
    pub door_open: bool,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Device {
    pub id: String,
    pub kind: DeviceKind,
    pub name: String,
    pub origin: Origin,
    #[ts(type = "string")]
    pub created: Timestamp,
    #[ts(type = "string")]
    pub last_used: Timestamp,
}

#[derive(Clone, Copy, Serialize, Deserialize, strum::Display, TS)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeviceKind {
    Passkey,
    Browser,
}

fn list(owner: &Owner) -> Devices {
    let all = owner.app.authority.devices().list().into_iter();
    let devices = all.map(|device| Device {
        kind: if device.is_passkey() {
            DeviceKind::Passkey
        } else {
            DeviceKind::Browser
        },
        id: device.id,
        name: device.name,
        origin: device.origin,
        created: clock::timestamp(device.created),
        last_used: clock::timestamp(device.last_used),
    });
    Devices {
        devices: devices.collect(),
        door_open: owner.app.policy.current().config.panel.is_remote(),
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListDevices {}

impl Action for ListDevices {
    const NAME: &'static str = "devices.list";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Devices;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Devices> {
        Ok(list(owner))
    }
}

/// One that is gone already is no fault.
#[derive(Serialize, Deserialize)]
pub struct RemoveDevice {
    pub id: String,
}

impl Action for RemoveDevice {
    const NAME: &'static str = "devices.remove";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Devices;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some(self.id.clone())
    }

    fn is_brake(&self) -> bool {
        true
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Devices> {
        let removed = owner.app.authority.devices().remove(&self.id);
        removed.map_err(|error| {
            anyhow!("it is back once edgeward restarts, since its removal can't be saved ({error}); remove it again then")
        })?;
        Ok(list(owner))
    }
}

/// A link that signs a phone in once, and has it make a passkey.
#[derive(Serialize, Deserialize)]
pub struct Invite {}

impl Action for Invite {
    const NAME: &'static str = "devices.invite";
    type Output = QrLink;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some("a link for one phone".to_owned())
    }

    /// The code is in the fragment, which a browser sends to nobody.
    async fn run(self, owner: &Owner) -> anyhow::Result<QrLink> {
        let origin = owner.live()?.edges.origin_for_owner();
        ensure!(
            list(owner).door_open,
            "the panel is not served on the gate; turn that on with `edgeward config set panel.remote true`"
        );
        if !origin.is_https() || !can_have_passkeys(&origin) {
            return Err(usage(format!(
                "a passkey needs a public host name, and edgeward is at {origin}; pick an edge first"
            )));
        }
        let code = owner.app.authority.devices().invite(&origin);
        QrLink::new(format!("{origin}{}/enrol#{code}", door::PATH))
    }
}

#[derive(Serialize, Deserialize)]
pub struct SetDoor {
    pub open: bool,
}

impl Action for SetDoor {
    const NAME: &'static str = "door.set";
    type Output = Devices;

    fn level(&self, _: &Owner) -> Level {
        if self.open {
            Level::Machine
        } else {
            Level::SignedIn
        }
    }

    fn change(&self) -> Option<String> {
        Some(if self.open { "open" } else { "closed" }.to_owned())
    }

    fn is_brake(&self) -> bool {
        !self.open
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Devices> {
        let value = Some(toml_edit::value(self.open));
        (owner.app.policy).edit(|document| file::set(document, "panel.remote", value))?;
        Ok(list(owner))
    }
}
