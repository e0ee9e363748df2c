//! Writes what a tenant lacks. Every step is safe beside a second replica doing the same, and safe
//! to drop half-way.

use std::{
    cell::RefCell,
    time::{Duration, Instant, SystemTime},
};

use futures_util::{
    StreamExt,
    stream::{
        FuturesUnordered, {self},
    },
};
use http::Method;
use serde_json::{Value, json};
use tokio::time::timeout_at;

use super::history::{WriteHistory, is_deferral};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        labels::{
            CHANGED_ANNOTATION, MANAGED_BY, NO_PROPAGATION, OURS, POD_SECURITY_LABEL,
            UID_ANNOTATION,
        },
        object::{Object, PodSecurity},
    },
    cluster::{client::Cluster, failure::Failure},
    provisioning::{
        desired::{ABSENT, DesiredState, Fingerprints, TargetNamespace, UNKNOWN, role_ref},
        item::{Item, WriteStage},
        mutation::Mutation,
    },
};

/// How long a stage waits for the optional objects of the stages before it.
const OPTIONAL_WAIT: Duration = Duration::from_secs(1);
const CONCURRENT_DELETES: usize = 4;
const QUOTA_TRIES: usize = 5;

pub(super) struct Writer<'a> {
    pub cluster: &'a Cluster,
    pub desired: &'a DesiredState,
    pub namespace: &'a str,
    pub history: &'a RefCell<WriteHistory>,
    /// Told [`UNKNOWN`] before an item is written, and then what the server answered.
    pub note: &'a dyn Fn(Item, u64),
}

