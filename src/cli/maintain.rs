//! `mini maintain`, and the server's maintenance flags.

use std::process::ExitCode;

use super::Failure;
use super::remote::Locate;
use crate::maintenance::Policy;

#[derive(clap::Args)]
#[group(id = "maintenance-flags")]
pub(super) struct ServerFlags {}

impl ServerFlags {
    pub(super) fn policy(&self) -> Result<Policy, Failure> {
        Ok(Policy {})
    }
}

#[derive(clap::Args)]
pub(super) struct Flags {
    #[command(flatten)]
    locate: Locate,
}

pub(super) fn run(_: &Flags) -> Result<ExitCode, Failure> {
    Err("this build cannot maintain tables".into())
}
