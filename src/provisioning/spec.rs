//! Compares the specs of isolation objects, allowing for what the API server does to them.

use serde_json::{Value, json};

use super::item::Item;
use crate::settings::quantity::millis;

/// The same for a spec as we send it and as the server stores it, or each restart would write.
pub(crate) fn canonical(item: Item, spec: &Value) -> String {
    let mut spec = spec.clone();
    drop_empty_lists(&mut spec);
    match item {
        Item::NetworkPolicy | Item::PodPolicy(_) => default_network_policy(&mut spec),
        Item::LimitRange => each(&mut spec, "limits").for_each(default_limits),
        _ => spell_quantities(&mut spec, "hard"),
    }
    spec.sort_all_objects();
    spec.to_string()
}

fn each<'a>(value: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value
        .get_mut(key)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// An empty object stays: in a NetworkPolicy it means "everything".
fn drop_empty_lists(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|key, field| {
            drop_empty_lists(field);
            let empty_labels = key == "matchLabels" && *field == json!({});
            !(field.is_null() || empty_labels || field.as_array().is_some_and(Vec::is_empty))
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_empty_lists),
        _ => {}
    }
}

fn default_field(value: &mut Value, key: &str, default: Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.entry(key).or_insert(default);
    }
}

fn default_network_policy(spec: &mut Value) {
    let types = if spec.get("egress").is_some() {
        json!(["Ingress", "Egress"])
    } else {
        json!(["Ingress"])
    };
    default_field(spec, "policyTypes", types);
    default_field(spec, "podSelector", json!({}));
    for direction in ["ingress", "egress"] {
        for port in each(spec, direction).flat_map(|rule| each(rule, "ports")) {
            default_field(port, "protocol", "TCP".into());
        }
    }
}

fn default_limits(limit: &mut Value) {
    if limit["type"] == "Container" {
        for (from, to) in [
            ("max", "default"),
            ("default", "defaultRequest"),
            ("min", "defaultRequest"),
        ] {
            for (resource, amount) in limit[from].as_object().cloned().unwrap_or_default() {
                default_field(limit, to, json!({}));
                default_field(&mut limit[to], &resource, amount);
            }
        }
    }
    for key in [
        "min",
        "max",
        "default",
        "defaultRequest",
        "maxLimitRequestRatio",
    ] {
        spell_quantities(limit, key);
    }
}

fn spell_quantities(value: &mut Value, key: &str) {
    let Some(fields) = value.as_object_mut() else {
        return;
    };
    for (resource, amount) in fields
        .remove(key)
        .as_ref()
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
    {
        fields.insert(
            format!("{key}.{resource}"),
            format!("{:?}", amount.as_str().and_then(millis)).into(),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_servers_defaults_and_spelling_are_no_drift() {
        for (item, sent, stored) in [
            (
                Item::ResourceQuota,
                json!({"hard": {"cpu": "0.5"}}),
                json!({"hard": {"cpu": "500m"}}),
            ),
            (
                Item::LimitRange,
                json!({"limits": [{"type": "Container", "max": {"memory": "1024Mi"}}]}),
                json!({"limits": [{"type": "Container", "max": {"memory": "1Gi"},
                    "default": {"memory": "1Gi"}, "defaultRequest": {"memory": "1Gi"}}]}),
            ),
            (
                Item::NetworkPolicy,
                json!({"ingress": [{"ports": [{"port": 80}]}], "egress": []}),
                json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [{"ports": [{"port": 80, "protocol": "TCP"}]}]}),
            ),
        ] {
            assert_eq!(canonical(item, &sent), canonical(item, &stored));
        }
    }

    #[test]
    fn an_edit_that_opens_a_tenant_is_drift() {
        let peer = |peer| canonical(Item::NetworkPolicy, &json!({"ingress": [{"from": [peer]}]}));
        assert_ne!(
            peer(json!({"podSelector": {}})),
            peer(json!({"podSelector": {}, "namespaceSelector": {}}))
        );
        let quota = |pods| canonical(Item::ResourceQuota, &json!({"hard": {"pods": pods}}));
        assert_ne!(quota("10"), quota("11"));
    }
}
