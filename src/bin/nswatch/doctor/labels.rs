//! Namespaces that were probably meant to be tenants.

use nswatch::{
    DEFAULT_SELECTOR,
    internals::{Meta, Selector, UPSTREAM_LABEL},
};

use super::finding::{Finding, shell_word};

const MAX_TYPOS: usize = 2;

/// For a namespace that does not match. One with no near miss is a finding only if it was `asked` about.
pub fn check(namespace: &Meta, selector: &Selector, asked: bool) -> Option<Finding> {
    let name = &namespace.name;
    let wanted: Vec<_> = selector
        .required_labels()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let mut fix = match wanted.as_slice() {
        [] => format!("give it labels that match {selector}"),
        labels => format!(
            "kubectl label --overwrite namespace {} {}",
            shell_word(name),
            labels.join(" ")
        ),
    };
    if wanted != [DEFAULT_SELECTOR] {
        fix.insert_str(
            0,
            "correct the selector (the chart's tenantLabel) if it is mistyped, or else: ",
        );
    }
    match selector
        .required_labels()
        .find_map(|(key, value)| near_miss(namespace, key, value))
    {
        Some(message) => Some(Finding::new("near-miss-label", name, message, fix)),
        None => asked.then(|| {
            Finding::new(
                "not-labelled",
                name,
                format!("its labels do not match {selector}"),
                fix,
            )
        }),
    }
}

/// For a cluster in which the selector matches nothing, though this namespace has the default label.
pub fn unmatched(name: &str, selector: &Selector) -> Finding {
    let message = format!(
        "it has the label {DEFAULT_SELECTOR}, but the selector is {selector}, which matches no namespace"
    );
    let fix = "correct the selector (the chart's tenantLabel), or give the tenants its label";
    Finding::new("near-miss-label", name, message, fix)
}

fn near_miss(namespace: &Meta, key: &str, value: &str) -> Option<String> {
    let is_close = |a: &str, b: &str| {
        strsim::damerau_levenshtein(&a.trim().to_lowercase(), &b.to_lowercase())
            <= MAX_TYPOS.min(b.len() / 4)
    };
    let means_it = |given: &str| {
        let agrees = matches!(
            given.trim().to_lowercase().as_str(),
            "" | "1" | "y" | "yes" | "on" | "enabled"
        );
        is_close(given, value) || (value == "true" && agrees)
    };
    if let Some(given) = namespace.labels.get(key) {
        return (given != value && means_it(given))
            .then(|| format!("the label {key} is {given:?}, and only {value:?} counts"));
    }
    if namespace.annotations.contains_key(key) {
        return Some(format!("{key} is an annotation, and only a label counts"));
    }
    let mut labels = namespace.labels.iter();
    let (typo, _) = labels.find(|(other, given)| {
        (is_close(other, key) || *other == UPSTREAM_LABEL) && means_it(given)
    })?;
    Some(format!("it has the label {typo}, and only {key} counts"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_misses_are_told_from_a_deliberate_no() {
        for (key, value, is_miss) in [
            ("fission.io/managed", "True", true),
            ("fission.io/managed", "true ", true),
            ("fission.io/managed", "yes", true),
            ("fission.io/managed", "ture", true),
            ("fission.io/manged", "true", true),
            ("fission.io/enabled", "true", true),
            ("fission.io/managed", "false", false),
            ("example.com/managed", "true", false),
        ] {
            let namespace = Meta {
                labels: [(key.to_owned(), value.to_owned())].into(),
                ..Meta::default()
            };
            assert_eq!(
                near_miss(&namespace, "fission.io/managed", "true").is_some(),
                is_miss,
                "{key}={value}"
            );
        }
    }
}