impl Writer<'_> {
    /// Returns how many objects needed a write.
    pub async fn provision(
        &self,
        target: TargetNamespace<'_>,
        held: &Fingerprints,
    ) -> Result<usize> {
        let target = target.holding(held);
        if target.is_tenant() && self.desired.protects(target.name) {
            let message = format!(
                "{} belongs to Kubernetes or Fission, and cannot be a tenant: remove its label",
                target.name
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        if let Some(level) = self.desired.pod_security_gap(target) {
            self.enforce(level).await?;
        }
        let gaps: Vec<_> = self.desired.gaps(target, held).collect();
        let exists = |item| !matches!(held.get(item), ABSENT | UNKNOWN);
        let (mut writes, mut errors) = (FuturesUnordered::new(), Vec::new());
        for stage in WriteStage::ALL {
            let items = gaps.iter().copied().filter(|item| item.stage() == stage);
            let mut required = items.clone().filter(|item| item.is_required()).count();
            writes.extend(
                items.map(|item| async move { (item, self.put(item, target, exists(item)).await) }),
            );
            let (deadline, mut is_blocked) = (Instant::now() + OPTIONAL_WAIT, false);
            while let Some((item, result)) = match required {
                0 => timeout_at(deadline.into(), writes.next())
                    .await
                    .unwrap_or_default(),
                _ => writes.next().await,
            } {
                required -= usize::from(item.is_required());
                if let Err(error) = result {
                    is_blocked |= item.is_required() && !(is_deferral(&error) && exists(item));
                    errors.push(error);
                }
            }
            if is_blocked {
                break;
            }
        }
        errors.extend(
            writes
                .filter_map(async |(_, result)| result.err())
                .collect::<Vec<_>>()
                .await,
        );
        let strays = self.desired.strays(target, held);
        errors.extend(self.revoke(strays.into_iter()).await.err());
        most_urgent(errors).map(|()| gaps.len())
    }

    /// Succeeds only if each binding was seen to be gone.
    pub async fn revoke(&self, bindings: impl Iterator<Item = Item>) -> Result<()> {
        let results = stream::iter(bindings)
            .map(|item| self.revoke_one(item))
            .buffered(CONCURRENT_DELETES);
        most_urgent(
            results
                .filter_map(async |result| result.err())
                .collect()
                .await,
        )
    }

    /// Looks first, since what has our binding's name by now may be someone else's.
    async fn revoke_one(&self, item: Item) -> Result<()> {
        self.history
            .borrow()
            .check(&self.describe(item), Instant::now())?;
        if let Some((_, object)) = self.fetch(item).await?
            && self.desired.fingerprint(item, &object) != ABSENT
        {
            (self.note)(item, UNKNOWN);
            self.delete(item, &object).await?;
            self.history
                .borrow_mut()
                .record(self.describe(item), Instant::now());
        }
        // Twice, since an answer is noted only over an unknown.
        (self.note)(item, UNKNOWN);
        (self.note)(item, ABSENT);
        Ok(())
    }

    async fn enforce(&self, level: PodSecurity) -> Result<()> {
        let what = format!("the Pod Security level of {}", self.namespace);
        self.history.borrow().check(&what, Instant::now())?;
        let patch = json!({"metadata": {"labels": {POD_SECURITY_LABEL: level.as_str()}}});
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        let patched = self.cluster.call(Method::PATCH, &path, Some(&patch)).await;
        patched.map_err(|failure| failure.explain(format_args!("set {what}")))?;
        self.history.borrow_mut().record(what, Instant::now());
        Ok(())
    }

    async fn put(&self, item: Item, target: TargetNamespace<'_>, exists: bool) -> Result<()> {
        self.history
            .borrow()
            .check(&self.describe(item), Instant::now())?;
        (self.note)(item, UNKNOWN);
        let created = if exists {
            None
        } else {
            self.create(item, target).await?
        };
        let stored = match created {
            _ if item == Item::ObjectQuota => self.fill_quota(target, created).await?,
            Some(stored) => stored,
            None => self.replace(item, target).await?,
        };
        self.history
            .borrow_mut()
            .record(self.describe(item), Instant::now());
        let stored = self.accept_mutation(item, target, stored).await?;
        (self.note)(
            item,
            self.desired.fingerprint(item, &self.decode(item, &stored)?),
        );
        Ok(())
    }

    /// Records what a webhook has made of our write, if it has changed it.
    async fn accept_mutation(
        &self,
        item: Item,
        target: TargetNamespace<'_>,
        mut object: Value,
    ) -> Result<Value> {
        let mut wanted = Value::Null;
        self.desired.render(item, target, &mut wanted);
        let Some(mutation) = Mutation::between(item, &wanted["spec"], &object["spec"]) else {
            return Ok(object);
        };
        // Most webhooks leave their own result alone. One that halves a limit needs ours again.
        let mut spec = &mutation.stored;
        for _ in 0..QUOTA_TRIES {
            let held = self.desired.fingerprint(item, &self.decode(item, &object)?);
            if self.desired.is_met(item, target, held) {
                break;
            }
            object["spec"] = spec.clone();
            mutation.record_on(&mut object);
            let path = self.path(item);
            match self.cluster.call(Method::PUT, &path, Some(&object)).await {
                Ok(answer) => (object, spec) = (answer, &mutation.asked),
                // The quota's controller wrote it meanwhile.
                Err(failure) if failure.code() == Some(409) => {
                    (object, _) = self
                        .fetch(item)
                        .await?
                        .ok_or_else(|| self.contended(item))?;
                }
                Err(failure) => return Err(self.error(&failure, "update", item)),
            }
        }
        Ok(object)
    }

    async fn replace(&self, item: Item, target: TargetNamespace<'_>) -> Result<Value> {
        if let Some((mut current, object)) = self.fetch(item).await? {
            let may_be_copied = matches!(item, Item::Binding(_))
                && !object.metadata.annotations.contains_key(NO_PROPAGATION);
            let held = self.desired.fingerprint(item, &object);
            if self.desired.is_met(item, target, held) && !may_be_copied {
                return Ok(current);
            }
            if self.can_update(item, &object)? {
                self.desired.render(item, target, &mut current);
                if item == Item::Key && current["data"] != object.data {
                    let now = humantime::format_rfc3339_seconds(SystemTime::now());
                    current["metadata"]["annotations"][CHANGED_ANNOTATION] = now.to_string().into();
                }
                let updated = self
                    .cluster
                    .call(Method::PUT, &self.path(item), Some(&current))
                    .await;
                return updated.map_err(|failure| self.error(&failure, "update", item));
            }
            self.delete(item, &object).await?;
        }
        self.create(item, target)
            .await?
            .ok_or_else(|| self.contended(item))
    }

    /// Kubernetes refuses every create under a limit whose use it has not counted, and it takes
    /// minutes to count a kind that is new to it. So the quota is made empty, and gets a limit only
    /// once its status has a count, which Kubernetes corrects as soon as it can.
    async fn fill_quota(
        &self,
        target: TargetNamespace<'_>,
        mut known: Option<Value>,
    ) -> Result<Value> {
        let item = Item::ObjectQuota;
        for _ in 0..QUOTA_TRIES {
            if known.is_none() {
                known = self.fetch(item).await?.map(|(whole, _)| whole);
            }
            let Some(current) = known.take() else {
                known = self.create(item, target).await?;
                continue;
            };
            let held = self
                .desired
                .fingerprint(item, &self.decode(item, &current)?);
            if self.desired.is_met(item, target, held) {
                return Ok(current);
            }
            match self.count_then_limit(target, current).await {
                // The quota's controller wrote it meanwhile.
                Err(failure) if failure.code() == Some(409) => {}
                other => return other.map_err(|failure| self.error(&failure, "update", item)),
            }
        }
        Err(self.contended(item))
    }

    async fn count_then_limit(
        &self,
        target: TargetNamespace<'_>,
        mut quota: Value,
    ) -> Result<Value, Failure> {
        let (item, mut wanted) = (Item::ObjectQuota, Value::Null);
        self.desired.render(item, target, &mut wanted);
        let mut entries = Vec::from_iter(wanted["spec"]["hard"].as_object().into_iter().flatten());
        entries.retain(|(entry, _)| quota["status"]["used"][entry].is_null());
        if !entries.is_empty() {
            for (entry, _) in entries {
                quota["status"]["used"][entry] = "0".into();
            }
            let status = format!("{}/status", self.path(item));
            quota = self
                .cluster
                .call(Method::PUT, &status, Some(&quota))
                .await?;
        }
        self.desired.render(item, target, &mut quota);
        self.cluster
            .call(Method::PUT, &self.path(item), Some(&quota))
            .await
    }

    fn contended(&self, item: Item) -> Error {
        let message = format!("{} is being changed by someone else", self.describe(item));
        Error::new(ErrorKind::Cluster, message)
    }

    /// A binding's role cannot be changed, and one with none of our marks is not ours to replace.
    fn can_update(&self, item: Item, object: &Object) -> Result<bool> {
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
            self.describe(item)
        );
        Err(Error::new(ErrorKind::Conflict, message))
    }

    /// The object whole, and the fields of it that we read.
    pub async fn fetch(&self, item: Item) -> Result<Option<(Value, Object)>> {
        let found = self.cluster.get(&self.path(item)).await;
        let found = found.map_err(|failure| self.error(&failure, "get", item))?;
        found
            .map(|whole| self.decode(item, &whole).map(|object| (whole, object)))
            .transpose()
    }

    /// `None` if the object exists.
    async fn create(&self, item: Item, target: TargetNamespace<'_>) -> Result<Option<Value>> {
        let mut object = Value::Null;
        self.desired.render(item, target, &mut object);
        if item == Item::ObjectQuota {
            // `fill_quota` says why.
            object["spec"] = json!({});
        }
        match self
            .cluster
            .call(Method::POST, &self.collection(item), Some(&object))
            .await
        {
            Err(failure) if failure.code() == Some(409) => Ok(None),
            created => created
                .map(Some)
                .map_err(|failure| self.error(&failure, "create", item)),
        }
    }

    async fn delete(&self, item: Item, object: &Object) -> Result<()> {
        if !object.metadata.terminating {
            let answer = self
                .cluster
                .delete(&self.path(item), &object.metadata.uid)
                .await;
            let answer = answer.map_err(|failure| self.error(&failure, "delete", item))?;
            if !answer.is_some_and(|answer| answer["metadata"]["finalizers"][0].is_string()) {
                return Ok(());
            }
        }
        let message = format!(
            "{} is held by a finalizer, so its rights remain: mend the finalizer's controller, or remove the finalizer",
            self.describe(item)
        );
        Err(Error::new(ErrorKind::Conflict, message))
    }

    fn collection(&self, item: Item) -> String {
        format!(
            "{}/namespaces/{}/{}",
            item.kind().prefix,
            self.namespace,
            item.kind().resource
        )
    }

    fn path(&self, item: Item) -> String {
        format!("{}/{}", self.collection(item), self.desired.name(item))
    }

    fn describe(&self, item: Item) -> String {
        format!(
            "the {} {}/{}",
            item.kind().name,
            self.namespace,
            self.desired.name(item)
        )
    }

    fn decode(&self, item: Item, whole: &Value) -> Result<Object> {
        Object::from_json(whole).map_err(|failure| self.error(&failure, "read", item))
    }

    /// Never final. Even "the namespace is being terminated" may be about an earlier namesake that
    /// admission still has in its cache; one that really is terminating stops being a tenant.
    fn error(&self, failure: &Failure, verb: &str, item: Item) -> Error {
        failure.explain(format_args!("{verb} {}", self.describe(item)))
    }
}

/// The failure after which the server asks for the longest rest, else the deferral that ends first.
/// Ties go by the message, so that the same trouble is always reported the same way.
fn most_urgent(mut errors: Vec<Error>) -> Result<()> {
    errors.sort_by_cached_key(|error| (error.retry_after(), error.to_string()));
    let failure = errors.iter().rfind(|error| !is_deferral(error));
    failure.or(errors.first()).cloned().map_or(Ok(()), Err)
}
