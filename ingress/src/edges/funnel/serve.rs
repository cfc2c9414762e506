//! Tailscale's serve configuration, as `funnel status --json` prints it.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Origin;

/// Any section may be null or absent.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ServeConfig {
    /// By port.
    #[serde(rename = "TCP")]
    pub tcp: Option<BTreeMap<String, Listener>>,
    /// By `name:port`, like `allow_funnel`.
    pub web: Option<BTreeMap<String, Site>>,
    pub allow_funnel: Option<BTreeMap<String, bool>>,
    /// Commands running in someone's terminal.
    pub foreground: Option<BTreeMap<String, ServeConfig>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(super) struct Listener {
    #[serde(rename = "HTTPS", default)]
    pub https: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Site {
    /// By mount path.
    pub handlers: Option<BTreeMap<String, Handler>>,
}

/// With neither field, it serves files or redirects.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Handler {
    pub proxy: Option<String>,
    pub text: Option<String>,
    /// Settings that setting the handler again would lose.
    #[serde(flatten)]
    pub extras: BTreeMap<String, serde_json::Value>,
}

pub(super) fn site_key(origin: &Origin) -> String {
    format!("{}:443", origin.host())
}

impl ServeConfig {
    pub fn listener(&self) -> Option<&Listener> {
        self.tcp.as_ref()?.get("443")
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Self> {
        self.foreground.iter().flat_map(BTreeMap::values)
    }

    pub fn handlers<'a>(
        &'a self,
        site: &str,
    ) -> impl Iterator<Item = (&'a String, &'a Handler)> + use<'a> {
        let site = self.web.as_ref().and_then(|web| web.get(site));
        site.into_iter()
            .flat_map(|site| site.handlers.iter().flatten())
    }

    /// The handler on `/` of each site on port 443, including those under a node's former names.
    pub fn roots(&self) -> impl Iterator<Item = (&str, &Handler)> {
        let sites = self
            .web
            .iter()
            .flatten()
            .filter(|(key, _)| key.ends_with(":443"));
        sites.filter_map(|(key, site)| Some((key.as_str(), site.handlers.as_ref()?.get("/")?)))
    }

    pub fn root(&self, site: &str) -> Option<&Handler> {
        self.roots()
            .find_map(|(key, handler)| (key == site).then_some(handler))
    }

    pub fn public_sites(&self) -> impl Iterator<Item = &str> {
        self.allow_funnel
            .iter()
            .flatten()
            .filter(|(_, on)| **on)
            .map(|(key, _)| key.as_str())
    }

    pub fn is_public(&self, site: &str) -> bool {
        self.public_sites().any(|key| key == site)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn fuzz_tailscale_serve() {
        let seeds = [
            r#"{"TCP":{"443":{"HTTPS":true}},"AllowFunnel":{"a:443":true,"b:443":false},
                "Web":{"a:443":{"Handlers":{"/":{"Proxy":"http://127.0.0.1:9999"},"/x":{"Path":"/"}}}}}"#,
            r#"{"Web":null,"Foreground":{"1":{"Web":{"a:443":{"Handlers":{"/":{"Text":"hi"}}}}}}}"#,
        ];
        edgeward_fuzz::text(seeds, |text| {
            let (Ok(config), Ok(json @ Value::Object(_))) = (
                serde_json::from_str::<ServeConfig>(text),
                serde_json::from_str(text),
            ) else {
                return;
            };
            let site = "a:443";
            assert_eq!(config.is_public(site), json["AllowFunnel"][site] == true);
            assert_eq!(
                config.listener().is_some(),
                json["TCP"].get("443").is_some()
            );
            // A handler that is overlooked would be published with the gate.
            let handlers = &json["Web"][site]["Handlers"];
            let count = handlers.as_object().map_or(0, |handlers| handlers.len());
            assert_eq!(config.handlers(site).count(), count);
            let proxy = config.root(site).and_then(|root| root.proxy.as_deref());
            assert_eq!(proxy, handlers["/"]["Proxy"].as_str());
        });
    }
}
