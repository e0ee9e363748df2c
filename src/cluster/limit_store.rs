//! A connection to the Valkey or Redis in which all routers count calls.

use std::time::Duration;

use futures_util::{FutureExt, future::LocalBoxFuture};
use http::Uri;
use percent_encoding::percent_decode_str;
use redis::{AsyncConnectionConfig, Cmd, RedisConnectionInfo, aio::MultiplexedConnection};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    task::spawn_blocking,
};
use tokio_rustls::TlsConnector;

use super::{proxy::host_and_port, tls};
use crate::base::error::with_causes;

const DEFAULT_PORT: u16 = 6379;
const DEADLINE: Duration = Duration::from_secs(2);
/// A killed router's permits come back after this long.
pub(crate) const PERMIT_LASTS: Duration = Duration::from_secs(10);

/// Both scripts go by the store's clock, in microseconds. This one uses up nothing if it refuses.
const ADMIT: &str = "
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
local period, burst, most, lasts = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
if most > 0 then
  redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now)
  if redis.call('ZCARD', KEYS[2]) >= most then return -1 end
end
if period > 0 then
  local ahead = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0)
  local wait = ahead - period * (burst - 1)
  if wait > 0 then return math.ceil(wait) end
  redis.call('SET', KEYS[1], now + ahead + period, 'PX', string.format('%d', (ahead + period) / 1000 + 1))
end
if most > 0 then
  redis.call('ZADD', KEYS[2], now + lasts * 1000, ARGV[5])
  redis.call('PEXPIRE', KEYS[2], ARGV[4])
end
return 0";
const RENEW: &str = "
local clock = redis.call('TIME')
for i = 2, #ARGV do redis.call('ZADD', KEYS[1], clock[1] * 1e6 + clock[2] + ARGV[1] * 1000, ARGV[i]) end
return redis.call('PEXPIRE', KEYS[1], ARGV[1])";

fn permits_key(uid: &str) -> String {
    format!("nswatch:{{{uid}}}:calls")
}

/// The answer is 0, -1 at the limit of concurrent calls, or else the microseconds until the rate allows a call.
pub(crate) fn admit(
    uid: &str,
    rate: Option<(Duration, u32)>,
    most: Option<u32>,
    permit: &str,
) -> Cmd {
    let (period, burst) = rate.unwrap_or_default();
    // A new plan starts with nothing used.
    let rate_key = format!("nswatch:{{{uid}}}:rate:{}:{burst}", period.as_nanos());
    let mut command = redis::cmd("EVAL");
    command.arg((ADMIT, 2, rate_key, permits_key(uid)));
    command.arg((
        period.as_secs_f64() * 1e6,
        burst,
        most.unwrap_or(0),
        PERMIT_LASTS.as_millis() as u64,
        permit,
    ));
    command
}

pub(crate) fn renew(uid: &str, permits: &[String]) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg((
        RENEW,
        1,
        permits_key(uid),
        PERMIT_LASTS.as_millis() as u64,
        permits,
    ));
    command
}

pub(crate) fn release(uid: &str, permit: &str) -> Cmd {
    Cmd::zrem(permits_key(uid), permit)
}

/// The connection works while its driver is polled, which ends if it breaks.
pub(crate) struct Connection {
    pub commands: MultiplexedConnection,
    pub driver: LocalBoxFuture<'static, ()>,
}

/// The client's own TLS would install a crypto provider for the whole process.
pub(crate) async fn connect(
    url: &str,
    password: Option<String>,
    authorities: Option<String>,
) -> Result<Connection, String> {
    let invalid = || "it is not a URL such as redis://host:6379/0 or rediss://user@host".to_owned();
    let url: Uri = url.parse().map_err(|_| invalid())?;
    let uses_tls = match url.scheme_str() {
        Some("redis" | "valkey") => false,
        Some("rediss" | "valkeys") => true,
        _ => return Err(invalid()),
    };
    let database = match url.path().trim_matches('/') {
        "" => 0,
        number => number.parse().map_err(|_| invalid())?,
    };
    let mut login = RedisConnectionInfo::default()
        .set_db(database)
        .set_skip_set_lib_name();
    if let Some((user, _)) = url.authority().and_then(|it| it.as_str().rsplit_once('@')) {
        login = login.set_username(percent_decode_str(user).decode_utf8_lossy());
    }
    if let Some(password) = password {
        login = login.set_password(password);
    }
    let (host, _) = host_and_port(&url);
    let connecting = async {
        let socket = TcpStream::connect((host, url.port_u16().unwrap_or(DEFAULT_PORT))).await;
        let socket = socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket));
        let socket = socket.map_err(|error| error.to_string())?;
        if !uses_tls {
            return log_in(&login, socket).await;
        }
        let config = spawn_blocking(move || tls::config_trusting(authorities.as_deref())).await;
        let connector = TlsConnector::from(std::sync::Arc::new(
            config.map_err(|error| error.to_string())??,
        ));
        let name = ServerName::try_from(host.to_owned()).map_err(|_| invalid())?;
        log_in(
            &login,
            connector
                .connect(name, socket)
                .await
                .map_err(|error| with_causes(&error))?,
        )
        .await
    };
    let late = |_| format!("no connection within {DEADLINE:?}");
    tokio::time::timeout(DEADLINE, connecting)
        .await
        .map_err(late)?
}

async fn log_in(
    login: &RedisConnectionInfo,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Connection, String> {
    let config = AsyncConnectionConfig::new().set_response_timeout(Some(DEADLINE));
    let opened = MultiplexedConnection::new_with_config(login, stream, config).await;
    let (commands, driver) = opened.map_err(|error| error.to_string())?;
    Ok(Connection {
        commands,
        driver: driver.boxed_local(),
    })
}
