//! Writes what a tenant lacks. Every step is safe beside a second replica doing the same.

use std::time::Duration;

use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};

use crate::{
    base::{
        error::{Error, ErrorKind},
        object::{Object, PodSecurity},
    },
    cluster::{client::Cluster, failure::Failure},
    plan::{
        desired::{ABSENT, Fingerprints, Plan, TargetNamespace, UNKNOWN, fingerprint, role_ref},
        item::{Item, MANAGED_BY, OURS, UID_ANNOTATION, WriteStage},
    },
};

/// A failed step. It is final if its kind is [`ErrorKind::Refused`].
#[derive(Clone)]
pub(super) struct ProvisionError {
    pub error: Error,
    pub retry_after: Duration,
}

impl ProvisionError {
    /// Never final. Even "the namespace is being terminated" may be about an earlier namesake that
    /// admission still has in its cache; one that really is terminating stops being a tenant.
    pub fn of(failure: &Failure, attempt: impl std::fmt::Display) -> Self {
        Self {
            error: failure.explain(attempt),
            retry_after: failure.retry_after(),
        }
    }

    pub fn refusal(message: String) -> Self {
        Error::new(ErrorKind::Refused, message).into()
    }

    pub fn is_final(&self) -> bool {
        matches!(self.error.kind(), ErrorKind::Refused | ErrorKind::Config)
    }
}

impl From<Error> for ProvisionError {
    fn from(error: Error) -> Self {
        Self {
            error,
            retry_after: Duration::ZERO,
        }
    }
}

pub(super) struct Writer<'a> {
    pub cluster: &'a Cluster,
    pub plan: &'a Plan,
    /// Told what an item is about to be. Before the write, so that a watch event, which may
    /// overtake the answer, has the last word.
    pub note: &'a dyn Fn(Item, u64),
}

