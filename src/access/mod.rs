//! Who may do what: grants and their profiles, the owner's current policy, approvals and the pause.

pub mod approvals;
pub mod card;
pub mod devices;
pub mod oauth;
pub mod pause;
pub mod permit;
pub mod policy;
pub mod reach;
