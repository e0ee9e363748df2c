//! What a tenant should hold, and how that differs from what it does. Pure.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::{Value, json};

use super::{
    item::{Item, binding_name, recorded_text},
    mutation::Mutation,
    network::{Network, NetworkPolicy},
    overlap::{Claim, Direction},
    spec::canonical,
};
use crate::{
    base::{
        labels::{
            COPIED_FROM, DEFAULT_SELECTOR, MANAGED_BY, NO_PROPAGATION, OURS, ROLE_LABEL,
            SELECTOR_ANNOTATION, UID_ANNOTATION,
        },
        model::Tenant,
        object::{Meta, Object, PodSecurity, Reference},
        roles::Role,
        selector::Selector,
        terms::plan_of,
    },
    keys::{KEY_SECRET, Master},
    settings::{
        chart::ChartSettings,
        profile::{Binding, Profile},
    },
};

/// The name of our NetworkPolicy, ResourceQuota and LimitRange.
const OBJECT_NAME: &str = "nswatch";
/// The name of our quota on the number of objects.
const OBJECT_QUOTA: &str = "nswatch-objects";

/// An object of someone else's that bears on what we write in its namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Foreign {
    Policy(Claim),
    /// A RoleBinding for the executor, as Fission's chart writes wherever it runs pods.
    Grant,
}

/// Foreign objects, by resource and name.
pub(crate) type Foreigners = BTreeMap<(&'static str, String), Foreign>;
static NO_FOREIGNERS: Foreigners = Foreigners::new();

/// What one namespace holds, as a fingerprint for each item: small enough for 10,000 tenants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fingerprints {
    items: [u64; Item::COUNT],
    pub(crate) foreign: Foreigners,
}

pub(crate) const ABSENT: u64 = 0;
/// During a write, and after one that failed: the object may exist, so it must still be revoked.
pub(crate) const UNKNOWN: u64 = 2;
/// A binding that grants the right thing, but whose annotations must be written again.
pub(crate) const OUTDATED: u64 = 4;
/// A key that someone else wrote, as Fission's chart does in a static namespace. It is left alone.
const FOREIGN: u64 = 6;

impl Fingerprints {
    pub(crate) fn get(&self, item: Item) -> u64 {
        self.items[item.index()]
    }

    pub(crate) fn set(&mut self, item: Item, fingerprint: u64) {
        self.items[item.index()] = fingerprint;
    }

    pub(crate) fn bindings(&self) -> impl Iterator<Item = Item> {
        all_bindings().filter(move |item| self.get(*item) != ABSENT)
    }
}

pub(crate) fn all_bindings() -> impl Iterator<Item = Item> {
    Role::ALL.iter().copied().map(Item::Binding)
}

/// What a namespace is to Fission.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Tenant,
    /// It has no label, and only gets the policies that keep tenants out.
    Outside {
        runs_functions: bool,
        runs_roles: bool,
    },
}

/// A namespace to provision.
#[derive(Clone, Copy)]
pub struct TargetNamespace<'a> {
    pub(crate) name: &'a str,
    uid: &'a str,
    pod_security: Option<PodSecurity>,
    plan: Option<&'a str>,
    place: Place,
    foreign: &'a Foreigners,
}

impl<'a> TargetNamespace<'a> {
    /// The namespace with the foreign objects that it holds.
    pub(crate) fn holding(self, fingerprints: &'a Fingerprints) -> Self {
        Self {
            foreign: &fingerprints.foreign,
            ..self
        }
    }

    pub(crate) fn is_tenant(self) -> bool {
        self.place == Place::Tenant
    }

    fn wants(self, item: Item) -> bool {
        match (self.place, item) {
            (Place::Tenant, Item::PodPolicy(policy)) => !policy.is_for_roles(),
            (Place::Tenant, _) => true,
            (Place::Outside { runs_roles, .. }, Item::PodPolicy(policy))
                if policy.is_for_roles() =>
            {
                runs_roles
            }
            (Place::Outside { runs_functions, .. }, Item::PodPolicy(policy)) => {
                runs_functions && policy.direction() == Direction::Ingress
            }
            (Place::Outside { .. }, _) => false,
        }
    }

