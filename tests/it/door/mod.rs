//! The owner from afar: sessions, levels, passkeys, the approval page and notices.
#![cfg(unix)]

mod approving;
mod levels;
mod notices;
mod passkeys;
mod phone;
mod sessions;
