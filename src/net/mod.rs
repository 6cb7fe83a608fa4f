//! What our two HTTP servers share: an accept loop with a cap on connections, and responses.
//!
//! At the cap a newcomer is not refused, so stalled clients cannot shut others out. Another
//! connection is closed: first one that never did anything useful, then the one idle for longest.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::Full;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

pub const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
/// Waits out failures such as running out of file descriptors.
const RETRY: Duration = Duration::from_millis(100);

/// Whether a connection has sent a valid request, and when it last did, or else was opened.
pub struct Activity(Mutex<(bool, Instant)>);

impl Activity {
    pub fn note_request(&self) {
        *self.0.lock() = (true, Instant::now());
    }

    pub fn has_request(&self) -> bool {
        self.0.lock().0
    }
}

/// Accepts connections for ever. `spawn` starts the task that serves one.
pub async fn accept_all<T>(
    listener: TcpListener,
    max_connections: usize,
    spawn: impl Fn(TcpStream, Arc<Activity>) -> JoinHandle<T>,
) {
    let mut open: Vec<(Arc<Activity>, JoinHandle<T>)> = Vec::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(RETRY).await;
                continue;
            }
        };
        open.retain(|(_, task)| !task.is_finished());
        if open.len() >= max_connections
            && let Some(idlest) = (0..open.len()).min_by_key(|&index| *open[index].0.0.lock())
        {
            open.swap_remove(idlest).1.abort();
        }
        let activity = Arc::new(Activity(Mutex::new((false, Instant::now()))));
        open.push((activity.clone(), spawn(stream, activity)));
    }
}

pub fn respond(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_flood_of_connections_never_displaces_one_that_sends_requests() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (accepted, mut activities) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(accept_all(listener, 3, move |mut stream, activity| {
            accepted.send(activity).unwrap();
            tokio::spawn(async move { stream.read(&mut [0]).await })
        }));
        let api_server = TcpStream::connect(address).await.unwrap();
        activities.recv().await.unwrap().note_request();
        let mut flood = Vec::new();
        for _ in 0..6 {
            flood.push(TcpStream::connect(address).await.unwrap());
        }
        for oldest in &mut flood[..4] {
            assert_eq!(oldest.read(&mut [0]).await.unwrap(), 0);
        }
        let is_open = |stream: &TcpStream| stream.try_read(&mut [0]).is_err();
        assert!(is_open(&api_server) && flood[4..].iter().all(is_open));
    }
}
