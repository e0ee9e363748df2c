//! What a mutating webhook made of a quota or a limit range that we wrote. That stands, so it is
//! recorded on the object, where a restarted provisioner and the doctor find it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{item::Item, spec::canonical};
use crate::base::{labels::MUTATION_ANNOTATION, object::Object};

/// Two specs of one object.
#[derive(Deserialize, Serialize)]
pub struct Mutation {
    /// What we sent.
    pub asked: Value,
    /// What the server stored in answer.
    pub stored: Value,
}

impl Mutation {
    /// `None` if the two are the same, or such an object must be as we ask.
    pub(crate) fn between(item: Item, asked: &Value, stored: &Value) -> Option<Self> {
        let differs = may_stand(item) && canonical(item, asked) != canonical(item, stored);
        differs.then(|| Self {
            asked: asked.clone(),
            stored: stored.clone(),
        })
    }

    /// The one that an object records, unless it has been edited since.
    pub(crate) fn of(item: Item, object: &Object) -> Option<Self> {
        let text = object.metadata.annotations.get(MUTATION_ANNOTATION)?;
        let recorded: Self = serde_json::from_str(text).ok()?;
        let is_current = canonical(item, &recorded.stored) == canonical(item, &object.spec);
        (may_stand(item) && is_current).then_some(recorded)
    }

    /// The same, for a ResourceQuota.
    pub fn of_quota(quota: &Object) -> Option<Self> {
        Self::of(Item::ResourceQuota, quota)
    }

    /// The same, for a LimitRange.
    pub fn of_limit_range(range: &Object) -> Option<Self> {
        Self::of(Item::LimitRange, range)
    }

    pub(crate) fn record_on(&self, object: &mut Value) {
        let text = serde_json::json!(self).to_string();
        object["metadata"]["annotations"][MUTATION_ANNOTATION] = text.into();
    }
}

/// A tenant's own administrator may edit a NetworkPolicy, and so could forge the record.
fn may_stand(item: Item) -> bool {
    matches!(
        item,
        Item::ResourceQuota | Item::ObjectQuota | Item::LimitRange
    )
}
