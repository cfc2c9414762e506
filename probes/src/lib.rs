//! Observes an MCP URL as an outside client would, and names why clients fail.
//!
//! [`observe`] does all the I/O and judges nothing. [`diagnose`] is a pure function from that
//! [`Observation`] to a [`Diagnosis`]. A [`Survey`] adds up many observations of one URL.

mod diagnose;
mod echo;
mod metadata;
pub mod observation;
mod observe;
mod settings;
mod step;
mod survey;
mod target;

pub use diagnose::{Diagnosis, Mark, Stage, Verdict, diagnose, port_warning};
pub use echo::Echo;
pub use observation::Observation;
pub use observe::{Depth, observe, resolve};
pub use settings::{CaFile, ProbeSettings, Resolver};
pub use step::Step;
pub use survey::{Row, Spread, Survey, SurveyReport};
pub use target::{Target, TargetError, is_private};
