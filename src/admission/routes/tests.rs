use std::time::Duration;

use serde_json::{Value, json};

use super::*;

/// Plays the cluster for one router at a time. Each trigger is known as `NAMESPACE/NAME`.
struct Cluster {
    world: World,
    triggers: BTreeMap<String, Object>,
    stored: String,
    router: RouteTable,
    now: Instant,
    created: u32,
}

fn name_of(key: &str) -> TriggerName {
    let (namespace, name) = key.split_once('/').unwrap();
    TriggerName {
        namespace: namespace.into(),
        name: name.into(),
    }
}

impl Cluster {
    fn new(mode: RouteMode) -> Self {
        let mut cluster = Self {
            world: World::default(),
            triggers: BTreeMap::new(),
            stored: String::new(),
            router: RouteTable::new(1),
            now: Instant::now(),
            created: 0,
        };
        cluster.world.mode = mode;
        cluster.label("a").label("b").label("shop").label("static");
        cluster.settle();
        cluster
    }

    fn label(&mut self, name: &str) -> &mut Self {
        self.created += 1;
        let standing = Standing {
            uid: self.created.to_string().into(),
            is_static: name == "static",
            ..Standing::default()
        };
        self.world.namespaces.insert(name.into(), standing);
        self
    }

    fn grant(&mut self, name: &str, list: &str) -> &mut Self {
        self.world.namespaces.get_mut(name).unwrap().hosts =
            crate::base::hosts::Hosts::from_list(list);
        self.settle()
    }

    /// No router hears of it until it is set again, or one starts.
    fn write(&mut self, key: &str, spec: &Value) -> &mut Self {
        let TriggerName { namespace, name } = name_of(key);
        self.created += 1;
        let trigger = self.triggers.entry(key.to_owned()).or_insert_with(|| {
            let mut new = Object::default();
            new.metadata.namespace = namespace.to_string();
            new.metadata.name = name.to_string();
            new.metadata.creation_timestamp = format!("{:09}", self.created);
            new
        });
        trigger.spec = spec.clone();
        self
    }

    fn set(&mut self, key: &str, spec: &Value) -> &mut Self {
        self.write(key, spec);
        self.router.set(&self.triggers[key], true);
        self.settle()
    }

    fn remove(&mut self, key: &str) -> &mut Self {
        self.triggers.remove(key);
        self.router.remove(&name_of(key));
        self.settle()
    }

    fn settle(&mut self) -> &mut Self {
        self.router.decide(self.world.clone(), self.now);
        if let Some(text) = self.router.record_to_store() {
            self.router.read_record(&text, self.now);
            self.stored = text;
        }
        self
    }

    fn another_router(&self) -> RouteTable {
        let mut router = RouteTable::new(self.created.into());
        router.read_record(&self.stored, self.now);
        for (key, trigger) in &self.triggers {
            router.set(trigger, !key.ends_with("broken"));
        }
        router.decide(self.world.clone(), self.now);
        router.handle_complete();
        router
    }

    fn restart(&mut self) -> &mut Self {
        self.router = self.another_router();
        self.settle()
    }

    fn losers(&self) -> Vec<String> {
        losers(&self.router)
    }
}

fn losers(router: &RouteTable) -> Vec<String> {
    let lost = router.triggers.iter().filter_map(|(name, trigger)| {
        let part = ["", " ingress"][usize::from(trigger.loss.as_ref()?.is_only_ingress)];
        Some(format!("{}/{}{part}", name.namespace, name.name))
    });
    lost.collect()
}

const NONE: [&str; 0] = [];

fn with(mut spec: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        spec[key] = value.clone();
    }
    spec
}

fn url(path: &str) -> Value {
    json!({"relativeurl": path, "methods": ["GET"]})
}

fn prefix(path: &str) -> Value {
    json!({"prefix": path, "methods": ["GET"]})
}

fn at(host: &str, path: &str) -> Value {
    with(url(path), json!({"host": host}))
}

fn ingress(route: &str, host: &str, path: &str) -> Value {
    let config = json!({"host": host, "path": path});
    with(
        url(route),
        json!({"createingress": true, "ingressconfig": config}),
    )
}

fn gateway(route: &str, hosts: &[&str]) -> Value {
    let config = json!({"provider": "gateway", "hostnames": hosts});
    with(url(route), json!({"routeConfig": config}))
}

