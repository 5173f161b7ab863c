//! Reading for a caller that must answer soon, and so decides itself what to try again.

use std::ops::Range;
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::EncodingType;
use bytes::Bytes;
use tokio::time::timeout;

use crate::connect::Bucket;
use crate::error::{Access, Action, Error, Kind, causes};
use crate::read::{Headers, Object, decoded, headers_of};

/// A bucket to which nothing but GET, HEAD and LIST can be sent. Each call is one request, and
/// gives up once the service has been silent for `patience`.
pub struct Reader {
    client: Client,
    access: Access,
}

pub struct Setback {
    pub error: Error,
    /// `None` if no whole answer came.
    pub status: Option<u16>,
}

pub struct PageQuery<'a> {
    pub prefix: &'a str,
    pub delimiter: Option<&'a str>,
    pub start_after: Option<&'a str>,
    pub token: Option<&'a str>,
    pub limit: usize,
}

pub struct Page {
    pub objects: Vec<Object>,
    pub prefixes: Vec<String>,
    /// For the next page, if there is one.
    pub token: Option<String>,
}

impl Bucket {
    pub fn reader(&self) -> Reader {
        let config = self.reads.config().to_builder().retry_config(RetryConfig::disabled());
        Reader { client: Client::from_conf(config.build()), access: self.access.clone() }
    }
}

impl Reader {
    pub async fn list(&self, query: &PageQuery<'_>, patience: Duration) -> Result<Page, Setback> {
        let request = self.client.list_objects_v2().bucket(&self.access.bucket);
        let request = request
            .prefix(query.prefix)
            .set_delimiter(query.delimiter.map(Into::into))
            .set_start_after(query.start_after.map(Into::into))
            .set_continuation_token(query.token.map(Into::into))
            .encoding_type(EncodingType::Url)
            .max_keys(query.limit.min(1000) as i32);
        let page = self.answer(Action::List, query.prefix, patience, request.send()).await?;
        let key_of = |text: Option<String>| decoded(text, page.encoding_type.as_ref());
        let objects = page.contents.into_iter().flatten();
        let prefixes = page.common_prefixes.into_iter().flatten();
        Ok(Page {
            objects: objects
                .map(|it| {
                    Object::new(key_of(it.key), it.size, it.e_tag.as_deref(), it.last_modified)
                })
                .collect(),
            prefixes: prefixes.map(|it| key_of(it.prefix)).collect(),
            token: page.next_continuation_token.filter(|_| page.is_truncated == Some(true)),
        })
    }

    pub async fn head(&self, key: &str, patience: Duration) -> Result<(Object, Headers), Setback> {
        let request = self.client.head_object().bucket(&self.access.bucket).key(key);
        let it = self.answer(Action::Read, key, patience, request.send()).await?;
        let object =
            Object::new(key.into(), it.content_length, it.e_tag.as_deref(), it.last_modified);
        Ok((object, headers_of!(it)))
    }

    /// As much of `range` as the object has, and which object that is by now.
    pub async fn get(
        &self,
        key: &str,
        range: Range<u64>,
        patience: Duration,
    ) -> Result<(Object, Headers, Bytes), Setback> {
        let request = self.client.get_object().bucket(&self.access.bucket).key(key);
        let request = request.range(format!("bytes={}-{}", range.start, range.end - 1));
        let mut reply = self.answer(Action::Read, key, patience, request.send()).await?;
        let failure = |status, cause: &str| Setback {
            error: self.access.failure(Action::Read, key, Kind::Other, cause),
            status,
        };
        let sent = match &reply.content_range {
            Some(text) => start_and_size(text),
            None => reply.content_length.and_then(|it| Some((0, u64::try_from(it).ok()?))),
        };
        let is_whole = reply.content_range.is_none();
        let is_as_asked = |&(start, size): &(u64, u64)| {
            start == range.start && start <= size && (!is_whole || size <= range.end)
        };
        let Some((start, size)) = sent.filter(is_as_asked) else {
            return Err(failure(
                Some(200),
                "the service did not send the range that was asked for",
            ));
        };
        let length = (range.end.min(size) - start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() <= length {
            match timeout(patience, reply.body.try_next()).await {
                Ok(Ok(Some(chunk))) => bytes.extend_from_slice(&chunk),
                Ok(Ok(None)) => break,
                Ok(Err(error)) => return Err(failure(None, &causes(&error))),
                Err(_) => return Err(self.silence(Action::Read, key)),
            }
        }
        if bytes.len() != length {
            return Err(failure(None, "the reply is not as long as its range"));
        }
        let object = Object::new(key.into(), None, reply.e_tag.as_deref(), reply.last_modified);
        Ok((Object { size, ..object }, headers_of!(reply), bytes.into()))
    }

    async fn answer<T, E: ProvideErrorMetadata + std::error::Error + 'static>(
        &self,
        action: Action,
        key: &str,
        patience: Duration,
        sent: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Result<T, Setback> {
        let reply = timeout(patience, sent).await.map_err(|_| self.silence(action, key))?;
        reply.map_err(|error| Setback {
            status: match &error {
                SdkError::ServiceError(it) => Some(it.raw().status().as_u16()),
                _ => None,
            },
            error: self.access.explain(action, key, &error),
        })
    }

    fn silence(&self, action: Action, key: &str) -> Setback {
        let cause = format!("no answer from {} in time", self.access.service());
        Setback { error: self.access.failure(action, key, Kind::Other, &cause), status: None }
    }
}

/// Of `bytes 0-99/1234`.
fn start_and_size(content_range: &str) -> Option<(u64, u64)> {
    let (start, rest) = content_range.strip_prefix("bytes ")?.split_once('-')?;
    Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()?))
}
