//! The connections that one round of workers exchange their data on.

use std::any::Any;
use std::io::{self, Cursor, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use crossbeam_channel::Sender;
use shardmill_base::error::Result;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{AllocatorBuilder, Hooks};

use super::connection::Connection;
use super::rendezvous::Rendezvous;
use crate::exec::job::messages::Report;
use crate::options::{Cluster, Options};

/// timely's header is six big-endian words, of which the fifth is the length. A length of 0 ends the stream.
const HEADER: usize = 48;
const LENGTH_AT: usize = 32;

type Attend = Box<dyn Fn(Option<&Sender<Report>>) + Send>;

/// Dropping it cuts the connections, which frees every thread that waits on one.
pub(crate) struct Mesh {
    cluster: Cluster,
    /// By process.
    streams: Vec<Option<Connection>>,
    /// Is told of the workers' reports when they start, and with `None`, that they end.
    pub(crate) attend: Attend,
}

impl Mesh {
    pub(crate) fn connect(rendezvous: &Rendezvous, round: u64, options: &Options) -> Result<Self> {
        let cluster = rendezvous.cluster.clone();
        let mut streams = Vec::new();
        for process in 0..cluster.hosts.len() {
            streams
                .push((process < cluster.process).then(|| rendezvous.call(process, round, &options.stop)).transpose()?);
        }
        rendezvous.await_callers(round, options, |hello, stream| {
            streams[hello.process] = Some(stream);
            Ok(())
        })?;
        // Two followers can be cut off from each other while both still reach the leader.
        let probes = socket2::TcpKeepalive::new().with_time(cluster.timeout / 3).with_interval(cluster.timeout / 9);
        for socket in streams.iter().flatten().map(|stream| socket2::SockRef::from(stream.socket())) {
            _ = socket.set_tcp_keepalive(&probes);
            #[cfg(target_os = "linux")]
            let _ = socket.set_tcp_user_timeout(Some(cluster.timeout));
        }
        Ok(Self { cluster, streams, attend: Box::new(|_| {}) })
    }

    /// A connection that breaks is reported to `reports`.
    pub fn allocators(
        &self,
        threads: usize,
        reports: &Sender<Report>,
    ) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>), String> {
        (self.attend)(Some(reports));
        let link = |process: usize, stream: &Connection| {
            let cluster = self.cluster.clone();
            let reports = reports.clone();
            Link::new(stream, Arc::new(move |cause| _ = reports.send(cluster.lost(process, cause).into())))
        };
        let links = self
            .streams
            .iter()
            .enumerate()
            .map(|(process, stream)| stream.as_ref().map(|stream| link(process, stream)));
        let hooks = Hooks::default();
        let local = ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), hooks.spill.clone());
        let built = initialize_networking_from_sockets(local, links.collect(), self.cluster.process, threads, hooks);
        let (builders, guard) = built.map_err(|error| error.to_string())?;
        Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard)))
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        (self.attend)(None);
        self.streams.iter().flatten().for_each(|stream| _ = stream.socket().shutdown(Shutdown::Both));
    }
}

type OnBreak = Arc<dyn Fn(&io::Error) + Send + Sync>;

/// timely panics on any fault of a socket. This one reports the fault instead, and shows timely a clean end: it passes on
/// only whole messages, and takes whatever is written.
struct Link {
    stream: Connection,
    on_break: OnBreak,
    message: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Link {
    fn new(stream: &Connection, on_break: OnBreak) -> Self {
        Self { stream: stream.clone(), on_break, message: Cursor::default(), has_ended: false }
    }

    fn next_message(&mut self) -> io::Result<()> {
        let message = self.message.get_mut();
        message.resize(HEADER, 0);
        self.stream.read_exact(message)?;
        let length = message[LENGTH_AT..].first_chunk().map_or(0, |word| u64::from_be_bytes(*word));
        self.has_ended = length == 0;
        message.resize(HEADER + length as usize, 0);
        self.stream.read_exact(&mut message[HEADER..])
    }

    fn give_up(&mut self, cause: &io::Error) {
        (self.on_break)(cause);
        self.has_ended = true;
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.message.position() == self.message.get_ref().len() as u64 && !self.has_ended {
            self.message.set_position(0);
            if let Err(cause) = self.next_message() {
                self.give_up(&cause);
                self.message = Cursor::new(vec![0; HEADER]);
            }
        }
        self.message.read(buffer)
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.has_ended
            && let Err(cause) = self.stream.write_all(bytes)
        {
            self.give_up(&cause);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Link {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(&self.stream, self.on_break.clone()))
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.stream.socket().set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        _ = self.stream.socket().shutdown(how);
        Ok(())
    }
}
