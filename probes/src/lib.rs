//! Observes an MCP URL as an outside client would, and names why clients fail.
//!
//! [`observe`] does all the I/O and judges nothing. [`diagnose`] is a pure function from that
//! [`Observation`] to a [`Diagnosis`]. A [`Survey`] adds up many observations of one URL.
//! [`try_limit`] sends the large and the slow call that are too costly for every probe.

mod diagnose;
mod echo;
mod errand;
mod metadata;
pub mod observation;
mod observe;
mod request;
mod settings;
mod step;
mod survey;
mod target;

pub use diagnose::{Diagnosis, Mark, Stage, Verdict, diagnose, limit_finding, port_warning};
pub use echo::Echo;
pub use observation::{Observation, Trial, TrialResult};
pub use observe::{BUDGET, Depth, observe, resolve, try_limit};
pub use request::PROBE_HEADER;
pub use settings::{CaFile, ProbeSettings, Resolver};
pub use step::Step;
pub use survey::{Row, Spread, Survey, SurveyReport};
pub use target::{Target, TargetError, is_private};
