//! The values of condition keys for one request.

use std::collections::BTreeMap;

use super::user_arn;
use crate::core::auth::{ACCOUNT, REGION};
use crate::util::clock;

/// The keys that a door gives from a request, in lower case. One that ends in a slash takes a tag's
/// name. No request here has a source account or ARN: those belong to calls by AWS's services.
const KEYS: &str = "aws:currenttime aws:epochtime aws:principalaccount aws:principalarn \
    aws:principalisawsservice aws:principaltype aws:referer aws:requestedregion aws:resourceaccount \
    aws:securetransport aws:sourceaccount aws:sourcearn aws:sourceip aws:useragent aws:userid \
    aws:username aws:viaawsservice s3:authtype s3:delimiter s3:existingobjecttag/ s3:if-match \
    s3:if-none-match s3:max-keys s3:object-lock-legal-hold s3:object-lock-mode \
    s3:object-lock-remaining-retention-days s3:object-lock-retain-until-date \
    s3:objectcreationoperation s3:prefix s3:requestobjecttag/ s3:requestobjecttagkeys \
    s3:resourceaccount s3:signatureage s3:signatureversion s3:tlsversion s3:versionid s3:x-amz-acl \
    s3:x-amz-content-sha256 s3:x-amz-copy-source s3:x-amz-grant-full-control s3:x-amz-grant-read \
    s3:x-amz-grant-read-acp s3:x-amz-grant-write s3:x-amz-grant-write-acp \
    s3:x-amz-metadata-directive s3:x-amz-object-ownership s3:x-amz-server-side-encryption \
    s3:x-amz-server-side-encryption-aws-kms-key-id \
    s3:x-amz-server-side-encryption-customer-algorithm s3:x-amz-storage-class \
    s3:x-amz-website-redirect-location s3tables:namespace s3tables:tablename aws:resourcetag/";

/// The keys that may stand in a policy's text, as `${aws:username}`.
const VARIABLES: [&str; 3] = ["aws:username", "aws:userid", "aws:principalaccount"];

/// Keys ignore case, but a tag's name in one does not.
pub(super) fn normalised(key: &str) -> String {
    let (name, tag) = key.split_at(key.find('/').map_or(key.len(), |at| at + 1));
    name.to_ascii_lowercase() + tag
}

pub(super) fn is_known(key: &str) -> bool {
    let (name, tag) = key.split_at(key.find('/').map_or(key.len(), |at| at + 1));
    KEYS.split_whitespace().any(|it| it == name) && name.ends_with('/') != tag.is_empty()
}

/// The first variable in `text` that cannot be filled in.
pub(super) fn unknown_variable(text: &str) -> Option<&str> {
    let names = text.split("${").skip(1).map(|rest| rest.split_once('}').ok_or(rest));
    names.into_iter().find_map(|name| match name {
        Ok((name, _)) if VARIABLES.contains(&&*name.to_ascii_lowercase()) => None,
        Ok((name, _)) | Err(name) => Some(name),
    })
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    values: BTreeMap<String, Vec<String>>,
    /// The starts of the keys whose values are not known yet, such as an object's tags.
    pending: Vec<&'static str>,
}

impl Facts {
    /// Adds a value to a key's. One that no condition can name is left out.
    pub(crate) fn add(&mut self, key: &str, value: impl ToString) {
        let key = normalised(key);
        if is_known(&key) {
            self.values.entry(key).or_default().push(value.to_string());
        }
    }

    /// Has conditions on the keys that begin with `start`, in lower case, stand aside for now.
    pub(crate) fn defer(&mut self, start: &'static str) {
        self.forget(start);
        self.pending.push(start);
    }

    /// Makes the keys that begin with `start` absent, until they are added again.
    pub(crate) fn forget(&mut self, start: &str) {
        self.values.retain(|key, _| !key.starts_with(start));
        self.pending.retain(|it| *it != start);
    }

    /// `None` if they are not known yet. Empty if the request has no such key.
    pub(super) fn of(&self, key: &str) -> Option<&[String]> {
        let is_pending = self.pending.iter().any(|start| key.starts_with(start));
        (!is_pending).then(|| self.values.get(key).map_or(&[][..], |values| values))
    }

    pub(super) fn describe_caller(&mut self, user: Option<&str>) {
        let now = clock::now_millis();
        self.add("aws:currenttime", clock::rfc3339(now));
        self.add("aws:epochtime", now / 1000);
        self.add("aws:requestedregion", REGION);
        self.add("aws:resourceaccount", ACCOUNT);
        self.add("s3:resourceaccount", ACCOUNT);
        self.add("aws:userid", user.unwrap_or("anonymous"));
        self.add("aws:principalaccount", user.map_or("anonymous", |_| ACCOUNT));
        self.add("aws:principaltype", user.map_or("Anonymous", |_| "User"));
        if let Some(user) = user {
            self.add("aws:username", user);
            self.add("aws:principalarn", user_arn(user));
            self.add("aws:principalisawsservice", false);
            self.add("aws:viaawsservice", false);
        }
    }

    /// `None` if a variable has no value, in which case the text matches nothing.
    pub(super) fn fill_in(&self, text: &str, has_variables: bool) -> Option<String> {
        if !has_variables {
            return Some(text.to_owned());
        }
        let mut pieces = text.split("${");
        let mut filled = pieces.next()?.to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once('}')?;
            // A star in a name must not come to stand for other names' files.
            filled += &self.of(&name.to_ascii_lowercase())?.first()?.replace('*', "?");
            filled += rest;
        }
        Some(filled)
    }
}
