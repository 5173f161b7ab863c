//! `mini shell`.

pub(super) mod admin_api;

use std::process::ExitCode;

use super::Failure;
use super::remote::Locate;

#[derive(clap::Args)]
pub(super) struct Flags {
    #[command(flatten)]
    locate: Locate,
}

pub(super) fn run(_: &Flags) -> Result<ExitCode, Failure> {
    Err("this build has no shell".into())
}
