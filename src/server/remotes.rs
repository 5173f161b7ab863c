//! Mounts the prefixes on other services.

use std::net::IpAddr;
use std::sync::Arc;

use super::settings::Settings;
use mini_http::Ports;
use mini_remote::{Cache, Mount};
use mini_store::{Context, Folder, Result};

/// Waits for no far side. The ports must be bound.
pub(super) fn mount(settings: &Settings) -> Result<Vec<Folder>> {
    let cache = Arc::new(Cache::new(settings.dir.mount_cache(), settings.mount_cache));
    let mut folders = Vec::new();
    for (bucket, source) in settings.remotes.iter().cloned() {
        let (path, ports) = (settings.dir.remote_stand_in(), settings.site.ports.clone());
        std::fs::create_dir_all(&path).context("create", path.display())?;
        let mount = Mount::new(bucket.clone(), source, &cache, move |at, key| vet(&ports, at, key));
        mount.prepare();
        folders.push(Folder { bucket, path, is_writable: false, remote: Some(mount) });
    }
    Ok(folders)
}

/// After `mini env`, the `AWS_*` variables are about this server.
fn vet(ports: &Ports, endpoint: Option<&str>, access_key: Option<&str>) -> Result<(), String> {
    let is_own = |url: http::Uri| {
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = |it: IpAddr| it.is_loopback() || it.is_unspecified();
        (host == "localhost" || host.parse().is_ok_and(is_local))
            && ports.0.values().any(|port| url.port_u16() == Some(*port))
    };
    match endpoint {
        Some(url) if url.parse().is_ok_and(is_own) => Err(format!(
            "its endpoint, {url}, is this server itself; unset the variables of `mini env` before \
             you start it, or add ?endpoint-url=URL&profile=NAME to the mount"
        )),
        None if access_key.is_some_and(mini_auth::is_made_by_mini) => Err(
            "the keys that were found are a mini's, and were not sent to AWS; add ?profile=NAME to \
             the mount"
                .to_owned(),
        ),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mini_auth::PLACEHOLDER_ACCESS_KEY;

    #[test]
    fn a_minis_keys_are_only_for_an_endpoint_that_is_named() {
        let ports = Ports::default();
        for key in [PLACEHOLDER_ACCESS_KEY, "ASIAMINI0123456789AB"] {
            assert!(vet(&ports, None, Some(key)).is_err_and(|it| it.contains("were not sent")));
            assert_eq!(vet(&ports, Some("http://localhost:9000"), Some(key)), Ok(()));
        }
        assert_eq!(vet(&ports, None, Some("AKIAEXAMPLE")), Ok(()));
    }
}
