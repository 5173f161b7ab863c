//! Who a caller is, and what they may do. Every API uses the same identities.
//!
//! With no identity configured the server is open: any key, or none, may do everything. Temporary
//! keys are checked in both modes, so their scope and expiry can be tried out without set-up.
//!
//! [`Auth`] turns keys into a [`Grant`], and one evaluator weighs every policy that bears on it. A
//! config or a policy with anything that cannot be enforced is refused whole.

mod acl;
mod arn;
mod authenticate;
mod authorize;
mod config;
mod error;
mod glob;
mod grant;
mod identity;
mod policy;
mod resources;
mod secret;
mod session;
mod tables;
mod temporary;

pub use acl::{Opening, Permission};
pub use arn::{ACCOUNT, REGION, table_arn};
pub use authenticate::{Auth, Claim, DroppedSince, Vending};
pub use authorize::Need;
pub use config::Identities;
pub use error::{Denied, Error};
pub use glob::matches as wildcard_matches;
pub use grant::Grant;
pub use identity::Action;
pub use policy::{EXISTING_TAG, Facts, Holder, Policy, Unknown};
pub use resources::{BucketPolicies, PolicyTable, TableResource};
pub use secret::Secret;
pub use temporary::{
    MAX_LIFETIME, PLACEHOLDER_ACCESS_KEY, PLACEHOLDER_SECRET_KEY, is_made_by_mini,
};
