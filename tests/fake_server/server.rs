//! An API server for namespaces that speaks real HTTP on loopback, and fails to a script.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

/// This server has no TLS, so its kubeconfigs need this extension for their tokens to be sent.
pub const OVER_HTTP: &str = "nswatch.fission.io/credentials-over-http";
pub const LABEL: &str = "fission.io/managed";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    List,
    NextPage,
    /// A list by name, or of every namespace.
    Lookup,
    Watch,
    /// Any request about another resource, of which it has none.
    Other,
    /// A POST, which succeeds and stores nothing.
    Create,
}

#[derive(Clone, Debug)]
pub enum Fault {
    Status(u16),
    /// 403, with this Status.
    Forbidden(Value),
    /// 429, with this Retry-After.
    Throttle(u64),
    Reset,
    /// Half an answer, then a reset.
    ResetMidway,
    BlackHole,
    /// 200, with this body.
    Body(String),
    /// 200, with the first text and then the second for ever.
    Endless(&'static str, String),
}

#[derive(Clone)]
pub struct Request {
    pub step: Step,
    pub at: Instant,
    pub query: HashMap<String, String>,
    pub headers: HashMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub namespaces: BTreeMap<String, Value>,
    pub version: u64,
    /// A watch from before this version gets 410.
    pub expired: u64,
    pub requests: Vec<Request>,
    pub page_size: usize,
    pub token: Option<String>,
    /// Every connection is reset.
    pub down: bool,
    pub always: HashMap<Step, Fault>,
    once: VecDeque<(Step, Fault)>,
    events: Vec<(u64, String)>,
    /// Raised to end the open watches, each with this fault or cleanly.
    interruption: (u64, Option<Fault>),
    stopped: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Server {
    shared: Arc<Shared>,
    pub address: SocketAddr,
}

fn is_selected(namespace: &Value) -> bool {
    namespace["metadata"]["labels"][LABEL] == "true"
}

impl State {
    /// Changes a namespace (null if absent), and reports it as a watch with the selector would.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        self.version += 1;
        let old = self.namespaces.remove(name).unwrap_or_default();
        let mut new = old.clone();
        if new.is_null() {
            new = json!({"metadata": {"name": name, "uid": format!("uid-{}", self.version)}});
        }
        change(&mut new);
        let event = match (is_selected(&old), is_selected(&new)) {
            (false, false) => None,
            (false, true) => Some(("ADDED", new.clone())),
            (true, true) => Some(("MODIFIED", new.clone())),
            (true, false) => Some(("DELETED", old)),
        };
        if let Some((kind, mut object)) = event {
            object["metadata"]["resourceVersion"] = self.version.to_string().into();
            self.events.push((
                self.version,
                format!("{}\n", json!({"type": kind, "object": object})),
            ));
        }
        if !new.is_null() {
            self.namespaces.insert(name.to_owned(), new);
        }
    }

    pub fn label(&mut self, name: &str) {
        self.edit(name, |namespace| {
            namespace["metadata"]["labels"][LABEL] = "true".into()
        });
    }

    pub fn unlabel(&mut self, name: &str) {
        self.edit(name, |namespace| {
            namespace["metadata"]["labels"] = json!({})
        });
    }

