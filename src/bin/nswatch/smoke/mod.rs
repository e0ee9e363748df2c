//! `smoke`: the way from a label to HTTP 200, in a namespace of its own.

mod caller;
mod function;
mod network;
mod report;
mod router;

use std::{collections::BTreeMap, time::Duration};

use function::{Code, NAME, Route, SEALED};
use http::{HeaderValue, Method, StatusCode};
use network::Seal;
use nswatch::internals::{Chart, Cluster, Failure, Query, Selector, load_chart};
use report::{Checked, Report};
use router::{Router, TOKEN_VARIABLE};
use serde_json::{Value, json};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};
use tokio::sync::watch;

use crate::{
    args::{Common, Goal, Smoke},
    doctor,
    fields::{FISSION, text},
    poll::{
        Obstacle, {self},
    },
    stop::Stop,
    tenant::Tenant,
    wait,
};

/// How long we try to delete the namespace, and then at most wait for it to be gone.
const CLEANUP: Duration = Duration::from_secs(30);

/// What a step did, or why it failed.
type Step = Result<String, String>;

struct Test<'a> {
    common: &'a Common,
    options: &'a Smoke,
    cluster: Cluster,
    fission_namespace: String,
    namespace: String,
    interrupted: watch::Receiver<bool>,
}

pub async fn run(common: &Common, options: &Smoke) -> Result<(), Stop> {
    let suffix: String = std::iter::repeat_with(fastrand::lowercase)
        .take(8)
        .collect();
    let namespace = format!("nswatch-smoke-{suffix}");
    let code = match &options.code {
        Some(path) => Code::read(path).map_err(Stop::Failed)?,
        None => Code::hello(options.language, &namespace),
    };
    let (cluster, fission_namespace) = (common.cluster("smoke")?, common.fission_namespace()?);
    let chart = load_chart(&cluster, &fission_namespace).await;
    let test = Test {
        common,
        options,
        cluster,
        fission_namespace,
        namespace,
        interrupted: interruptions()?,
    };
    let mut report = Report::new(common.output);

    // No signal cuts this step short, or the namespace could arrive after we had tried to delete it.
    let mut may_exist = false;
    report
        .run("namespace", async {
            let chart = chart.as_ref().map_err(ToString::to_string)?;
            test.create_namespace(&common.selector(Some(chart)), &mut may_exist)
                .await
        })
        .await;
    let chart = chart.ok();
    let route = test.route(chart.as_ref(), "hello");
    let callers = chart
        .as_ref()
        .and_then(|chart| Some(&chart.settings.as_ref()?.callers));
    let audience = callers
        .filter(|callers| callers.is_authenticated())
        .map(|callers| callers.audience.as_str());
    report
        .then("served", test.unless_interrupted(test.wait(chart.as_ref())))
        .await;
    report
        .then(
            "function",
            test.unless_interrupted(test.create_function(NAME, &code, &route)),
        )
        .await;
    report
        .then(
            "call",
            test.unless_interrupted(test.call(&code, &route, audience)),
        )
        .await;
    if report.has_failed() {
        let only = may_exist.then_some(test.namespace.as_str());
        let examine = async {
            doctor::examine(common, &test.cluster, only)
                .await
                .map_err(|error| error.to_string())
        };
        if let Ok(diagnosis) = test.unless_interrupted(examine).await {
            report.explain(diagnosis.findings);
        }
    }
    match chart.as_ref().filter(|_| !report.has_failed()) {
        Some(chart) => {
            let check = test.check_network(chart, &code, audience);
            report
                .check("network", test.unless_interrupted(check))
                .await;
        }
        None => report.skip("network"),
    }
    match may_exist {
        true => report.run("cleanup", test.remove_namespace()).await,
        false => report.skip("cleanup"),
    }
    report.finish(&test.namespace)
}

fn not_created(resource: &str, failure: &Failure) -> Obstacle {
    let error = failure.explain(format_args!("create {resource}"));
    match failure.code() {
        Some(429 | 500..) | None => error.into(),
        Some(_) => Obstacle::Lasting(error.to_string()),
    }
}

/// From here on, a signal no longer ends the process.
fn interruptions() -> std::io::Result<watch::Receiver<bool>> {
    let (interrupt, interrupted) = watch::channel(false);
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    std::thread::spawn(move || signals.forever().for_each(|_| _ = interrupt.send(true)));
    Ok(interrupted)
}

