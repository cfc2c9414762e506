//! `repair`: fixes what can't lose anything, and names what it leaves.

use std::{path::Path, time::Duration};

use edgeward_common::{
    finding::{Code, Finding},
    private,
};
use serde::Serialize;

use super::{
    layout::{self, PROVIDERS, REPLACED},
    saved_config,
    service::Service,
    store_file,
};
use crate::{
    config::{Places, file::through_link},
    instance::lock::{self, Presence},
    store,
};

/// A younger temporary file may belong to a command that still runs.
const STALE_AFTER: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize)]
pub struct Repairs {
    /// Each as a sentence. Scripts know it by its name in JSON.
    #[serde(rename = "mended")]
    pub repaired: Vec<String>,
    /// What only the owner can repair.
    pub findings: Vec<Finding>,
}

pub fn run(places: &Places) -> anyhow::Result<Repairs> {
    let mut repairs = Repairs::default();
    let state_dir = &places.state_dir;
    if !state_dir.exists() {
        return Ok(repairs);
    }
    // Modes of a folder that is not ours are not ours to change, but without the right to enter
    // it, the marker can't be seen.
    let marker = state_dir.join(layout::MARKER).try_exists();
    anyhow::ensure!(
        marker.unwrap_or(true),
        "{} is not a state folder of edgeward's, so nothing was changed; check EDGEWARD_HOME",
        state_dir.display()
    );
    repairs.repair_mode(&through_link(state_dir));
    for entry in layout::own_entries(state_dir)? {
        repairs.repair_tree(&entry);
    }
    let contact = state_dir.join(lock::CONTACT_FILE);
    if let Presence::Absent(_no_instance_starts) = lock::find(state_dir)?
        && contact.exists()
    {
        repairs.remove(&contact, "left by an instance that was killed");
    }
    repairs.repair_service(places);
    if let Err(fault) = saved_config(places) {
        let finding = Finding::config_invalid(&format!("{fault:#}"));
        repairs.findings.push(finding);
    }
    // If that fails, the check below says why.
    if store_file::repair_audit(state_dir).unwrap_or_default() {
        repairs.repaired.push(crate::audit::REPAIRED.to_owned());
    }
    repairs.findings.extend(store_fault(state_dir));
    Ok(repairs)
}

impl Repairs {
    fn repair_tree(&mut self, path: &Path) {
        let Ok(found) = path.symlink_metadata() else {
            return;
        };
        if layout::is_temporary(path) {
            let age = found.modified().ok().and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > STALE_AFTER) {
                self.remove(path, "a temporary file that was left behind");
            }
            return;
        }
        self.repair_mode(path);
        if found.is_dir() && !path.ends_with(REPLACED) && !path.ends_with(PROVIDERS) {
            for child in layout::children(path).unwrap_or_default() {
                self.repair_tree(&child);
            }
        }
    }

    fn repair_mode(&mut self, path: &Path) {
        match private::repair_mode(path) {
            Ok(Some(had)) => self.repaired.push(format!(
                "Made {} yours alone; its mode was {had:03o}.",
                path.display()
            )),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => self.failed(
                format!("The mode of {} can't be set: {error}.", path.display()),
                "Make your account its owner, with chown.",
            ),
            _ => {}
        }
    }

    fn remove(&mut self, path: &Path, what: &str) {
        match private::remove(path) {
            Ok(()) => self
                .repaired
                .push(format!("Removed {}, {what}.", path.display())),
            Err(error) => self.failed(format!("{error:#}."), "Remove it by hand."),
        }
    }

    fn repair_service(&mut self, places: &Places) {
        let service = Service::of_user(places);
        match service.put_back() {
            Ok(false) => {}
            Ok(true) => self.repaired.push(format!(
                "Put back the {}. If it is not running, start it with `edgeward service restart`.",
                service.manager.title()
            )),
            Err(error) => self.failed(
                format!("The service is broken: {error:#}."),
                "Run `edgeward service install`.",
            ),
        }
    }

    fn failed(&mut self, message: String, remedy: &str) {
        let finding = Finding::new(Code::InstallRepairFailed, message, remedy);
        self.findings.push(finding);
    }
}

fn store_fault(state_dir: &Path) -> Option<Finding> {
    let file = state_dir.join(store::FILE_NAME);
    if !file.exists() {
        return None;
    }
    let shown = file.display();
    match store_file::check(&file).and_then(|()| store_file::format(&file)) {
        Ok(format) if format <= store::FORMAT => None,
        Ok(format) => Some(Finding::new(
            Code::StoreTooNew,
            format!(
                "The store {shown} has format {format}, from a newer edgeward. It is left as it is."
            ),
            "Install the newer version again.",
        )),
        Err(error) => Some(Finding::new(
            Code::StoreDamaged,
            format!("The store {shown} is damaged ({error:#}). It is left as it is."),
            "Restore a backup with `edgeward restore FILE`. With none, stop edgeward and move store.db* away: it then makes a new passphrase, and every client must connect again.",
        )),
    }
}