    fn claims(self) -> impl Iterator<Item = &'a Claim> {
        self.foreign.values().filter_map(|foreign| match foreign {
            Foreign::Policy(claim) => Some(claim),
            Foreign::Grant => None,
        })
    }
}

impl<'a> From<&'a Tenant> for TargetNamespace<'a> {
    fn from(tenant: &'a Tenant) -> Self {
        Self {
            name: &tenant.name,
            uid: &tenant.uid,
            pod_security: tenant.pod_security,
            plan: tenant.plan(),
            place: Place::Tenant,
            foreign: &NO_FOREIGNERS,
        }
    }
}

impl<'a> From<&'a Meta> for TargetNamespace<'a> {
    fn from(namespace: &'a Meta) -> Self {
        Self {
            name: &namespace.name,
            uid: &namespace.uid,
            pod_security: PodSecurity::of(namespace),
            plan: plan_of(namespace),
            place: Place::Tenant,
            foreign: &NO_FOREIGNERS,
        }
    }
}

/// Isolation objects, each with its spec and that spec's fingerprint.
#[derive(Default)]
struct Specs(Vec<(Item, Value, u64)>);

impl Specs {
    fn new(specs: impl IntoIterator<Item = (Item, Value)>) -> Self {
        let given = specs.into_iter().filter(|(_, spec)| !spec.is_null());
        let with_fingerprint = |(item, spec)| {
            let fingerprint = spec_fingerprint(item, &spec);
            (item, spec, fingerprint)
        };
        Self(given.map(with_fingerprint).collect())
    }

    fn set(&mut self, item: Item, spec: Value) {
        self.0.retain(|(known, ..)| *known != item);
        self.0.extend(Self::new([(item, spec)]).0);
    }

    fn get(&self, item: Item) -> Option<(&Value, u64)> {
        let (_, spec, fingerprint) = self.0.iter().find(|(known, ..)| *known == item)?;
        Some((spec, *fingerprint))
    }
}

/// A profile, ready to be compared with tenants.
pub struct DesiredState {
    pub(crate) profile: Profile,
    /// The isolation objects of a tenant with no plan.
    specs: Specs,
    /// What each of the chart's plans puts in their place, and what an unknown one does.
    plan_specs: HashMap<String, Specs>,
    unknown_plan_specs: Specs,
    /// For a tenant that still holds an object of an earlier plan, since we may delete none.
    empty_specs: Specs,
    /// With it, Fission's pods are confined.
    network: Option<Network>,
    /// The pods that our policy for a whole tenant selects.
    own_claim: Option<Claim>,
    /// The selector to record on bindings. A state that is only compared has none.
    selector: Option<String>,
    /// With a master, each tenant gets a key.
    master: Option<Master>,
}

impl DesiredState {
    /// Prepares a profile.
    pub fn new(profile: Profile) -> Self {
        let isolation = &profile.isolation;
        let specs = [
            (Item::NetworkPolicy, json!(isolation.network_policy)),
            (Item::ResourceQuota, json!(isolation.resource_quota)),
            (Item::LimitRange, json!(isolation.limit_range)),
        ];
        Self {
            specs: Specs::new(specs),
            plan_specs: HashMap::new(),
            unknown_plan_specs: Specs::default(),
            empty_specs: Specs::default(),
            network: None,
            own_claim: None,
            profile,
            selector: None,
            master: None,
        }
    }

