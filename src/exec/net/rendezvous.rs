//! Where connections to peers are made. A process calls those before it, and is called by those after it.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::stop::{STOP_CHECK, Stop};

use super::connection::Connection;
use super::handshake::{Hello, Refusal, shake};
use crate::options::{Cluster, Options};

/// Past this many handshakes at once, a caller has to try again.
const MOST_HANDSHAKES: usize = 512;
const CALL: Duration = Duration::from_secs(2);
const WRONG_KEY: &str = "give every process the same `SHARDMILL_CLUSTER_KEY`";
const SAME_RELEASE: &str = "install the same release everywhere";

/// A peer that has proven itself, or a caller that could not.
type Arrival = Result<(Hello, Connection), TurnedAway>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TurnedAway {
    from: IpAddr,
    has: &'static str,
    remedy: &'static str,
}

pub(crate) struct Rendezvous {
    pub cluster: Cluster,
    pub hello: Hello,
    arrivals: Receiver<Arrival>,
    /// Peers that have got to the next round first.
    early: Mutex<Vec<Arrival>>,
    address: SocketAddr,
    closed: Arc<AtomicBool>,
    doorman: Option<JoinHandle<()>>,
}

/// A name may stand for a loopback address on its own machine, or for nothing yet, so it is taken to mean every address.
fn listen(host: &str) -> io::Result<TcpListener> {
    let port = host.rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(0);
    if host.parse::<SocketAddr>().is_ok() || host.starts_with("localhost:") {
        return TcpListener::bind(host);
    }
    TcpListener::bind(
        &[SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))][..],
    )
}

fn admit(listener: &TcpListener, key: &[u8], hello: &Hello, arrivals: &Sender<Arrival>, closed: &AtomicBool) {
    let shared = Arc::new((key.to_vec(), hello.clone(), arrivals.clone()));
    while !closed.load(Ordering::SeqCst) {
        let Ok((stream, from)) = listener.accept() else {
            std::thread::sleep(STOP_CHECK);
            continue;
        };
        if Arc::strong_count(&shared) > MOST_HANDSHAKES {
            continue;
        }
        let shared = shared.clone();
        _ = std::thread::Builder::new().spawn(move || {
            let (key, hello, arrivals) = &*shared;
            let (has, remedy) = match shake(stream, key, hello, false) {
                Ok(peer) => {
                    _ = arrivals.send(Ok(peer));
                    return;
                }
                Err(Refusal::Stranger(_)) => return,
                Err(Refusal::WrongKey) => ("another key", WRONG_KEY),
                Err(Refusal::Unencrypted) => ("a release that does not encrypt", SAME_RELEASE),
            };
            if arrivals.is_empty() {
                _ = arrivals.try_send(Err(TurnedAway { from: from.ip(), has, remedy }));
            }
        });
    }
}

/// Raise it when a message between processes changes, so that two builds with one version number refuse each other.
const MESSAGE_FORM: u32 = 3;

impl Rendezvous {
    pub fn open(cluster: &Cluster, command: String, pipeline: String, workers: usize) -> Result<Self> {
        let order = if cfg!(target_endian = "big") { " for big-endian machines" } else { "" };
        let version = format!("{} with messages of form {MESSAGE_FORM}{order}", env!("CARGO_PKG_VERSION"));
        let processes = cluster.hosts.len();
        let process = cluster.process;
        let hello = Hello { version, command, pipeline, processes, process, workers, round: 0 };
        let refused = |error| {
            cluster
                .blame(process, format!("cannot listen there ({error})"))
                .with_remedy("check `--process`, or choose a free port")
        };
        let listener = listen(&cluster.hosts[process]).map_err(refused)?;
        let (sender, arrivals) = bounded(MOST_HANDSHAKES);
        let closed = Arc::new(AtomicBool::new(false));
        let address = listener.local_addr().map_err(refused)?;
        let shared = (cluster.key.clone(), hello.clone(), closed.clone());
        let doorman = std::thread::spawn(move || admit(&listener, &shared.0, &shared.1, &sender, &shared.2));
        Ok(Self {
            cluster: cluster.clone(),
            hello,
            arrivals,
            early: Mutex::default(),
            address,
            closed,
            doorman: Some(doorman),
        })
    }

