//! The schedule under load, on a virtual clock.

use std::cell::Cell;

use super::*;

const TICK: Duration = Duration::from_millis(10);
const HANGS: (u32, Next) = (3500, Next::Retry(Duration::ZERO));
const FAILS: (u32, Next) = (1, Next::Retry(Duration::ZERO));
const WORKS: (u32, Next) = (10, Next::Done);

struct Load {
    schedule: Schedule,
    now: Instant,
    /// Ten retries a second.
    next_retry: Cell<Instant>,
    running: HashMap<Arc<str>, (Instant, Next)>,
    tries: usize,
    done: Vec<String>,
}

impl Load {
    fn of(prefix: &str, count: usize) -> Self {
        let now = Instant::now();
        let mut load = Self {
            schedule: Schedule {
                rng: fastrand::Rng::with_seed(1),
                ..Schedule::default()
            },
            now,
            next_retry: Cell::new(now),
            running: HashMap::new(),
            tries: 0,
            done: Vec::new(),
        };
        (0..count).for_each(|number| load.add(&format!("{prefix}{number}")));
        load
    }

    fn add(&mut self, name: &str) {
        self.schedule.handle_added(&name.into(), self.now);
    }

    /// `work` says how many ticks a name's run takes, and how it ends.
    fn pass(&mut self, ticks: u32, work: impl Fn(&str) -> (u32, Next)) {
        for _ in 0..ticks {
            self.now += TICK;
            let now = self.now;
            let mut ended: Vec<_> = self.running.extract_if(|_, (end, _)| *end <= now).collect();
            ended.sort_by_key(|(name, _)| name.clone());
            for (name, (_, next)) in ended {
                self.schedule.handle_finished(&name, Some(next), now);
                self.done
                    .extend(matches!(next, Next::Done).then(|| name.to_string()));
            }
            let take_retry = || match self.next_retry.get() {
                at if at > now => Err(at),
                _ => {
                    self.next_retry.set(now + 10 * TICK);
                    Ok(())
                }
            };
            loop {
                match self.schedule.poll(now, take_retry) {
                    Step::Start(name) => {
                        let (ticks, next) = work(&name);
                        self.tries += 1;
                        assert!(
                            self.running
                                .insert(name, (now + TICK * ticks, next))
                                .is_none()
                        );
                    }
                    Step::Cancel(name) => {
                        self.running.remove(&name);
                        self.schedule.handle_finished(&name, None, now);
                    }
                    Step::Wait(_) => break,
                }
            }
            assert!(self.running.len() <= 22);
        }
    }
}

fn all_but_healthy(trouble: (u32, Next)) -> impl Fn(&str) -> (u32, Next) {
    move |name| if name == "healthy" { WORKS } else { trouble }
}

#[test]
fn names_that_hang_do_not_hold_up_a_healthy_one() {
    let any_time = (1..1000).step_by(37).map(|ticks| (200, ticks, 62));
    for (hanging, head_start, patience) in any_time.chain([(8, 1, 11), (8, 1000, 11)]) {
        let mut load = Load::of("hanging", hanging);
        load.pass(head_start, all_but_healthy(HANGS));
        load.add("healthy");
        load.pass(patience, all_but_healthy(HANGS));
        assert_eq!(
            load.done,
            ["healthy"],
            "{hanging} hanging for {head_start} ticks"
        );
    }
}

#[test]
fn slow_work_is_given_its_time_in_the_end() {
    let mut load = Load::of("slow", 40);
    load.pass(30_000, |_| (2000, Next::Done));
    assert_eq!(load.done.len(), 40);
}

#[test]
fn a_change_goes_ahead_of_a_backlog_which_drains_even_under_endless_changes() {
    let mut load = Load::of("old", 900);
    load.pass(1, |_| WORKS);
    load.add("live");
    load.pass(20, |_| WORKS);
    assert!(load.done.contains(&"live".to_owned()));
    for number in 0..2500 {
        load.add(&format!("new{number}"));
        load.pass(1, |_| WORKS);
    }
    assert_eq!(
        load.done
            .iter()
            .filter(|name| name.starts_with("old"))
            .count(),
        900
    );
}

#[test]
fn retries_share_a_budget_and_recover_together() {
    let mut load = Load::of("refused", 200);
    load.pass(2000, |_| FAILS);
    assert!((500..=600).contains(&load.tries), "{}", load.tries);
    load.pass(100, |_| (1, Next::Done));
    assert_eq!(load.done.len(), 200);
}

#[test]
fn a_first_retry_does_not_wait_for_the_budget() {
    let mut load = Load::of("refused", 200);
    load.pass(200, |_| FAILS);
    load.add("healthy");
    load.pass(1, |_| FAILS);
    load.pass(13, all_but_healthy(FAILS));
    assert_eq!(load.done, ["healthy"]);
}

#[test]
fn a_busy_server_pauses_all_work_but_one_throttled_name_does_not() {
    let throttled = (1, Next::Retry(Duration::from_secs(5)));
    let mut load = Load::of("any", 100);
    load.pass(499, |_| throttled);
    assert_eq!(load.tries, 10);

    let mut load = Load::of("throttled", 1);
    load.pass(600, |_| throttled);
    assert_eq!(load.tries, 2);
    load.add("healthy");
    load.pass(11, all_but_healthy(throttled));
    assert_eq!(load.done, ["healthy"]);
}

#[test]
fn a_name_added_while_it_runs_runs_once_more() {
    let mut load = Load::of("a", 1);
    load.pass(1, |_| WORKS);
    (0..5).for_each(|_| load.add("a0"));
    load.pass(100, |_| WORKS);
    assert_eq!(load.tries, 2);
}

#[test]
fn news_does_not_cut_short_a_rest_that_the_server_asked_for() {
    let mut load = Load::of("a", 1);
    load.pass(10, |_| (1, Next::Retry(Duration::from_secs(1))));
    load.add("a0");
    load.pass(85, |_| WORKS);
    assert_eq!(load.tries, 1);
    load.pass(20, |_| WORKS);
    assert_eq!(load.done, ["a0"]);
}
