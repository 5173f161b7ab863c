//! Making objects where there are none.
//!
//! A write whose reply was lost is sent again, and then finds its own object. So after
//! [`crate::Kind::Precondition`], or a missing upload, only the contents tell who wrote it.
//!
//! Bodies go with a CRC and unsigned, which saves a SHA-256 of every byte.

use aws_sdk_s3::config::http::HttpRequest;
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;

use crate::connect::Bucket;
use crate::error::{Action, Result};
use crate::read::Headers;

/// A multipart upload.
#[derive(Clone)]
pub struct Upload {
    pub key: String,
    pub id: String,
}

#[derive(Clone)]
pub struct Part {
    /// From 1.
    pub number: u32,
    pub etag: String,
}

impl Bucket {
    pub async fn create(&self, key: &str, body: Bytes, headers: Headers) -> Result<()> {
        let request = self.writes.put_object().bucket(self.name()).key(key).if_none_match("*");
        let request = request.body(body.into()).customize().disable_payload_signing();
        let reply = request.mutate_request(adding(headers)).send().await;
        reply.map(drop).map_err(|it| self.access.explain(Action::Write, key, &it))
    }

    pub async fn begin(&self, key: &str, headers: Headers) -> Result<Upload> {
        let request = self.writes.create_multipart_upload().bucket(self.name()).key(key);
        let reply = request.customize().mutate_request(adding(headers)).send().await;
        let reply = reply.map_err(|it| self.access.explain(Action::Write, key, &it))?;
        Ok(Upload { key: key.to_owned(), id: reply.upload_id.unwrap_or_default() })
    }

    pub async fn add(&self, Upload { key, id }: &Upload, number: u32, body: Bytes) -> Result<Part> {
        let request = self.writes.upload_part().bucket(self.name()).key(key).upload_id(id);
        let request = request.part_number(number as i32).body(body.into());
        let reply = request.customize().disable_payload_signing().send().await;
        let reply = reply.map_err(|it| self.access.explain(Action::Write, key, &it))?;
        Ok(Part { number, etag: reply.e_tag.unwrap_or_default() })
    }

    /// Those that have arrived, with their sizes.
    pub async fn parts(&self, Upload { key, id }: &Upload) -> Result<Vec<(Part, u64)>> {
        let request = self.reads.list_parts().bucket(self.name()).key(key).upload_id(id);
        let parts = request.into_paginator().items().send().try_collect().await;
        let parts = parts.map_err(|it| self.access.explain(Action::List, key, &it))?;
        let known = parts.into_iter().filter_map(|it| {
            let part = Part { number: it.part_number?.unsigned_abs(), etag: it.e_tag? };
            Some((part, it.size?.unsigned_abs()))
        });
        Ok(known.collect())
    }

    /// `parts` are in order.
    pub async fn complete(&self, Upload { key, id }: &Upload, parts: Vec<Part>) -> Result<()> {
        let part = |it: Part| CompletedPart::builder().part_number(it.number as i32).e_tag(it.etag);
        let parts = parts.into_iter().map(|it| part(it).build()).collect();
        let parts = CompletedMultipartUpload::builder().set_parts(Some(parts)).build();
        let request = self.writes.complete_multipart_upload().bucket(self.name()).key(key);
        let reply = request.upload_id(id).multipart_upload(parts).if_none_match("*").send().await;
        reply.map(drop).map_err(|it| self.access.explain(Action::Write, key, &it))
    }

    pub async fn abort(&self, Upload { key, id }: &Upload) -> Result<()> {
        let request = self.writes.abort_multipart_upload().bucket(self.name()).key(key);
        let reply = request.upload_id(id).send().await;
        reply.map(drop).map_err(|it| self.access.explain(Action::Write, key, &it))
    }
}

/// As they are: the SDK's own fields would parse `expires`, and refuse what is no date.
fn adding(headers: Headers) -> impl Fn(&mut HttpRequest) + Send + Sync + 'static {
    move |request| {
        for (name, value) in &headers {
            // It has been a header before.
            let _ = request.headers_mut().try_insert(name.clone(), value.clone());
        }
    }
}