impl Test<'_> {
    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        let mut interrupted = self.interrupted.clone();
        tokio::select! {
            biased;
            _ = interrupted.wait_for(|interrupted| *interrupted) => Err("interrupted".to_owned()),
            result = work => result,
        }
    }

    async fn until<T>(
        &self,
        attempt: impl AsyncFnMut() -> Result<T, Obstacle>,
    ) -> Result<T, String> {
        let ended = poll::until(self.options.timeout, attempt).await;
        ended.map_err(|(Obstacle::Passing(cause, _) | Obstacle::Lasting(cause))| cause)
    }

    async fn create_namespace(&self, selector: &Selector, may_exist: &mut bool) -> Step {
        let name = &self.namespace;
        let labels = selector
            .required_labels()
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        let labels: BTreeMap<_, _> = labels.collect();
        if labels.is_empty() || !selector.matches(&labels) {
            return Err(format!(
                "cannot tell which labels match {selector}: give a --selector of KEY=VALUE terms"
            ));
        }
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
        let created = self
            .cluster
            .call(Method::POST, "/api/v1/namespaces", Some(&namespace))
            .await;
        // Short of a refusal, the write may have gone through.
        *may_exist = !matches!(&created, Err(failure) if matches!(failure.code(), Some(400..500)));
        created.map_err(|failure| {
            failure
                .explain(format_args!("create the namespace {name}"))
                .to_string()
        })?;
        Ok(format!("created {name}, labelled {selector}"))
    }

    async fn wait(&self, chart: Option<&Chart>) -> Step {
        let (goal, done) = match chart.and_then(|chart| chart.settings.as_ref()) {
            Some(_) => (Goal::Served, "every running role has confirmed it"),
            None => (
                Goal::Provisioned,
                "it is provisioned; under the chart of 0.1, no role can confirm it",
            ),
        };
        self.until(async || wait::look(self.common, &self.cluster, &self.namespace, goal).await)
            .await?;
        Ok(done.to_owned())
    }

    /// A route that the chart lets this tenant have.
    fn route(&self, chart: Option<&Chart>, last: &str) -> Route {
        let name = &self.namespace;
        let routes = chart
            .and_then(|chart| chart.settings.as_ref())
            .map(|settings| &settings.routes);
        let with = |mode: &str| routes.filter(|routes| routes.mode == mode);
        let prefix = with("prefix").map_or("/", |routes| &routes.path_prefix);
        Route {
            host: with("host").map(|routes| format!("{name}{}", routes.host_suffix)),
            path: format!("{prefix}{name}/{last}"),
        }
    }

    async fn create_function(&self, name: &str, code: &Code, route: &Route) -> Step {
        for (resource, object) in
            function::objects(name, &self.namespace, &self.options.image, code, route)
        {
            self.until(async || self.create(FISSION, resource, &object).await)
                .await?;
        }
        Ok("created an environment, a package, a function and a trigger".to_owned())
    }

    async fn create(&self, api: &str, resource: &str, object: &Value) -> Result<(), Obstacle> {
        let path = format!("{api}/namespaces/{}/{resource}", self.namespace);
        let Err(failure) = self.cluster.call(Method::POST, &path, Some(object)).await else {
            return Ok(());
        };
        match failure.code() {
            // An earlier try went through after all.
            Some(409) => Ok(()),
            Some(404) if api == FISSION => Err(Obstacle::Lasting(format!(
                "{}; install Fission's CRDs",
                failure.explain(format_args!("create {resource}"))
            ))),
            _ => Err(not_created(resource, &failure)),
        }
    }

    /// Makes an account that may invoke the function, and returns a token of it.
    async fn create_caller(&self, audience: &str) -> Result<HeaderValue, String> {
        for (api, resource, object) in caller::objects(&self.namespace) {
            self.until(async || self.create(api, resource, &object).await)
                .await?;
        }
        let (path, request) =
            caller::token_request(&self.namespace, audience, self.options.timeout);
        let ask = async || {
            let answer = self.cluster.call(Method::POST, &path, Some(&request)).await;
            answer.map_err(|failure| not_created("serviceaccounts/token", &failure))
        };
        let answer = self.until(ask).await?;
        HeaderValue::from_str(text(&answer["status"]["token"]))
            .map_err(|_| "the API server's token is not one line of printable text".to_owned())
    }

    /// The way to the router, and a token if calls need one.
    async fn connect(
        &self,
        audience: Option<&str>,
    ) -> Result<(Router<'_>, Option<HeaderValue>), String> {
        let token = match audience {
            Some(audience) => Some(self.create_caller(audience).await?),
            None => None,
        };
        let router = match &self.options.router_url {
            Some(url) => Router::At(url),
            None => Router::Forwarded {
                cluster: &self.cluster,
                upgrading: self
                    .cluster
                    .upgrading_client()
                    .await
                    .map_err(|error| error.to_string())?,
                fission_namespace: &self.fission_namespace,
            },
        };
        Ok((router, token))
    }

    /// The router needs a moment to learn of the trigger, and the first pod may have an image to pull.
    async fn call(&self, code: &Code, route: &Route, audience: Option<&str>) -> Step {
        let (router, token) = self.connect(audience).await?;
        let target = format!(
            "{}{}",
            route.host.as_deref().unwrap_or_default(),
            route.path
        );
        let answered = self.until(async || {
            let (status, body) = router.get(route, token.as_ref()).await?;
            let answered = format!("GET {target} answered HTTP {}", status.as_u16());
            match status {
                StatusCode::OK if code.answer.as_ref().is_none_or(|answer| body.contains(answer)) => Ok(answered),
                StatusCode::OK => Err(Obstacle::passing(format!("{answered}, but not with the function's text: {body}"))),
                // The API server may not know the new account yet, and the router remembers a no.
                StatusCode::UNAUTHORIZED if token.is_some() => Err(Obstacle::passing(format!(
                    "{answered}: {body}; if Fission's own authentication is on, set {TOKEN_VARIABLE}"
                ))),
                StatusCode::UNAUTHORIZED => Err(Obstacle::Lasting(format!(
                    "{answered}: {body}; set {TOKEN_VARIABLE} to a token from `fission token create`"
                ))),
                _ => Err(Obstacle::passing(format!("{answered}: {body}"))),
            }
        })
        .await?;
        if token.is_none() {
            return Ok(answered);
        }
        self.until(async || match router.get(route, None).await? {
            (StatusCode::UNAUTHORIZED, _) => Ok(format!("{answered} with a token, and 401 without")),
            (StatusCode::OK, _) => Err(Obstacle::Lasting(format!(
                "{answered} without a token too, so the router does not enforce the chart's callers.mode"
            ))),
            (status, body) => Err(Obstacle::passing(format!(
                "without a token, GET {target} answered HTTP {}, not 401: {body}",
                status.as_u16()
            ))),
        })
        .await
    }

    /// Shows with the router's packets that a NetworkPolicy cuts a pod off. The pod is a new one,
    /// since a policy ends no open connection.
    async fn check_network(
        &self,
        chart: &Chart,
        code: &Code,
        audience: Option<&str>,
    ) -> Result<Checked, String> {
        if !chart.desired.has_network_policies() {
            return Ok(Checked::Skipped(
                "the chart asks for no NetworkPolicy".to_owned(),
            ));
        }
        let seal = Seal {
            cluster: &self.cluster,
            namespace: &self.namespace,
        };
        if let Some(obstacle) = seal.apply().await.map_err(|error| error.to_string())? {
            return Ok(Checked::Skipped(format!(
                "cannot tell whether NetworkPolicies are enforced: {obstacle}"
            )));
        }
        let route = self.route(Some(chart), SEALED);
        let (router, token) = self.connect(audience).await?;
        self.create_function(SEALED, code, &route).await?;
        self.until(async || seal.holds_a_ready_pod().await).await?;
        let get = async || router.get(&route, token.as_ref()).await;
        if self.until(async || network::answers(get()).await).await? {
            return Err(network::NOT_ENFORCED.to_owned());
        }
        self.until(async || Ok(seal.lift().await?)).await?;
        self.until(async || match get().await? {
            (StatusCode::OK, _) => Ok(()),
            (status, body) => Err(Obstacle::passing(format!(
                "with its NetworkPolicy deleted, the second function still answers HTTP {}: {body}",
                status.as_u16()
            ))),
        })
        .await?;
        Ok(Checked::Passed(
            "a NetworkPolicy cut a second function off, until it was deleted".to_owned(),
        ))
    }

    async fn remove_namespace(&self) -> Step {
        let name = &self.namespace;
        let path = format!("/api/v1/namespaces/{name}");
        let delete = async || match self.cluster.call(Method::DELETE, &path, None).await {
            // A 409 means that it is being deleted already.
            Err(failure) if !matches!(failure.code(), Some(404 | 409)) => Err(failure
                .explain(format_args!("delete the namespace {name}"))
                .into()),
            _ => Ok(()),
        };
        if let Err(Obstacle::Passing(cause, _) | Obstacle::Lasting(cause)) =
            poll::until(CLEANUP, delete).await
        {
            return Err(format!(
                "{cause}; it is left behind, so run: kubectl delete namespace {name}"
            ));
        }
        let is_gone = async || match Tenant::list(&self.cluster, Query::namespaces().named(name))
            .await?
            .pop()
        {
            Some(_) => Err(Obstacle::passing("")),
            None => Ok(()),
        };
        let gone = async {
            Ok(poll::until(CLEANUP.min(self.options.timeout), is_gone)
                .await
                .is_ok())
        };
        Ok(match self.unless_interrupted(gone).await {
            Ok(true) => format!("deleted {name}"),
            _ => format!("deleted {name}, which Kubernetes is still emptying"),
        })
    }
}