    /// Adds what is in the settings and not in the profile, which an older provisioner would refuse.
    pub(crate) fn with_settings(mut self, settings: Option<&ChartSettings>) -> Self {
        if self.binding(Role::Caller).is_none() {
            self.profile
                .bindings
                .extend(settings.and_then(ChartSettings::caller));
        }
        let Some(settings) = settings else {
            return self;
        };
        self.limit_objects(&settings.limits.objects);
        if settings.fission_pods.network_policy {
            self.confine_pods(Network::new(settings, self.fission_namespace()));
        }
        let plans = &settings.plans;
        for (name, plan) in plans {
            let specs = Specs::new([
                (Item::ResourceQuota, json!(plan.resource_quota)),
                (Item::LimitRange, json!(plan.limit_range)),
            ]);
            self.plan_specs.insert(name.clone(), specs);
        }
        if !plans.is_empty() {
            let no_pods = json!({"hard": {"pods": "0"}});
            self.unknown_plan_specs = Specs::new([(Item::ResourceQuota, no_pods)]);
            let has_ranges = plans.values().any(|plan| plan.limit_range.is_some());
            let no_range = json!(has_ranges.then(|| json!({"limits": []})));
            self.empty_specs = Specs::new([
                (Item::ResourceQuota, json!({})),
                (Item::LimitRange, no_range),
            ]);
        }
        self
    }

    fn limit_objects(&mut self, limits: &BTreeMap<String, u32>) {
        let entry = |(resource, most): (&String, &u32)| {
            let group = if resource == "pods" {
                ""
            } else {
                ".fission.io"
            };
            (format!("count/{resource}{group}"), most.to_string())
        };
        if !limits.is_empty() {
            let hard = BTreeMap::from_iter(limits.iter().map(entry));
            self.specs.set(Item::ObjectQuota, json!({"hard": hard}));
        }
    }

    fn confine_pods(&mut self, network: Network) {
        if let Some((spec, _)) = self.specs.get(Item::NetworkPolicy) {
            let mut spec = spec.clone();
            network.close_link_local(&mut spec);
            self.own_claim = Some(Claim::of(&spec));
            self.specs.set(Item::NetworkPolicy, spec);
        }
        for policy in NetworkPolicy::ALL {
            let spec = network.spec(policy, true, self.own_claim.iter());
            self.specs.set(Item::PodPolicy(policy), spec);
        }
        self.network = Some(network);
    }

    /// Whether NetworkPolicies confine Fission's pods.
    pub fn confines_pods(&self) -> bool {
        self.network.is_some()
    }

    /// Whether tenants get any NetworkPolicy.
    pub fn has_network_policies(&self) -> bool {
        self.confines_pods() || self.specs.get(Item::NetworkPolicy).is_some()
    }

