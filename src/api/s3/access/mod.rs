//! What a call may reach: the rights that it needs, and the way to its key and its version.

pub(crate) mod acls;
pub(crate) mod alias;
pub(crate) mod facts;
pub(crate) mod needs;
pub(crate) mod rights;
pub(crate) mod versions;
