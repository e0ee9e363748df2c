//! A tenant's plan, suspension, customer and hosts, which its Namespace sets.

use super::{
    error::printable,
    hosts::Hosts,
    labels::{CUSTOMER_ANNOTATION, PLAN_LABEL, SUSPENDED_LABEL},
    object::Meta,
};

/// What the operator has decided for one tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// The name of its plan.
    pub plan: Option<Box<str>>,
    /// Whether it is suspended.
    pub is_suspended: bool,
    /// The operator's own id for whoever pays.
    pub customer: Option<Box<str>>,
    /// Those on which every path is its own.
    pub hosts: Hosts,
}

impl Terms {
    /// Reads a namespace's labels. Whoever sets the label to `yes` or `True` means to suspend.
    pub fn of(namespace: &Meta) -> Self {
        Self {
            plan: plan_of(namespace).map(|plan| printable(plan).into()),
            is_suspended: label(namespace, SUSPENDED_LABEL)
                .is_some_and(|value| !value.eq_ignore_ascii_case("false")),
            hosts: Hosts::of(namespace),
            customer: (namespace.annotations.get(CUSTOMER_ANNOTATION))
                .filter(|id| !id.trim().is_empty())
                .map(|id| printable(id.trim()).into()),
        }
    }
}

pub(crate) fn plan_of(namespace: &Meta) -> Option<&str> {
    label(namespace, PLAN_LABEL)
}

fn label<'a>(namespace: &'a Meta, key: &str) -> Option<&'a str> {
    let value = namespace.labels.get(key)?;
    (!value.is_empty()).then_some(value)
}
