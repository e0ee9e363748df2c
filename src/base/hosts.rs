//! The hosts that the operator grants a tenant, by an annotation of its Namespace.

use super::{labels::HOSTS_ANNOTATION, names::is_dns_subdomain, object::Meta};

/// Each is a name in lower case or, for every name below one, that name after a dot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts(Box<[Box<str>]>);

impl Hosts {
    /// Leaves out the entries that are no hosts.
    pub fn of(namespace: &Meta) -> Self {
        Self(entries(namespace).filter_map(parse).collect())
    }

    /// The entries that grant nothing.
    pub fn invalid_in(namespace: &Meta) -> impl Iterator<Item = &str> {
        entries(namespace).filter(|entry| parse(entry).is_none())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|host| &**host)
    }

    /// Whether they cover every host that a trigger's field can stand for. Only its first label
    /// may be a `*` or a `{variable}`. The policy `nswatch-routes` says the same.
    pub(crate) fn cover(&self, field: &str) -> bool {
        let (first, rest) = field.split_once('.').unwrap_or((field, ""));
        let variable = first.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
        let is_open = first == "*"
            || variable.is_some_and(|name| {
                !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphabetic())
            });
        let covers = |host: &str| host == field || host.starts_with('.') && field.ends_with(host);
        is_dns_subdomain(if is_open { rest } else { field }) && self.iter().any(covers)
    }
}

fn entries(namespace: &Meta) -> impl Iterator<Item = &str> {
    let list = namespace.annotations.get(HOSTS_ANNOTATION).into_iter();
    list.flat_map(|list| list.split([',', ' ', '\t', '\r', '\n']))
        .filter(|entry| !entry.is_empty())
}

fn parse(entry: &str) -> Option<Box<str>> {
    let host = entry
        .strip_suffix('.')
        .unwrap_or(entry)
        .to_ascii_lowercase();
    match host.strip_prefix("*.") {
        Some(parent) => is_dns_subdomain(parent).then(|| host[1..].into()),
        None => is_dns_subdomain(&host).then(|| host.into()),
    }
}

#[cfg(test)]
impl Hosts {
    pub(crate) fn from_list(list: &str) -> Self {
        let annotations = [(HOSTS_ANNOTATION.to_owned(), list.to_owned())].into();
        Self::of(&Meta {
            annotations,
            ..Meta::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_type_it() {
        let hosts = Hosts::from_list(
            " Shop.Example.com., *.acme.test,\n,*, https://x.test, a.test:80, *.*.b",
        );
        assert_eq!(
            Vec::from_iter(hosts.iter()),
            ["shop.example.com", ".acme.test"]
        );
        for field in [
            "shop.example.com",
            "a.acme.test",
            "a.b.acme.test",
            "*.acme.test",
            "{name}.acme.test",
        ] {
            assert!(hosts.cover(field), "{field}");
        }
        for field in [
            "",
            "acme.test",
            ".acme.test",
            "xacme.test",
            "*.example.com",
            "{a:.*|}.acme.test",
            "a:1.acme.test",
        ] {
            assert!(!hosts.cover(field), "{field}");
        }
    }
}
