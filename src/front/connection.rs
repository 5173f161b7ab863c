//! Accepts connections and speaks HTTP/1.1 on them.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use http::Request;
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Front;

/// Longer than clients keep idle connections, so that they are the ones to close them.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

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
                crate::clock::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, peer: SocketAddr, front: Arc<Front>, stop: CancellationToken) {
    // This fails only on a connection that is gone already.
    let _ = stream.set_nodelay(true);
    let owed = Arc::new(AtomicUsize::new(0));
    let socket = Socket { stream, owed: Arc::clone(&owed) };
    let service = service_fn(|request: Request<Incoming>| {
        let expects = request.headers().get("expect").is_some_and(|it| it == "100-continue");
        if expects && request.body().is_end_stream() {
            owed.store(CONTINUE.len(), Relaxed);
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

/// Sends the `100 Continue` that hyper leaves out when the body is empty. Without it, boto3 takes
/// the reply for that of its next request too.
struct Socket {
    stream: TcpStream,
    /// How many bytes of it have yet to go out.
    owed: Arc<AtomicUsize>,
}

impl Socket {
    fn poll_owed(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let owed @ 1.. = self.owed.load(Relaxed) {
            let sent = ready!(
                Pin::new(&mut self.stream).poll_write(cx, &CONTINUE[CONTINUE.len() - owed..])
            )?;
            self.owed.store(owed - sent, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_owed(cx))?;
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
