//! S3's values and errors as they travel: headers, parameters, XML and bodies. Nothing here knows
//! the call, a handler or a route.

pub(crate) mod acl;
pub(crate) mod checksums;
pub(crate) mod chunked;
pub(crate) mod conditions;
pub(crate) mod copy_source;
pub(crate) mod dates;
pub(crate) mod document;
pub(crate) mod error;
pub(crate) mod error_reply;
pub(crate) mod form;
pub(crate) mod headers;
pub(crate) mod labels;
pub(crate) mod object_lock;
pub(crate) mod options;
pub(crate) mod payload;
pub(crate) mod query;
pub(crate) mod tags;
pub(crate) mod xml;
