//! The lists and watches that show what tenants hold of the desired state.

use crate::{
    base::{
        labels::{ADDS_LABEL, MANAGED_BY, OURS, ROLE_LABEL},
        roles::Role,
    },
    cluster::query::Query,
    provisioning::{
        desired::{DesiredState, all_bindings},
        item::Item,
    },
};

/// One list or watch, and the items that it reports on.
pub(super) struct Feed {
    pub query: Query,
    pub items: Vec<Item>,
}

pub(super) fn feeds(desired: &DesiredState, namespace: Option<&str>) -> Vec<Feed> {
    let query = |item: Item| Query::new(item.kind().prefix, namespace, item.kind().resource);
    let ours = |item| query(item).labelled(format_args!("{MANAGED_BY}={OURS}"));
    // By the label that a copy keeps: whoever copies a binding may call itself its manager.
    let bindings = Feed {
        query: query(Item::Binding(Role::Router)).labelled(ROLE_LABEL),
        items: all_bindings().collect(),
    };
    let mut feeds = vec![bindings];
    let mut by_label = Vec::<Feed>::new();
    for item in desired.items() {
        let resource = item.kind().resource;
        let of_kind = by_label
            .iter_mut()
            .find(|feed| feed.query.resource == resource);
        match (item, of_kind) {
            (Item::Binding(_), _) => {}
            // By name, since an account or a key that another tool made will do.
            (Item::Account(_) | Item::Key, _) => feeds.push(Feed {
                query: query(item).named(&desired.name(item)),
                items: vec![item],
            }),
            (_, Some(feed)) => feed.items.push(item),
            (_, None) => by_label.push(Feed {
                query: ours(item),
                items: vec![item],
            }),
        }
    }
    feeds.extend(by_label);
    feeds
}

/// The lists and watches of others' objects that decide what our NetworkPolicies say, and where.
pub(super) fn foreign_feeds(desired: &DesiredState, namespace: Option<&str>) -> Vec<Query> {
    if !desired.confines_pods() {
        return Vec::new();
    }
    let query = |item: Item| Query::new(item.kind().prefix, namespace, item.kind().resource);
    vec![
        query(Item::NetworkPolicy)
            .labelled(format_args!("{MANAGED_BY}!={OURS},{ADDS_LABEL}!=true")),
        query(Item::Binding(Role::Executor)).labelled(format_args!("!{ROLE_LABEL}")),
    ]
}
