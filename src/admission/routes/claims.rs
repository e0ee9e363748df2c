//! What an HTTPTrigger asks for: hosts, and literal paths or their beginnings.

use serde_json::Value;

const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE",
];
/// A bit for each of `METHODS`, and one for all others.
const EVERY_METHOD: u16 = (1 << (METHODS.len() + 1)) - 1;
/// A longer host stands for all hosts with its last labels, so that no host is costly to index.
const MOST_LABELS: usize = 8;
/// The API server refuses an HTTPRoute with more.
const MOST_HOSTNAMES: usize = 16;
const CHARACTERS_SHOWN: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// Calls that reach the router.
    RoutePath,
    /// The host that a route names. Namespaces may share it, as long as none has an Ingress for it.
    RouteHost,
    /// Calls that reach an Ingress or an HTTPRoute.
    IngressPath,
    IngressHost,
    /// The hosts that a route names by a template.
    HostPattern,
    /// The operator's grant of a host, whose age the record keeps.
    Grant,
}

impl Kind {
    pub fn rivals(self) -> &'static [Self] {
        match self {
            Self::RoutePath => &[Self::RoutePath],
            Self::IngressPath => &[Self::IngressPath],
            Self::RouteHost => &[Self::IngressHost],
            Self::IngressHost => &[Self::IngressHost, Self::RouteHost],
            Self::HostPattern | Self::Grant => &[],
        }
    }

    pub fn is_host(self) -> bool {
        !matches!(self, Self::RoutePath | Self::IngressPath)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Host {
    /// In lower case, with no port.
    pub name: String,
    /// It stands for every host that ends with the name, which is empty or starts with a dot.
    pub is_suffix: bool,
}

impl Host {
    pub fn exact(text: &str) -> Self {
        let name = text.split(':').next().unwrap_or_default();
        Self {
            name: name.trim_end_matches('.').to_ascii_lowercase(),
            is_suffix: false,
        }
    }

    fn new(text: &str, is_suffix: bool) -> Self {
        let name = Self::exact(text).name;
        let cut = name.rmatch_indices('.').nth(MOST_LABELS);
        match cut.map(|(at, _)| at) {
            None if !is_suffix => Self { name, is_suffix },
            at => Self {
                name: name[at.or(name.find('.')).unwrap_or(name.len())..].to_owned(),
                is_suffix: true,
            },
        }
    }

    /// The router reads a host as a template, like a path.
    fn of_route(text: &str) -> Self {
        match text.rsplit_once('}') {
            _ if has_stray_parenthesis(text) => Self::new("", true),
            Some((_, end)) => Self::new(end, true),
            None => Self::new(text, text.is_empty()),
        }
    }

    /// An Ingress with no host gets only what no other's host gets, so that is a place of its own.
    fn of_ingress(text: &str) -> Self {
        let host = Self::new(text, text.starts_with("*."));
        match host.name.as_str() {
            "" | "*" => Self::new("", false),
            _ => host,
        }
    }

    /// Each suffix that stands for it.
    pub fn suffixes(&self) -> impl Iterator<Item = &str> {
        let dots = self.name.match_indices('.');
        dots.map(|(at, _)| &self.name[at..]).chain([""])
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub kind: Kind,
    pub host: Host,
    pub path: String,
    /// It stands for every path that starts so.
    pub is_open: bool,
    pub methods: u16,
}

impl Claim {
    /// Takes one of a tenant's `Hosts`.
    pub fn of_grant(host: &str) -> Self {
        Self::on_host(
            Kind::Grant,
            Host {
                name: host.to_owned(),
                is_suffix: host.starts_with('.'),
            },
        )
    }

    fn on_host(kind: Kind, host: Host) -> Self {
        Self {
            kind,
            host,
            path: String::new(),
            is_open: false,
            methods: EVERY_METHOD,
        }
    }

    fn at(&self, path: impl Into<String>, is_open: bool) -> Self {
        Self {
            path: path.into(),
            is_open,
            ..self.clone()
        }
    }

    pub fn overlaps_path(&self, path: &str, is_open: bool) -> bool {
        self.path == path
            || self.is_open && path.starts_with(&self.path)
            || is_open && self.path.starts_with(path)
    }

    pub fn shown(&self) -> String {
        let Host { name, is_suffix } = &self.host;
        let before = if *is_suffix && !name.is_empty() {
            "*"
        } else {
            ""
        };
        let after = if self.is_open { "*" } else { "" };
        let whole = format!("{before}{name}{}{after}", self.path);
        whole.chars().take(CHARACTERS_SHOWN).collect()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The first that is not empty.
fn either<'a>(first: &'a str, second: &'a str) -> &'a str {
    if first.is_empty() { second } else { first }
}

fn methods(spec: &Value) -> u16 {
    let listed = spec["methods"].as_array().into_iter().flatten();
    let preflight = spec["corsConfig"].is_object().then_some("OPTIONS");
    let named = listed.chain([&spec["method"]]).map(text).chain(preflight);
    named.filter(|name| !name.is_empty()).fold(0, |all, name| {
        let name = name.to_uppercase();
        let known = METHODS.iter().position(|known| *known == name);
        all | 1 << known.unwrap_or(METHODS.len())
    })
}

/// The router joins a template's variables into one regular expression, which such a one leaves.
fn has_stray_parenthesis(template: &str) -> bool {
    let (mut braces, mut groups, mut is_class) = (0, 0, false);
    let mut characters = template.chars();
    while let Some(character) = characters.next() {
        match character {
            '{' => braces += 1,
            _ if braces == 0 => {}
            '}' => braces -= 1,
            '\\' => drop(characters.next()),
            '[' | ']' => is_class = character == '[',
            '(' if !is_class => groups += 1,
            ')' if !is_class && groups == 0 => return true,
            ')' if !is_class => groups -= 1,
            _ => {}
        }
    }
    false
}

/// The claims of a trigger's route in the router. One with no method gets no call, and has none.
pub(super) fn of_route(spec: &Value) -> Vec<Claim> {
    let host = Host::of_route(text(&spec["host"]));
    let base = Claim {
        methods: methods(spec),
        ..Claim::on_host(Kind::RoutePath, host.clone())
    };
    let prefix = text(&spec["prefix"]);
    let template = either(prefix, text(&spec["relativeurl"]));
    let mut claims = match template.split_once('{') {
        _ if base.methods == 0 || template.is_empty() => return Vec::new(),
        _ if has_stray_parenthesis(template) => vec![base.at("", true)],
        Some((start, _)) => vec![base.at(start, true)],
        None if prefix.is_empty() => vec![base.at(template, false)],
        None if prefix.ends_with('/') => vec![base.at(prefix, true)],
        None => vec![base.at(prefix, false), base.at(format!("{prefix}/"), true)],
    };
    if !host.is_suffix {
        claims.push(Claim::on_host(Kind::RouteHost, host));
    } else if !text(&spec["host"]).is_empty() {
        claims.push(Claim::on_host(Kind::HostPattern, host));
    }
    claims
}

/// The claims of the Ingress or HTTPRoute that Fission would make for a trigger.
pub(super) fn of_ingress(spec: &Value) -> Vec<Claim> {
    let (older, newer) = (&spec["ingressconfig"], &spec["routeConfig"]);
    let named = newer["hostnames"].as_array().into_iter().flatten();
    let mut hosts: Vec<_> = named.map(text).collect();
    let (mut path, mut certified) = (text(&newer["path"]), "");
    match text(&newer["provider"]) {
        "gateway" => {
            hosts.retain(|host| !["", "*"].contains(host));
            hosts.resize(hosts.len().clamp(1, MOST_HOSTNAMES), "");
        }
        provider if provider == "ingress" || spec["createingress"] == true => {
            let routed = either(text(&spec["prefix"]), text(&spec["relativeurl"]));
            let rule = match (text(&older["host"]), text(&older["path"])) {
                ("", _) | (_, "") => (text(&spec["host"]), routed),
                rule => rule,
            };
            // The certificate is for this host even where the rule is not.
            if hosts.is_empty() && !either(text(&newer["tls"]), text(&older["tls"])).is_empty() {
                certified = text(&older["host"]);
            }
            hosts.resize(1, rule.0);
            path = either(path, rule.1);
        }
        _ => return Vec::new(),
    }
    let mut claims = Vec::new();
    for host in hosts.iter().chain([&certified]) {
        let host = Host::of_ingress(host);
        if !host.name.is_empty() {
            claims.push(Claim::on_host(Kind::IngressHost, host));
        }
    }
    // Most controllers read a path as a prefix, and some as a pattern.
    let pattern = path.find(['{', '(', '[', '*', '?', '+', '^', '$', '\\']);
    let pattern = if path.contains('|') { Some(0) } else { pattern };
    for host in hosts {
        let base = Claim::on_host(Kind::IngressPath, Host::of_ingress(host));
        match (pattern, path.trim_end_matches('/')) {
            (Some(at), _) => claims.push(base.at(&path[..at], true)),
            (None, "") => claims.push(base.at("/", true)),
            (None, path) => {
                claims.extend([base.at(path, false), base.at(format!("{path}/"), true)])
            }
        }
    }
    claims
}
