//! Findings about an edge's limits on the size and the time of a call.

use std::time::Duration;

use edgeward_common::finding::{Code, Finding};

use super::edge::result_in_words;
use crate::observation::{LARGE_BODY_BYTES, Outcome, Trial};

/// The finding for a trial that got `outcome` in place of the gate's answer, `after` it was sent.
pub fn limit_finding(trial: Trial, outcome: &Outcome, after: Duration) -> Finding {
    let gets = result_in_words(outcome);
    match trial {
        Trial::Body => Finding::new(
            Code::EdgeBodyLimit,
            format!(
                "The edge limits the size of a request: one of {} MB gets {gets}. Small calls work, but writing a large file fails.",
                LARGE_BODY_BYTES >> 20
            ),
            "Let it take 16 MB, as the gate does. nginx, whose default is 1 MB: client_max_body_size 16m. \
             Caddy: max_size in request_body. HAProxy: the rule on req.body_size.",
        ),
        Trial::Wait(wait) => Finding::new(
            Code::EdgeTimeout,
            format!(
                "The edge gives up on a call after {:.0} s, which then gets {gets}. A call may take {:.0} s, so slow ones are cut off.",
                after.as_secs_f64(),
                wait.as_secs_f64()
            ),
            format!(
                "Have it wait {} s or more. nginx: proxy_read_timeout. Caddy: response_header_timeout and read_timeout. \
                 HAProxy: timeout server. Or set MCP_REQUEST_TIMEOUT_MS below the edge's limit.",
                wait.as_secs() + 15
            ),
        ),
    }
}
