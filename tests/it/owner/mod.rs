//! What the owner sees and controls.

mod api;
#[cfg(unix)]
mod approvals;
mod audit;
mod grants;
#[cfg(target_os = "linux")]
mod in_chromium;
#[cfg(unix)]
mod profiles;