    fn absent(&self, process: usize, cause: &str) -> Error {
        let waited = humantime::format_duration(self.cluster.timeout);
        self.cluster
            .blame(process, format!("did not come within {waited}{cause}"))
            .with_remedy("start it, check `--hosts` and the firewall, or raise `--peer-timeout`")
    }

    pub fn call(&self, process: usize, round: u64, stop: &Stop) -> Result<Connection> {
        let started = Instant::now();
        let own = Hello { round, ..self.hello.clone() };
        let attempt = || {
            let mut attempts = self.cluster.hosts[process]
                .to_socket_addrs()?
                .map(|address| TcpStream::connect_timeout(&address, CALL));
            let first = attempts.next().unwrap_or(Err(io::ErrorKind::NotFound.into()));
            let stream = first.or_else(|error| attempts.flatten().next().ok_or(error))?;
            shake(stream, &self.cluster.key, &own, true)
        };
        loop {
            stop.check()?;
            match attempt() {
                Ok((hello, stream)) => {
                    let misplaced = || {
                        (hello.process != process)
                            .then(|| format!("says that it is process {}; give all the same `--hosts`", hello.process))
                    };
                    return own
                        .objection_to(&hello)
                        .or_else(misplaced)
                        .map_or(Ok(stream), |problem| Err(self.cluster.blame(process, problem)));
                }
                Err(Refusal::WrongKey) => {
                    return Err(self.cluster.blame(process, "has another key").with_remedy(WRONG_KEY));
                }
                Err(Refusal::Unencrypted) => {
                    return Err(self.cluster.blame(process, "does not encrypt").with_remedy(SAME_RELEASE));
                }
                Err(Refusal::Stranger(cause)) if started.elapsed() >= self.cluster.timeout => {
                    return Err(self.absent(process, &format!(" ({cause})")));
                }
                Err(Refusal::Stranger(_)) => {
                    std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(5), 2 * STOP_CHECK))
                }
            }
        }
    }

    /// Hands each later process to `welcome` as it comes.
    pub fn await_callers(
        &self,
        round: u64,
        options: &Options,
        mut welcome: impl FnMut(Hello, Connection) -> Result<()>,
    ) -> Result<()> {
        let started = Instant::now();
        let mut missing: BTreeSet<usize> = (self.hello.process + 1..self.hello.processes).collect();
        let mut turned_away = BTreeSet::<TurnedAway>::new();
        let mut early = self.early.lock().unwrap_or_else(PoisonError::into_inner);
        let mut waiting = std::mem::take(&mut *early);
        while let Some(&first) = missing.first() {
            options.stop.check()?;
            if started.elapsed() >= self.cluster.timeout {
                let others: String = missing
                    .iter()
                    .skip(1)
                    .map(|&process| format!(", nor did {}", self.cluster.name(process)))
                    .collect();
                let callers: String = turned_away
                    .iter()
                    .take(3)
                    .map(|caller| format!(", though a caller from {} had {}", caller.from, caller.has))
                    .collect();
                return Err(self.absent(first, &(others + &callers)));
            }
            match waiting.pop().map_or_else(|| self.arrivals.recv_timeout(STOP_CHECK), Ok) {
                Ok(Ok(peer)) if peer.0.round > round => early.push(Ok(peer)),
                Ok(Ok((hello, stream))) if hello.round == round => {
                    let twice = || {
                        (!missing.remove(&hello.process))
                            .then(|| "is there twice; give each its own `--process`".to_owned())
                    };
                    if let Some(problem) = self.hello.objection_to(&hello).or_else(twice) {
                        let name = (hello.process < self.hello.processes).then(|| self.cluster.name(hello.process));
                        return Err(Error::new(
                            ErrorKind::Cluster,
                            format!("{} {problem}", name.unwrap_or(format!("process {}", hello.process))),
                        ));
                    }
                    welcome(hello, stream)?;
                }
                // It has proven nothing, so it must not be able to end the work.
                Ok(Err(caller @ TurnedAway { from, has, remedy })) if turned_away.insert(caller) => {
                    options.warn(format!("turned away a caller from {from}, which has {has}; {remedy}"))
                }
                _ => {}
            }
        }
        early.append(&mut waiting);
        Ok(())
    }
}

impl Drop for Rendezvous {
    /// The doorman waits for a caller, so it gets one.
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        if self.address.ip().is_unspecified() {
            self.address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        if TcpStream::connect_timeout(&self.address, CALL).is_ok() {
            self.doorman.take().map(JoinHandle::join);
        }
    }
}
