//! A program written against release 0.1. It is frozen: it must build and pass unchanged.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
    sync::{Arc, mpsc},
    time::{Duration, SystemTime},
};

use nswatch::{
    Changes, ClusterSource, Condition, DEFAULT_SELECTOR, Delivery, Error, ErrorKind, Event,
    EventKind, LogLevel, LogSink, Manager, Options, Outcome, PROVISIONER, Phase, Reason, Record,
    Removal, Result, Role, Source, Sources, Status, SubscribeOptions, SubscriberPhase,
    SubscriberState, SubscriberStatus, Subscription, Tenant, VERSION,
};

const PATIENCE: Duration = Duration::from_secs(60);

fn options() -> Options {
    let mut options = Options::default();
    assert_eq!(options.selector, DEFAULT_SELECTOR);
    assert_eq!(options.removal, Removal::TrackOnly);
    options.cluster = ClusterSource::Injected;
    options.context = None::<String>;
    options.selector = String::from("fission.io/managed=true");
    options.keep_labels = vec![String::from("plan")];
    options.removal = Removal::DispatchRemove;
    options.ignore_env = true;
    options.static_namespaces = vec![String::from("fixed")];
    options.wait_for_role = Some(Role::Router);
    options.provision = false;
    options.fission_namespace = Some(String::from("faas"));
    options.profile = None::<String>;
    options.stale_after = Duration::from_secs(45);
    options.max_tenants = 1000_usize;
    options.component = Some(String::from("compat"));
    options.log = Some(LogSink::new(LogLevel::Debug, |_: LogLevel, _: &str| {}));
    options
}

fn subscribe(manager: &Manager) -> Result<(Subscription, mpsc::Receiver<Event>)> {
    let mut options = SubscribeOptions::new("notes");
    assert_eq!(options.name, "notes");
    options.after = Vec::<String>::new();
    options.kinds = EventKind::ALL.to_vec();
    options.concurrency = 1_usize;
    options.stuck_after = PATIENCE;
    options.retry_min = Duration::from_millis(1);
    options.retry_max = Duration::from_millis(2);
    let (notes, heard) = mpsc::channel();
    let subscription = manager.subscribe(options, move |delivery: Delivery| {
        let _: bool = delivery.is_wanted();
        let _ = notes.send(delivery.event().clone());
        delivery.complete(Outcome::Done);
    })?;
    Ok((subscription, heard))
}

