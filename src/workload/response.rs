//! Bounds the memory that the answers of workload clusters take, each and all together.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::future::OptionFuture;
use http::Response;
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tower::BoxError;

use super::Failure;
use crate::k8s::shares::Shares;
use crate::k8s::weight;

/// Most answers are one small object, and weigh a tenth of this.
const SMALL_WEIGHT: usize = 64 << 10;
/// Room for a list of about a thousand RoleBindings.
const MAX_WEIGHT: usize = 8 << 20;
const MAX_BYTES: usize = 1 << 20;
/// A heavier answer than a small one waits for one of these.
static LARGE_ANSWERS: Semaphore = Semaphore::const_new(4);

/// Stalled clusters keep their permits, so one namespace's must leave one for the others.
static SHARES: LazyLock<Shares> = LazyLock::new(|| Shares::new(3));

tokio::task_local! {
    static SHARE: Arc<Semaphore>;
}

/// The large answers of every client that `work` makes count against this namespace's share.
pub fn on_behalf_of<F: Future>(
    namespace: &str,
    work: F,
) -> impl Future<Output = F::Output> + use<F> {
    SHARE.scope(SHARES.of(namespace), work)
}

/// Limits the answers of one client. A permit that it takes is kept until the client is dropped,
/// since the caller holds what it has parsed for that long.
#[derive(Clone)]
pub struct AnswerLimit {
    share: Option<Arc<Semaphore>>,
    permits: Arc<OnceCell<(Option<OwnedSemaphorePermit>, SemaphorePermit<'static>)>>,
}

impl Default for AnswerLimit {
    fn default() -> Self {
        Self { share: SHARE.try_with(Arc::clone).ok(), permits: Arc::default() }
    }
}

impl AnswerLimit {
    pub async fn read<B>(self, response: Response<B>) -> Result<Response<Full<Bytes>>, BoxError>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let (head, mut body) = response.into_parts();
        let mut bytes = Vec::new();
        let mut total = 0;
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(Into::into)?.into_data() else { continue };
            total += weight::of_bytes(&data);
            if total > MAX_WEIGHT || bytes.len() + data.len() > MAX_BYTES {
                return Err(Failure::TooLarge.into());
            }
            if total > SMALL_WEIGHT {
                let acquire = async || {
                    let own =
                        OptionFuture::from(self.share.clone().map(Semaphore::acquire_owned)).await;
                    Ok::<_, BoxError>((own.transpose()?, LARGE_ANSWERS.acquire().await?))
                };
                self.permits.get_or_try_init(acquire).await?;
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Response::from_parts(head, bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    async fn read(limit: &AnswerLimit, json: String) -> Result<(), String> {
        let response = Response::new(Full::<Bytes>::from(json));
        limit.clone().read(response).await.map(drop).map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn an_answer_is_refused_by_its_bytes_or_by_what_it_would_become() {
        for json in [" ".repeat(MAX_BYTES + 1), "{},".repeat(30_000)] {
            assert_eq!(
                read(&AnswerLimit::default(), json).await,
                Err(Failure::TooLarge.to_string())
            );
        }
    }

    #[tokio::test]
    async fn large_answers_wait_for_each_other_but_not_for_one_namespace_and_small_ones_do_not() {
        let large = || "{},".repeat(1000);
        let mut limits = Vec::from_iter((0..4).map(|_| AnswerLimit::default()));
        for limit in &limits {
            read(limit, large()).await.unwrap();
        }
        let fifth = AnswerLimit::default();
        assert_eq!(read(&fifth, "{}".into()).now_or_never(), Some(Ok(())));
        assert_eq!(read(&limits[0], large()).now_or_never(), Some(Ok(())));
        assert_eq!(read(&fifth, large()).now_or_never(), None);
        limits.pop();
        assert_eq!(read(&fifth, large()).await, Ok(()));
        drop((limits, fifth));

        let of = async |namespace| on_behalf_of(namespace, async { AnswerLimit::default() }).await;
        let stalled = [of("a").await, of("a").await, of("a").await];
        for limit in &stalled {
            read(limit, large()).await.unwrap();
        }
        assert_eq!(read(&of("a").await, large()).now_or_never(), None);
        assert_eq!(read(&of("b").await, large()).now_or_never(), Some(Ok(())));
    }
}
