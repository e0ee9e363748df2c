//! Kubernetes' rules for names, and Fission's static namespaces.

use super::error::{Error, Result};

const DEFAULT_NAMESPACE: &str = "FISSION_DEFAULT_NAMESPACE";
const RESOURCE_NAMESPACES: &str = "FISSION_RESOURCE_NAMESPACES";

fn is_word(text: &str, edge: fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    (1..=63).contains(&bytes.len())
        && edge(bytes[0])
        && edge(bytes[bytes.len() - 1])
        && bytes.iter().all(|byte| edge(*byte) || inner.contains(byte))
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    is_word(
        text,
        |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(),
        b"-",
    )
}

pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, |byte| byte.is_ascii_alphanumeric(), b"-_.")
}

pub(crate) fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text
        .split_once('/')
        .map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Refuses what cannot be a namespace's name. Names that pass are safe in a URL or a selector.
pub fn check_namespace(name: &str) -> Result<()> {
    if is_dns_label(name) {
        return Ok(());
    }
    let fix = if is_dns_label(name.trim()) {
        "remove the white space around it"
    } else {
        "use 1 to 63 lower-case letters, digits and inner hyphens"
    };
    Err(Error::invalid(format!(
        "{name:?} is not a namespace name: {fix}"
    )))
}

/// The static namespaces that stock Fission would take from this process's environment.
pub(crate) fn from_environment() -> Result<Vec<String>> {
    let read = |variable| {
        std::env::var_os(variable)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    static_namespaces(&read(DEFAULT_NAMESPACE), &read(RESOURCE_NAMESPACES))
}

/// Stock Fission does not trim, so it never serves " b". That is an error here, not a guess.
fn static_namespaces(default: &str, resources: &str) -> Result<Vec<String>> {
    let entries = std::iter::once((DEFAULT_NAMESPACE, default))
        .chain(resources.split(',').map(|name| (RESOURCE_NAMESPACES, name)));
    let mut names = Vec::new();
    for (variable, name) in entries.filter(|(_, name)| !name.is_empty()) {
        check_namespace(name).map_err(|error| Error::invalid(format!("{variable}: {error}")))?;
        names.push(name.to_owned());
    }
    if names.is_empty() {
        names.push("default".to_owned());
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn static_namespaces_are_read_as_stock_fission_reads_them() {
        for (default, resources, want) in [
            ("", "", &["default"][..]),
            ("", ",,", &["default"]),
            ("main", "", &["main"]),
            ("", "b,a,", &["a", "b"]),
            ("a", "a,b,b", &["a", "b"]),
        ] {
            assert_eq!(static_namespaces(default, resources).unwrap(), want);
        }
    }

    #[test]
    fn a_bad_static_entry_is_named_with_its_variable() {
        for (default, resources, want) in [
            (
                "",
                "a, b",
                "FISSION_RESOURCE_NAMESPACES: \" b\" is not a namespace name: remove the white",
            ),
            ("", "a,Team_B", "FISSION_RESOURCE_NAMESPACES: \"Team_B\""),
            ("a,b", "", "FISSION_DEFAULT_NAMESPACE: \"a,b\""),
        ] {
            let error = static_namespaces(default, resources)
                .unwrap_err()
                .to_string();
            assert!(error.starts_with(want), "{error}");
        }
    }

    #[test]
    fn names_that_could_escape_a_url_are_refused() {
        for name in [
            "",
            "-a",
            "a-",
            "a/b",
            "a?b",
            "..",
            "a.b",
            "é",
            &"a".repeat(64),
        ] {
            assert!(check_namespace(name).is_err(), "{name}");
        }
        assert_eq!(check_namespace(&"a".repeat(63)), Ok(()));
    }
}