    pub fn terminate(&mut self, name: &str) {
        self.edit(name, |namespace| {
            namespace["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into()
        });
    }

    pub fn delete(&mut self, name: &str) {
        self.terminate(name);
        self.edit(name, |namespace| *namespace = Value::Null);
    }

    /// Drops the history, so that only a list can tell what has changed.
    pub fn forget_events(&mut self) {
        self.events.clear();
    }

    pub fn fail_once(&mut self, step: Step, fault: Fault) {
        self.once.push_back((step, fault));
    }

    pub fn end_watches(&mut self, fault: Option<Fault>) {
        self.interruption = (self.interruption.0 + 1, fault);
    }

    pub fn has_faults_left(&self) -> bool {
        !self.once.is_empty()
    }

    pub fn count(&self, step: Step) -> usize {
        self.requests
            .iter()
            .filter(|request| request.step == step)
            .count()
    }

    fn fault_for(&mut self, request: &Request) -> Option<Fault> {
        let expected = self.token.as_ref().map(|token| format!("Bearer {token}"));
        if self.down {
            Some(Fault::Reset)
        } else if expected.is_some() && request.headers.get("authorization") != expected.as_ref() {
            Some(Fault::Status(401))
        } else if self
            .once
            .front()
            .is_some_and(|(step, _)| *step == request.step)
        {
            self.once.pop_front().map(|(_, fault)| fault)
        } else if request.step == Step::Watch
            && request.query["resourceVersion"].parse::<u64>().unwrap() < self.expired
        {
            Some(Fault::Status(410))
        } else {
            self.always.get(&request.step).cloned()
        }
    }

    fn page(&self, query: &HashMap<String, String>) -> String {
        let after = query.get("continue").map_or("", String::as_str);
        let wanted = |(name, namespace): &(&String, &Value)| {
            name.as_str() > after
                && (!query.contains_key("labelSelector") || is_selected(namespace))
                && query
                    .get("fieldSelector")
                    .is_none_or(|field| *field == format!("metadata.name={name}"))
        };
        let mut rest = self.namespaces.iter().filter(wanted);
        let page: Vec<_> = rest.by_ref().take(self.page_size).collect();
        let next = rest
            .next()
            .and(page.last())
            .map_or("", |(name, _)| name.as_str());
        let items: Vec<_> = page.iter().map(|(_, namespace)| namespace).collect();
        json!({"items": items, "metadata": {"resourceVersion": self.version.to_string(), "continue": next}}).to_string()
    }
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            shared: Arc::default(),
            address: listener.local_addr().unwrap(),
        };
        server.with(|state| (state.version, state.page_size) = (100, 500));
        let shared = server.shared.clone();
        thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.lock().stopped)
            {
                let shared = shared.clone();
                thread::spawn(move || shared.serve(stream));
            }
        });
        server
    }

    /// Changes the state in one step, as far as clients can tell.
    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.shared.lock());
        self.shared.changed.notify_all();
        result
    }

    pub fn kubeconfig(&self, user: &Value) -> String {
        let config = json!({
            "current-context": "fake",
            "contexts": [{"name": "fake", "context": {"cluster": "fake", "user": "fake"}}],
            "clusters": [{"name": "fake", "cluster": {"server": format!("http://{}", self.address), "extensions": [{"name": OVER_HTTP, "extension": true}]}}],
            "users": [{"name": "fake", "user": user}],
        });
        config.to_string()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.with(|state| state.stopped = true);
        let _ = TcpStream::connect(self.address);
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines();
    let mut first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut head = || {
        lines
            .by_ref()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect::<Vec<_>>()
    };
    let mut fields = head();
    // It is its own HTTP proxy too: the tunnel leads here, whatever host it names.
    if let Some(tunnel) = first.strip_prefix("CONNECT ") {
        (&mut &*stream).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let note = format!("tunnel: {}", tunnel.split(' ').next().unwrap_or_default());
        fields.splice(..0, [note]);
        let mut inner = head();
        first = inner.remove(0);
        fields.extend(inner);
    }
    let target = first.split(' ').nth(1).unwrap_or_default();
    let query = target.split_once('?').map_or("", |(_, query)| query);
    let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes())
        .into_owned()
        .collect();
    let headers = fields.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = headers
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let length = headers
        .get("content-length")
        .map_or(0, |length| length.parse().unwrap());
    io::copy(&mut io::Read::take(reader, length), &mut io::sink())?;
    let steps = [
        ("watch", Step::Watch),
        ("continue", Step::NextPage),
        ("labelSelector", Step::List),
    ];
    let step = match steps.into_iter().find(|(key, _)| query.contains_key(*key)) {
        _ if first.starts_with("POST ") => Step::Create,
        _ if !target.starts_with("/api/v1/namespaces?") => Step::Other,
        found => found.map_or(Step::Lookup, |(_, step)| step),
    };
    Ok(Request {
        step,
        at: Instant::now(),
        headers,
        query,
    })
}

fn begin(mut stream: &TcpStream, code: u16, headers: &str) -> io::Result<()> {
    let fixed =
        "Content-Type: application/json\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n";
    stream.write_all(format!("HTTP/1.1 {code} Fake\r\n{fixed}{headers}\r\n").as_bytes())
}

/// An empty chunk ends the body.
fn chunk(mut stream: &TcpStream, text: &str) -> io::Result<()> {
    stream.write_all(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes())
}

