//! How a trigger role must call the router.

use std::sync::Arc;

/// What a trigger role needs for one call.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct TriggerCall {
    /// For the header `X-Fission-Tenant-Token`, if callers are authenticated.
    pub token: Option<Arc<str>>,
    /// Whether a redirect may be followed. One could lead to another tenant's function.
    pub follows_redirects: bool,
}
