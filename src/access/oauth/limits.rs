//! What a new sign-in takes over from the same client's earlier ones.
//!
//! Hosted chats register anew whenever they reconnect, so a client is known by its name, which for
//! a product comes from its callback.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use rusqlite::params;

use super::{Authority, Grant, GrantKind};
use crate::{access::permit::Profile, store::clock};

/// The passphrase lets in a client whose time has run out, but only the machine lifts its expiry.
const RENEWAL: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default)]
pub struct Limits {
    /// Offered first. The owner may pick the other.
    pub profile: Profile,
    pub folders: Vec<PathBuf>,
    pub expires: Option<Timestamp>,
    /// Its time had run out, and `expires` is a renewal.
    pub is_renewed: bool,
}

impl Authority {
    pub fn inherited_limits(&self, name: &str, client_id: &str) -> rusqlite::Result<Limits> {
        // Every product may be given the pasted id.
        let own_id = (client_id != self.credentials().client_id).then_some(client_id);
        let earlier: Vec<Grant> = self.0.store.read(|db| {
            db.prepare_cached(
                "SELECT * FROM grants WHERE kind = ?1 AND (name = ?2 COLLATE NOCASE OR client_id = ?3)
                 ORDER BY rowid DESC",
            )?
            .query_map(params![GrantKind::OAuth, name, own_id], Grant::from_row)?
            .collect()
        })?;
        Ok(narrowest(&earlier))
    }
}

/// `earlier` is newest first. One that ended before the newest began has handed on its limits
/// already, and the owner may have lifted them since.
fn narrowest(earlier: &[Grant]) -> Limits {
    let Some(newest) = earlier.first() else {
        return Limits::default();
    };
    let counted = || {
        earlier.iter().filter(|grant| {
            let end = grant.revoked.into_iter().chain(grant.expires).min();
            grant.id == newest.id || end.is_none_or(|end| end > newest.created)
        })
    };
    let expiry = counted().filter_map(|grant| grant.expires).min();
    let is_renewed = expiry.is_some_and(|at| at <= Timestamp::now());
    Limits {
        profile: counted().fold(Profile::default(), |least, grant| least.min(grant.profile)),
        folders: counted()
            .map(|grant| grant.folders.clone())
            .find(|folders| !folders.is_empty())
            .unwrap_or_default(),
        expires: if is_renewed {
            Some(clock::timestamp(clock::after(RENEWAL)))
        } else {
            expiry
        },
        is_renewed,
    }
}
