use super::*;

/// Plays the API server: a token `NAME:…` is that account's, and only alice may invoke.
struct Cluster {
    callers: Callers,
    now: Instant,
    reviews: usize,
    is_down: bool,
    is_revoked: bool,
    tenant_uid: &'static str,
    revoked_token: &'static str,
}

impl Cluster {
    fn new() -> Self {
        Self {
            callers: Callers::new("fission"),
            now: Instant::now(),
            reviews: 0,
            is_down: false,
            is_revoked: false,
            tenant_uid: "1",
            revoked_token: "",
        }
    }

    fn check(&mut self, token: &str, function: &str) -> Check {
        let settings = CallerSettings::default();
        let call = Credential::new(token, ("acme", self.tenant_uid), function, &settings).unwrap();
        let account = token.rsplit_once(':').map(|(name, _)| name.to_owned());
        let origin = account.map_or(Origin::Elsewhere, Origin::Account);
        self.callers.check(&call, Some(&origin), self.now)
    }

    fn answer(&mut self) {
        for review in std::mem::take(&mut self.callers.reviews) {
            let answer = match &review.question {
                _ if self.is_down => Answer::Unknown,
                Question::Token { token, .. } if token == self.revoked_token => Answer::No,
                Question::Token { token, .. } => match token.rsplit_once(':') {
                    Some((name, rest)) if !rest.starts_with("revoked") => {
                        Answer::Yes(Arc::new(User {
                            username: name.to_owned(),
                            ..User::default()
                        }))
                    }
                    _ => Answer::No,
                },
                Question::Right { user, .. } if user.username == "bob" || self.is_revoked => {
                    Answer::No
                }
                Question::Right { user, .. } => Answer::Yes(user.clone()),
            };
            self.reviews += 1;
            self.callers.handle_answer(&review, answer, self.now);
        }
    }

    /// The call's HTTP status, or 0 if it still waits.
    fn call(&mut self, token: &str, function: &str) -> u16 {
        for _ in 0..3 {
            let check = self.check(token, function);
            self.answer();
            match check {
                Check::Allowed(_) => return 200,
                Check::Refused(refusal) => return refusal.status,
                Check::Pending | Check::NeedsOrigin => {}
            }
        }
        0
    }

    fn pass(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }
}

#[test]
fn no_verdict_holds_in_a_namesake() {
    let (mut cluster, own) = (Cluster::new(), "system:serviceaccount:acme:caller:1");
    assert_eq!(
        (cluster.call(own, "f"), cluster.call("alice:1", "f")),
        (200, 200)
    );
    cluster.pass(1);
    (cluster.tenant_uid, cluster.revoked_token) = ("2", own);
    assert_eq!(cluster.call(own, "f"), 401);
    cluster.is_revoked = true;
    assert_eq!(cluster.call("alice:1", "f"), 403);
}

#[test]
fn a_token_and_a_right_are_each_reviewed_once() {
    let mut cluster = Cluster::new();
    assert!((0..10).all(|_| cluster.check("alice:1", "f") == Check::Pending));
    for _ in 0..10 {
        assert_eq!(cluster.call("Bearer alice:1 ", "f"), 200);
        assert_eq!(cluster.call("bob:1", "f"), 403);
        assert_eq!(cluster.call("wrong", "f"), 401);
    }
    assert_eq!(cluster.reviews, 5);
    assert_eq!(cluster.call("alice:1", "g"), 200);
    assert_eq!(cluster.reviews, 6);
}

#[test]
fn a_steady_caller_never_waits_and_loses_a_revoked_right_within_the_cache_time() {
    let mut cluster = Cluster::new();
    assert_eq!(cluster.call("alice:1", "f"), 200);
    for _ in 0..100 {
        cluster.pass(1);
        assert_eq!(
            cluster.check("alice:1", "f"),
            Check::Allowed("alice".into())
        );
        cluster.answer();
    }
    cluster.is_revoked = true;
    cluster.pass(30);
    assert_eq!(cluster.call("alice:1", "f"), 403);
    cluster.is_revoked = false;
    cluster.pass(5);
    assert_eq!(cluster.call("alice:1", "f"), 200);
}

#[test]
fn an_outage_neither_shortens_nor_lengthens_a_yes() {
    let mut cluster = Cluster::new();
    assert_eq!(cluster.call("alice:1", "f"), 200);
    cluster.is_down = true;
    for _ in 1..30 {
        cluster.pass(1);
        assert_eq!(cluster.call("alice:1", "f"), 200);
    }
    cluster.pass(1);
    assert_eq!(cluster.call("alice:1", "f"), 503);
    cluster.is_down = false;
    cluster.pass(1);
    assert_eq!(cluster.call("alice:1", "f"), 200);
}

#[test]
fn wrong_tokens_cost_few_reviews_and_lock_nobody_out() {
    let (mut cluster, started) = (Cluster::new(), Instant::now());
    assert_eq!(cluster.call("alice:1", "f"), 200);
    for number in 0..2 * MAX_TOKENS {
        assert_eq!(cluster.call(&format!("wrong{number}"), "f"), 401);
    }
    for number in 0..1000 {
        assert_ne!(cluster.call(&format!("alice:revoked{number}"), "f"), 200);
    }
    let allowance = 222.0 + 60.0 * started.elapsed().as_secs_f64();
    assert!(cluster.reviews as f64 <= allowance, "{}", cluster.reviews);
    cluster.pass(60);
    assert_eq!(cluster.call("alice:1", "f"), 200);
    assert_eq!(cluster.call("carol:1", "f"), 200);
}

#[test]
fn fissions_own_roles_may_call_many_functions_at_once() {
    let mut cluster = Cluster::new();
    let timer = "system:serviceaccount:fission:timer:1";
    assert!((0..2000).all(|number| cluster.call(timer, &number.to_string()) == 200));
}

#[test]
fn a_busy_server_is_left_alone() {
    let mut cluster = Cluster::new();
    let until = cluster.now + Duration::from_secs(2);
    cluster.callers.handle_busy(until);
    assert_eq!((cluster.call("alice:1", "f"), cluster.reviews), (0, 0));
    cluster.pass(2);
    assert_eq!(cluster.call("alice:1", "f"), 200);
}
