//! Keeps a client whose credentials are current.

use std::time::Instant;

use tokio::{
    sync::Mutex,
    task::{JoinHandle, spawn_blocking},
};

use super::{
    config::Target,
    connect::{
        Pool, {self},
    },
    credentials::{
        Credentials, FILE_LIFETIME, {self},
    },
    failure::RELOAD_GAP,
};

pub(super) struct Session {
    pub target: Target,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Connection>,
    loaded_at: Option<Instant>,
    /// Kept here so that a request which times out leaves a slow plugin running for the next.
    renewal: Option<JoinHandle<Result<Connection, String>>>,
}

#[derive(Clone)]
struct Connection {
    pool: Pool,
    client: kube::Client,
    credentials: Credentials,
}

impl Connection {
    /// Blocks.
    fn renew(target: &Target, old: Option<Self>) -> Result<Self, String> {
        let credentials = credentials::load(&target.config.auth_info)?;
        // Connections stay unless the certificate that they were made with has changed.
        let pool = match old.filter(|old| old.credentials.identity == credentials.identity) {
            Some(old) => old.pool,
            None => connect::pool(target, credentials.identity.as_ref(), true)?,
        };
        Ok(Self {
            client: connect::client(target, pool.clone(), &credentials.login)?,
            pool,
            credentials,
        })
    }
}

impl Session {
    pub fn new(target: Target) -> Self {
        let state = Mutex::default();
        Self { target, state }
    }

    pub async fn client(&self) -> Result<kube::Client, String> {
        self.with_current(|it| it.client.clone()).await
    }

    pub async fn credentials(&self) -> Result<Credentials, String> {
        self.with_current(|it| it.credentials.clone()).await
    }

    async fn with_current<T>(&self, read: impl Fn(&Connection) -> T) -> Result<T, String> {
        let state = &mut *self.state.lock().await;
        let is_due = |it: &Connection| {
            it.credentials
                .renew_at
                .is_some_and(|at| at <= Instant::now())
        };
        if let Some(current) = state.current.as_ref().filter(|it| !is_due(it)) {
            return Ok(read(current));
        }
        let renewal = state.renewal.get_or_insert_with(|| {
            let (target, old) = (self.target.clone(), state.current.clone());
            spawn_blocking(move || Connection::renew(&target, old))
        });
        let renewed = renewal.await.unwrap_or_else(|error| Err(error.to_string()));
        (state.renewal, state.loaded_at) = (None, Some(Instant::now()));
        let current = match (renewed, state.current.take()) {
            (Ok(new), _) => new,
            // A file in mid-rotation is no reason to drop what may still work. A 401 will say if
            // not.
            (Err(cause), Some(mut old)) => {
                tracing::warn!("keeping the old credentials: {cause}");
                old.credentials.renew_at = Some(Instant::now() + FILE_LIFETIME);
                old
            }
            (Err(cause), None) => return Err(cause),
        };
        Ok(read(state.current.insert(current)))
    }

    /// However many requests get a 401, they cause one load at a time, and keep their connection.
    pub fn expire_credentials(&self) {
        if let Ok(mut state) = self.state.try_lock() {
            let renew_at = state.loaded_at.map(|at| at + RELOAD_GAP);
            if let Some(current) = &mut state.current {
                current.credentials.renew_at = renew_at;
            }
        }
    }

    /// Drops the connections, and has the next request load its credentials anew.
    pub fn reset(&self) {
        // Whoever holds the lock is making a new connection already.
        if let Ok(mut state) = self.state.try_lock() {
            state.current = None;
        }
    }
}
