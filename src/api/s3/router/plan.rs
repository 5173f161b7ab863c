//! What the router has worked out, and the call needs again.

use http::HeaderMap;

use crate::access::acls::Asked;
use crate::routes::row::{Decided, Handler};
use crate::wire::copy_source;
use crate::wire::form::Form;
use crate::wire::query::Query;
use mini_catalog::Alias;
use mini_http::{Operation, Resource, Rights};
use mini_store::VersionId;

pub(crate) struct Plan {
    pub(crate) handler: Handler,
    pub(crate) query: Query,
    pub(crate) version: Option<VersionId>,
    /// All of the headers, if a link's parameters or a form's fields stand for some.
    pub(crate) link_headers: Option<Box<HeaderMap>>,
    pub(crate) form: Option<Box<Form>>,
    pub(crate) is_virtual_hosted: bool,
    pub(crate) is_listing: bool,
    pub(crate) alias: Option<Box<Alias>>,
    pub(crate) source: Option<Box<copy_source::Source>>,
    pub(crate) decided: Decided,
}

impl Plan {
    /// `None` unless the request needs rights in a bucket.
    pub(crate) fn asked_of_acls<'a>(&'a self, operation: &'a Operation) -> Option<Asked<'a>> {
        let (Rights::Storage(_), Resource::Stored(bucket, key)) =
            (operation.rights, &operation.resource)
        else {
            return None;
        };
        let source = self.source.as_deref().map(|it| (&it.bucket, &*it.key, it.version));
        let (read, written) = match operation.name {
            "GetObject" | "HeadObject" | "GetObjectAttributes" => {
                (Some((bucket, &**key, self.version)), None)
            }
            "PutObject" | "PostObject" | "CopyObject" | "CreateMultipartUpload" => {
                (source, Some((&**key, None)))
            }
            "UploadPart"
            | "UploadPartCopy"
            | "ListParts"
            | "CompleteMultipartUpload"
            | "AbortMultipartUpload" => {
                (source, Some((&**key, Some(self.query.text("uploadId").ok()??))))
            }
            _ => (None, None),
        };
        Some(Asked { bucket, read, written })
    }
}
