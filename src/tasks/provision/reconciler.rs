//! Keeps every tenant in one desired state, and revokes the rights in a former one.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::OptionFuture;

use super::{
    conditions::Conditions,
    history::{MEMORY, WriteHistory, retry},
    inventory::Inventory,
    on_demand::fetch_namespace,
    waiters::Waiters,
    writer::Writer,
};
use crate::{
    base::{error::Result, model::Tenant, object::Meta},
    cluster::client::Cluster,
    provisioning::{desired::DesiredState, item::recorded_selector},
    settings::policy::Policy,
    state::{health::HealthCheck, shared::Shared},
    tasks::schedule::Next,
};

/// How often a namespace that is neither a tenant nor a former one is looked at again.
const RECHECK: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, PartialEq)]
enum Revocation {
    #[default]
    NotPlanned,
    Due(Instant),
    /// It was found not to be a former tenant. Its grace period starts once it is one.
    Withheld,
    Begun,
}

/// What is remembered of a namespace between runs, while there is something to remember.
#[derive(Default)]
struct Progress {
    /// The tenant's, or `None` for a namespace that is no tenant.
    uid: Option<Box<str>>,
    history: RefCell<WriteHistory>,
    revocation: Cell<Revocation>,
}

struct Reconciler<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    waiters: &'a Waiters<'a>,
    desired: &'a DesiredState,
    policy: &'a Policy,
    inventory: &'a Inventory<'a>,
    conditions: &'a Conditions<'a>,
    progress: RefCell<HashMap<Arc<str>, Rc<Progress>>>,
}

pub(super) async fn run(
    shared: &Shared,
    cluster: &Cluster,
    waiters: &Waiters<'_>,
    desired: &DesiredState,
    policy: &Policy,
) {
    let on_change = |name: &Arc<str>| waiters.queue.add(name);
    let inventory = &Inventory::new(desired, &on_change);
    let conditions = &Conditions::new(shared, cluster, waiters, desired, policy);
    let reconciler = Reconciler {
        shared,
        cluster,
        waiters,
        desired,
        policy,
        inventory,
        conditions,
        progress: RefCell::default(),
    };
    let work = async {
        inventory.listed().await;
        waiters.is_open.set(true);
        let tenants = shared
            .read(|state| state.engine.registry().labelled())
            .unwrap_or_default();
        tenants
            .iter()
            .for_each(|tenant| waiters.handle_touched(&tenant.name));
        waiters.queue.add(&desired.fission_namespace().into());
        let reports =
            OptionFuture::from(shared.settings.announces.then(|| conditions.run(inventory)));
        tokio::join!(
            waiters.queue.run(|name| reconciler.reconcile(name)),
            reports
        );
    };
    tokio::join!(inventory.follow(shared, cluster), work);
}

