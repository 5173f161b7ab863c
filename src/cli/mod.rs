//! The command line: the server, and the subcommands that talk to one.

mod address;
mod admin_api;
mod arguments;
mod banner;
mod bucket_list;
mod cert;
mod engine_memory;
mod env;
mod fault;
mod flags;
mod folders;
mod go_flags;
mod latency;
mod logging;
mod maintain;
mod minio;
mod output;
mod remote;
mod run;
mod serve;
mod shell;
mod snapshot;
mod transfer;
mod trash;
mod usage;
mod variables;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use address::Address;
use flags::ServerFlags;
use go_flags::Switch;
use output::{Failure, say};
use remote::Remote;
use variables::Sources;

/// A small lakehouse: S3, a Lance catalog and an Iceberg catalog in one process.
///
/// Flags take one dash or two, and their value after = or a space. MinIO's command line works too:
/// mini server DIR --address :9000 --console-address :9001
#[derive(Parser)]
#[command(
    name = "mini",
    version,
    args_conflicts_with_subcommands = true,
    args_override_self = true
)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    server: ServerFlags,
    /// Stop when standard input ends, so as not to outlive the program that holds that pipe
    #[arg(long = "stopOnEof", env = "MINI_STOP_ON_EOF", switch())]
    stop_on_eof: Option<bool>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command against a throw-away server on free ports, and exit with its status
    Run(Box<run::Flags>),
    /// Print the variables that point AWS clients at a running server: eval "$(mini env)"
    Env(Address),
    /// Exit with 0 if a server is ready, and with 1 if not
    Health(Address),
    /// Manage a running server's buckets, namespaces and tables, as `weed shell` does
    Shell(shell::Flags),
    /// Maintain a running server's Lance and Iceberg tables now
    Maintain(maintain::Flags),
    /// Make or fill tables on a running server from Lance and Iceberg tables, Parquet, Arrow, CSV or JSON, in a folder or at s3://
    Import(Box<transfer::import::Flags>),
    /// Copy a running server's tables or objects to a folder or to s3://, or a table's rows to Parquet or JSON lines
    Export(Box<transfer::export::Flags>),
    /// Save, restore, list or delete snapshots of a running server
    Snapshot(snapshot::Flags),
    /// List a running server's dropped tables, bring one back, or delete them for good
    Trash(trash::Flags),
    /// Empty a running server, after saving a snapshot of it
    Reset(snapshot::ResetFlags),
    /// Show or change how long a running server's requests wait
    Latency(latency::Flags),
    /// Make a running server's requests fail as the cloud's do
    Fault(Box<fault::Flags>),
    /// Show a running server's requests, and what S3 would charge for them
    Usage(usage::Flags),
    /// Make a certificate for TLS on this machine
    Cert(cert::Flags),
}

/// Runs `mini` with the process's arguments and environment.
pub fn main() -> ExitCode {
    #[cfg(feature = "engine")]
    #[expect(unsafe_code, reason = "it changes the environment")]
    // SAFETY: no thread has been started.
    unsafe {
        mini_engine::compute_on_every_core();
    }
    let (result, sources) = match arguments::parse(std::env::args_os().skip(1).collect()) {
        Ok((line, form, sources)) => (carry_out(line, form), sources),
        Err(failure) => (Err(failure), Sources::default()),
    };
    logging::flush();
    result.unwrap_or_else(|failure| {
        let notes = sources.notes_on(&failure.to_string());
        let _ = write!(std::io::stderr(), "mini: {failure}\n{notes}");
        ExitCode::FAILURE
    })
}

fn carry_out(line: CommandLine, form: Option<minio::Form>) -> Result<ExitCode, Failure> {
    match line.command {
        None => serve::until_stopped(line.server, form, line.stop_on_eof == Some(true)),
        Some(Command::Run(flags)) => run::run(*flags),
        Some(Command::Shell(flags)) => shell::run(&flags),
        Some(Command::Maintain(flags)) => maintain::run(&flags),
        Some(Command::Import(flags)) => transfer::import::run(*flags),
        Some(Command::Export(flags)) => transfer::export::run(&flags),
        Some(Command::Snapshot(flags)) => snapshot::run(&flags),
        Some(Command::Trash(flags)) => trash::run(&flags),
        Some(Command::Reset(flags)) => snapshot::reset(&flags),
        Some(Command::Latency(flags)) => latency::run(&flags),
        Some(Command::Fault(flags)) => fault::run(&flags),
        Some(Command::Usage(flags)) => usage::run(&flags),
        Some(Command::Cert(flags)) => cert::run(&flags),
        Some(Command::Env(address)) => env::print(&Remote::find(&address)?),
        Some(Command::Health(address)) => Remote::find(&address).map(|_| say("ready")),
    }
}
