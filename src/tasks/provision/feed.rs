//! The lists and watches that show what tenants hold of the desired state.

use crate::{
    base::{
        labels::{MANAGED_BY, OURS, ROLE_LABEL},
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
    let others = desired.items().filter_map(|item| match item {
        Item::Binding(_) => None,
        // By name, since an account or a key that another tool made will do.
        Item::Account(_) | Item::Key => Some(Feed {
            query: query(item).named(&desired.name(item)),
            items: vec![item],
        }),
        _ => Some(Feed {
            query: ours(item),
            items: vec![item],
        }),
    });
    std::iter::once(bindings).chain(others).collect()
}