impl Reconciler<'_> {
    async fn reconcile(&self, name: Arc<str>) -> Next {
        let run = self.waiters.begin_run(&name);
        let tenant = self
            .shared
            .read(|state| state.engine.registry().get(&name).cloned())
            .unwrap_or_default();
        let tenant = tenant.filter(|tenant| tenant.is_labelled());
        let progress = self.progress_of(&name, tenant.as_ref().map(|tenant| tenant.uid.clone()));
        let writer = Writer {
            cluster: self.cluster,
            desired: self.desired,
            namespace: &name,
            history: &progress.history,
            note: &|item, fingerprint| self.inventory.note(&name, item, fingerprint),
        };
        let closed = match &tenant {
            Some(_) if !self.desired.protects(&name) => Ok(()),
            _ => self.close_to_tenants(&name, &writer).await,
        };
        let result = match &tenant {
            Some(tenant) => self.provision(tenant, &writer).await,
            None => self.retire(&name, &progress.revocation, &writer).await,
        };
        let result = closed.and(result);
        run.finish(result.clone().map(drop));
        self.conditions.look_at(&name);
        let now = Instant::now();
        let remembers_writes = progress.history.borrow_mut().prune(now);
        match result {
            Err(error) if !error.is_final() => retry(&error),
            Ok(Next::Done) | Err(_) if remembers_writes => Next::At(now + MEMORY),
            Ok(Next::Done) | Err(_) => {
                self.progress.borrow_mut().remove(&name);
                Next::Done
            }
            Ok(next) => next,
        }
    }

    /// A namespace that joins or leaves starts afresh: those writes are no fight.
    fn progress_of(&self, name: &Arc<str>, uid: Option<Box<str>>) -> Rc<Progress> {
        let mut all = self.progress.borrow_mut();
        let progress = all.entry(name.clone()).or_default();
        if progress.uid != uid {
            *progress = Rc::new(Progress {
                uid,
                ..Progress::default()
            });
        }
        progress.clone()
    }

    async fn provision(&self, tenant: &Tenant, writer: &Writer<'_>) -> Result<Next> {
        let held = || self.inventory.get(&tenant.name);
        let written = writer.provision(tenant.into(), &held()).await?;
        if self.desired.gaps(tenant.into(), &held()).next().is_some() {
            // Something changed what we wrote. The history keeps this from becoming a loop.
            return Ok(Next::At(Instant::now()));
        }
        if written > 0 {
            tracing::info!("provisioned {} ({written} objects)", tenant.name);
        }
        Ok(Next::Done)
    }

    /// Keeps tenants' pods out of Fission's namespace and the static ones.
    async fn close_to_tenants(&self, name: &str, writer: &Writer<'_>) -> Result<()> {
        let held = self.inventory.get(name);
        let Some(target) = self.desired.outside(name, &held) else {
            return Ok(());
        };
        if self.desired.gaps(target, &held).next().is_none()
            && self.desired.strays(target, &held).is_empty()
        {
            return Ok(());
        }
        // Reads afresh, since a tenant that we have not heard of yet must not be opened.
        let is_outside = |namespace: Meta| {
            !namespace.terminating
                && (self.desired.protects(name) || self.policy.is_former_tenant(&namespace, None))
        };
        if fetch_namespace(self.cluster, name)
            .await?
            .is_some_and(is_outside)
        {
            writer.provision(target, &held).await?;
            tracing::info!("closed Fission's pods in {name} to tenants");
        }
        Ok(())
    }

    /// Revokes our bindings in a namespace that is no tenant, once it has had its grace period.
    async fn retire(
        &self,
        name: &Arc<str>,
        revocation: &Cell<Revocation>,
        writer: &Writer<'_>,
    ) -> Result<Next> {
        let revokes = self.policy.deletes() && !self.desired.protects(name);
        let held = self.inventory.get(name);
        if revokes && held.bindings().next().is_some() {
            let now = Instant::now();
            if revocation.get() == Revocation::NotPlanned {
                revocation.set(Revocation::Due(now + self.desired.profile.grace()));
            }
            if let Revocation::Due(due) = revocation.get()
                && now < due
            {
                return Ok(Next::At(due));
            }
            if self
                .shared
                .read(|state| state.health.has_listed(HealthCheck::Namespaces))
                != Ok(true)
            {
                return Ok(Next::At(now + Duration::from_secs(1)));
            }
            if !self.is_former_tenant(name, writer).await? {
                if revocation.replace(Revocation::Withheld) != Revocation::Withheld {
                    tracing::warn!(
                        "keeping the RoleBindings in {name}, which still has a tenant's label"
                    );
                }
                return Ok(Next::RetryAt(now + RECHECK));
            }
            if revocation.replace(Revocation::Begun) == Revocation::Withheld {
                revocation.set(Revocation::NotPlanned);
                return Ok(Next::At(now));
            }
            writer.revoke(held.bindings()).await?;
        }
        if revocation.take() == Revocation::Begun {
            tracing::info!("revoked the RoleBindings of the former tenant {name}");
        }
        self.inventory.forget_unknown(name);
        Ok(Next::Done)
    }

    /// Reads afresh: our watch may be behind, or our selector mistyped, and revoking a tenant's
    /// rights is an outage.
    async fn is_former_tenant(&self, name: &str, writer: &Writer<'_>) -> Result<bool> {
        let namespace = fetch_namespace(self.cluster, name).await?;
        let Some(namespace) = namespace.filter(|namespace| !namespace.terminating) else {
            return Ok(true);
        };
        let mut recorded = None;
        for item in self.inventory.get(name).bindings() {
            if let Some((_, binding)) = writer.fetch(item).await? {
                recorded = recorded_selector(&binding.metadata);
                break;
            }
        }
        Ok(self.policy.is_former_tenant(&namespace, recorded.as_ref()))
    }
}
