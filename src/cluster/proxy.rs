//! Chooses a proxy by the rules of Go's `net/http`, which are therefore kubectl's.

use std::{env, net::IpAddr};

use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

#[derive(Clone)]
pub(super) struct Proxy {
    /// It has a port, and no login.
    pub url: Uri,
    /// A user name and a password.
    pub login: Option<(String, String)>,
}

impl Proxy {
    /// A kubeconfig's `proxy-url` is used whatever the environment says.
    pub fn choose(server: &Uri, proxy_url: Option<&str>) -> Result<Option<Self>, String> {
        if let Some(url) = proxy_url {
            return Self::parse("proxy-url", url).map(Some);
        }
        let name = match server.scheme_str() {
            Some("https") => "HTTPS_PROXY",
            _ => "HTTP_PROXY",
        };
        variable(name)
            .filter(|_| !is_direct(server, &variable("NO_PROXY").unwrap_or_default()))
            .map(|url| Self::parse(name, &url))
            .transpose()
    }

    pub fn is_socks(&self) -> bool {
        matches!(self.url.scheme_str(), Some("socks5" | "socks5h"))
    }

    fn parse(origin: &str, url: &str) -> Result<Self, String> {
        // The URL is never quoted, since it may hold a password.
        let invalid = || {
            format!(
                "{origin} is not a URL such as http://host:3128, https://host or socks5://host:1080"
            )
        };
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let scheme = scheme.to_ascii_lowercase();
        let default_port = match scheme.as_str() {
            "http" => 80,
            "https" => 443,
            "socks5" | "socks5h" => 1080,
            _ => return Err(invalid()),
        };
        let (login, address) = match rest.rsplit_once('@') {
            Some((login, address)) => (Some(login), address),
            None => (None, rest),
        };
        let url: Uri = format!("{scheme}://{address}")
            .parse()
            .map_err(|_| invalid())?;
        let host = url.host().ok_or_else(invalid)?;
        let url = format!(
            "{scheme}://{host}:{}",
            url.port_u16().unwrap_or(default_port)
        );
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Ok(Self {
            url: url.parse().map_err(|_| invalid())?,
            login: login.map(|(user, password)| (decode(user), decode(password))),
        })
    }
}

/// A server's host, without the brackets of an IPv6 address, and its port.
pub(super) fn host_and_port(server: &Uri) -> (&str, u16) {
    let is_https = server.scheme_str() == Some("https");
    (
        server.host().unwrap_or_default().trim_matches(['[', ']']),
        server.port_u16().unwrap_or(if is_https { 443 } else { 80 }),
    )
}

fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_lowercase()]
        .iter()
        .find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

fn is_direct(server: &Uri, no_proxy: &str) -> bool {
    let (host, port) = host_and_port(server);
    let host = host.to_ascii_lowercase();
    let no_proxy = no_proxy.to_ascii_lowercase();
    host == "localhost"
        || address(&host).is_some_and(|ip| ip.is_loopback())
        || no_proxy
            .split(',')
            .any(|entry| covers(entry.trim(), &host, port))
}

/// Whether one entry of `NO_PROXY` names a server.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|ip| network.contains(&ip));
    }
    let (name, only_port) = match entry.rsplit_once(':') {
        Some((name, port)) if address(entry).is_none() => (name.trim_matches(['[', ']']), port),
        _ => (entry, ""),
    };
    let is_named = match (address(name), address(host)) {
        (None, None) => match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            Some(domain) => is_under(host, domain),
            None => host == name || is_under(host, name),
        },
        (named, actual) => named == actual,
    };
    is_named && !name.is_empty() && (only_port.is_empty() || only_port == port.to_string())
}

fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain)
        .is_some_and(|it| it.ends_with('.'))
}

fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_follows_gos_rules() {
        for (server, no_proxy, direct) in [
            ("https://api.corp.test", "", false),
            ("https://api.corp.test", "*", true),
            ("https://api.corp.test", "other.test, CORP.test,", true),
            ("https://api.corp.test", "orp.test", false),
            ("https://api.corp.test", "*.corp.test", true),
            ("https://api.corp.test", "*.api.corp.test", false),
            ("https://api.corp.test", ".api.corp.test", false),
            ("https://api.corp.test", "api.corp.test:443", true),
            ("https://api.corp.test:6443", "api.corp.test:443", false),
            ("https://api.corp.test.", ":443,", false),
            ("https://10.0.0.1", "*", true),
            ("https://10.0.0.1", "10.0.0.0/8", true),
            ("https://10.0.0.1", "0.1", false),
            ("https://10.0.0.1:6443", "10.0.0.1:6443", true),
            ("https://[fd00::1]:6443", "fd00:0::1", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://[fd00::1]:6443", "[fd00::1]:443", false),
            ("https://[::1]", "", true),
            ("https://localhost", "", true),
        ] {
            let found = is_direct(&server.parse().unwrap(), no_proxy);
            assert_eq!(found, direct, "{server} with {no_proxy:?}");
        }
    }
}
