//! What each XML body may hold, as in botocore's model of S3.

use Content::{Many, Number, One, Text, Unimplemented};

/// Each child's name, and what it holds.
pub(super) type Children = &'static [(&'static str, Content)];

#[derive(Clone, Copy)]
pub(super) enum Content {
    Text,
    /// A whole number. s3s would read `1e3` as 1.
    Number,
    /// Elements, and no text.
    One(Children),
    /// It alone may be repeated.
    Many(&'static Content),
    /// S3 has it, for this feature.
    Unimplemented(&'static str),
}

const TAG: Content = One(&[("Key", Text), ("Value", Text)]);
const TAGS: Content = One(&[("Tag", Many(&TAG))]);
const EVENT_HOLD: Content = Unimplemented("an event hold");
const SELECT: Content = Unimplemented("Select");
const OTHER_CHECKSUM: Content = Unimplemented("this checksum");
const DIRECTORY_BUCKET: Content = Unimplemented("a directory bucket");

/// The bodies, by their outermost elements.
pub(super) const ROOTS: Children = &[
    (
        "AccessControlPolicy",
        One(&[
            ("AccessControlList", One(&[("Grant", Many(&GRANT))])),
            ("Owner", One(&[("DisplayName", Text), ("ID", Text)])),
        ]),
    ),
    ("CompleteMultipartUpload", One(&[("Part", Many(&PART))])),
    ("CORSConfiguration", One(&[("CORSRule", Many(&CORS_RULE))])),
    (
        "CreateBucketConfiguration",
        One(&[
            ("Bucket", DIRECTORY_BUCKET),
            ("Location", DIRECTORY_BUCKET),
            ("LocationConstraint", Text),
            ("Tags", TAGS),
        ]),
    ),
    ("Delete", One(&[("Object", Many(&OBJECT)), ("Quiet", Text)])),
    ("LegalHold", One(&[("Status", Text)])),
    ("LifecycleConfiguration", One(&[("Rule", Many(&LIFECYCLE_RULE))])),
    (
        "ObjectLockConfiguration",
        One(&[("ObjectLockEnabled", Text), ("Rule", One(&[("DefaultRetention", RETENTION)]))]),
    ),
    ("OwnershipControls", One(&[("Rule", Many(&One(&[("ObjectOwnership", Text)])))])),
    (
        "PublicAccessBlockConfiguration",
        One(&[
            ("BlockPublicAcls", Text),
            ("BlockPublicPolicy", Text),
            ("IgnorePublicAcls", Text),
            ("RestrictPublicBuckets", Text),
        ]),
    ),
    (
        "RestoreRequest",
        One(&[
            ("Days", Number),
            ("Description", Text),
            ("GlacierJobParameters", One(&[("Tier", Text)])),
            ("OutputLocation", SELECT),
            ("SelectParameters", SELECT),
            ("Tier", Text),
            ("Type", SELECT),
        ]),
    ),
    (
        "Retention",
        One(&[
            ("EventHold", EVENT_HOLD),
            ("EventHoldDuration", EVENT_HOLD),
            ("Mode", Text),
            ("RetainUntilDate", Text),
        ]),
    ),
    ("ServerSideEncryptionConfiguration", One(&[("Rule", Many(&ENCRYPTION_RULE))])),
    ("Tagging", One(&[("TagSet", TAGS)])),
    ("TagResourceRequest", One(&[("Tags", TAGS)])),
    ("VersioningConfiguration", One(&[("MfaDelete", Text), ("Status", Text)])),
];

const GRANT: Content = One(&[
    ("Grantee", One(&[("DisplayName", Text), ("EmailAddress", Text), ("ID", Text), ("URI", Text)])),
    ("Permission", Text),
]);

const PART: Content = One(&[
    ("ETag", Text),
    ("PartNumber", Number),
    ("ChecksumCRC32", Text),
    ("ChecksumCRC32C", Text),
    ("ChecksumCRC64NVME", Text),
    ("ChecksumSHA1", Text),
    ("ChecksumSHA256", Text),
    ("ChecksumMD5", OTHER_CHECKSUM),
    ("ChecksumSHA512", OTHER_CHECKSUM),
    ("ChecksumXXHASH3", OTHER_CHECKSUM),
    ("ChecksumXXHASH64", OTHER_CHECKSUM),
    ("ChecksumXXHASH128", OTHER_CHECKSUM),
]);

const CORS_RULE: Content = One(&[
    ("AllowedHeader", Many(&Text)),
    ("AllowedMethod", Many(&Text)),
    ("AllowedOrigin", Many(&Text)),
    ("ExposeHeader", Many(&Text)),
    ("ID", Text),
    ("MaxAgeSeconds", Number),
]);

const OBJECT: Content = One(&[
    ("Key", Text),
    ("VersionId", Text),
    ("ETag", Text),
    ("LastModifiedTime", Text),
    ("Size", Number),
]);

const LIFECYCLE_RULE: Content = One(&[
    ("AbortIncompleteMultipartUpload", One(&[("DaysAfterInitiation", Number)])),
    ("Expiration", One(&[("Date", Text), ("Days", Number), ("ExpiredObjectDeleteMarker", Text)])),
    ("Filter", FILTER),
    ("ID", Text),
    (
        "NoncurrentVersionExpiration",
        One(&[("NewerNoncurrentVersions", Number), ("NoncurrentDays", Number)]),
    ),
    (
        "NoncurrentVersionTransition",
        Many(&One(&[
            ("NewerNoncurrentVersions", Number),
            ("NoncurrentDays", Number),
            ("StorageClass", Text),
        ])),
    ),
    ("Prefix", Text),
    ("Status", Text),
    ("Transition", Many(&One(&[("Date", Text), ("Days", Number), ("StorageClass", Text)]))),
]);

const FILTER: Content = One(&[
    (
        "And",
        One(&[
            ("ObjectSizeGreaterThan", Number),
            ("ObjectSizeLessThan", Number),
            ("Prefix", Text),
            ("Tag", Many(&TAG)),
        ]),
    ),
    ("ObjectSizeGreaterThan", Number),
    ("ObjectSizeLessThan", Number),
    ("Prefix", Text),
    ("Tag", TAG),
]);

const RETENTION: Content =
    One(&[("Days", Number), ("DefaultEventHold", EVENT_HOLD), ("Mode", Text), ("Years", Number)]);

const ENCRYPTION_RULE: Content = One(&[
    (
        "ApplyServerSideEncryptionByDefault",
        One(&[("KMSMasterKeyID", Text), ("SSEAlgorithm", Text)]),
    ),
    ("BlockedEncryptionTypes", Unimplemented("blocking a type of encryption")),
    ("BucketKeyEnabled", Text),
]);
