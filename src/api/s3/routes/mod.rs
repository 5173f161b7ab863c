//! Every S3 operation: how it is asked for, the rights that it needs, and its handler.

pub(crate) mod row;

use futures::FutureExt;
use s3s::dto;

use crate::access::needs::{
    DELETE, GET, GET_HOLD, GET_RETENTION, GET_TAGS, HOLD, LIST, PUT, PUT_ACL, PUT_TAGS, RETAIN,
    admin, key, listing, reader, sight, versioned,
};
use crate::handlers::settings::unconfigured::{self, empty};
use crate::handlers::settings::{access, cors, labels, lifecycle, versioning};
use crate::handlers::{
    acl, archive, attributes, buckets, control, copy, delete, get, list, list_versions, lock,
    multipart, post, put, tagging,
};
use mini_auth::Action::{Read, Tagging, Write};
use mini_auth::Need;
use row::Decided::{OnItsVersion, OnItsVersionAndBody, WithItsUpload};
use row::Handler::{Blocking, Streaming};
use row::{On, Route, on};

/// The first that fits is taken.
#[rustfmt::skip]
pub(crate) static ROUTES: &[Route] = &[
    on("HEAD", On::Key, &[]).decided(OnItsVersion).is("HeadObject", &[GET], Streaming(|call, _| get::head(call).boxed())),
    on("GET", On::Key, &["acl"]).decided(OnItsVersion).is("GetObjectAcl", &[versioned(Read, "GetObjectAcl", "GetObjectVersionAcl")], Blocking(acl::get_of_object)),
    on("GET", On::Key, &["attributes"]).decided(OnItsVersion).is("GetObjectAttributes", &[GET, versioned(Read, "GetObjectAttributes", "GetObjectVersionAttributes").implied()], Blocking(attributes::get)),
    on("GET", On::Key, &["legal-hold"]).decided(OnItsVersion).is("GetObjectLegalHold", &[GET_HOLD], Blocking(lock::get_legal_hold)),
    on("GET", On::Key, &["retention"]).decided(OnItsVersion).is("GetObjectRetention", &[GET_RETENTION], Blocking(lock::get_retention)),
    on("GET", On::Key, &["tagging"]).decided(OnItsVersion).is("GetObjectTagging", &[GET_TAGS], Blocking(tagging::get)),
    on("GET", On::Key, &["uploadId"]).is("ListParts", &[key(Write, "ListMultipartUploadParts")], Blocking(multipart::list_parts)),
    on("GET", On::Key, &[]).decided(OnItsVersion).is("GetObject", &[GET], Streaming(|call, _| get::object(call).boxed())),
    on("PUT", On::Key, &[]).with_source().creating().is("CopyObject", &[PUT], Streaming(|call, _| copy::object(call).boxed())),
    on("PUT", On::Key, &[]).creating().is("PutObject", &[PUT], Streaming(|call, body| put::object(call, body).boxed())),
    on("PUT", On::Key, &["partNumber", "uploadId"]).with_source().decided(WithItsUpload).is("UploadPartCopy", &[PUT], Streaming(|call, _| copy::part(call).boxed())),
    on("PUT", On::Key, &["partNumber", "uploadId"]).decided(WithItsUpload).is("UploadPart", &[PUT], Streaming(|call, body| multipart::upload_part(call, body).boxed())),
    on("PUT", On::Key, &["acl"]).decided(OnItsVersion).is("PutObjectAcl", &[PUT_ACL], Blocking(acl::put_of_object)),
    on("PUT", On::Key, &["legal-hold"]).decided(OnItsVersionAndBody).is("PutObjectLegalHold", &[HOLD], Blocking(lock::put_legal_hold)),
    on("PUT", On::Key, &["retention"]).decided(OnItsVersionAndBody).is("PutObjectRetention", &[RETAIN], Blocking(lock::put_retention)),
    on("PUT", On::Key, &["tagging"]).decided(OnItsVersionAndBody).is("PutObjectTagging", &[PUT_TAGS], Blocking(tagging::put)),
    on("POST", On::Key, &["restore"]).decided(OnItsVersion).is("RestoreObject", &[key(Write, "RestoreObject")], Blocking(archive::restore)),
    on("POST", On::Key, &["uploads"]).creating().is("CreateMultipartUpload", &[PUT], Blocking(multipart::create)),
    on("POST", On::Key, &["uploadId"]).decided(WithItsUpload).is("CompleteMultipartUpload", &[PUT], Blocking(multipart::complete)),
    on("DELETE", On::Key, &[]).with_version().is("DeleteObject", &[DELETE], Blocking(delete::object)),
    on("DELETE", On::Key, &["tagging"]).decided(OnItsVersion).is("DeleteObjectTagging", &[versioned(Tagging, "DeleteObjectTagging", "DeleteObjectVersionTagging")], Blocking(tagging::delete)),
    on("DELETE", On::Key, &["uploadId"]).is("AbortMultipartUpload", &[key(Write, "AbortMultipartUpload")], Blocking(multipart::abort)),

    on("HEAD", On::Bucket, &[]).is("HeadBucket", &[sight("ListBucket")], Blocking(buckets::head)),
    on("PUT", On::Bucket, &[]).is("CreateBucket", &[admin("CreateBucket")], Blocking(buckets::create)),
    on("DELETE", On::Bucket, &[]).is("DeleteBucket", &[admin("DeleteBucket")], Blocking(buckets::delete)),
    // Its key is in its fields.
    on("POST", On::Bucket, &[]).creating().is("PostObject", &[PUT], Streaming(|call, body| post::object(call, body).boxed())),
    // Its keys are in its body, so its handler asks for `DELETE` on each.
    on("POST", On::Bucket, &["delete"]).is("DeleteObjects", &[Need::DELETE_SOME], Blocking(delete::objects)),

    on("GET", On::Bucket, &["location"]).is("GetBucketLocation", &[sight("GetBucketLocation")], Blocking(buckets::location)),
    on("GET", On::Bucket, &["acl"]).is("GetBucketAcl", &[sight("GetBucketAcl")], Blocking(acl::get_of_bucket)),
    on("PUT", On::Bucket, &["acl"]).is("PutBucketAcl", &[admin("PutBucketAcl")], Blocking(acl::put_of_bucket)),
    on("GET", On::Bucket, &["versioning"]).is("GetBucketVersioning", &[sight("GetBucketVersioning")], Blocking(versioning::get)),
    on("PUT", On::Bucket, &["versioning"]).is("PutBucketVersioning", &[admin("PutBucketVersioning")], Blocking(versioning::put)),
    on("GET", On::Bucket, &["object-lock"]).is("GetObjectLockConfiguration", &[reader("GetBucketObjectLockConfiguration")], Blocking(versioning::get_lock)),
    on("PUT", On::Bucket, &["object-lock"]).is("PutObjectLockConfiguration", &[admin("PutBucketObjectLockConfiguration")], Blocking(versioning::put_lock)),
    on("GET", On::Bucket, &["policyStatus"]).is("GetBucketPolicyStatus", &[admin("GetBucketPolicyStatus")], Blocking(access::policy_status)),
    on("GET", On::Bucket, &["policy"]).is("GetBucketPolicy", &[admin("GetBucketPolicy")], Blocking(access::get_policy)),
    on("PUT", On::Bucket, &["policy"]).is("PutBucketPolicy", &[admin("PutBucketPolicy")], Blocking(access::put_policy)),
    on("DELETE", On::Bucket, &["policy"]).is("DeleteBucketPolicy", &[admin("DeleteBucketPolicy")], Blocking(access::delete_policy)),
    on("GET", On::Bucket, &["publicAccessBlock"]).is("GetPublicAccessBlock", &[admin("GetBucketPublicAccessBlock")], Blocking(access::get_block)),
    on("PUT", On::Bucket, &["publicAccessBlock"]).is("PutPublicAccessBlock", &[admin("PutBucketPublicAccessBlock")], Blocking(access::put_block)),
    on("DELETE", On::Bucket, &["publicAccessBlock"]).is("DeletePublicAccessBlock", &[admin("PutBucketPublicAccessBlock")], Blocking(access::delete_block)),
    on("GET", On::Bucket, &["cors"]).is("GetBucketCors", &[reader("GetBucketCORS")], Blocking(cors::get)),
    on("PUT", On::Bucket, &["cors"]).is("PutBucketCors", &[admin("PutBucketCORS")], Blocking(cors::put)),
    on("DELETE", On::Bucket, &["cors"]).is("DeleteBucketCors", &[admin("PutBucketCORS")], Blocking(cors::delete)),
    on("GET", On::Bucket, &["lifecycle"]).is("GetBucketLifecycleConfiguration", &[reader("GetLifecycleConfiguration")], Blocking(lifecycle::get)),
    on("PUT", On::Bucket, &["lifecycle"]).is("PutBucketLifecycleConfiguration", &[admin("PutLifecycleConfiguration")], Blocking(lifecycle::put)),
    on("DELETE", On::Bucket, &["lifecycle"]).is("DeleteBucketLifecycle", &[admin("PutLifecycleConfiguration")], Blocking(lifecycle::delete)),
    on("GET", On::Bucket, &["tagging"]).is("GetBucketTagging", &[reader("GetBucketTagging")], Blocking(labels::get_tags)),
    on("PUT", On::Bucket, &["tagging"]).is("PutBucketTagging", &[admin("PutBucketTagging")], Blocking(labels::put_tags)),
    on("DELETE", On::Bucket, &["tagging"]).is("DeleteBucketTagging", &[admin("PutBucketTagging")], Blocking(labels::delete_tags)),
    on("GET", On::Bucket, &["ownershipControls"]).is("GetBucketOwnershipControls", &[reader("GetBucketOwnershipControls")], Blocking(labels::get_ownership)),
    on("PUT", On::Bucket, &["ownershipControls"]).is("PutBucketOwnershipControls", &[admin("PutBucketOwnershipControls")], Blocking(labels::put_ownership)),
    on("DELETE", On::Bucket, &["ownershipControls"]).is("DeleteBucketOwnershipControls", &[admin("PutBucketOwnershipControls")], Blocking(labels::delete_ownership)),
    on("GET", On::Bucket, &["encryption"]).is("GetBucketEncryption", &[reader("GetEncryptionConfiguration")], Blocking(labels::get_encryption)),
    on("PUT", On::Bucket, &["encryption"]).is("PutBucketEncryption", &[admin("PutEncryptionConfiguration")], Blocking(labels::put_encryption)),
    on("DELETE", On::Bucket, &["encryption"]).is("DeleteBucketEncryption", &[admin("PutEncryptionConfiguration")], Blocking(labels::delete_encryption)),

    on("GET", On::Bucket, &["accelerate"]).is("GetBucketAccelerateConfiguration", &[reader("GetAccelerateConfiguration")], Blocking(empty::<dto::GetBucketAccelerateConfigurationOutput>)),
    on("GET", On::Bucket, &["logging"]).is("GetBucketLogging", &[reader("GetBucketLogging")], Blocking(empty::<dto::GetBucketLoggingOutput>)),
    on("GET", On::Bucket, &["notification"]).is("GetBucketNotificationConfiguration", &[reader("GetBucketNotification")], Blocking(empty::<dto::NotificationConfiguration>)),
    on("GET", On::Bucket, &["replication"]).is("GetBucketReplication", &[reader("GetReplicationConfiguration")], Blocking(unconfigured::replication)),
    on("GET", On::Bucket, &["requestPayment"]).is("GetBucketRequestPayment", &[reader("GetBucketRequestPayment")], Blocking(unconfigured::request_payment)),
    on("GET", On::Bucket, &["website"]).is("GetBucketWebsite", &[reader("GetBucketWebsite")], Blocking(unconfigured::website)),
    on("GET", On::Bucket, &["analytics", "id"]).is("GetBucketAnalyticsConfiguration", &[reader("GetAnalyticsConfiguration")], Blocking(unconfigured::by_id)),
    on("GET", On::Bucket, &["analytics"]).is("ListBucketAnalyticsConfigurations", &[reader("GetAnalyticsConfiguration")], Blocking(empty::<dto::ListBucketAnalyticsConfigurationsOutput>)),
    on("GET", On::Bucket, &["intelligent-tiering", "id"]).is("GetBucketIntelligentTieringConfiguration", &[reader("GetIntelligentTieringConfiguration")], Blocking(unconfigured::by_id)),
    on("GET", On::Bucket, &["intelligent-tiering"]).is("ListBucketIntelligentTieringConfigurations", &[reader("GetIntelligentTieringConfiguration")], Blocking(empty::<dto::ListBucketIntelligentTieringConfigurationsOutput>)),
    on("GET", On::Bucket, &["inventory", "id"]).is("GetBucketInventoryConfiguration", &[reader("GetInventoryConfiguration")], Blocking(unconfigured::by_id)),
    on("GET", On::Bucket, &["inventory"]).is("ListBucketInventoryConfigurations", &[reader("GetInventoryConfiguration")], Blocking(empty::<dto::ListBucketInventoryConfigurationsOutput>)),
    on("GET", On::Bucket, &["metrics", "id"]).is("GetBucketMetricsConfiguration", &[reader("GetMetricsConfiguration")], Blocking(unconfigured::by_id)),
    on("GET", On::Bucket, &["metrics"]).is("ListBucketMetricsConfigurations", &[reader("GetMetricsConfiguration")], Blocking(empty::<dto::ListBucketMetricsConfigurationsOutput>)),

    on("GET", On::Prefix, &["uploads"]).is("ListMultipartUploads", &[listing("ListBucketMultipartUploads")], Blocking(multipart::list_uploads)),
    on("GET", On::Prefix, &["versions"]).is("ListObjectVersions", &[listing("ListBucketVersions")], Blocking(list_versions::list)),
    on("GET", On::Prefix, &["list-type=2"]).is("ListObjectsV2", &[LIST], Blocking(list::objects_v2)),
    on("GET", On::Prefix, &[]).is("ListObjects", &[LIST], Blocking(list::objects)),

    on("GET", On::Arn, &[]).is("ListTagsForResource", &[reader("ListTagsForResource")], Blocking(control::list_tags)),
    on("POST", On::Arn, &[]).is("TagResource", &[admin("TagResource")], Blocking(control::tag)),
    on("DELETE", On::Arn, &["tagKeys"]).is("UntagResource", &[admin("UntagResource")], Blocking(control::untag)),

    on("GET", On::Server, &[]).is("ListBuckets", &[Need::LIST_BUCKETS], Blocking(buckets::list)),
];
