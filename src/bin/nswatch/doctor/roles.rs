//! Whether Fission's parts run, and announce themselves.

use std::{
    collections::HashMap,
    time::{Duration, Instant, SystemTime},
};

use nswatch::{
    Result,
    internals::{Chart, RoleProcess},
};

use super::{
    context::Doctor,
    finding::{Finding, helm_upgrade, shell_word},
    workloads::{
        PROVISIONER, WEBHOOK, Workload, {self},
    },
};
use crate::{
    pod::{Pod, Trouble},
    served::Roles,
};

/// How long a pod may take to start and announce itself, and how long we wait to see whether it does.
pub const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(500);

pub struct Deployed {
    pub workloads: Vec<Workload>,
    /// `None` if they could not be read.
    pub roles: Option<Roles>,
}

enum State {
    Sound,
    /// It is too early to tell. The finding holds if that lasts.
    Starting(Option<Finding>),
    Faulty(Finding),
}

/// Waits out a rollout, since neither silence nor a finding would be true of a pod that has just started.
pub async fn check(doctor: &mut Doctor<'_>, chart: Option<&Chart>) -> Deployed {
    let (started, home) = (Instant::now(), doctor.fission_namespace.clone());
    if chart.is_some_and(|chart| chart.settings.is_none()) {
        let message = "the chart is that of nswatch 0.1, which does not let the roles announce themselves, \
                       so it is not known whether they are ported, healthy and of one version";
        doctor.findings.push(Finding::new(
            "outdated-chart",
            "",
            message,
            helm_upgrade(&home, "").replace("--reuse", "--reset-then-reuse"),
        ));
    }
    loop {
        let (workloads, roles) = (
            workloads::find(doctor, chart).await,
            Roles::read(doctor.cluster, &home).await,
        );
        let states = states(&workloads, &roles, chart, &home);
        let is_faulty = states
            .iter()
            .flatten()
            .any(|state| matches!(state, State::Faulty(_)));
        let is_starting = states
            .iter()
            .flatten()
            .any(|state| matches!(state, State::Starting(_)));
        if is_starting && !is_faulty && started.elapsed() < PATIENCE {
            tokio::time::sleep(POLL).await;
            continue;
        }
        for state in doctor
            .attempt("whether Fission's roles run", states)
            .unwrap_or_default()
        {
            match state {
                State::Faulty(finding) => doctor.findings.push(finding),
                State::Starting(finding) if !is_faulty => doctor.findings.extend(finding),
                _ => {}
            }
        }
        return Deployed {
            workloads: workloads.unwrap_or_default(),
            roles: roles.ok(),
        };
    }
}

fn states(
    workloads: &Result<Vec<Workload>>,
    roles: &Result<Roles>,
    chart: Option<&Chart>,
    home: &str,
) -> Result<Vec<State>> {
    let workloads = workloads.as_ref().map_err(Clone::clone)?;
    let roles = roles.as_ref().map_err(Clone::clone)?;
    let mut pods: Vec<_> = roles
        .pods
        .as_ref()
        .map_err(Clone::clone)?
        .values()
        .collect();
    pods.sort_unstable_by_key(|pod| &pod.meta.name);
    let processes = roles
        .processes
        .iter()
        .map(|process| (process.pod.as_str(), process))
        .collect();
    let view = View {
        pods,
        processes,
        chart,
        home,
    };
    let mut states: Vec<_> = workloads
        .iter()
        .map(|workload| view.workload(workload))
        .collect();

    let alive = roles.alive();
    let is_deployed = |part| workloads.iter().any(|workload| workload.part == part);
    let announced = |part| {
        alive
            .processes
            .iter()
            .filter(move |process| process.role == part)
    };
    for part in ["executor", "router"] {
        if !is_deployed(part) && announced(part).next().is_none() {
            let message = format!("nothing in {home} runs the {part}, and none announces itself");
            let fix = "install Fission, or name its namespace with --fission-namespace";
            states.push(State::Faulty(Finding::new("role-down", "", message, fix)));
        }
    }
    let lacking = match chart
        .and_then(|chart| chart.settings.as_ref())
        .and_then(|settings| settings.provisioner.as_deref())
    {
        Some("separate") if !is_deployed(PROVISIONER) => {
            Some("set the chart's provisioner.image, or run `nswatch provision`")
        }
        Some("executor") if announced("executor").any(|process| process.announcement.synced) => {
            Some("let the executor provision, or set the chart's provisioner.mode to say who does")
        }
        _ => None,
    };
    if let Some(fix) = lacking.filter(|_| !alive.provisions) {
        let message = "no provisioner announces itself, so a new tenant gets no rights";
        states.push(State::Faulty(Finding::new("role-down", "", message, fix)));
    }
    Ok(states)
}

