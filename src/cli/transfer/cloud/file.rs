//! Exports one version of a table as one file of Parquet or JSON lines. The server writes the file,
//! and it passes through here part by part.

use std::io::{self, BufReader, Read};
use std::path::Path;

use bytes::Bytes;
use serde_json::Value;
use tokio::sync::mpsc;

use super::entry::Entry;
use super::error::{Error, Result};
use super::flags::{Flags, Url};
use super::place::Place;
use super::run::{Direction, Run};
use super::server::Hold;
use crate::cli::admin_api::AdminApi;
use crate::cli::output::Failure;
use crate::cli::remote::Remote;
use crate::cli::transfer::tables_to_export;
use mini_formats::export::{Encoding, Ending, Wanted};
use mini_formats::transfer::Described;
use mini_util::random;
use mini_util::units::{bytes, counted};

/// S3 takes 10,000, and some services only parts of one size.
const PART_BYTES: usize = 16 << 20;
/// Tells the file from another's, if the reply to its last request is lost.
const TOKEN_HEADER: &str = "x-amz-meta-mini-export";

pub(in crate::cli::transfer) fn export_file(
    (wanted, target): (Wanted, &Path),
    flags: &Flags,
    server: &Remote,
) -> Result<(), Failure> {
    let url = Url::parse(target);
    let api = if url.is_some() { flags.access.log_in(server)? } else { AdminApi::of(server)? };
    Run::perform(api, Direction::Export, flags.is_dry(), async |run| {
        let (id, _hold) = (wanted.id.clone(), hold(run, &wanted.id).await?);
        let (to, name) = match &url {
            Some(url) => {
                let bucket = flags.access.connect(run, &url.bucket, &url.path).await?.0;
                let (dir, name) = url.path.split_at(url.path.rfind('/').map_or(0, |at| at + 1));
                (Place::far(bucket, dir), name.to_owned())
            }
            None => {
                let dir = target.parent().filter(|it| *it != Path::new(""));
                let name = target.file_name().unwrap_or_default().to_string_lossy();
                (Place::folder(dir.unwrap_or(Path::new("."))), name.into_owned())
            }
        };
        let target = target.display();
        let taken = || format!("{target} exists already; remove it, or export under another name");
        // Keys that may only write are refused by the write itself.
        if to.stat(&name).await.is_ok_and(|it| it.is_some()) {
            return Err(taken().into());
        }
        let content_type = match wanted.encoding {
            Encoding::Parquet => "application/vnd.apache.parquet",
            Encoding::JsonLines => "application/x-ndjson",
        };
        let request = serde_json::to_value(wanted).map_err(|it| it.to_string())?;
        let reply = run.server.call(move |api| api.post_for_stream("/export/rows", &request));
        let mut frames = Frames { reply: BufReader::new(reply.await?), left: 0, rows: None };
        let (sender, mut parts) = mpsc::channel(1);
        let part_bytes = if run.is_dry { 1 } else { PART_BYTES };
        let reading = mini_util::task::blocking(move || {
            while frames.rows.is_none() {
                let part = frames.next_part(part_bytes).map(|it| (it, frames.rows.is_some()));
                let is_last = part.is_err();
                if sender.blocking_send(part).is_err() || is_last {
                    break;
                }
            }
            frames.rows.unwrap_or(0)
        });
        if run.is_dry {
            parts.recv().await.transpose()?;
            run.meter.say(&format!("{} {id}: 1 file, to {target}", run.verb()));
            return Ok(());
        }
        let token = random::hex(8);
        let headers = [("content-type", content_type), (TOKEN_HEADER, &token)];
        let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let file = Entry { name: name.clone(), etag: token.clone(), headers, ..Entry::default() };
        let (is_made, size) = run.copier.write_growing(&to, file, parts).await?;
        let is_ours = |it: Entry| it.headers.get(TOKEN_HEADER) == Some(&token);
        if !is_made && !to.stat(&name).await?.is_some_and(is_ours) {
            return Err(taken().into());
        }
        let (rows, size) = (counted(reading.await, "row"), bytes(size));
        run.meter.say(&format!("{} {id}: {rows}, {size}, to {target}", run.verb()));
        Ok(())
    })
}

async fn hold(run: &Run, id: &str) -> Result<Hold> {
    let asked = id.to_owned();
    let tables = run.server.call(move |api| tables_to_export(api, &asked, false)).await?;
    let Some(table) = tables.iter().find(|it| it.id == id) else {
        let example = tables.first().map(|it| format!(", such as {}", it.id)).unwrap_or_default();
        return Err(format!("{id} is no table; for a file of rows, name one{example}").into());
    };
    let route = if table.is_iceberg { "/transfer/iceberg" } else { "/transfer/table" };
    let found: Value = run.server.get(route, id).await?;
    let path = found["path"].as_str().ok_or_else(|| format!("the table {id} has been dropped"))?;
    let (bucket, path) = (Url::of(id).bucket, path.to_owned());
    run.server.hold(&Described { bucket, path, properties: Default::default() }).await
}

/// The reply that [`mini_formats::export`] describes.
struct Frames<R> {
    reply: R,
    /// Of the frame that has begun.
    left: usize,
    /// Known once the file has ended.
    rows: Option<u64>,
}

impl<R: Read> Frames<R> {
    /// Only the last is shorter than `length`, and only an empty file's is empty.
    fn next_part(&mut self, length: usize) -> Result<Bytes> {
        let cut =
            |error: io::Error| Error::Failed(format!("the server stopped answering: {error}"));
        let mut part = Vec::with_capacity(length);
        loop {
            if self.left == 0 {
                let mut header = [0; 4];
                self.reply.read_exact(&mut header).map_err(cut)?;
                self.left = u32::from_le_bytes(header) as usize;
            }
            if self.left == 0 {
                match serde_json::from_reader(&mut self.reply).map_err(|it| cut(it.into()))? {
                    Ending::Rows(rows) => self.rows = Some(rows),
                    Ending::Error(message) => return Err(message.into()),
                }
            }
            if self.left == 0 || part.len() == length {
                return Ok(part.into());
            }
            let (start, count) = (part.len(), self.left.min(length - part.len()));
            part.resize(start + count, 0);
            self.reply.read_exact(&mut part[start..]).map_err(cut)?;
            self.left -= count;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parts_of(reply: &[u8], length: usize) -> Result<Vec<Bytes>> {
        let mut frames = Frames { reply, left: 0, rows: None };
        std::iter::from_fn(|| frames.rows.is_none().then(|| frames.next_part(length))).collect()
    }

    proptest! {
        #![proptest_config(mini_util::testing::seeded(256))]

        #[test]
        fn frames_become_even_parts_unless_they_are_cut_short(
            pieces in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..20), 0..6),
            length in 1..30_usize,
            cut: prop::sample::Index,
        ) {
            let framed = pieces.iter().map(|it| [&(it.len() as u32).to_le_bytes(), &it[..]].concat());
            let reply = [framed.flatten().collect(), b"\0\0\0\0{\"rows\":1}".to_vec()].concat();
            let (parts, file) = (parts_of(&reply, length).unwrap(), pieces.concat());
            prop_assert_eq!(parts.len(), file.len().div_ceil(length).max(1));
            prop_assert!(parts.iter().zip(file.chunks(length)).all(|(a, b)| a == b));
            prop_assert!(parts_of(&reply[..cut.index(reply.len())], length).is_err());
        }
    }
}
