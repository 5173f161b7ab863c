//! The life of a server in this process: its runtime, its directory and its signals.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{self, SignalKind};

use super::address::default_dir;
use super::flags::ServerFlags;
use super::output::{Failure, say};
use super::variables::variable;
use super::{banner, logging, minio};
use crate::server::Server;
use crate::server::settings::PortChoice;
use mini_auth::{Identities, PLACEHOLDER_ACCESS_KEY};
use mini_http::Port;

/// The most threads for blocking work. They start on demand and end when idle. A request holds one
/// while it waits for a lock or for a directory's scan, so a crowd of those must leave some over.
const BLOCKING_THREADS: usize = 512;
/// After the grace for requests. Work still running then is as safe to end as in a crash.
const LAST_WAIT: Duration = Duration::from_millis(500);

pub(super) fn until_stopped(
    mut flags: ServerFlags,
    form: Option<minio::Form>,
    stop_on_eof: bool,
) -> Result<ExitCode, Failure> {
    let (mut identities, mut sources) = identities_in_file(&flags)?;
    match &form {
        Some(form) => form.add_identity(&mut identities, &mut sources)?,
        None if flags.admin_from_env == Some(false) => {}
        None => add_identity_from_environment(&mut identities, &mut sources),
    }
    let is_ephemeral = flags.ephemeral == Some(true);
    let dir = (!is_ephemeral).then(|| flags.address.dir.clone().unwrap_or_else(default_dir));
    let default_port: fn(Port) -> PortChoice = match form {
        // Several MinIOs can run side by side, and so must their stand-ins.
        Some(_) => |port| PortChoice::Preferably(port.default_number()),
        None => |port| PortChoice::Number(port.default_number()),
    };
    flags.form = form;
    with_server(&flags, dir, identities, default_port, async |server, signals| {
        logging::flush();
        say(&banner::text(server, &sources));
        tokio::select! {
            _ = signals.next() => {}
            () = end_of_input(), if stop_on_eof => {}
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// On a thread of its own, because the runtime would wait for one of its threads at shutdown.
async fn end_of_input() {
    let (ended, has_ended) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| ended.send(std::io::copy(&mut std::io::stdin(), &mut std::io::sink())));
    let _ = has_ended.await;
}

/// Starts a server, runs `body`, and stops it. Without a `dir` it runs on a temporary one.
pub(super) fn with_server(
    flags: &ServerFlags,
    dir: Option<PathBuf>,
    identities: Identities,
    unset_port: fn(Port) -> PortChoice,
    body: impl AsyncFnOnce(&Server, &mut Signals) -> Result<ExitCode, Failure>,
) -> Result<ExitCode, Failure> {
    logging::start(flags.verbose == Some(true));
    let temporary =
        dir.is_none().then(|| tempfile::Builder::new().prefix("mini-").tempdir()).transpose();
    let temporary = temporary
        .map_err(|error| format!("cannot make a temporary directory: {error}; set TMPDIR"))?;
    let dir = dir.or_else(|| temporary.as_ref().map(|it| it.path().to_owned())).unwrap_or_default();
    let settings = flags.settings(dir, &identities, unset_port)?;
    raise_open_file_limit();

    let runtime = tokio::runtime::Builder::new_multi_thread()
        // Small reads and writes run on these threads, and a slow disk must not stall the only one.
        .worker_threads(std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2)))
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let (result, _lock) = runtime.block_on(async {
        let mut signals = Signals::new()?;
        // With a handler, a write past `ulimit -f` fails like one to a full disk and ends nothing.
        let _file_too_large = unix::signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
        let server = Server::start(settings, identities)?;
        let result = body(&server, &mut signals).await;
        Ok::<_, Failure>((result, server.stop().await))
    })?;
    runtime.shutdown_timeout(LAST_WAIT);
    result
}

/// The identities in `-s3.config`, and how to tell the user where they came from.
pub(super) fn identities_in_file(
    flags: &ServerFlags,
) -> Result<(Identities, Vec<String>), Failure> {
    let Some(path) = &flags.config else { return Ok(Default::default()) };
    let identities = Identities::from_file(path)?;
    let noun = if identities.len() == 1 { "identity" } else { "identities" };
    let source = format!("{} has {} {noun}", path.display(), identities.len());
    Ok((identities, vec![source]))
}

fn add_identity_from_environment(identities: &mut Identities, sources: &mut Vec<String>) {
    match (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")) {
        (None, None) => {}
        // These are what `mini env` exported for clients.
        (Some(key), _) if key == PLACEHOLDER_ACCESS_KEY => {}
        (Some(key), Some(secret)) => {
            if identities.add_admin(&key, secret.into()) {
                sources.push(
                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are set, and make an admin"
                        .to_owned(),
                );
            }
        }
        _ => sources.push(
            "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set, so it is ignored"
                .to_owned(),
        ),
    }
}

/// macOS starts a process with 256. It also refuses more than `kern.maxfilesperproc`, hence the
/// steps.
pub(super) fn raise_open_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted =
        [1 << 20, 61_440, 24_576, 10_240].map(|limit: u64| limit.min(maximum.unwrap_or(limit)));
    let mut higher =
        wanted.into_iter().filter(|limit| current.is_some_and(|current| *limit > current));
    higher
        .any(|limit| setrlimit(Resource::Nofile, Rlimit { current: Some(limit), maximum }).is_ok());
}

/// The signals that ask the process to end. As PID 1 it would get no default handling of them.
pub(super) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// `None` if the process was started to outlive its terminal, as by `nohup`.
    hangup: Option<unix::Signal>,
}

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: (!is_ignored(Signal::HUP))
                .then(|| unix::signal(SignalKind::hangup()))
                .transpose()?,
        })
    }

    pub(super) async fn next(&mut self) -> Signal {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            Some(()) = hangup => Signal::HUP,
        }
    }
}

#[allow(unsafe_code, reason = "no dependency offers a safe way to ask")]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills that in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal.as_raw(), std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
