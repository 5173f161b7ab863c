//! Leaving root, which the image starts as so that it can take a volume that root owns.

use std::io;

use mini_store::data_dir::{self, Claim, DataDir};

/// `UID:GID`, for a directory that root owns. Only the image sets it.
const VARIABLE: &str = "MINI_RUN_AS";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("write {VARIABLE} in numbers, as UID:GID, not {0:?}; 0:0 keeps the server root")]
    Malformed(String),
    #[error(
        "cannot stop being root: {0}. Start the container as another user (docker run --user \
         1000:1000), or set {VARIABLE}=0:0 to serve as root"
    )]
    Refused(io::Error),
    #[error(transparent)]
    DataDir(#[from] data_dir::Error),
}

/// Becomes the directory's user for good, if this is root and the variable is set. `claim` tells
/// whether the directory is ours: any other keeps its owner.
pub(super) fn leave_root(
    dir: &DataDir,
    claim: impl FnOnce() -> Result<Claim, data_dir::Error>,
) -> Result<(), Error> {
    let text = std::env::var(VARIABLE).unwrap_or_default();
    if text.trim().is_empty() || !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let named = parse(&text).ok_or(Error::Malformed(text))?;
    let user = dir.user().or_else(|| is_root_of_the_host().then_some(named));
    let Some(user) = user.filter(|_| named.0 != 0) else { return Ok(()) };
    // First, so that a root with no capabilities is refused before it has made any file.
    system::leave_groups().map_err(Error::Refused)?;
    match claim() {
        Ok(_claimed) => dir.hand_over(user),
        // Its user may be able to, as on a network share that distrusts root.
        Err(data_dir::Error::Unwritable { .. }) => {}
        Err(error) => return Err(error.into()),
    }
    system::become_user(user).map_err(Error::Refused)
}

fn parse(text: &str) -> Option<(u32, u32)> {
    let (uid, gid) = text.split_once(':').unwrap_or((text, text));
    // To the system, the highest number means "no change".
    let number = |it: &str| it.trim().parse().ok().filter(|it| *it != u32::MAX);
    number(uid).zip(number(gid))
}

/// In a rootless container, root stands for an ordinary user, who should keep their files.
fn is_root_of_the_host() -> bool {
    let map = std::fs::read_to_string("/proc/self/uid_map");
    map.map_or(true, |map| map.lines().any(|it| it.split_whitespace().take(2).eq(["0", "0"])))
}

#[allow(unsafe_code, reason = "only the C library changes the user of every thread")]
mod system {
    use std::io;

    fn checked(status: libc::c_int) -> io::Result<()> {
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub(super) fn leave_groups() -> io::Result<()> {
        // SAFETY: it reads nothing of a list of no groups.
        checked(unsafe { libc::setgroups(0, std::ptr::null()) })
    }

    pub(super) fn become_user((uid, gid): (u32, u32)) -> io::Result<()> {
        // SAFETY: it takes no pointer.
        checked(unsafe { libc::setgid(gid) })?;
        // SAFETY: it takes no pointer.
        checked(unsafe { libc::setuid(uid) })
    }
}