#[test]
fn a_route_loses_to_an_earlier_one_that_it_overlaps() {
    let by = |method| json!({"relativeurl": "/x", "method": method});
    let cors = |method| with(by(method), json!({"corsConfig": {}}));
    for (first, second, clashes) in [
        (url("/x"), url("/x"), true),
        (url("/x"), url("/X"), false),
        (url("/x"), url("/x/y"), false),
        (prefix("/x"), url("/x"), true),
        (prefix("/x"), url("/x/y"), true),
        (prefix("/x"), url("/xy"), false),
        (prefix("/x/"), url("/x"), false),
        (prefix("/x/y"), prefix("/x/z"), false),
        (url("/x/{id}"), url("/x/new"), true),
        (url("/x{rest:.*}"), url("/xy/z"), true),
        (with(url("/y"), prefix("/x")), url("/y"), false),
        (by("GET"), by("POST"), false),
        (by("get"), url("/x"), true),
        (by("PURGE"), by("purge"), true),
        (cors("GET"), by("OPTIONS"), true),
        (json!({"relativeurl": "/x"}), url("/x"), false),
        (at("one.test", "/x"), at("two.test", "/x"), false),
        (at("one.test", "/x"), at("one.test", "/y"), false),
        (at("one.test", "/x"), url("/x"), true),
        (at("one.test", "/x"), at("ONE.test.:8888", "/x"), true),
        (at("{any}.test", "/x"), at("one.test", "/x"), true),
        (at("{any:.+}.one.test", "/x"), at("{any}.test", "/x"), true),
        (
            at("{any}.one.test", "/x"),
            at("{any}.two.test", "/x"),
            false,
        ),
        (at("one.{any}", "/x"), at("two.test", "/x"), true),
    ] {
        for (first, second) in [(&first, &second), (&second, &first)] {
            for owner in ["a/t", "static/t"] {
                let mut cluster = Cluster::new(RouteMode::Owned);
                let losers = cluster.set(owner, first).set("b/t", second).losers();
                assert_eq!(losers, ["b/t"][..clashes.into()], "{first} {second}");
                assert_eq!(cluster.remove(owner).losers(), NONE);
            }
        }
    }
}

#[test]
fn no_route_gets_calls_for_the_router_or_under_another_tenants_name() {
    let features = data_encoding::BASE64.encode(b"auth:\n  authUriPath: \"/sign/in\"\n");
    for (spec, is_served) in [
        (prefix("/"), false),
        (url("/"), false),
        (with(prefix("/"), json!({"host": "a.test"})), false),
        (url("/{x}/hello"), false),
        (url("{x:.*}"), false),
        (url("/a/{x:y)|(?:.*}"), false),
        (url("/fission-{x}/b/f"), false),
        (url("/fission-function/a/f"), false),
        (at("10.0.0.1", "/router-healthz"), false),
        (url("/_version"), false),
        (prefix("/auth"), false),
        (url("/sign/{x}"), false),
        (url("/shop"), false),
        (url("/shop/new"), false),
        (url("/sh{x}"), false),
        (at("a.test", "/shop/new"), false),
        (url("/static/new"), false),
        (prefix("/a"), true),
        (url("/a/{x:[^)]+}/{y:(?:b|c)}"), true),
        (prefix("/sh"), true),
        (url("/shopping/{x}"), true),
        (url("/auth/hello"), true),
        (at("a.test", "/"), true),
    ] {
        let mut cluster = Cluster::new(RouteMode::Owned);
        cluster.world.login_path = World::login_path_in(&features);
        let losers = cluster.set("a/t", &spec).losers();
        assert_eq!(losers.is_empty(), is_served, "{spec}");
        assert_eq!(
            Cluster::new(RouteMode::Any).set("a/t", &spec).losers(),
            NONE
        );
        let mut cluster = Cluster::new(RouteMode::Owned);
        assert_eq!(cluster.set("static/t", &spec).losers(), NONE);
    }
}

