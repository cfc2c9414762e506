//! Variables' values as people type them. An error says what to write instead.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    num::NonZeroU32,
    time::Duration,
};

use url::Url;

use super::variables::Variable;

type Parsed<T> = Result<T, &'static str>;

/// A value typed for a variable, as `config.toml` holds it. None for one that is saved as it is.
pub fn saved_form(variable: Variable, text: &str) -> Option<Parsed<toml_edit::Value>> {
    Some(match variable {
        Variable::GatekeeperHost => host(text).map(|host| host.to_string().into()),
        Variable::GatekeeperPort | Variable::PanelPort => {
            port(text).map(|port| i64::from(port).into())
        }
        Variable::McpSkipBrowserOpen => switch(text).map(Into::into),
        Variable::McpRequestTimeoutMs => {
            timeout(text).map(|limit| (limit.as_millis() as i64).into())
        }
        Variable::AcmeListen => Ok(text.into()),
        _ => return None,
    })
}

pub fn host(text: &str) -> Parsed<IpAddr> {
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    let address = text.trim_matches(['[', ']']).parse();
    address.or(Err("write an IP address, such as 127.0.0.1"))
}

pub fn port(text: &str) -> Parsed<u16> {
    text.parse().or(Err("write a port number, up to 65535"))
}

pub fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("write true or false"),
    }
}

pub fn timeout(text: &str) -> Parsed<Duration> {
    text.parse::<NonZeroU32>()
        .map(|millis| Duration::from_millis(millis.get().into()))
        .or(Err("write a number of milliseconds, such as 45000"))
}

pub fn interval(text: &str) -> Parsed<Duration> {
    match text.parse() {
        Ok(secs @ 1..=86_400) => Ok(Duration::from_secs(secs)),
        _ => Err("write a whole number of seconds from 1 to 86400"),
    }
}

pub fn https_url(text: &str) -> Parsed<Url> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
    url.ok_or("write an https:// URL")
}

pub fn listen_address(text: &str) -> Parsed<SocketAddr> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok((Ipv6Addr::UNSPECIFIED, port).into());
    }
    let bare = text.trim_matches(['[', ']']).parse::<IpAddr>();
    bare.map(|ip| SocketAddr::new(ip, 443))
        .or_else(|_| text.parse())
        .or(Err("write a port or IP:PORT"))
}

pub fn email(text: &str) -> Parsed<String> {
    let address = text.trim_start_matches("mailto:");
    let valid = address.matches('@').count() == 1 && !address.contains([' ', ',', '<']);
    valid
        .then(|| address.to_owned())
        .ok_or("write one e-mail address")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_read_as_people_type_it() {
        for (typed, listen) in [
            ("8443", "[::]:8443"),
            (":8443", "[::]:8443"),
            ("::1", "[::1]:443"),
            ("0.0.0.0", "0.0.0.0:443"),
            ("127.0.0.1:5001", "127.0.0.1:5001"),
        ] {
            assert_eq!(listen_address(typed).unwrap().to_string(), listen);
        }
    }
}
