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

/// A port, and its listener on each address.
type Bound = (u16, Vec<TcpListener>);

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
    let (mut sql, mut listeners) = (SqlPort::of(settings)?, Vec::new());
    for (&port, &choice) in wanted {
        let (addresses, previous) = (settings.site.addresses(port), previous.get(port));
        let mut bound = bind(port.flag(), choice, addresses, previous)?;
        if port == Port::Lance && is_arbitrary(bound.0, choice, previous) {
            bound = sql.pair_with(bound, choice, addresses)?;
        }
        settings.site.ports.0.insert(port, bound.0);
        listeners.extend(bound.1.into_iter().map(|listener| (port, listener)));
    }
    // Last, so that it takes no port that another API was given or had before.
    let sql = sql.finish(settings.site.ports.get(Port::Lance), &settings.site.bind);
    settings.sql_port = sql.as_ref().map_or(PortChoice::Off, |it| PortChoice::Number(it.0));
    listeners.extend(sql.into_iter().flat_map(|it| it.1).map(|it| (Port::Lance, it)));
    Ok(listeners)
}

/// Whether nobody asked for this `number`, or has come to know it.
fn is_arbitrary(number: u16, choice: PortChoice, previous: Option<u16>) -> bool {
    !matches!(choice, PortChoice::Number(_))
        && choice != PortChoice::Preferably(number)
        && previous != Some(number)
}

/// The Lance catalog's second port, for SQL.
enum SqlPort {
    Off,
    /// It is to be the one after the catalog's.
    Next,
    Bound(Bound),
}

impl SqlPort {
    /// Binds a number that was given, so that no free choice takes it.
    fn of(settings: &Settings) -> Result<Self, Error> {
        Ok(match settings.sql_port {
            PortChoice::Number(number) if settings.ports.contains_key(&Port::Lance) => {
                Self::Bound(bind_all(SQL_FLAG, number, &settings.site.bind)?)
            }
            PortChoice::Auto => Self::Next,
            _ => Self::Off,
        })
    }

    /// Moves a `catalog` that may have any port to one whose next is free, and takes that.
    fn pair_with(
        &mut self,
        mut catalog: Bound,
        choice: PortChoice,
        addresses: &[IpAddr],
    ) -> Result<Bound, Error> {
        if matches!(self, Self::Next) {
            for _ in 0..AUTO_ATTEMPTS {
                if let Some(next) = bind_next(catalog.0, addresses) {
                    *self = Self::Bound(next);
                    break;
                }
                catalog = bind(Port::Lance.flag(), choice, addresses, None)?;
            }
        }
        Ok(catalog)
    }

    fn finish(self, catalog: Option<u16>, addresses: &[IpAddr]) -> Option<Bound> {
        let catalog = match self {
            Self::Off => return None,
            Self::Bound(bound) => return Some(bound),
            Self::Next => catalog?,
        };
        let next = bind_next(catalog, addresses);
        if next.is_none() {
            tracing::warn!(
                "port {} is taken, and LanceDB sends its SQL there, as for optimize(). Connect it \
                 with sql_host_override set to the Lance catalog's URL",
                u32::from(catalog) + 1
            );
        }
        next
    }
}

/// Where LanceDB looks for SQL, given the catalog's port.
fn bind_next(number: u16, addresses: &[IpAddr]) -> Option<Bound> {
    bind_all(SQL_FLAG, number.checked_add(1)?, addresses).ok()
}

/// `auto` tries the `previous` run's port first, so that clients outlive a restart.
fn bind(
    flag: &'static str,
    choice: PortChoice,
    addresses: &[IpAddr],
    previous: Option<u16>,
) -> Result<Bound, Error> {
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

fn bind_all(flag: &'static str, mut number: u16, addresses: &[IpAddr]) -> Result<Bound, Error> {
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
