//! Fission pushes a package to PREFIX/NAMESPACE/NAME, and a node runs a cached image for anyone.

use serde::Deserialize;

use super::pods::{Place, within};
use crate::base::object::{Object, or_default};

/// The chart's `betweenTenants.images`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(super) struct Images {
    #[serde(deserialize_with = "or_default")]
    pub registries: Vec<String>,
}

impl Images {
    /// The first field that names another namespace's package, with that image.
    pub fn foreign<'a>(&self, object: &'a Object) -> Option<(String, &'a str)> {
        if self.registries.is_empty() {
            return None;
        }
        let spec = Place::of(object);
        let own = [
            "runtime.image",
            "builder.image",
            "deployment.oci.image",
            "source.oci.image",
        ];
        let named = [
            within(&spec.containers(), &["image"]),
            within(&spec.pods(), &["volumes.image.reference"]),
            within(&[spec], &own),
        ];
        named.concat().into_iter().find_map(|place| {
            let image = place.value.as_str()?;
            let is_own =
                |prefix| image.starts_with(&format!("{prefix}/{}/", object.metadata.namespace));
            let is_foreign = self
                .registries
                .iter()
                .any(|prefix| is_package(prefix, image))
                && !self.registries.iter().any(is_own);
            is_foreign.then_some((place.path, image))
        })
    }
}

/// A registry has many spellings, so its host counts only if the prefix has no path.
fn is_package(prefix: &str, image: &str) -> bool {
    let (prefix, image) = (prefix.to_ascii_lowercase(), image.to_ascii_lowercase());
    let bare = |host: &str| {
        host.split(':')
            .next()
            .map(|name| name.trim_end_matches('.').to_owned())
    };
    let rest = match prefix.split_once('/') {
        Some((_, path)) => format!("/{image}")
            .split_once(&format!("/{path}/"))
            .map(|(_, rest)| rest.to_owned()),
        None => image
            .split_once('/')
            .filter(|(host, _)| bare(host) == bare(&prefix))
            .map(|(_, rest)| rest.to_owned()),
    };
    rest.is_some_and(|rest| rest.contains('/'))
}