struct View<'a> {
    pods: Vec<&'a Pod>,
    /// By the name of their pod.
    processes: HashMap<&'a str, &'a RoleProcess>,
    chart: Option<&'a Chart>,
    home: &'a str,
}

fn down(workload: &Workload, Trouble { cause, fix }: &Trouble) -> Finding {
    Finding::new(
        "role-down",
        "",
        format!("the {}: {cause}", workload.part),
        fix,
    )
}

impl View<'_> {
    fn workload(&self, workload: &Workload) -> State {
        let (name, home) = (&workload.name, self.home);
        let trouble = |cause: &str, fix| {
            down(
                workload,
                &Trouble {
                    cause: format!("{name} {cause}"),
                    fix,
                },
            )
        };
        if workload.wanted == Some(0) {
            return match name.starts_with("deployment/") {
                true => State::Faulty(trouble(
                    "is scaled to 0",
                    format!("kubectl scale -n {home} {name} --replicas=1"),
                )),
                false => State::Faulty(trouble(
                    "fits no node",
                    format!("change its nodeSelector: kubectl edit -n {home} {name}"),
                )),
            };
        }
        if let Some(refusal) = &workload.refusal {
            return State::Faulty(down(workload, refusal));
        }
        let pods: Vec<_> = self.pods.iter().filter(|pod| workload.owns(pod)).collect();
        if pods.is_empty() {
            let fix = format!("mend what its events name: kubectl describe -n {home} {name}");
            return State::Starting(Some(trouble("has no pod", fix)));
        }
        let states = pods.into_iter().map(|pod| self.pod(workload, pod));
        let rollout = workload.is_rolling_out.then_some(State::Starting(None));
        let worst = states.chain(rollout).min_by_key(|state| match state {
            State::Faulty(_) => 0,
            State::Starting(_) => 1,
            State::Sound => 2,
        });
        worst.unwrap_or(State::Sound)
    }

    fn pod(&self, workload: &Workload, pod: &Pod) -> State {
        if let Some(trouble) = pod.trouble(PATIENCE) {
            return State::Faulty(down(workload, &trouble));
        }
        let can_announce =
            workload.part != WEBHOOK && self.chart.is_some_and(|chart| chart.settings.is_some());
        let process = self.processes.get(pod.meta.name.as_str());
        let live = process.filter(|process| process.is_live(SystemTime::now()));
        let is_well = |process: &&RoleProcess| {
            process.announcement.synced && process.announcement.error.is_empty()
        };
        if pod.age() <= PATIENCE
            && !(pod.is_ready() && (!can_announce || live.is_some_and(is_well)))
        {
            return State::Starting(None);
        }
        let (name, home, pod) = (&workload.name, self.home, &pod.meta.name);
        match process {
            // An error that it announces is reported with the other announcements.
            _ if !can_announce
                || live.is_some_and(|process| {
                    process.announcement.synced || !process.announcement.error.is_empty()
                }) =>
            {
                State::Sound
            }
            Some(_) => {
                let lapse = match live {
                    Some(_) => "has not started to follow tenants",
                    None => "has stopped renewing its Lease, by this machine's clock",
                };
                let message = format!("the pod {pod} of {name} runs, but {lapse}");
                let fix = format!("mend what its log names: kubectl logs -n {home} {pod}");
                State::Faulty(Finding::new("role-unhealthy", "", message, fix))
            }
            None => {
                let stock = match workload.part {
                    PROVISIONER => "",
                    "storagesvc" => {
                        "stock Fission, which prunes the archives of labelled tenants, or "
                    }
                    _ => "stock Fission, which ignores the label, or ",
                };
                let message = format!(
                    "the pod {pod} of {name} does not announce itself: it runs {stock}a build with nswatch 0.1, or may not write its Lease"
                );
                let fix = format!(
                    "build an image with this version of nswatch, then: kubectl set image -n {home} {name} {}=YOUR_IMAGE",
                    shell_word(&workload.container)
                );
                State::Faulty(Finding::new("no-watcher", "", message, fix))
            }
        }
    }
}
