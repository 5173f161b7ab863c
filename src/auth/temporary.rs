//! Temporary keys. Nothing is stored for them: the secret is derived from the access key, and the
//! session token carries scope and expiry under a MAC that binds them to it.
//!
//! A token names the key that it came from and holds no rights, so it never gives more than that
//! key's identity has today, and ends when that key is removed or its secret changes.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::session::{ACCESS_KEY_PREFIX, Scope, Session};
use crate::{Auth, Claim, Denied, Error, Grant, Policy, Secret, Vending};
use mini_util::{clock, random};

/// The keys handed out in open mode, where clients need some keys and any will do.
pub const PLACEHOLDER_ACCESS_KEY: &str = "mini-placeholder";

pub const PLACEHOLDER_SECRET_KEY: &str = "mini-placeholder";

/// Whether some mini has handed the key out, so that no other service knows it.
pub fn is_made_by_mini(access_key: &str) -> bool {
    access_key == PLACEHOLDER_ACCESS_KEY || access_key.starts_with(ACCESS_KEY_PREFIX)
}

pub const MAX_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug)]
pub struct Keys {
    pub access_key: String,
    pub secret_key: Secret,
    /// Both absent for placeholders.
    pub session_token: Option<Secret>,
    pub expires_at_millis: Option<i64>,
}

impl Keys {
    /// The dot gives it three parts like a JWT, with the claims in the middle. From those Iceberg's
    /// Java client learns that a token has run out, as after a laptop's sleep, and logs in again.
    pub fn as_bearer_token(&self) -> String {
        let session_token = self.session_token.as_ref().map_or("", |token| token.expose());
        format!("{}:{}:.{session_token}", self.access_key, self.secret_key.expose())
    }
}

impl Auth {
    /// The keys that go with the table in `dir`. `seen_at_nanos` is a time before the table was
    /// looked up, so that a drop in between ends these keys too. They also read in `borrowed`, each a
    /// `bucket/dir/`, as far as the caller may.
    pub fn vend(
        &self,
        grant: &Grant,
        bucket: &str,
        (dir, former_dirs): (String, Vec<String>),
        borrowed: Vec<String>,
        seen_at_nanos: i64,
    ) -> Option<Keys> {
        match self.vending {
            Vending::Nothing => None,
            Vending::Placeholders => Some(Keys {
                access_key: PLACEHOLDER_ACCESS_KEY.to_owned(),
                secret_key: PLACEHOLDER_SECRET_KEY.into(),
                session_token: None,
                expires_at_millis: None,
            }),
            Vending::Scoped(lifetime) => {
                let scope =
                    Scope { bucket: bucket.to_owned(), dir, seen_at_nanos, former_dirs, borrowed };
                let session = Session { scope: Some(scope), ..Session::default() };
                grant.require_more_than_s3().ok().map(|()| self.issue(grant, session, lifetime))
            }
        }
    }

    /// Keys with the caller's own rights, less what `policy` leaves out.
    pub fn start_session(
        &self,
        grant: &Grant,
        (name, source_identity): (&str, Option<&str>),
        policy: Option<&Policy>,
        lifetime: Duration,
    ) -> Result<Keys, Denied> {
        // Without its white space, so that the token stays within the limits on headers.
        let policy = policy.map(|it| match it.text().parse::<serde_json::Value>() {
            Ok(json) => json.to_string(),
            Err(_) => it.text().to_owned(),
        });
        let (name, source_identity) = (Some(name.to_owned()), source_identity.map(str::to_owned));
        let session = Session { name, policy, source_identity, ..Session::default() };
        self.issue_to_identity(grant, session, lifetime)
    }

    /// The keys behind an OAuth token. One such token buys the next.
    pub fn log_in(&self, grant: &Grant, lifetime: Duration) -> Result<Keys, Denied> {
        let session = Session { is_login: true, ..Session::default() };
        match grant.session.as_ref().is_some_and(|it| it.is_login) {
            true => Ok(self.issue(grant, session, lifetime)),
            false => self.issue_to_identity(grant, session, lifetime),
        }
    }

