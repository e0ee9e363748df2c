//! Which pods other NetworkPolicies already select. Pure.
//!
//! Policies only add to each other, so a rule of ours would open what another's policy closes. Ours
//! therefore leave such pods to that policy.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Which of a pod's connections a policy limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Ingress,
    Egress,
}

impl Direction {
    pub fn policy_type(self) -> &'static str {
        match self {
            Self::Ingress => "Ingress",
            Self::Egress => "Egress",
        }
    }

    /// The field of a spec that holds the rules.
    pub fn field(self) -> &'static str {
        match self {
            Self::Ingress => "ingress",
            Self::Egress => "egress",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// One term of a selector.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: BTreeSet<String>,
}

impl Requirement {
    pub fn one_of(key: &str, values: &[&str]) -> Self {
        Self {
            key: key.to_owned(),
            operator: Operator::In,
            values: values.iter().map(|value| (*value).to_owned()).collect(),
        }
    }

    pub fn present(key: &str) -> Self {
        Self {
            operator: Operator::Exists,
            ..Self::one_of(key, &[])
        }
    }

    pub fn negated(&self) -> Self {
        let operator = match self.operator {
            Operator::In => Operator::NotIn,
            Operator::NotIn => Operator::In,
            Operator::Exists => Operator::DoesNotExist,
            Operator::DoesNotExist => Operator::Exists,
        };
        Self {
            operator,
            ..self.clone()
        }
    }

    fn admits(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    /// Whether some pod could meet this and all the others.
    fn fits(&self, others: &[Self]) -> bool {
        let terms = others.iter().filter(|other| other.key == self.key);
        let terms = terms.chain([self]);
        let named = terms.clone().flat_map(|term| &term.values);
        // No label can hold a space, so it stands for every value that is not named.
        let mut candidates = named
            .map(|value| Some(value.as_str()))
            .chain([None, Some(" ")]);
        candidates.any(|value| terms.clone().all(|term| term.admits(value)))
    }
}

/// The pods that a policy selects, and in which directions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pods: Vec<Requirement>,
    directions: Vec<Direction>,
}

impl Claim {
    /// Reads a NetworkPolicy's spec, as the API server stores it.
    pub fn of(spec: &Value) -> Self {
        let selector = &spec["podSelector"];
        let mut pods = Vec::deserialize(&selector["matchExpressions"]).unwrap_or_default();
        let labels = selector["matchLabels"].as_object().into_iter().flatten();
        pods.extend(
            labels.filter_map(|(key, value)| Some(Requirement::one_of(key, &[value.as_str()?]))),
        );
        let types = spec["policyTypes"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let mut directions = vec![Direction::Ingress, Direction::Egress];
        directions.retain(|direction| types.iter().any(|name| name == direction.policy_type()));
        Self { pods, directions }
    }

    /// Whether it selects a pod with these labels.
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let value = |term: &Requirement| labels.get(&term.key).map(String::as_str);
        self.pods.iter().all(|term| term.admits(value(term)))
    }
}

/// A selector for those of `pods` that no claim holds, or `None` if there are none. The opposite of
/// two terms is an "or", which no selector can say, so a claim that needs two takes no pod away.
pub(crate) fn unclaimed<'a>(
    pods: Vec<Requirement>,
    direction: Direction,
    claims: impl Iterator<Item = &'a Claim>,
) -> Option<Vec<Requirement>> {
    let mut left = pods.clone();
    for claim in claims.filter(|claim| claim.directions.contains(&direction)) {
        if !claim.pods.iter().all(|term| term.fits(&left)) {
            continue;
        }
        let opposites = claim.pods.iter().map(Requirement::negated);
        match &Vec::from_iter(opposites.filter(|term| term.fits(&pods)))[..] {
            [] => return None,
            [term] if term.fits(&left) => left.push(term.clone()),
            [_] => return None,
            _ => {}
        }
    }
    Some(left)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claim(pods: Vec<Requirement>) -> Claim {
        Claim::of(&json!({"podSelector": {"matchExpressions": pods}, "policyTypes": ["Egress"]}))
    }

    #[test]
    fn a_claim_counts_only_in_its_direction() {
        let (pods, all) = (vec![Requirement::present("a")], [claim(Vec::new())]);
        assert_eq!(unclaimed(pods.clone(), Direction::Egress, all.iter()), None);
        assert_eq!(
            unclaimed(pods.clone(), Direction::Ingress, all.iter()),
            Some(pods)
        );
    }

    #[test]
    fn no_pod_is_left_unselected_and_a_claim_of_one_term_is_left_alone() {
        let mut rng = fastrand::Rng::with_seed(20);
        let mut terms = |most| {
            let term = |rng: &mut fastrand::Rng| {
                let key = ["a", "b"][rng.usize(..2)];
                let term = match rng.usize(..4) {
                    0 => Requirement::present(key),
                    n => Requirement::one_of(key, [&["1"][..], &["2"], &["1", "2"]][n - 1]),
                };
                if rng.bool() { term.negated() } else { term }
            };
            Vec::from_iter((0..rng.usize(..=most)).map(|_| term(&mut rng)))
        };
        let values = [None, Some("1"), Some("2"), Some("3")];
        for _ in 0..2000 {
            let (ours, claims) = (
                terms(2),
                [claim(terms(1)), claim(terms(2)), claim(terms(1))],
            );
            let left = unclaimed(ours.clone(), Direction::Egress, claims.iter()).map(claim);
            for (a, b) in values.iter().flat_map(|a| values.map(|b| (*a, b))) {
                let labels = [("a", a), ("b", b)].into_iter();
                let labels = labels.filter_map(|(key, value)| Some((key.into(), value?.into())));
                let labels = labels.collect();
                let mut others = claims.iter().filter(|claim| claim.selects(&labels));
                let case = format!("{ours:?} {claims:?} {labels:?}");
                if left.as_ref().is_some_and(|left| left.selects(&labels)) {
                    assert!(others.all(|claim| claim.pods.len() > 1), "{case}");
                } else if claim(ours.clone()).selects(&labels) {
                    assert!(others.next().is_some(), "{case}");
                }
            }
        }
    }
}
