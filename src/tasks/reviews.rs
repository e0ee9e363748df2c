//! Asks the API server who a caller is and what it may do, and keeps the cluster's signing keys.

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{sleep, timeout, timeout_at},
};

use crate::{
    admission::{
        callers::{Answer, Question, Review, User},
        signature::SigningKeys,
    },
    base::roles::Role,
    cluster::{client::Cluster, failure::Failure},
    state::shared::Shared,
};

const CONCURRENT_REVIEWS: usize = 64;
/// From when a review was asked for, so that an API server that hangs builds up no backlog.
const DEADLINE: Duration = Duration::from_secs(5);
const KEYS_LAST: Duration = Duration::from_secs(300);
const KEYS_GAP: Duration = Duration::from_secs(10);

struct Reviewer<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    is_failing: Cell<bool>,
    keys_wanted: Notify,
}

pub(crate) async fn serve(shared: &Shared, cluster: &Cluster) {
    let reviewer = &Reviewer {
        shared,
        cluster,
        is_failing: Cell::new(false),
        keys_wanted: Notify::new(),
    };
    let asked = stream::repeat(()).then(|()| async {
        shared.calls.asked.notified().await;
        stream::iter(std::mem::take(&mut shared.calls.callers().reviews))
    });
    let reviews = asked
        .flatten()
        .for_each_concurrent(CONCURRENT_REVIEWS, |review| async move {
            shared
                .calls
                .handle_answer(&review, reviewer.answer(&review).await);
        });
    tokio::join!(reviews, reviewer.follow_keys());
}

impl Reviewer<'_> {
    async fn answer(&self, review: &Review) -> Answer {
        let late = || Err(Failure::Transport(format!("no answer within {DEADLINE:?}")));
        let answer = timeout_at(
            (review.asked_at + DEADLINE).into(),
            self.ask(&review.question),
        );
        let failure = match answer.await.unwrap_or_else(|_| late()) {
            Ok(user) => {
                if self.is_failing.replace(false) {
                    tracing::info!("reviewing callers again");
                }
                let has_none = self.shared.calls.signing_keys.borrow().is_empty();
                if review.is_of_stranger && (user.is_some() || has_none) {
                    self.keys_wanted.notify_one();
                }
                return user.map_or(Answer::No, Answer::Yes);
            }
            Err(failure) => failure,
        };
        let until = Instant::now() + failure.retry_after();
        self.shared.calls.callers().handle_busy(until);
        if !self.is_failing.replace(true) {
            let error = failure.explain("review a caller").to_string();
            // An admission webhook or a proxy could quote the request.
            let error = match &review.question {
                Question::Token { token, .. } if token.len() > 16 => error.replace(token, "…"),
                _ => error,
            };
            tracing::warn!("{error}; calls that need a review get 503");
        }
        Answer::Unknown
    }

    /// The user, if the answer is yes.
    async fn ask(&self, question: &Question) -> Result<Option<Arc<User>>, Failure> {
        match question {
            Question::Token { token, audience } => {
                let spec = json!({"token": token, "audiences": [audience]});
                let status = self
                    .create("authentication.k8s.io", "TokenReview", spec)
                    .await?;
                // An authenticator that knows nothing of audiences says yes, and names none.
                let mut audiences = status["audiences"].as_array().into_iter().flatten();
                let is_valid =
                    status["authenticated"] == true && audiences.any(|one| one == audience);
                let user = User::deserialize(&status["user"]).ok();
                Ok(user.filter(|_| is_valid).map(Arc::new))
            }
            Question::Right {
                user,
                tenant,
                function,
            } => {
                let right = json!({"verb": "invoke", "group": "fission.io", "resource": "functions", "namespace": tenant, "name": function});
                let spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": right});
                let status = self
                    .create("authorization.k8s.io", "SubjectAccessReview", spec)
                    .await?;
                Ok((status["allowed"] == true).then(|| user.clone()))
            }
        }
    }

    async fn create(&self, group: &str, kind: &str, spec: Value) -> Result<Value, Failure> {
        let review = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "spec": spec});
        let path = format!("/apis/{group}/v1/{}s", kind.to_lowercase());
        let answer = self
            .cluster
            .call(Method::POST, &path, Some(&review))
            .await?;
        Ok(answer["status"].clone())
    }

    /// A router whose callers need tokens has the keys before its first call. Another host gets them after that.
    async fn follow_keys(&self) {
        let is_router = self.shared.settings.own.role == Some(Role::Router);
        tokio::select! {
            _ = self.shared.wait_for_chart(|chart| is_router && chart.callers.is_authenticated()) => {}
            () = self.keys_wanted.notified() => {}
        }
        let mut has_warned = false;
        loop {
            self.shared
                .wait_for_chart(|chart| chart.callers.is_authenticated() || !chart.is_outdated())
                .await;
            match self
                .cluster
                .call(Method::GET, "/openid/v1/jwks", None)
                .await
            {
                Ok(set) => {
                    let keys = Arc::new(SigningKeys::of(&set));
                    self.shared.calls.signing_keys.send_replace(keys);
                    sleep(KEYS_GAP).await;
                    let _ = timeout(KEYS_LAST, self.keys_wanted.notified()).await;
                }
                Err(failure) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        let error = failure.explain("get the cluster's signing keys");
                        tracing::warn!("{error}; without them, wrong tokens can delay new callers");
                    }
                    sleep(KEYS_GAP.max(failure.retry_after())).await;
                }
            }
        }
    }
}
