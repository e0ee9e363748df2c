//! Label selectors. kube can match one but not parse one, and a typo should fail at once
//! rather than as a 400 on every list.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{Expression, SelectorExt};

use super::{
    error::{Error, Result},
    labels::DEFAULT_SELECTOR,
    names::{is_label_key, is_label_value},
};

/// A valid selector that does not match everything.
#[derive(Clone, Debug, PartialEq)]
pub struct Selector(Vec<Expression>);

impl Selector {
    /// Parses the equality and set forms of `kubectl --selector`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let parse = |term: &str| {
            requirement(term.trim()).ok_or_else(|| {
                Error::invalid(format!(
                    "the selector {text:?} is invalid at {:?}: write key=value, key!=value, key, !key, \
                     key in (a,b) or key notin (a,b), joined by commas",
                    term.trim()
                ))
            })
        };
        terms.map(parse).collect::<Result<_>>().map(Self)
    }

    /// Whether a namespace with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|term| term.matches(labels))
    }

    /// The labels that a namespace must have, with their exact values.
    pub fn required_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|term| match term {
            Expression::Equal(key, value) => Some((key.as_str(), value.as_str())),
            _ => None,
        })
    }
}

impl Default for Selector {
    fn default() -> Self {
        Self(
            DEFAULT_SELECTOR
                .split(',')
                .filter_map(requirement)
                .collect(),
        )
    }
}

impl std::str::FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(Expression::to_string)
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

fn key(text: &str) -> Option<String> {
    Some(text.trim())
        .filter(|key| is_label_key(key))
        .map(str::to_owned)
}

fn value(text: &str) -> Option<String> {
    Some(text.trim())
        .filter(|value| is_label_value(value))
        .map(str::to_owned)
}

fn requirement(term: &str) -> Option<Expression> {
    if let Some((head, set)) = term.split_once('(') {
        let values = set
            .strip_suffix(')')?
            .split(',')
            .map(value)
            .collect::<Option<BTreeSet<_>>>()?;
        return match head.trim_end().rsplit_once(char::is_whitespace)? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, rest)) = term.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(rest)?));
    }
    if let Some((name, rest)) = term.split_once('=') {
        return Some(Expression::Equal(
            key(name)?,
            value(rest.strip_prefix('=').unwrap_or(rest))?,
        ));
    }
    match term.strip_prefix('!') {
        Some(name) => key(name).map(Expression::DoesNotExist),
        None => key(term).map(Expression::Exists),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_selects_as_kubernetes_does() {
        let labels = BTreeMap::from([("a".into(), "1".into()), ("x.io/b".into(), String::new())]);
        for (text, want) in [
            ("a=1", true),
            (" a == 1 , x.io/b= ", true),
            ("a!=1", false),
            ("c!=1", true),
            ("a,!c", true),
            ("!a", false),
            ("a in (2, 1),c notin (1)", true),
            ("a notin(1,2)", false),
        ] {
            let selector = Selector::parse(text).unwrap();
            assert_eq!(selector.matches(&labels), want, "{text}");
            assert_eq!(Selector::parse(&selector.to_string()).unwrap(), selector);
        }
    }

    #[test]
    fn only_the_exact_value_makes_a_tenant() {
        let selector = Selector::parse(DEFAULT_SELECTOR).unwrap();
        for (value, want) in [
            ("true", true),
            ("True", false),
            ("true ", false),
            ("yes", false),
        ] {
            let labels = BTreeMap::from([("fission.io/managed".into(), value.into())]);
            assert_eq!(selector.matches(&labels), want, "{value:?}");
        }
    }

    #[test]
    fn typos_and_smuggled_parameters_are_refused() {
        for text in [
            "",
            " ",
            "a=1,",
            "a===1",
            "a in (1",
            "a of (1)",
            "a=1&watch=1",
            "a b",
            "/a",
            "a>1",
        ] {
            assert!(Selector::parse(text).is_err(), "{text:?}");
        }
    }
}
