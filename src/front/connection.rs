//! Accepts connections and speaks HTTP/1.1 on them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::Request;
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Front;
use super::socket::{OwedContinue, Socket};

/// Longer than clients keep idle connections, so that they are the ones to close them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Serves `listener` until `stop`. Each connection is a task in `connections`.
pub(crate) async fn serve(
    listener: TcpListener,
    front: Arc<Front>,
    stop: CancellationToken,
    connections: TaskTracker,
) {
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, peer)) => {
                connections.spawn(converse(stream, peer, Arc::clone(&front), stop.child_token()));
            }
            Err(error) => {
                // Usually the open-file limit, which a moment may relieve.
                tracing::warn!("cannot accept a connection: {error}");
                crate::util::clock::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, peer: SocketAddr, front: Arc<Front>, stop: CancellationToken) {
    let owed = OwedContinue::default();
    let socket = Socket::new(stream, owed.clone());
    let service = service_fn(|request: Request<Incoming>| {
        let expects = request.headers().get("expect").is_some_and(|it| it == "100-continue");
        if expects && request.body().is_end_stream() {
            owed.set();
        }
        let front = &front;
        async move { Ok::<_, Infallible>(front.handle(request.map(Body::new), peer).await) }
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_headers(256)
            .serve_connection(TokioIo::new(socket), service)
    );
    // A connection's error is the client's: it left, or did not speak HTTP.
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
