//! Passkeys: making one, and checking that a touch was for this very request.

use anyhow::{Context, ensure};
use edgeward_common::secret::digest_of;
use edgeward_ingress::Origin;
use serde::Deserialize;
use serde_json::{Value, json};
use webauthn_rs::prelude::{
    Passkey, PublicKeyCredential, RegisterPublicKeyCredential, Url, Uuid, Webauthn, WebauthnBuilder,
};

use super::{Challenge, Credential, Device, Devices, Proof, Session};
use crate::access::oauth::Authority;

const MAX_PASSKEYS: usize = 20;

/// The whole host is the relying party, since `ts.net` and its like are shared with strangers.
fn relying_party(origin: &Origin) -> Option<Webauthn> {
    let url = Url::parse(origin.as_str()).ok()?;
    let builder = WebauthnBuilder::new(url.domain()?, &url).ok()?;
    builder.rp_name("edgeward").build().ok()
}

/// Browsers make none for a bare address.
pub fn can_have_passkeys(origin: &Origin) -> bool {
    relying_party(origin).is_some()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientData {
    challenge: String,
    #[serde(default)]
    cross_origin: bool,
}

impl Device {
    fn passkey_at(&self, origin: &Origin) -> Option<&Passkey> {
        match &self.credential {
            Credential::Passkey(passkey) if self.origin.host() == origin.host() => Some(passkey),
            _ => None,
        }
    }
}

impl Devices {
    pub fn has_passkey(&self, origin: &Origin) -> bool {
        let all = self.all.lock();
        all.iter().any(|device| device.passkey_at(origin).is_some())
    }

    /// What a passkey must sign to stand for `purpose`. It names no passkey, so anyone may have it.
    pub fn challenge(&self, origin: &Origin, purpose: &[u8]) -> Challenge {
        self.touches.issue(origin, purpose)
    }

    /// Gives the new passkey's id. From then on this browser proves itself by a touch.
    pub fn finish_enrolment(
        &self,
        session: &Session,
        origin: &Origin,
        name: &str,
        made: &[u8],
    ) -> anyhow::Result<String> {
        let changing = self.changing.lock();
        let begun = self.enrolments.lock().remove(&session.browser);
        let (begun, party) = (begun.zip(relying_party(origin)))
            .context("No passkey was being made in this browser. Start again.")?;
        let made: RegisterPublicKeyCredential =
            serde_json::from_slice(made).context("The browser's answer is no passkey")?;
        let passkey = (party.finish_passkey_registration(&made, &begun))
            .context("The passkey was not accepted")?;
        let is_it = |device: &Device| device.passkey_at(origin) == Some(&passkey);
        ensure!(
            !self.all.lock().iter().any(is_it),
            "This passkey is known already."
        );
        let device = Device::new(name, origin, Credential::Passkey(Box::new(passkey)));
        self.save(&device).context("The passkey was not saved")?;
        let id = device.id.clone();
        self.all.lock().push(device);
        drop(changing);
        self.update(&session.browser, |credential| {
            if let Credential::Cookie {
                passkey,
                fresh_until,
                ..
            } = credential
            {
                (*passkey, *fresh_until) = (Some(id.clone()), 0);
            }
        });
        self.store.copy_decisions();
        Ok(id)
    }
}

impl Authority {
    /// Gives the options of `navigator.credentials.create`. The caller has checked for fresh proof.
    pub fn begin_enrolment(&self, session: &Session, origin: &Origin) -> anyhow::Result<Value> {
        let party = relying_party(origin)
            .context("A passkey needs a host name, and this page has only an address.")?;
        let devices = self.devices();
        let _changing = devices.changing.lock();
        let all = devices.list();
        ensure!(
            all.iter().any(|device| device.id == session.browser),
            "Sign in again."
        );
        ensure!(
            all.iter().filter(|device| device.is_passkey()).count() < MAX_PASSKEYS,
            "{MAX_PASSKEYS} passkeys are the limit. Remove one first."
        );
        let known = all.iter().filter_map(|device| device.passkey_at(origin));
        let known = known.map(|passkey| passkey.cred_id().clone()).collect();
        // Always the same, so that a phone replaces a passkey that was removed here.
        let user = Uuid::from_slice(&digest_of(&self.credentials().client_id)[..16])?;
        let (options, begun) =
            party.start_passkey_registration(user, "edgeward", origin.host(), Some(known))?;
        devices
            .enrolments
            .lock()
            .insert(session.browser.clone(), begun);
        let mut options = serde_json::to_value(options.public_key)?;
        // The browser must find it unaided, or the sign-in page would have to list it for strangers.
        options["authenticatorSelection"] = json!({"residentKey": "required", "requireResidentKey": true, "userVerification": "required"});
        Ok(options)
    }

    /// `signed` is the browser's answer to [`Devices::challenge`], as JSON. It is good once.
    pub fn prove_by_passkey(&self, origin: &Origin, purpose: &[u8], signed: &str) -> Option<Proof> {
        let (credentials, devices) = (self.credentials(), self.devices());
        let signed: PublicKeyCredential = serde_json::from_str(signed).ok()?;
        let (id, passkey) = devices.all.lock().iter().find_map(|device| {
            let passkey = device.passkey_at(origin)?;
            (passkey.cred_id()[..] == signed.raw_id[..])
                .then(|| (device.id.clone(), passkey.clone()))
        })?;
        let client: ClientData = serde_json::from_slice(&signed.response.client_data_json).ok()?;
        let challenge = Challenge::parse(&client.challenge).filter(|_| !client.cross_origin)?;

        // The library would have each challenge kept in memory; ours vouches for itself.
        let party = relying_party(origin)?;
        let (_, expected) = party.start_passkey_authentication(&[passkey]).ok()?;
        let mut expected = serde_json::to_value(expected).ok()?;
        *expected.pointer_mut("/ast/challenge")? = challenge.to_string().into();
        let expected = serde_json::from_value(expected).ok()?;
        let touch = party
            .finish_passkey_authentication(&signed, &expected)
            .ok()?;

        let count = |credential: &mut Credential| {
            if let Credential::Passkey(passkey) = credential {
                passkey.update_credential(&touch);
            }
        };
        (devices.touches.spend(challenge, origin, purpose) && devices.update(&id, count)).then_some(
            Proof {
                credentials,
                passkey: Some(id),
            },
        )
    }
}