#[test]
fn an_ingress_host_has_one_namespace() {
    let (one, lost): (_, &[_]) = (ingress("/a", "one.test", "/a"), &["b/t ingress"]);
    let certified = json!({"ingressconfig": {"host": "one.test", "tls": "b.tls"}});
    let newer = json!({"routeConfig": {"provider": "ingress", "hostnames": ["one.test"]}});
    for (first, second, want) in [
        (&one, ingress("/b", "one.test", "/b"), lost),
        (&one, ingress("/b", "*.test", "/b"), lost),
        (&one, with(ingress("/b", "", ""), certified), lost),
        (&one, with(url("/b"), newer), lost),
        (&one, gateway("/b", &["two.test", "one.test"]), lost),
        (&one, at("one.test", "/b"), &["b/t"]),
        (&at("one.test", "/a"), ingress("/b", "one.test", "/b"), lost),
        (
            &gateway("/a", &["*.test"]),
            gateway("/b", &["two.test"]),
            lost,
        ),
        (&ingress("/a", "*", "/x"), ingress("/b", "*", "/x/y"), lost),
        (&one, ingress("/b", "two.test", "/"), &[]),
        (&one, ingress("/b", "{any}", "/b"), &[]),
        (&one, ingress("/b", "*", "/b"), &[]),
        (&ingress("/a", "", ""), ingress("/b", "", ""), &[]),
    ] {
        for mode in [RouteMode::Owned, RouteMode::Prefix] {
            let mut cluster = Cluster::new(mode);
            let losers = cluster.set("a/t", first).set("b/t", &second).losers();
            assert_eq!(losers, want, "{first} {second}");
            assert_eq!(cluster.restart().losers(), want);
            assert_eq!(cluster.remove("a/t").losers(), NONE);
        }
    }
    let mut cluster = Cluster::new(RouteMode::Owned);
    for everywhere in [gateway("/b", &[]), ingress("/b", "*", "/b|/a")] {
        assert_eq!(cluster.set("b/t", &everywhere).losers(), lost);
    }
}

#[test]
fn in_the_mode_host_a_tenant_has_all_of_its_own() {
    let mut cluster = Cluster::new(RouteMode::Host(".test".into()));
    let own = json!({"host": "a.test", "prefix": "/", "method": "GET", "createingress": true});
    cluster.set("static/t", &ingress("/x", "*.test", "/"));
    assert_eq!(cluster.set("a/t", &own).losers(), NONE);
}

#[test]
fn nothing_older_and_no_later_name_displaces_a_route() {
    let mut cluster = Cluster::new(RouteMode::Owned);
    cluster.write("late/older", &url("/later/y"));
    let waiting = cluster.triggers.remove("late/older").unwrap();
    cluster
        .set("a/older", &url("/a"))
        .set("shop/older", &url("/shop"));
    cluster.set("b/t", &prefix("/later"));
    cluster.set("a/older", &url("/later/x"));
    cluster.write("shop/older", &prefix("/later"));
    cluster.triggers.insert("late/older".into(), waiting);
    cluster.label("late").label("later").restart();
    cluster.set("later/own", &url("/later/hello"));
    let want = ["a/older", "late/older", "later/own", "shop/older"];
    assert_eq!(cluster.losers(), want);
    assert_eq!(cluster.restart().losers(), want);

    cluster.remove("b/t").set("b/t", &prefix("/later"));
    assert_eq!(
        cluster.losers(),
        ["a/older", "b/t", "late/older", "shop/older"]
    );
}

#[test]
fn an_owner_that_edits_its_route_keeps_it_but_gets_no_others_method() {
    let by = |methods: &[&str]| json!({"relativeurl": "/x", "methods": methods});
    let mut cluster = Cluster::new(RouteMode::Owned);
    cluster.set("a/waits", &url("/a")).set("b/t", &by(&["GET"]));
    cluster
        .set("a/waits", &by(&["GET"]))
        .set("shop/t", &by(&["PUT"]));
    assert_eq!(
        cluster.set("b/t", &by(&["GET", "POST"])).losers(),
        ["a/waits"]
    );
    cluster.write("b/t", &by(&["GET", "HEAD"]));
    assert_eq!(cluster.restart().losers(), ["a/waits"]);
    cluster.write("b/t", &by(&["GET", "PUT"]));
    assert_eq!(cluster.restart().losers(), ["b/t"]);
}

#[test]
fn a_namesake_holds_nothing() {
    let mut cluster = Cluster::new(RouteMode::Owned);
    cluster.set("a/t", &url("/x")).set("b/t", &url("/x"));
    cluster.triggers.remove("a/t");
    cluster.label("a").write("a/t", &url("/x"));
    assert_eq!(cluster.restart().losers(), ["a/t"]);
}

#[test]
fn a_static_route_displaces_only_what_would_take_all_its_calls() {
    let mut cluster = Cluster::new(RouteMode::Owned);
    cluster.set("a/t", &url("/a")).set("b/t", &prefix("/x"));
    assert_eq!(cluster.set("static/all", &prefix("/")).losers(), NONE);
    assert_eq!(cluster.set("static/t", &url("/x/y")).losers(), ["b/t"]);
}