fn observation(kind: &str, labels: &str) -> String {
    let metadata = format!(r#"{{"name":"acme","uid":"1","labels":{{{labels}}}}}"#);
    format!(r#"{{"type":"{kind}","object":{{"metadata":{metadata}}}}}"#)
}

#[test]
fn a_tenant_comes_and_goes() -> Result<(), Error> {
    let manager = Manager::open(options())?;
    let (subscription, heard) = subscribe(&manager)?;
    let next = || heard.recv_timeout(PATIENCE).unwrap();
    assert_eq!(next().tenant.name(), "fixed");
    manager.inject(r#"{"type":"LIST","items":[]}"#)?;
    for condition in [Condition::Synced, Condition::Healthy, Condition::Settled] {
        manager.wait(&condition, PATIENCE)?;
    }
    let Changes {
        generation, whole, ..
    } = manager.changes_since(0)?;
    assert!(whole);

    let labels = r#""fission.io/managed":"true","plan":"gold""#;
    manager.inject(&observation("ADDED", labels))?;
    assert_eq!(manager.record("acme")?.phase, Phase::Discovered);
    manager.inject(&observation("GRANTED", labels))?;
    manager.wait(&Condition::ChangedSince(generation), PATIENCE)?;
    let added = next();
    assert_eq!((added.kind, added.reason), (EventKind::Added, None));
    assert_eq!((added.phase, added.attempt), (Phase::Registering, 1_u32));
    assert!(added.generation > generation);
    let tenant: Arc<Tenant> = added.tenant;
    assert_eq!((tenant.name(), tenant.uid()), ("acme", "1"));
    assert_eq!(tenant.labels().collect::<Vec<_>>(), [("plan", "gold")]);
    assert!(tenant.updated_at() <= SystemTime::now());
    let sources: Sources = tenant.sources();
    assert!(sources.contains(Source::Watcher) && !sources.is_empty());
    assert_eq!(sources.iter().collect::<Vec<_>>(), [Source::Watcher]);
    let changes = manager.changes_since(generation)?;
    assert_eq!(
        (changes.joined, changes.left),
        (vec!["acme".into()], vec![])
    );

    manager.wait(&Condition::TenantSettled("acme".to_owned()), PATIENCE)?;
    let record: Record = manager.record("acme")?;
    assert_eq!((record.phase, record.reason), (Phase::Active, None));
    let state: &SubscriberState = &record.subscribers[0];
    assert_eq!((&*state.subscriber, &*state.tenant), ("notes", "acme"));
    assert_eq!(state.phase, SubscriberPhase::Confirmed);
    assert_eq!((state.failures, state.last_error.clone()), (0_u32, None));
    assert!(manager.is_tenant("acme")?);
    let snapshot: Vec<Arc<str>> = manager.snapshot()?;
    assert_eq!(snapshot, ["acme".into(), "fixed".into()]);
    assert_eq!(manager.records()?[1].tenant.name(), "fixed");

    manager.resync("acme")?;
    assert_eq!(next().kind, EventKind::Resynced);
    manager.inject(&observation("MODIFIED", ""))?;
    for kind in [EventKind::Removed, EventKind::Released] {
        let event = next();
        assert_eq!((event.kind, event.reason), (kind, Some(Reason::Unlabelled)));
    }
    subscription.clone().unsubscribe();
    subscription.join(PATIENCE)?;
    manager.close();
    manager.join(PATIENCE)
}

#[test]
fn the_host_adds_tenants_and_reads_the_status() -> Result<()> {
    let manager = Manager::open(options())?;
    let (_subscription, _heard) = subscribe(&manager)?;
    manager.bootstrap(&["more"])?;
    assert!(manager.add("manual")? && !manager.add("manual")?);
    manager.wait(&Condition::Settled, PATIENCE)?;
    manager.ensure_namespace_sa("more", PATIENCE)?;

    let status: Status = manager.status();
    assert!(!status.synced && !status.healthy && status.error.is_some());
    let _: (Duration, u64) = (status.staleness, status.relists);
    assert!(status.tenants.contains(&(Phase::Active, 3_usize)));
    assert_eq!(status.problems, Vec::<SubscriberState>::new());
    let notes: &SubscriberStatus = &status.subscribers[0];
    assert_eq!((&*notes.name, notes.delivered), ("notes", 3_u64));
    assert_eq!(notes.failures, 0_u64);
    assert_eq!([notes.queued, notes.running, notes.stuck], [0_usize; 3]);
    let _: (&[(Duration, u64)], Duration) = (&notes.latency, notes.latency_sum);

    manager.remove("manual")?;
    manager.resync_all()?;
    let kind = |result: Result<()>| result.unwrap_err().kind();
    assert_eq!(kind(manager.remove("fixed")), ErrorKind::Conflict);
    assert_eq!(kind(manager.resync("nobody")), ErrorKind::NotFound);
    assert_eq!(kind(manager.bootstrap(&["A"])), ErrorKind::InvalidArgument);
    let timed_out = manager.wait(&Condition::Synced, Duration::ZERO);
    assert_eq!(kind(timed_out), ErrorKind::Timeout);
    let no_cluster = manager.ensure_namespace_sa("acme", PATIENCE);
    assert_eq!(kind(no_cluster), ErrorKind::Refused);
    manager.close();
    assert_eq!(kind(manager.resync_all()), ErrorKind::Closed);
    Ok(())
}

#[test]
fn a_broken_configuration_is_an_error() {
    for cluster in [
        ClusterSource::KubeconfigData(b"{".to_vec()),
        ClusterSource::KubeconfigPath(PathBuf::from("/no/such/kubeconfig")),
    ] {
        let mut options = options();
        options.cluster = cluster;
        let error = Manager::open(options).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Config);
        let _: Box<dyn std::error::Error + Send + Sync> = Box::new(error.clone());
    }
    assert!(ClusterSource::default() == ClusterSource::Default);
    assert!(ClusterSource::InCluster.clone() != ClusterSource::Default);
}

macro_rules! check_names {
    ($type:ident: $($variant:ident = $name:literal),+) => {$(
        assert_eq!($type::$variant.as_str(), $name);
        assert_eq!($type::$variant.to_string(), $name);
        assert_eq!($name.parse::<$type>(), Ok($type::$variant));
        assert!(HashSet::<_>::from_iter($type::ALL).contains(&$type::$variant));
        assert!(BTreeSet::from_iter($type::ALL).contains(&$type::$variant));
    )+};
}

#[test]
fn names_stay() {
    check_names!(Phase: Discovered = "discovered", Registering = "registering", Active = "active",
        Failed = "failed", Retained = "retained", Deregistering = "deregistering",
        Removed = "removed");
    check_names!(Source: Env = "env", Watcher = "watcher", Manual = "manual");
    check_names!(Removal: TrackOnly = "track-only", DispatchRemove = "dispatch-remove");
    check_names!(Reason: Unlabelled = "unlabelled", Terminating = "terminating",
        Deleted = "deleted", Recreated = "recreated", Manual = "manual");
    check_names!(EventKind: Added = "added", Resynced = "resynced", Removed = "removed",
        Released = "released");
    check_names!(SubscriberPhase: Waiting = "waiting", Running = "running",
        Confirmed = "confirmed", Retrying = "retrying", GaveUp = "gave-up", Stuck = "stuck",
        Released = "released");
    check_names!(Role: Fetcher = "fetcher", Builder = "builder", Executor = "executor",
        Buildermgr = "buildermgr", Timer = "timer", Kubewatcher = "kubewatcher", Kafka = "kafka",
        Keda = "keda", Canaryconfig = "canaryconfig", Logger = "logger", Router = "router");
    assert_eq!(PROVISIONER, "provisioner");
    assert_eq!(DEFAULT_SELECTOR, "fission.io/managed=true");
    assert_eq!(VERSION.split('.').count(), 3);
    assert!(
        [
            LogLevel::Debug,
            LogLevel::Info,
            LogLevel::Warn,
            LogLevel::Error
        ]
        .is_sorted()
    );
    assert_ne!(Outcome::Retry(String::new()), Outcome::Final(String::new()));
    let _ = [
        ErrorKind::Limit,
        ErrorKind::WouldDeadlock,
        ErrorKind::Cluster,
        ErrorKind::Late,
        ErrorKind::Panic,
    ];
}

#[test]
fn handles_may_cross_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    fn sent<T: Send + 'static>() {}
    shared::<(Manager, Subscription, Delivery, Event, Record, Status)>();
    sent::<(Options, LogSink)>();
    assert!(Sources::default().is_empty() && !Status::default().synced);
    assert!(Changes::default().joined.is_empty());
}
