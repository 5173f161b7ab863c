//! Binds each API's port on each of the server's addresses.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

use super::settings::{PortChoice, Settings};
use mini_http::{Port, Ports};

const SQL_FLAG: &str = "-sql.port";
const BACKLOG: u32 = 4096;
/// A port that is free on IPv4 may be taken on IPv6.
const AUTO_ATTEMPTS: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address} for {flag}: {source}. {}", remedy(flag, source))]
pub(crate) struct Error {
    flag: &'static str,
    address: SocketAddr,
    source: io::Error,
}

fn remedy(flag: &str, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::AddrNotAvailable => "Give -ip.bind an address of this machine".to_owned(),
        ErrorKind::AddrInUse => {
            format!("Stop what uses that port, or pass another: {flag}=auto picks a free one")
        }
        _ => format!("Pass another port: {flag}=auto picks a free one"),
    }
}

/// Notes the numbers that it got in `settings.site`.
pub(super) fn on_every_port(settings: &mut Settings) -> Result<Vec<(Port, TcpListener)>, Error> {
    let previous: Ports = settings.dir.recorded_ports().unwrap_or_default();
    let mut wanted: Vec<_> = settings.ports.iter().collect();
    wanted.sort_by_key(|(_, choice)| **choice);
    let (site, mut listeners) = (&mut settings.site, Vec::new());
    let mut for_sql = match settings.sql_port {
        PortChoice::Number(number) if settings.ports.contains_key(&Port::Lance) => {
            Some(bind_all(SQL_FLAG, number, &site.bind)?)
        }
        _ => None,
    };
    let wants_next = settings.sql_port == PortChoice::Auto;
    for (&port, &choice) in wanted {
        let addresses = site.addresses(port);
        let (mut number, mut bound) = bind(port.flag(), choice, addresses, previous.get(port))?;
        let is_any = !matches!(choice, PortChoice::Number(_))
            && choice != PortChoice::Preferably(number)
            && previous.get(port) != Some(number);
        if port == Port::Lance && wants_next && is_any {
            for _ in 0..AUTO_ATTEMPTS {
                for_sql = bind_next(number, addresses);
                if for_sql.is_some() {
                    break;
                }
                (number, bound) = bind(port.flag(), choice, addresses, None)?;
            }
        }
        site.ports.0.insert(port, number);
        listeners.extend(bound.into_iter().map(|listener| (port, listener)));
    }
    // Last, so that it takes no port that another API was given or had before.
    if let Some(number) = site.ports.get(Port::Lance).filter(|_| wants_next && for_sql.is_none()) {
        for_sql = bind_next(number, &site.bind);
        if for_sql.is_none() {
            tracing::warn!(
                "port {} is taken, and LanceDB sends its SQL there, as for optimize(). Connect it \
                 with sql_host_override set to the Lance catalog's URL",
                u32::from(number) + 1
            );
        }
    }
    settings.sql_port = for_sql.as_ref().map_or(PortChoice::Off, |it| PortChoice::Number(it.0));
    listeners.extend(for_sql.into_iter().flat_map(|it| it.1).map(|it| (Port::Lance, it)));
    Ok(listeners)
}

/// Where LanceDB looks for SQL, given the catalog's port.
fn bind_next(number: u16, addresses: &[IpAddr]) -> Option<(u16, Vec<TcpListener>)> {
    bind_all(SQL_FLAG, number.checked_add(1)?, addresses).ok()
}

/// `auto` tries the `previous` run's port first, so that clients outlive a restart.
fn bind(
    flag: &'static str,
    choice: PortChoice,
    addresses: &[IpAddr],
    previous: Option<u16>,
) -> Result<(u16, Vec<TcpListener>), Error> {
    if let PortChoice::Number(number) = choice {
        return bind_all(flag, number, addresses);
    }
    let preferred =
        if let PortChoice::Preferably(number) = choice { Some(number) } else { previous };
    let mut bound = bind_all(flag, preferred.unwrap_or(0), addresses);
    for _ in 0..AUTO_ATTEMPTS {
        bound = bound.or_else(|_| bind_all(flag, 0, addresses));
    }
    bound
}

fn bind_all(
    flag: &'static str,
    mut number: u16,
    addresses: &[IpAddr],
) -> Result<(u16, Vec<TcpListener>), Error> {
    let mut listeners = Vec::new();
    for ip in addresses {
        let address = SocketAddr::new(*ip, number);
        match listen(address).and_then(|it| Ok((it.local_addr()?.port(), it))) {
            Ok((bound, listener)) => {
                number = bound;
                listeners.push(listener);
            }
            // This machine has no IPv6.
            Err(error) if !listeners.is_empty() && error.kind() != ErrorKind::AddrInUse => {}
            Err(source) => return Err(Error { flag, address, source }),
        }
    }
    Ok((number, listeners))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    // With `SO_REUSEADDR`, macOS lets one program have a port on every address while another has it
    // on loopback, and clients then reach the wrong one. Docker Desktop publishes on every address.
    if cfg!(target_os = "macos")
        && address.port() != 0
        && let Err(error) = bound_to(SocketAddr::new(overlapping(address.ip()), address.port()))
        && error.kind() == ErrorKind::AddrInUse
    {
        return Err(error);
    }
    bound_to(address)?.listen(BACKLOG)
}

/// Loopback for the wildcard, and the wildcard for any other address.
fn overlapping(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

fn bound_to(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, true)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address).map(|()| socket)
}