#[test]
fn what_served_before_there_were_owners_goes_on_unless_it_takes_anothers_calls() {
    for is_restarted in [false, true] {
        let mut cluster = Cluster::new(RouteMode::Any);
        for (key, spec) in [
            ("a/broken", url("/x")),
            ("b/works", url("/x")),
            ("a/abroad", url("/shop/old")),
            ("a/grabs", prefix("/b")),
            ("b/home", url("/b/hello")),
            ("a/all", prefix("/")),
            ("a/shares", ingress("/a/1", "one.test", "/a")),
            ("b/shares", ingress("/b/1", "one.test", "/b")),
        ] {
            cluster.write(key, &spec);
        }
        assert_eq!((cluster.restart().losers(), &*cluster.stored), (vec![], ""));
        cluster.world.mode = RouteMode::Owned;
        if is_restarted {
            cluster.restart();
        }
        let want = ["a/all", "a/broken", "a/grabs"];
        assert_eq!(cluster.settle().losers(), want);
        assert_eq!(cluster.restart().losers(), want);
        cluster.set("b/more", &ingress("/b/2", "one.test", "/b/2"));
        cluster.set("shop/t", &ingress("/shop/1", "one.test", "/shop"));
        assert_eq!(cluster.losers()[3..], ["shop/t ingress"]);
    }
}

#[test]
fn two_routers_that_disagree_follow_the_record() {
    let mut cluster = Cluster::new(RouteMode::Owned);
    let (mut other, world, now) = (cluster.another_router(), cluster.world.clone(), cluster.now);
    cluster.write("a/t", &url("/x")).set("b/t", &url("/x"));
    cluster.set("a/t", &url("/x"));
    other.set(&cluster.triggers["a/t"], true);
    other.decide(world.clone(), now);

    // It keeps what it has yet to hear of, for a while.
    other.read_record(&cluster.stored, now);
    other.decide(world.clone(), now);
    let both = other.record_to_store().unwrap();
    cluster.router.read_record(&both, now);
    assert_eq!(cluster.settle().losers(), ["a/t"]);
    other.set(&cluster.triggers["b/t"], true);
    other.decide(world.clone(), now);
    assert_eq!(losers(&other), ["a/t"]);
    other.read_record(&cluster.stored, now);
    other.decide(world.clone(), now);
    assert_eq!(other.record_to_store(), None);

    cluster.set("shop/t", &url("/y"));
    other.read_record(&cluster.stored, now);
    other.decide(world.clone(), now);
    assert_eq!(other.record_to_store(), None);
    other.decide(world, now + Duration::from_secs(61));
    assert!(other.record_to_store().is_some());
}

#[test]
fn a_deleted_record_is_stored_again() {
    let mut cluster = Cluster::new(RouteMode::Owned);
    let before = std::mem::take(&mut cluster.set("a/t", &url("/x")).stored);
    cluster.router.read_record("", cluster.now);
    assert_eq!(cluster.settle().stored, before);
}

/// Whether the router would give a call to this trigger, by a matcher that shares no code with ours.
fn takes(spec: &Value, (host, path, method): (&str, &str, &str)) -> bool {
    let fits = |template: &str, text: &str, separator, is_prefix: bool| {
        let (wanted, given) = (template.split(separator), text.split(separator));
        let (wanted, given) = (Vec::from_iter(wanted), Vec::from_iter(given));
        let mut pairs = wanted.iter().zip(&given);
        (wanted.len() == given.len() || is_prefix && wanted.len() < given.len())
            && pairs.all(|(wanted, given)| wanted == given || *wanted == "{v}")
    };
    let template = spec["prefix"].as_str().or(spec["relativeurl"].as_str());
    let wanted_host = spec["host"].as_str().unwrap();
    spec["method"] == method
        && (wanted_host.is_empty() || fits(wanted_host, host, '.', false))
        && fits(template.unwrap(), path, '/', spec["prefix"].is_string())
}

