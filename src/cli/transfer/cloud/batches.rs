//! Small files go to the server several to a request, which costs more than such a file does.
//! None waits for others: a request takes those that have come during the last.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::error::{Error, Result};
use crate::cli::admin_api::AdminApi;
use mini_formats::transfer::Write;
use mini_util::task::in_background;

/// Of a file that goes this way.
pub(super) const MOST_BYTES: usize = 64 << 10;
const REQUESTS_AT_ONCE: usize = 2;

#[derive(Default)]
pub(super) struct Batches(Mutex<State>);

#[derive(Default)]
struct State {
    /// The next request's.
    body: Vec<u8>,
    waiting: Vec<oneshot::Sender<Result<bool>>>,
    senders: usize,
}

impl Batches {
    /// `write` is of a whole file. Returns whether that was made.
    pub(super) async fn write(
        self: &Arc<Self>,
        api: &Arc<AdminApi>,
        write: &Write,
        file: Bytes,
    ) -> Result<bool> {
        let (line, (answer, answered)) = (serde_json::to_vec(write), oneshot::channel());
        let line = line.map_err(|it| it.to_string())?;
        {
            let state = &mut *self.0.lock();
            [&line[..], b"\n", &file].iter().for_each(|it| state.body.extend_from_slice(it));
            state.waiting.push(answer);
            if state.senders < REQUESTS_AT_ONCE {
                state.senders += 1;
                let (this, api) = (Arc::clone(self), Arc::clone(api));
                in_background(move || while this.send_next(&api) {});
            }
        }
        answered.await.unwrap_or(Err(Error::Stopped))
    }

    fn send_next(&self, api: &AdminApi) -> bool {
        let (body, waiting) = {
            let state = &mut *self.0.lock();
            if state.waiting.is_empty() {
                state.senders -= 1;
                return false;
            }
            (std::mem::take(&mut state.body), std::mem::take(&mut state.waiting))
        };
        match api.post_bytes::<Vec<bool>>("/transfer/object", &[], &body) {
            Ok(made) => waiting.into_iter().zip(made).for_each(|(to, it)| drop(to.send(Ok(it)))),
            Err(error) => {
                waiting.into_iter().for_each(|to| drop(to.send(Err(error.to_string().into()))));
            }
        }
        true
    }
}
