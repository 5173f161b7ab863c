//! What a write or a delete of one key puts at stake, so that each asks the same true question.

use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::html;
use crate::visit::Visit;
use mini_catalog::TableId;
use mini_store::{self as store, BucketName, ObjectInfo, Precondition, VersionId, Versioning};
use mini_util::clock;

pub(super) struct Stakes {
    versioning: Option<Versioning>,
    pub(super) current: Option<ObjectInfo>,
    /// What goes for good. While versioning is suspended that is the null version, however old.
    pub(super) lost: Option<ObjectInfo>,
    pub(super) table: Option<TableId>,
}

impl Stakes {
    /// Blocks.
    pub(super) fn of(visit: &Visit, bucket: &BucketName, key: &str) -> Result<Self> {
        use store::Error::{DeleteMarker, NoSuchKey, NoSuchVersion};
        let store = &visit.services.store;
        let find = |id| match store.versions().get(bucket, key, id).wait() {
            Err(NoSuchKey(_) | NoSuchVersion(..) | DeleteMarker { .. }) => Ok(None),
            found => found.map(|object| Some(object.info)),
        };
        let (versioning, current) = (store.versions().mode(bucket), find(None)?);
        let lost = match versioning {
            None => current.clone(),
            Some(Versioning::Suspended) => find(Some(VersionId::Null))?,
            Some(Versioning::Enabled(_)) => None,
        };
        let table = visit.services.catalog.locations().table_holding(bucket, key)?;
        Ok(Self { versioning, current, lost, table })
    }

    /// Whether something could break that the page cannot put right.
    pub(super) fn are_high(&self) -> bool {
        self.lost.is_some() || self.table.is_some()
    }

    /// An answer sends it back, and counts only while the question would be the same.
    pub(super) fn token(&self) -> String {
        let named = |it: &ObjectInfo| format!("{} {}", it.etag, it.modified_nanos());
        let files = [&self.current, &self.lost].map(|it| it.as_ref().map(named));
        let table = self.table.as_ref().map(TableId::to_string);
        hex::encode(&Sha256::digest(format!("{files:?} {table:?}"))[..16])
    }

    /// Holds while the key is as it was found.
    pub(super) fn precondition(&self) -> Precondition {
        match &self.current {
            Some(it) => Precondition { if_match: Some(it.etag.clone()), ..Precondition::default() },
            None => Precondition::absent(),
        }
    }

    pub(super) fn loses_current(&self) -> bool {
        self.lost.as_ref().zip(self.current.as_ref()).is_some_and(|(a, b)| a.version == b.version)
    }

    /// A sentence that names what goes.
    pub(super) fn loss(&self) -> Option<String> {
        let lost = self.lost.as_ref()?;
        let what = match (self.versioning, self.loses_current()) {
            (None, _) => "The current file",
            (_, true) => "Versioning is suspended, so the current file",
            (_, false) => "Versioning is suspended, so the older version \"null\"",
        };
        let size = html::bytes(lost.size());
        let time = clock::rfc3339(lost.modified_nanos() / 1_000_000_000 * 1000);
        Some(format!("{what} ({size}, of {time}) is deleted. This cannot be undone."))
    }

    /// As in S3, a write makes a private file.
    pub(super) fn loss_of_acl(&self) -> Option<String> {
        let acl = Some(self.current.as_ref()?.attributes.acl).filter(|it| !it.is_private())?;
        Some(format!("The current file has the ACL {}, and the new one is private.", acl.name()))
    }

    /// A sentence about what a write does to a table.
    pub(super) fn harm_of_writing(&self) -> Option<String> {
        let table = self.table.as_ref()?;
        Some(match self.current {
            Some(_) => {
                format!("It is part of the table {table}, which may not open once it changes.")
            }
            None => format!("It would be part of the table {table}, which may not open with it."),
        })
    }
}