#[test]
fn no_call_is_for_two_namespaces_and_no_served_route_is_displaced() {
    let mut calls = Vec::new();
    for first in ["a", "b", "late", "x", "y"] {
        for rest in ["", "/x", "/y", "/x/x", "/x/y", "/y/x", "/y/y"] {
            for host in ["one.test", "two.test"] {
                calls
                    .extend(["GET", "PUT"].map(|method| (host, format!("/{first}{rest}"), method)));
            }
        }
    }
    let mut refusals = 0;
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pick = |from: &[&'static str]| random.choice(from).copied().unwrap();
        let mut cluster = Cluster::new(RouteMode::Owned);
        for step in 0..30 {
            let key = format!("{}/{}", pick(&["a", "b", "shop"]), pick(&["1", "2", "3"]));
            let first = pick(&["/a", "/b", "/late", "/x", "/x", "/x", "/y", "/{v}"]);
            let path = [
                first,
                pick(&["", "/x", "/y", "/{v}"]),
                pick(&["", "", "/x"]),
            ]
            .concat();
            let spec = json!({
                pick(&["prefix", "relativeurl"]): path,
                "host": pick(&["", "", "one.test", "two.test", "{v}.test"]),
                "method": pick(&["GET", "PUT"]),
            });
            let (known, lost) = (cluster.triggers.clone(), cluster.losers());
            match pick(&["set", "set", "set", "unheard", "remove", "label"]) {
                "set" => cluster.set(&key, &spec),
                "unheard" => cluster.write(&key, &spec).restart(),
                "remove" => cluster.remove(&key),
                _ => cluster.label("late").settle(),
            };
            let (losers_now, context) = (cluster.losers(), format!("seed {seed}, step {step}"));
            refusals += losers_now.len();
            for loser in losers_now.iter().filter(|loser| **loser != key) {
                assert!(
                    lost.contains(loser) || !known.contains_key(loser),
                    "{context}"
                );
            }
            assert_eq!(losers(&cluster.another_router()), losers_now, "{context}");
            for (host, path, method) in &calls {
                let takers = cluster.triggers.iter().filter(|(key, trigger)| {
                    takes(&trigger.spec, (host, path, method)) && !losers_now.contains(key)
                });
                let mut owners = BTreeSet::from_iter(takers.map(|(_, it)| &*it.metadata.namespace));
                owners.extend(path.split('/').nth(1).filter(|it| ["a", "b"].contains(it)));
                assert!(owners.len() <= 1, "{context}: {method} {host}{path}");
            }
        }
    }
    assert!(refusals > 500, "only {refusals} refusals were tried");
}

#[test]
fn a_granted_host_is_its_tenants_alone_in_every_mode_and_the_older_grant_holds() {
    for mode in [
        RouteMode::Any,
        RouteMode::Owned,
        RouteMode::Prefix,
        RouteMode::Host(".fn".into()),
    ] {
        let all = |host| json!({"host": host, "prefix": "/", "methods": ["GET"]});
        let mut cluster = Cluster::new(mode);
        cluster.set(
            "a/early",
            &json!({"host": "www.shop.test", "relativeurl": "/a", "methods": ["GET"]}),
        );
        cluster
            .grant("shop", "www.shop.test")
            .grant("b", "*.shop.test, b.test");
        cluster
            .set("shop/all", &all("www.shop.test"))
            .set("b/below", &all("x.shop.test"));
        cluster
            .set("b/taken", &all("WWW.shop.test:80"))
            .set("b/wide", &all("{name}.shop.test"));
        cluster.set(
            "a/any",
            &json!({"host": "{name:.*}", "relativeurl": "/a/any", "methods": ["GET"]}),
        );
        cluster.set(
            "a/plain",
            &json!({"relativeurl": "/a/plain", "methods": ["GET"]}),
        );
        let ingress = json!({"host": "b.test", "path": "/"});
        cluster.set("a/web", &json!({"relativeurl": "/a/web", "methods": ["GET"], "createingress": true, "ingressconfig": ingress}));
        for _ in 0..2 {
            assert_eq!(
                cluster.losers(),
                ["a/any", "a/early", "a/web ingress", "b/taken", "b/wide"]
            );
            let grants = cluster.router.grants();
            let holders = ["WWW.shop.test.:8888", "a.b.shop.test", "shop.test"]
                .map(|host| grants.holder_of(host));
            assert_eq!(holders, [Some("shop"), Some("b"), None]);
            let clash = Clash {
                host: "*.shop.test".into(),
                loser: "b".into(),
                holder: "shop".into(),
            };
            assert_eq!(Vec::from_iter(grants.clashes()), [clash]);
            cluster.restart();
        }
        cluster.grant("shop", "");
        assert_eq!(
            cluster.losers(),
            ["a/any", "a/early", "a/web ingress", "shop/all"]
        );
    }
}
