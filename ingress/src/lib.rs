//! Chooses edgeward's public edge, brings it up, keeps it up, repairs it and stops it.
//!
//! [`EdgeFlags`] and [`choose`] give an [`EdgeSpec`]. [`Ingress`] runs it and publishes an
//! [`EdgeStatus`], which says all that the rest of the program needs, whichever edge is in use.
#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod context;
mod edges;
mod flags;
mod handle;
mod http;
mod link;
mod origin;
mod programs;
mod public_dns;
mod report;
mod secrets;
mod socket;
mod spec;
mod status;
mod storage;
mod tunnel;
mod wake;

use edgeward_common::{
    backoff::Backoff,
    finding::{Code, Finding},
};

pub use context::{AcmeSettings, Context, openai_key_of_environment};
pub use edges::{OPENAI_CLIENT, OPENAI_KEY_HEADER, Withdrawal, close_leftover, inspect, withdraw};
pub use flags::EdgeFlags;
pub use handle::Ingress;
pub use origin::{Origin, OriginError};
pub use public_dns::{PublicDns, Published};
pub use report::{EdgeReport, State};
pub use spec::{AddedEdges, Choice, EdgeKind, EdgeSpec, Source, TunnelAuth, choose};
pub use status::{EdgeStatus, Inspection, Phase, Program, Repair, RepairOutcome};
