//! What public DNS says of a name. The program around this crate does the asking.

use std::{fmt, net::IpAddr};

use futures::future::BoxFuture;

use crate::Origin;

/// Asked for the origin's name before a certificate is ordered.
pub trait PublicDns: fmt::Debug + Send + Sync {
    /// `None` if no resolver answered.
    fn look_up<'a>(&'a self, origin: &'a Origin) -> BoxFuture<'a, Option<Published>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    PublicAddress,
    /// With one of them.
    OnlyPrivateAddresses(IpAddr),
    NoAddress,
}