fn finish(stream: &TcpStream, text: &str) -> io::Result<()> {
    if !text.is_empty() {
        chunk(stream, text)?;
    }
    chunk(stream, "")
}

fn status(code: u16) -> Value {
    json!({"kind": "Status", "code": code, "message": "User \"tester\" cannot do that"})
}

/// Plays a fault into a body that has begun.
fn disturb(stream: &TcpStream, fault: &Fault) -> io::Result<()> {
    match fault {
        Fault::Status(code) => finish(
            stream,
            &format!("{}\n", json!({"type": "ERROR", "object": status(*code)})),
        ),
        Fault::Forbidden(status) => finish(stream, &status.to_string()),
        Fault::Throttle(_) => disturb(stream, &Fault::Status(429)),
        Fault::Reset => socket2::SockRef::from(stream).set_linger(Some(Duration::ZERO)),
        Fault::ResetMidway => {
            chunk(stream, r#"{"items":[{"meta"#).and_then(|()| disturb(stream, &Fault::Reset))
        }
        Fault::BlackHole => io::copy(&mut &*stream, &mut io::sink()).map(drop),
        Fault::Body(text) => finish(stream, text),
        Fault::Endless(start, repeated) => {
            chunk(stream, start)?;
            std::iter::repeat(repeated).try_for_each(|text| chunk(stream, text))
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let request = read_request(&stream)?;
        let mut state = self.lock();
        state.requests.push(request.clone());
        let (fault, epoch) = (state.fault_for(&request), state.interruption.0);
        let page =
            (fault.is_none() && request.step != Step::Watch).then(|| state.page(&request.query));
        drop(state);
        match fault {
            Some(Fault::Status(code)) => {
                begin(&stream, code, "").and_then(|()| finish(&stream, &status(code).to_string()))
            }
            Some(fault @ Fault::Forbidden(_)) => {
                begin(&stream, 403, "").and_then(|()| disturb(&stream, &fault))
            }
            Some(Fault::Throttle(seconds)) => {
                begin(&stream, 429, &format!("Retry-After: {seconds}\r\n"))
                    .and_then(|()| finish(&stream, "slow down"))
            }
            Some(fault @ (Fault::Reset | Fault::BlackHole)) => disturb(&stream, &fault),
            Some(fault) => begin(&stream, 200, "").and_then(|()| disturb(&stream, &fault)),
            None if request.step == Step::Other => {
                let none = json!({"items": [], "metadata": {"resourceVersion": "1"}}).to_string();
                begin(&stream, 200, "")?;
                disturb(
                    &stream,
                    &if request.query.contains_key("watch") {
                        Fault::BlackHole
                    } else {
                        Fault::Body(none)
                    },
                )
            }
            None => {
                begin(&stream, 200, "")?;
                page.map_or_else(
                    || self.watch(&stream, &request, epoch),
                    |page| finish(&stream, &page),
                )
            }
        }
    }

    fn watch(&self, stream: &TcpStream, request: &Request, epoch: u64) -> io::Result<()> {
        let number = |key: &str| request.query[key].parse::<u64>().unwrap();
        let (mut sent, end) = (
            number("resourceVersion"),
            request.at + Duration::from_secs(number("timeoutSeconds")),
        );
        loop {
            let has_news = |state: &State| {
                state
                    .events
                    .last()
                    .is_some_and(|(version, _)| *version > sent)
            };
            let quiet = |state: &mut State| {
                !state.stopped && state.interruption.0 == epoch && !has_news(state)
            };
            let left = end.saturating_duration_since(Instant::now());
            let (state, waited) = self
                .changed
                .wait_timeout_while(self.lock(), left, quiet)
                .unwrap();
            if waited.timed_out() || state.stopped || state.interruption.0 != epoch {
                let fault = state
                    .interruption
                    .1
                    .clone()
                    .filter(|_| state.interruption.0 != epoch);
                drop(state);
                return fault.map_or_else(|| finish(stream, ""), |fault| disturb(stream, &fault));
            }
            let news = state.events.iter().filter(|(version, _)| *version > sent);
            let lines: String = news.map(|(_, line)| line.as_str()).collect();
            sent = state.version;
            drop(state);
            chunk(stream, &lines)?;
        }
    }
}
