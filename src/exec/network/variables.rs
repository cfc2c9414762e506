//! How programs find a proxy, and the certificate authorities that the machine trusts.

use std::{ffi::OsString, path::PathBuf};

use edgeward_common::secret::Secret;

use crate::{
    exec::{
        Context,
        environment::{Variables, inherited},
        process::Command,
    },
    platform::sandbox::Loopback,
};

const PROXY: &[&str] = &[
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "ALL_PROXY",
    "all_proxy",
];
const NO_PROXY: &[&str] = &["NO_PROXY", "no_proxy"];
/// Each names a file of all the authorities that some programs trust.
const BUNDLES: &[&str] = &[
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];
/// This one's add to those that Node has.
const NODES_EXTRA: &str = "NODE_EXTRA_CA_CERTS";

/// Not `NODE_USE_ENV_PROXY`, with which Node 22 prints a warning at every start.
pub fn point_at_proxy(variables: &mut Variables, port: u16, password: &Secret) {
    let (login, direct) = match Loopback::IS_PRIVATE {
        true => (String::new(), "localhost,.localhost,127.0.0.1,0.0.0.0,::1"),
        false => (format!("edgeward:{}@", password.expose()), ""),
    };
    let url = format!("http://{login}127.0.0.1:{port}");
    // The JVM reads none of the variables, and Maven obeys its properties only when told to.
    let is_for_java = |(name, _): &&(OsString, OsString)| name == "JAVA_TOOL_OPTIONS";
    let earlier = variables.iter().rfind(is_for_java);
    let mut java = earlier.map(|(_, value)| value.clone()).unwrap_or_default();
    for scheme in ["http", "https"] {
        java.push(format!(
            " -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"
        ));
    }
    java.push(" -Daether.connector.http.useSystemProperties=true");
    let of_yarn = ["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"];
    let proxies = PROXY.iter().chain(&of_yarn);
    variables.extend(proxies.map(|name| (name.into(), url.clone().into())));
    variables.extend(NO_PROXY.iter().map(|name| (name.into(), direct.into())));
    variables.push(("JAVA_TOOL_OPTIONS".into(), java));
}

pub fn machines_proxy() -> Variables {
    inherited(PROXY.iter().chain(NO_PROXY))
}

/// A bundle that the owner has named for one program serves those that have none.
pub fn authorities() -> Variables {
    let mut variables = Variables::new();
    let named = inherited(BUNDLES);
    if let Some((_, bundle)) = named.first() {
        let names = BUNDLES.iter().chain([&NODES_EXTRA]);
        variables.extend(names.map(|name| (name.into(), bundle.clone())));
    }
    variables.extend(named);
    variables.extend(inherited(&[NODES_EXTRA, "SSL_CERT_DIR"]));
    variables
}

impl Context {
    /// Gives a command the machine's authorities and, if it has the machine's network, its proxy.
    pub(in crate::exec) fn pass_on_network_settings(&self, command: &mut Command, is_direct: bool) {
        let authorities = authorities();
        if let Some(plan) = &mut command.sandbox {
            let lists = authorities.iter().map(|(_, paths)| paths);
            let mut paths: Vec<PathBuf> = lists.flat_map(std::env::split_paths).collect();
            paths.dedup();
            paths.retain(|path| path.is_absolute() && !self.home().starts_with(path));
            plan.read.extend(self.settled(paths));
        }
        let proxy = is_direct.then(machines_proxy).unwrap_or_default();
        // First, so that an operation's own variables win.
        command.env.splice(..0, [authorities, proxy].concat());
    }
}
