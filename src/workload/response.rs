//! Bounds the memory that the answers of workload clusters take, each and all together.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tower::BoxError;

use super::Failure;

/// Most answers are one small object, and weigh a tenth of this.
const SMALL_WEIGHT: usize = 64 << 10;
/// Room for a list of about a thousand RoleBindings.
const MAX_WEIGHT: usize = 8 << 20;
const MAX_BYTES: usize = 1 << 20;
/// A heavier answer than a small one waits for one of these.
static LARGE_ANSWERS: Semaphore = Semaphore::const_new(4);

/// Reads the answers of one client. A permit that it takes is kept until the client is dropped,
/// since the caller holds what it has parsed for that long.
#[derive(Clone, Default)]
pub struct Reader(Arc<OnceCell<SemaphorePermit<'static>>>);

impl Reader {
    pub async fn read<B>(self, response: Response<B>) -> Result<Response<Full<Bytes>>, BoxError>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let (head, mut body) = response.into_parts();
        let mut bytes = Vec::new();
        let mut total = 0;
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(Into::into)?.into_data() else { continue };
            total += weight(&data);
            if total > MAX_WEIGHT || bytes.len() + data.len() > MAX_BYTES {
                return Err(Failure::TooLarge.into());
            }
            if total > SMALL_WEIGHT {
                self.0.get_or_try_init(|| LARGE_ANSWERS.acquire()).await?;
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Response::from_parts(head, bytes.into()))
    }
}

/// About how many bytes this JSON takes once parsed: `{}` is two bytes, and becomes hundreds.
fn weight(json: &[u8]) -> usize {
    let of_byte = |byte: &u8| match byte {
        b'{' => 320,
        b'[' => 128,
        b',' => 32,
        _ => 1,
    };
    json.iter().map(of_byte).sum()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    async fn read(reader: &Reader, json: String) -> Result<(), String> {
        let response = Response::new(Full::<Bytes>::from(json));
        reader.clone().read(response).await.map(drop).map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn an_answer_is_refused_by_its_bytes_or_by_what_it_would_become() {
        for json in [" ".repeat(MAX_BYTES + 1), "{},".repeat(30_000)] {
            assert_eq!(read(&Reader::default(), json).await, Err(Failure::TooLarge.to_string()));
        }
    }

    #[tokio::test]
    async fn large_answers_wait_for_each_other_and_small_ones_do_not() {
        let large = || "{},".repeat(1000);
        let mut readers = Vec::from_iter((0..4).map(|_| Reader::default()));
        for reader in &readers {
            read(reader, large()).await.unwrap();
        }
        let fifth = Reader::default();
        assert_eq!(read(&fifth, "{}".into()).now_or_never(), Some(Ok(())));
        assert_eq!(read(&readers[0], large()).now_or_never(), Some(Ok(())));
        assert_eq!(read(&fifth, large()).now_or_never(), None);
        readers.pop();
        assert_eq!(read(&fifth, large()).await, Ok(()));
    }
}
