//! Lends the probes' resolvers to the edges, since neither crate uses the other.

use std::net::SocketAddr;

use edgeward_ingress::{Context, Origin, PublicDns, Published};
use edgeward_probes::{
    ProbeSettings, Target,
    observation::{Family, Lookup},
    resolve,
};
use futures::future::BoxFuture;

use crate::config::Settings;

/// What an edge is run or inspected with. `gate` is the address really bound.
pub fn edge_context(settings: &Settings, gate: SocketAddr) -> Context {
    let (state_dir, own_exe) = (settings.places.state_dir.clone(), settings.own_exe.clone());
    Context::new(gate, state_dir, own_exe, settings.acme.clone())
        .with_dns(Resolvers(settings.probe.clone()))
}

#[derive(Debug)]
struct Resolvers(ProbeSettings);

impl PublicDns for Resolvers {
    fn look_up<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, Option<Published>> {
        Box::pin(async {
            let seen = resolve(&Target::parse(origin.as_str()).ok()?, &self.0).await;
            if !seen.public_addresses().is_empty() {
                return Some(Published::PublicAddress);
            }
            // Also one that looks intercepted: a private authority may see the name that way.
            match seen.lookups.iter().flat_map(Lookup::addresses).next() {
                Some(&address) => Some(Published::OnlyPrivateAddresses(address)),
                None => seen
                    .trusted()
                    .any(|lookup| lookup.family == Family::V4)
                    .then_some(Published::NoAddress),
            }
        })
    }
}