impl Writer<'_> {
    /// Returns how many objects needed a write.
    pub async fn provision(
        &self,
        target: TargetNamespace<'_>,
        fingerprints: Fingerprints,
    ) -> Result<usize, ProvisionError> {
        if self.plan.protects(target.name) {
            let name = target.name;
            return Err(ProvisionError::refusal(format!(
                "{name} belongs to Kubernetes or Fission, and cannot be a tenant: remove its label"
            )));
        }
        if let Some(level) = self.plan.pod_security_gap(target) {
            self.enforce(target.name, level).await?;
        }
        let gaps: Vec<_> = self.plan.gaps(target, &fingerprints).collect();
        let write = async |stage| {
            let writes = gaps
                .iter()
                .filter(|item| item.stage() == stage)
                .map(|item| async move {
                    (self.note)(*item, self.plan.wanted(*item, target));
                    let exists = !matches!(fingerprints.get(*item), ABSENT | UNKNOWN);
                    self.put(*item, target, exists)
                        .await
                        .inspect_err(|_| (self.note)(*item, UNKNOWN))
                });
            join_all(writes)
                .await
                .into_iter()
                .collect::<Result<(), _>>()
        };
        write(WriteStage::Isolation).await?;
        write(WriteStage::ColdStart).await?;
        write(WriteStage::OtherRoles).await?;
        write(WriteStage::Router).await?;
        self.revoke(target.name, self.plan.strays(fingerprints))
            .await?;
        Ok(gaps.len())
    }

    pub async fn revoke(
        &self,
        namespace: &str,
        bindings: impl Iterator<Item = Item>,
    ) -> Result<(), ProvisionError> {
        join_all(bindings.map(|item| self.revoke_one(item, namespace)))
            .await
            .into_iter()
            .collect()
    }

    /// Looks first, since what has our binding's name by now may be someone else's.
    async fn revoke_one(&self, item: Item, namespace: &str) -> Result<(), ProvisionError> {
        let failed = |failure| self.error(&failure, "get", item, namespace);
        if let Some(current) = self
            .cluster
            .get(&self.path(item, namespace, true))
            .await
            .map_err(failed)?
        {
            let object = Object::from_json(&current).map_err(failed)?;
            if fingerprint(item, &object) != ABSENT {
                self.delete(item, namespace, &object.metadata.uid).await?;
            }
        }
        (self.note)(item, ABSENT);
        Ok(())
    }

    async fn enforce(&self, namespace: &str, level: PodSecurity) -> Result<(), ProvisionError> {
        let patch = json!({"metadata": {"labels": {PodSecurity::LABEL: level.as_str()}}});
        let path = format!("/api/v1/namespaces/{namespace}");
        let patched = self.cluster.call(Method::PATCH, &path, Some(&patch)).await;
        patched.map(drop).map_err(|failure| {
            ProvisionError::of(
                &failure,
                format_args!("set the Pod Security level of {namespace}"),
            )
        })
    }

    async fn put(
        &self,
        item: Item,
        target: TargetNamespace<'_>,
        exists: bool,
    ) -> Result<(), ProvisionError> {
        if !exists && (self.create(item, target).await? || matches!(item, Item::Account(_))) {
            return Ok(());
        }
        let path = self.path(item, target.name, true);
        let failed = |verb| move |failure| self.error(&failure, verb, item, target.name);
        if let Some(mut current) = self.cluster.get(&path).await.map_err(failed("get"))? {
            let object = Object::from_json(&current).map_err(failed("get"))?;
            if fingerprint(item, &object) == self.plan.wanted(item, target) {
                return Ok(());
            }
            if self.can_update(item, &object)? {
                self.plan.render(item, target, &mut current);
                return self
                    .cluster
                    .call(Method::PUT, &path, Some(&current))
                    .await
                    .map(drop)
                    .map_err(failed("update"));
            }
            self.delete(item, target.name, &object.metadata.uid).await?;
        }
        if self.create(item, target).await? {
            return Ok(());
        }
        let message = format!(
            "{} is being changed by someone else",
            self.describe(item, target.name)
        );
        Err(Error::new(ErrorKind::Cluster, message).into())
    }

    /// A binding's role cannot be changed, and one with none of our marks is not ours to replace.
    fn can_update(&self, item: Item, object: &Object) -> Result<bool, ProvisionError> {
        let Item::Binding(role) = item else {
            return Ok(true);
        };
        let meta = &object.metadata;
        let marked = meta
            .labels
            .get(MANAGED_BY)
            .is_some_and(|owner| owner == OURS)
            || meta.annotations.contains_key(UID_ANNOTATION);
        if object.role_ref == role_ref(role) || marked {
            return Ok(object.role_ref == role_ref(role));
        }
        let message = format!(
            "{} was not made by nswatch: delete or rename it",
            self.describe(item, &meta.namespace)
        );
        Err(Error::new(ErrorKind::Conflict, message).into())
    }

    /// Returns false if the object exists.
    async fn create(
        &self,
        item: Item,
        target: TargetNamespace<'_>,
    ) -> Result<bool, ProvisionError> {
        let mut object = Value::Null;
        self.plan.render(item, target, &mut object);
        match self
            .cluster
            .call(
                Method::POST,
                &self.path(item, target.name, false),
                Some(&object),
            )
            .await
        {
            Ok(_) => Ok(true),
            Err(failure) if failure.code() == Some(409) => Ok(false),
            Err(failure) => Err(self.error(&failure, "create", item, target.name)),
        }
    }

    async fn delete(&self, item: Item, namespace: &str, uid: &str) -> Result<(), ProvisionError> {
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}});
        match self
            .cluster
            .call(
                Method::DELETE,
                &self.path(item, namespace, true),
                Some(&options),
            )
            .await
        {
            Err(failure) if failure.code() != Some(404) => {
                Err(self.error(&failure, "delete", item, namespace))
            }
            _ => Ok(()),
        }
    }

    fn path(&self, item: Item, namespace: &str, named: bool) -> String {
        let kind = item.kind();
        let name = if named {
            format!("/{}", self.plan.name(item))
        } else {
            String::new()
        };
        format!(
            "{}/namespaces/{namespace}/{}{name}",
            kind.prefix, kind.resource
        )
    }

    fn describe(&self, item: Item, namespace: &str) -> String {
        format!(
            "the {} {namespace}/{}",
            item.kind().name,
            self.plan.name(item)
        )
    }

    fn error(&self, failure: &Failure, verb: &str, item: Item, namespace: &str) -> ProvisionError {
        ProvisionError::of(
            failure,
            format_args!("{verb} {}", self.describe(item, namespace)),
        )
    }
}
