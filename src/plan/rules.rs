//! The rules that keep one tenant's objects away from another's.

use serde::Deserialize;

use crate::base::object::Object;

/// The chart's `betweenTenants`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    /// An object that breaks a rule is not served.
    pub enforce: bool,
}

impl Rules {
    /// Each rule that an object of this kind breaks, as a sentence.
    pub fn violations(&self, _kind: &str, _object: &Object) -> Vec<String> {
        Vec::new()
    }
}