    fn issue_to_identity(
        &self,
        grant: &Grant,
        session: Session,
        lifetime: Duration,
    ) -> Result<Keys, Denied> {
        match grant.session {
            None => Ok(self.issue(grant, session, lifetime)),
            Some(_) => Err(Denied(
                "temporary keys cannot be used to get further keys; use an identity's own".into(),
            )),
        }
    }

    fn issue(&self, grant: &Grant, mut session: Session, lifetime: Duration) -> Keys {
        let parent_expiry = grant
            .session
            .as_ref()
            .filter(|it| !it.is_login)
            .map_or(i64::MAX, |it| it.expires_at_millis);
        let lifetime = lifetime.min(MAX_LIFETIME).as_millis() as i64;
        session.expires_at_millis = parent_expiry.min(clock::now_millis() + lifetime);
        session.exp = session.is_login.then_some(session.expires_at_millis / 1000);
        if let Some(source) = grant.source_identity() {
            session.source_identity = Some(source.to_owned());
        }
        session.parent.clone_from(&grant.access_key);
        session.parent_proof = self.parent_proof(session.parent.as_deref());

        let access_key = format!("{ACCESS_KEY_PREFIX}{}", random::hex(10).to_uppercase());
        let claims =
            BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&session).unwrap_or_default());
        let token = format!("{claims}.{}", self.mac("token", &[&access_key, &claims]));
        Keys {
            secret_key: self.mac("secret", &[&access_key]).into(),
            session_token: Some(token.into()),
            expires_at_millis: Some(session.expires_at_millis),
            access_key,
        }
    }

    pub(super) fn claim_temporary(&self, access_key: &str, token: &str) -> Result<Claim, Error> {
        let session = self.open_token(access_key, token).ok_or(Error::InvalidToken)?;
        if clock::now_millis() >= session.expires_at_millis {
            return Err(Error::Expired);
        }
        let parent = session.parent.as_deref();
        let identity = match parent {
            Some(parent) => self.by_access_key.get(parent).map(|(identity, _)| identity),
            None => self.anonymous.as_ref(),
        };
        let identity = identity.filter(|_| self.parent_proof(parent) == session.parent_proof);
        let identity =
            identity.ok_or(Error::Revoked("the key they came from was removed or changed"))?;
        if let Some(scope) = &session.scope {
            for dir in scope.dirs() {
                if (self.dropped_since)(&scope.bucket, dir, scope.seen_at_nanos)? {
                    return Err(Error::Revoked("their table was dropped"));
                }
            }
        }
        let policy = session.policy.clone().map(Policy::try_from).transpose();
        let policy = policy.map_err(|_| Error::InvalidToken)?.map(Arc::new);
        let grant = Grant { policy, ..Grant::of(identity, parent) };
        Ok(Claim {
            secret: Some(self.mac("secret", &[access_key]).into()),
            grant: Grant { session: Some(Arc::new(session)), ..grant },
        })
    }

    fn open_token(&self, access_key: &str, token: &str) -> Option<Session> {
        let (claims, mac) = token.strip_prefix('.').unwrap_or(token).split_once('.')?;
        Secret::from(self.mac("token", &[access_key, claims])).is(mac).then_some(())?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    }

    fn parent_proof(&self, parent: Option<&str>) -> String {
        let secret =
            parent.and_then(|parent| self.by_access_key.get(parent)).map(|(_, it)| it.expose());
        let keyless = if self.open { "open" } else { "anonymous" };
        self.mac("parent", &[secret.unwrap_or(keyless)])[..16].to_owned()
    }

    /// The label keeps a MAC made for one purpose from passing for another.
    fn mac(&self, label: &str, parts: &[&str]) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.server_key.expose().as_bytes())
            .expect("HMAC takes a key of any length");
        for part in [label].iter().chain(parts) {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part.as_bytes());
        }
        BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes())
    }
}