    /// A namespace with no label, if it must be closed to tenants.
    pub(crate) fn outside<'a>(
        &self,
        name: &'a str,
        fingerprints: &'a Fingerprints,
    ) -> Option<TargetNamespace<'a>> {
        let mut foreign = fingerprints.foreign.values();
        let target = self.outside_with(name, foreign.any(|other| *other == Foreign::Grant));
        let is_wanted = self.items().any(|item| target.wants(item));
        is_wanted.then(|| target.holding(fingerprints))
    }

    fn outside_with<'a>(&self, name: &'a str, runs_functions: bool) -> TargetNamespace<'a> {
        TargetNamespace {
            name,
            uid: "",
            pod_security: None,
            plan: None,
            place: Place::Outside {
                runs_functions: runs_functions && !name.starts_with("kube-"),
                runs_roles: name == self.fission_namespace(),
            },
            foreign: &NO_FOREIGNERS,
        }
    }

    /// What Fission's namespace, or one with no label where Fission runs functions, lacks.
    pub fn lacking_outside(&self, name: &str, fingerprints: &Fingerprints) -> Vec<String> {
        let runs_functions = name != self.fission_namespace();
        self.lacking(self.outside_with(name, runs_functions), fingerprints)
    }

    /// What an object that is not ours means for us.
    pub(crate) fn recognise_foreign(&self, resource: &str, object: &Object) -> Option<Foreign> {
        if resource == Item::NetworkPolicy.kind().resource {
            return Some(Foreign::Policy(Claim::of(&object.spec)));
        }
        let account = self.account_of(Role::Executor)?;
        let is_executor = |who: &Reference| {
            who.kind == "ServiceAccount"
                && who.name == account
                && who.namespace == self.fission_namespace()
        };
        object
            .subjects
            .iter()
            .any(is_executor)
            .then_some(Foreign::Grant)
    }

    /// The names of the chart's plans.
    pub fn plan_names(&self) -> impl Iterator<Item = &str> {
        self.plan_specs.keys().map(String::as_str)
    }

    /// The specs of the quota and the limit range that a tenant with this plan gets.
    pub fn limits_of_plan(&self, name: &str) -> (Option<&Value>, Option<&Value>) {
        let spec = |item| {
            let own = self.plan_specs.get(name)?.get(item);
            Some(own.or(self.specs.get(item))?.0)
        };
        (spec(Item::ResourceQuota), spec(Item::LimitRange))
    }

    /// What the tenant's plan, or else the profile, says of an isolation object.
    fn spec(&self, item: Item, target: TargetNamespace<'_>) -> Option<(&Value, u64)> {
        let of_plan = |name| {
            self.plan_specs
                .get(name)
                .unwrap_or(&self.unknown_plan_specs)
        };
        let own = target.plan.and_then(|name| of_plan(name).get(item));
        own.or_else(|| self.specs.get(item))
    }

    fn spec_to_write(
        &self,
        item: Item,
        target: TargetNamespace<'_>,
    ) -> Option<(Cow<'_, Value>, u64)> {
        // Most tenants have no other policy, and share one spec.
        if let (Item::PodPolicy(policy), Some(network)) = (item, &self.network)
            && (!target.is_tenant() || target.claims().next().is_some())
        {
            let own = self.own_claim.iter().filter(|_| target.is_tenant());
            let spec = network.spec(policy, target.is_tenant(), own.chain(target.claims()));
            let fingerprint = spec_fingerprint(item, &spec);
            return Some((Cow::Owned(spec), fingerprint));
        }
        let (spec, fingerprint) = self
            .spec(item, target)
            .or_else(|| self.empty_specs.get(item))?;
        Some((Cow::Borrowed(spec), fingerprint))
    }

    pub(crate) fn recording(self, selector: &Selector) -> Self {
        Self {
            selector: Some(selector.to_string()),
            ..self
        }
    }

    pub(crate) fn with_master(self, master: Option<Master>) -> Self {
        Self { master, ..self }
    }

    /// Where Fission runs.
    pub fn fission_namespace(&self) -> &str {
        &self.profile.fission_namespace
    }

    /// The roles that run in Fission's namespace, each with its ServiceAccount.
    pub fn accounts(&self) -> impl Iterator<Item = (Role, &str)> {
        let outside = self
            .profile
            .bindings
            .iter()
            .filter(|binding| !binding.in_tenant);
        outside.map(|binding| (binding.role, binding.service_account.as_str()))
    }

    /// The ServiceAccount that a role is bound to.
    pub fn account_of(&self, role: Role) -> Option<&str> {
        Some(&self.binding(role)?.service_account)
    }

    /// Whether a namespace may never be a tenant, whatever its labels.
    pub fn protects(&self, namespace: &str) -> bool {
        namespace.starts_with("kube-") || namespace == self.profile.fission_namespace
    }

    /// What a tenant lacks, such as "RoleBinding nswatch-router". Empty if it is provisioned.
    pub fn lacking(&self, target: TargetNamespace<'_>, fingerprints: &Fingerprints) -> Vec<String> {
        let items = self.gaps(target, fingerprints).map(|item| {
            let edited = if fingerprints.get(item) == ABSENT {
                ""
            } else {
                " (edited)"
            };
            format!("{} {}{edited}", item.kind().name, self.name(item))
        });
        let level = self
            .pod_security_gap(target)
            .map(|level| format!("Pod Security level {}", level.as_str()));
        items.chain(level).collect()
    }

    fn binding(&self, role: Role) -> Option<&Binding> {
        self.profile
            .bindings
            .iter()
            .find(|binding| binding.role == role)
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = Item> {
        let bindings = &self.profile.bindings;
        let accounts = bindings
            .iter()
            .filter(|binding| binding.in_tenant)
            .map(|binding| Item::Account(binding.role));
        let specs = [
            Item::NetworkPolicy,
            Item::ResourceQuota,
            Item::ObjectQuota,
            Item::LimitRange,
        ]
        .into_iter()
        .chain(NetworkPolicy::ALL.map(Item::PodPolicy))
        .filter(|item| {
            self.specs
                .get(*item)
                .or(self.empty_specs.get(*item))
                .is_some()
        });
        specs
            .chain(self.master.is_some().then_some(Item::Key))
            .chain(accounts)
            .chain(bindings.iter().map(|binding| Item::Binding(binding.role)))
    }

    pub(crate) fn gaps(
        &self,
        target: TargetNamespace<'_>,
        fingerprints: &Fingerprints,
    ) -> impl Iterator<Item = Item> {
        let wanted = self.items().filter(move |item| target.wants(*item));
        wanted.filter(move |item| {
            let target = target.holding(fingerprints);
            let held = fingerprints.get(*item);
            let is_needless = held == ABSENT
                && self.empty_specs.get(*item).is_some()
                && self.spec(*item, target).is_none();
            !self.is_met(*item, target, held) && !is_needless
        })
    }

    /// In a tenant, our bindings whose role has left the profile. Elsewhere, the limits of the
    /// tenant that it once was, since a static namespace works as in stock Fission.
    pub(crate) fn strays(
        &self,
        target: TargetNamespace<'_>,
        fingerprints: &Fingerprints,
    ) -> Vec<Item> {
        if target.is_tenant() {
            let is_stray = |held: &Item| self.items().all(|item| item != *held);
            return fingerprints.bindings().filter(is_stray).collect();
        }
        let limits = [
            Item::PodPolicy(NetworkPolicy::FromFunctions),
            Item::PodPolicy(NetworkPolicy::FromBuilders),
            Item::ObjectQuota,
        ];
        let is_held = |item: &Item| fingerprints.get(*item) != ABSENT;
        limits.into_iter().filter(is_held).collect()
    }

    /// A stricter level that someone else has set is left alone.
    pub(crate) fn pod_security_gap(&self, target: TargetNamespace<'_>) -> Option<PodSecurity> {
        self.profile
            .isolation
            .pod_security
            .filter(|level| target.is_tenant() && target.pod_security < Some(*level))
    }

    pub(crate) fn name(&self, item: Item) -> String {
        match item {
            Item::Binding(role) => binding_name(role),
            Item::Account(role) => self
                .binding(role)
                .map(|binding| binding.service_account.clone())
                .unwrap_or_default(),
            Item::Key => KEY_SECRET.to_owned(),
            Item::PodPolicy(policy) => policy.name().to_owned(),
            Item::ObjectQuota => OBJECT_QUOTA.to_owned(),
            _ => OBJECT_NAME.to_owned(),
        }
    }

    /// Which of a feed's items an object is, if any, and its fingerprint.
    pub(crate) fn recognise(&self, items: &[Item], object: &Object) -> Option<(Item, u64)> {
        let item = items
            .iter()
            .copied()
            .find(|item| self.name(*item) == object.metadata.name)?;
        Some((item, self.fingerprint(item, object)))
    }

    pub(crate) fn fingerprint(&self, item: Item, object: &Object) -> u64 {
        let Meta {
            labels,
            annotations,
            ..
        } = &object.metadata;
        let is_ours = labels.get(MANAGED_BY).is_some_and(|owner| owner == OURS);
        let recorded = recorded_text(&object.metadata);
        let uid = annotations.get(UID_ANNOTATION).map_or("", String::as_str);
        match item {
            Item::Account(_) => hash(()),
            Item::Key if is_ours => hash((uid, &object.data)),
            Item::Key => FOREIGN,
            _ if !is_ours => ABSENT,
            // A copy is for its controller to withdraw.
            Item::Binding(_) if labels.contains_key(COPIED_FROM) => ABSENT,
            Item::Binding(_) if self.selector.as_ref().is_some_and(|ours| ours != recorded) => {
                OUTDATED
            }
            Item::Binding(_) => {
                let role = labels.get(ROLE_LABEL).map_or("", String::as_str);
                binding_fingerprint(role, uid, &object.role_ref, &object.subjects)
            }
            _ => match Mutation::of(item, object) {
                Some(mutation) => spec_fingerprint(item, &mutation.asked),
                None => spec_fingerprint(item, &object.spec),
            },
        }
    }

    /// Whether an object with this fingerprint needs no write.
    pub(crate) fn is_met(&self, item: Item, target: TargetNamespace<'_>, held: u64) -> bool {
        held == FOREIGN || held == self.wanted(item, target)
    }

    fn key_data(&self, target: TargetNamespace<'_>) -> Value {
        let data = |master: &Master| master.secret_data(target.name, target.uid);
        self.master.as_ref().map(data).unwrap_or_default()
    }

    fn wanted(&self, item: Item, target: TargetNamespace<'_>) -> u64 {
        match item {
            Item::Binding(role) => binding_fingerprint(
                role.as_str(),
                target.uid,
                &role_ref(role),
                &self.subjects(role, target),
            ),
            Item::Account(_) => hash(()),
            Item::Key => hash((target.uid, &self.key_data(target))),
            _ => self
                .spec_to_write(item, target)
                .map_or(ABSENT, |(_, fingerprint)| fingerprint),
        }
    }

    fn subjects(&self, role: Role, target: TargetNamespace<'_>) -> Vec<Reference> {
        let subject = |binding: &Binding| Reference {
            kind: "ServiceAccount".to_owned(),
            name: binding.service_account.clone(),
            namespace: if binding.in_tenant {
                target.name
            } else {
                self.fission_namespace()
            }
            .to_owned(),
        };
        self.binding(role).map(subject).into_iter().collect()
    }

    /// Writes our fields into an object, new or fetched, and keeps its others.
    pub(crate) fn render(&self, item: Item, target: TargetNamespace<'_>, object: &mut Value) {
        let kind = item.kind();
        object["apiVersion"] = kind
            .prefix
            .trim_start_matches("/apis/")
            .trim_start_matches("/api/")
            .into();
        object["kind"] = kind.name.into();
        object["metadata"]["name"] = self.name(item).into();
        object["metadata"]["labels"][MANAGED_BY] = OURS.into();
        if let Item::Binding(role) = item {
            object["metadata"]["labels"][ROLE_LABEL] = role.as_str().into();
            remove(&mut object["metadata"]["labels"], COPIED_FROM);
            let annotations = &mut object["metadata"]["annotations"];
            annotations[UID_ANNOTATION] = target.uid.into();
            annotations[NO_PROPAGATION] = "true".into();
            match self.selector.as_deref() {
                None | Some(DEFAULT_SELECTOR) => remove(annotations, SELECTOR_ANNOTATION),
                Some(selector) => annotations[SELECTOR_ANNOTATION] = selector.into(),
            }
            let Reference { kind, name, .. } = role_ref(role);
            object["roleRef"] =
                json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
            let subjects = self.subjects(role, target).into_iter();
            object["subjects"] = subjects
                .map(|who| json!({"kind": who.kind, "name": who.name, "namespace": who.namespace}))
                .collect();
        } else if item == Item::Key {
            let annotations = &mut object["metadata"]["annotations"];
            annotations[UID_ANNOTATION] = target.uid.into();
            annotations[NO_PROPAGATION] = "true".into();
            object["data"] = self.key_data(target);
        } else if let Some((spec, _)) = self.spec_to_write(item, target) {
            object["spec"] = spec.into_owned();
        }
    }
}

fn remove(map: &mut Value, key: &str) {
    if let Some(map) = map.as_object_mut() {
        map.remove(key);
    }
}

pub(crate) fn role_ref(role: Role) -> Reference {
    Reference {
        kind: "ClusterRole".to_owned(),
        name: format!("nswatch-tenant-{role}"),
        namespace: String::new(),
    }
}

/// Odd, so never one of the constants. Fingerprints are not stored, so the hash may change
/// between releases.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() | 1
}

fn binding_fingerprint(
    role: &str,
    tenant_uid: &str,
    role_ref: &Reference,
    subjects: &[Reference],
) -> u64 {
    hash((role, tenant_uid, role_ref, subjects))
}

fn spec_fingerprint(item: Item, spec: &Value) -> u64 {
    hash(canonical(item, spec))
}
