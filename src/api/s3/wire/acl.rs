//! A canned ACL as a header, and as the grants that it stands for.

use std::collections::BTreeSet;

use http::HeaderMap;
use s3s::dto;

use super::error::{S3Result, s3_error};
use super::options::option;
use mini_auth::ACCOUNT;
use mini_store::Acl;

pub(crate) const HEADER: &str = "x-amz-acl";
/// Their grantees are the one account, or services that never call here.
const AS_PRIVATE: [&str; 4] =
    ["bucket-owner-full-control", "bucket-owner-read", "aws-exec-read", "log-delivery-write"];
const ANYONE: &str = "http://acs.amazonaws.com/groups/global/AllUsers";
const IDENTITIES: &str = "http://acs.amazonaws.com/groups/global/AuthenticatedUsers";
const FULL_CONTROL: &str = "FULL_CONTROL";

pub(crate) fn given(headers: &HeaderMap) -> S3Result<Option<Acl>> {
    let Some(name) = option::<String>(headers, HEADER)? else { return Ok(None) };
    match Acl::named(&name).or(AS_PRIVATE.contains(&&*name).then_some(Acl::Private)) {
        None => Err(s3_error!(
            InvalidArgument,
            "{name:?} is no canned ACL; use one of {:?}",
            Acl::ALL.map(Acl::name)
        )),
        known => Ok(known),
    }
}

/// Each with its permission.
fn groups(acl: Acl) -> &'static [(&'static str, &'static str)] {
    match acl {
        Acl::Private => &[],
        Acl::AuthenticatedRead => &[(IDENTITIES, "READ")],
        Acl::PublicRead => &[(ANYONE, "READ")],
        Acl::PublicReadWrite => &[(ANYONE, "READ"), (ANYONE, "WRITE")],
    }
}

pub(crate) fn document(acl: Acl, owner: dto::Owner) -> dto::AccessControlPolicy {
    let grant = |kind, dto::Owner { id, display_name }, uri: Option<&str>, permission| {
        let (type_, uri) = (dto::Type::from_static(kind), uri.map(str::to_owned));
        dto::Grant {
            grantee: Some(dto::Grantee { id, display_name, type_, email_address: None, uri }),
            permission: Some(dto::Permission::from_static(permission)),
        }
    };
    let mut grants = vec![grant("CanonicalUser", owner.clone(), None, FULL_CONTROL)];
    for (uri, permission) in groups(acl) {
        grants.push(grant("Group", dto::Owner::default(), Some(*uri), *permission));
    }
    dto::AccessControlPolicy { grants: Some(grants), owner: Some(owner) }
}

/// The canned ACL that has just these grants. The owner's may be left out, since it always holds.
pub(crate) fn of_document(document: &dto::AccessControlPolicy) -> S3Result<Acl> {
    let refusal = || {
        s3_error!(
            NotImplemented,
            "only the grants of the canned ACLs {:?} are implemented; give other access with a \
             bucket policy",
            Acl::ALL.map(Acl::name)
        )
    };
    let mut asked = BTreeSet::new();
    for dto::Grant { grantee, permission } in document.grants.iter().flatten() {
        let (grantee, permission) =
            grantee.as_ref().zip(permission.as_ref()).ok_or_else(refusal)?;
        match (grantee.id.as_deref(), grantee.uri.as_deref(), &grantee.email_address) {
            (Some(ACCOUNT), None, None) if permission.as_str() == FULL_CONTROL => {}
            (None, Some(uri), None) => _ = asked.insert((uri, permission.as_str())),
            _ => return Err(refusal()),
        }
    }
    let is_it = |acl: &Acl| asked.iter().copied().eq(groups(*acl).iter().copied());
    Acl::ALL.into_iter().find(is_it).ok_or_else(refusal)
}
