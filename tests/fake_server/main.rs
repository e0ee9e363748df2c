//! The library and the command against a fake API server.

mod command;
mod faults;
mod host;
mod kubeconfigs;
mod server;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use nswatch::{
    ClusterSource, Condition, EventKind, Manager, Options, Outcome, Reason, Removal,
    SubscribeOptions,
};
use serde_json::json;
use server::Server;

const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
fn eventually(what: impl Fn() -> String, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never saw {}", what());
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn options(server: &Server) -> Options {
    let mut options = Options::default();
    options.cluster = ClusterSource::KubeconfigData(server.kubeconfig(&json!({})).into_bytes());
    options.removal = Removal::DispatchRemove;
    options.ignore_env = true;
    options
}

/// A manager on a server, with a subscriber that notes all but the releases that follow a removal.
struct Scene {
    server: Server,
    manager: Manager,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Scene {
    /// `prepare` runs before the manager opens.
    fn new(tenants: &[&str], prepare: impl FnOnce(&Server, &mut Options)) -> Self {
        let server = Server::start();
        server.with(|state| tenants.iter().for_each(|name| state.label(name)));
        let mut options = options(&server);
        prepare(&server, &mut options);
        let mut subscriber = SubscribeOptions::new("notes");
        subscriber
            .kinds
            .retain(|kind| *kind != EventKind::Released || options.removal == Removal::TrackOnly);
        let (manager, heard) = (
            Manager::open(options).unwrap(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let notes = heard.clone();
        let note = move |delivery: nswatch::Delivery| {
            let event = delivery.event();
            let line = format!(
                "{} {} {}",
                event.kind,
                event.tenant.name(),
                event.reason.map_or("", Reason::as_str)
            );
            notes.lock().unwrap().push(line.trim().to_owned());
            delivery.complete(Outcome::Done);
        };
        manager.subscribe(subscriber, note).unwrap();
        Self {
            server,
            manager,
            heard,
        }
    }

    /// Healthy, and with its first tenants heard and forgotten.
    fn running(tenants: &[&str], prepare: impl FnOnce(&Server, &mut Options)) -> Self {
        let scene = Self::new(tenants, prepare);
        scene.manager.wait(&Condition::Healthy, PATIENCE).unwrap();
        scene.manager.wait(&Condition::Settled, PATIENCE).unwrap();
        scene.heard.lock().unwrap().clear();
        scene
    }

    /// Waits until the manager is healthy and the subscriber has heard exactly this, in any order
    /// between tenants.
    #[track_caller]
    fn expect(&self, want: &[&str]) {
        let report = || {
            format!(
                "{want:?}, but {:?} and {:?}",
                self.heard,
                self.manager.status().error
            )
        };
        eventually(report, || {
            self.heard.lock().unwrap().len() >= want.len() && self.manager.status().healthy
        });
        self.manager.wait(&Condition::Settled, PATIENCE).unwrap();
        let mut heard = std::mem::take(&mut *self.heard.lock().unwrap());
        heard.sort_by_key(|line| line.split(' ').nth(1).map(str::to_owned));
        assert_eq!(heard, want);
    }

    #[track_caller]
    fn expect_problem(&self, mention: &str) {
        let problem = || {
            self.manager
                .status()
                .error
                .map(|error| error.to_string())
                .unwrap_or_default()
        };
        eventually(
            || format!("{mention:?}, but {:?}", problem()),
            || problem().contains(mention),
        );
    }

    fn snapshot(&self) -> String {
        self.manager.snapshot().unwrap().join(",")
    }
}
