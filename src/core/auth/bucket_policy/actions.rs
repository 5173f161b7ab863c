//! The actions that AWS has for buckets, objects and tables. Those of operations that mini lacks never
//! match, but they are not mistakes, as a misspelt one is.

use crate::core::auth::glob;

const ON_OBJECTS: &str = "AbortMultipartUpload BypassGovernanceRetention DeleteObject \
    DeleteObjectTagging DeleteObjectVersion DeleteObjectVersionTagging GetObject GetObjectAcl \
    GetObjectAttributes GetObjectLegalHold GetObjectRetention GetObjectTagging GetObjectTorrent \
    GetObjectVersion GetObjectVersionAcl GetObjectVersionAttributes GetObjectVersionForReplication \
    GetObjectVersionTagging GetObjectVersionTorrent InitiateReplication ListMultipartUploadParts \
    ObjectOwnerOverrideToBucketOwner PutObject PutObjectAcl PutObjectLegalHold PutObjectRetention \
    PutObjectTagging PutObjectVersionAcl PutObjectVersionTagging ReplicateDelete ReplicateObject \
    ReplicateTags RestoreObject UpdateObjectEncryption";

const ON_BUCKETS: &str = "CreateBucket CreateBucketMetadataTableConfiguration DeleteBucket \
    DeleteBucketMetadataTableConfiguration DeleteBucketOwnershipControls DeleteBucketPolicy \
    DeleteBucketWebsite GetAccelerateConfiguration GetAnalyticsConfiguration GetBucketAbac \
    GetBucketAcl GetBucketCORS GetBucketLocation GetBucketLogging \
    GetBucketMetadataTableConfiguration GetBucketNotification GetBucketObjectLockConfiguration \
    GetBucketOwnershipControls GetBucketPolicy GetBucketPolicyStatus GetBucketPublicAccessBlock \
    GetBucketRequestPayment GetBucketTagging GetBucketVersioning GetBucketWebsite \
    GetEncryptionConfiguration GetIntelligentTieringConfiguration GetInventoryConfiguration \
    GetLifecycleConfiguration GetMetricsConfiguration GetReplicationConfiguration ListAllMyBuckets \
    ListBucket ListBucketMultipartUploads ListBucketVersions ListTagsForResource PauseReplication \
    PutAccelerateConfiguration PutAnalyticsConfiguration PutBucketAbac PutBucketAcl PutBucketCORS \
    PutBucketLogging PutBucketNotification PutBucketObjectLockConfiguration \
    PutBucketOwnershipControls PutBucketPolicy PutBucketPublicAccessBlock PutBucketRequestPayment \
    PutBucketTagging PutBucketVersioning PutBucketWebsite PutEncryptionConfiguration \
    PutIntelligentTieringConfiguration PutInventoryConfiguration PutLifecycleConfiguration \
    PutMetricsConfiguration PutReplicationConfiguration TagResource UntagResource";

const ON_TABLES: &str = "DeleteTable DeleteTablePolicy DeleteTableReplication GetTable GetTableData \
    GetTableEncryption GetTableMaintenanceConfiguration GetTableMaintenanceJobStatus \
    GetTableMetadataLocation GetTablePolicy GetTableRecordExpirationConfiguration \
    GetTableRecordExpirationJobStatus GetTableReplication GetTableReplicationStatus \
    GetTableStorageClass PutTableData PutTableEncryption PutTableMaintenanceConfiguration \
    PutTablePolicy PutTableRecordExpirationConfiguration PutTableReplication PutTableStorageClass \
    RenameTable UpdateTableMetadataLocation";

const ON_TABLE_BUCKETS: &str = "CreateNamespace CreateTable CreateTableBucket DeleteNamespace \
    DeleteTableBucket DeleteTableBucketEncryption DeleteTableBucketMetricsConfiguration \
    DeleteTableBucketPolicy DeleteTableBucketReplication GetNamespace GetTableBucket \
    GetTableBucketEncryption GetTableBucketMaintenanceConfiguration \
    GetTableBucketMetricsConfiguration GetTableBucketPolicy GetTableBucketReplication \
    GetTableBucketStorageClass ListNamespaces ListTableBuckets ListTables PutTableBucketEncryption \
    PutTableBucketMaintenanceConfiguration PutTableBucketMetricsConfiguration PutTableBucketPolicy \
    PutTableBucketReplication PutTableBucketStorageClass";

const ON_EITHER: &str = "ListTagsForResource TagResource UntagResource";

pub(super) fn is_of_s3_tables(pattern: &str) -> bool {
    [ON_TABLES, ON_TABLE_BUCKETS, ON_EITHER].iter().any(|names| matches_any(pattern, names))
}

pub(super) fn is_only_on_tables(action: &str) -> bool {
    ON_TABLES.split_whitespace().any(|it| it == action)
}

pub(super) fn is_only_on_table_buckets(action: &str) -> bool {
    ON_TABLE_BUCKETS.split_whitespace().any(|it| it == action)
}

/// `pattern` is in lower case.
fn matches_any(pattern: &str, names: &str) -> bool {
    names.split_whitespace().any(|name| glob::matches(pattern, &name.to_ascii_lowercase()))
}

pub(super) fn is_on_objects(pattern: &str) -> bool {
    matches_any(pattern, ON_OBJECTS)
}

pub(super) fn is_on_buckets(pattern: &str) -> bool {
    matches_any(pattern, ON_BUCKETS)
}
