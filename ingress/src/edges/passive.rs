//! The edges for which edgeward starts nothing: loopback, and the owner's own proxy.

use futures::future::BoxFuture;

use super::Edge;
use crate::{Context, Inspection, Origin, Phase, link::Link};

pub(super) struct Passive(pub Origin);

impl Edge for Passive {
    fn run(self: Box<Self>, link: Link) -> BoxFuture<'static, ()> {
        link.reporter.update(|status| {
            status.origin = Some(self.0);
            status.phase = Phase::Up;
        });
        Box::pin(link.stop.cancelled_owned())
    }

    fn inspect<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Inspection> {
        Box::pin(async {
            Inspection {
                origin: Some(self.0.clone()),
                ..Inspection::default()
            }
        })
    }
}
