//! The leader's side of a cluster.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::stop::{STOP_CHECK, Stop};

use crate::exec::dataflow::context::Setup;
use crate::exec::job::messages::Report;
use crate::exec::net::control::{ControlChannel, Message, Start};
use crate::exec::net::mesh::Mesh;
use crate::exec::net::rendezvous::Rendezvous;
use crate::exec::opening::Opening;
use crate::options::{Options, Summary};
use crate::published::tables::to_ipc;
use crate::source::Survey;

/// How long the followers get to take in how it has ended.
const FAREWELL: Duration = Duration::from_secs(2);

/// The followers.
pub(crate) struct Followers {
    rendezvous: Rendezvous,
    /// In the order in which they called, each with its process.
    channels: Arc<Vec<(usize, ControlChannel)>>,
    /// In each process. timely needs the same number in all, so it is the least that any has.
    pub workers: usize,
    rounds: AtomicU64,
    current: Arc<Mutex<Round>>,
    /// How often surveys have been ordered.
    orders: AtomicU64,
    /// Each with the number of its order.
    surveyed: Receiver<(u64, Surveyed)>,
}

/// A process, and what it has found in each file that it was given.
type Surveyed = (usize, Vec<Option<Survey>>);

/// The workers that are running, or are about to. What is said of earlier ones no longer matters.
#[derive(Default)]
struct Round {
    number: Option<u64>,
    reports: Option<Sender<Report>>,
    /// A failure that came before there was anybody to report it to.
    early: Option<Error>,
}

fn end(channels: &[(usize, ControlChannel)], outcome: Result<String>) {
    let message = Message::End(outcome);
    channels.iter().for_each(|(_, channel)| channel.send(&message));
    let deadline = Instant::now() + FAREWELL;
    channels.iter().for_each(|(_, channel)| channel.await_close(deadline));
}

impl Followers {
    /// From here on, the loss of a follower is a failure of the options' stop.
    pub(crate) fn gather(rendezvous: Rendezvous, options: &Options) -> Result<Self> {
        let mut channels = Vec::new();
        let mut workers = rendezvous.hello.workers;
        let current = Arc::<Mutex<Round>>::default();
        let (answers, surveyed) = unbounded();
        let gathered = rendezvous.await_callers(0, options, |hello, stream| {
            workers = workers.min(hello.workers.max(1));
            let cluster = rendezvous.cluster.clone();
            let stop = options.stop.clone();
            let current = current.clone();
            let answers = answers.clone();
            let hear = move |message: std::io::Result<Message>| match message {
                Err(cause) => stop.fail(cluster.lost(hello.process, &cause)),
                Ok(Message::Stop) => stop.request(),
                Ok(Message::Failed(number, error)) => {
                    let round = &mut *current.lock().unwrap_or_else(PoisonError::into_inner);
                    let error = error.within(format!("in {}", cluster.name(hello.process)));
                    match &round.reports {
                        _ if round.number != Some(number) => {}
                        _ if error.kind() == ErrorKind::Cluster => stop.fail(error),
                        Some(reports) => _ = reports.send(error.into()),
                        None => _ = round.early.get_or_insert(error),
                    }
                }
                Ok(Message::Surveyed(number, surveys)) => _ = answers.send((number, (hello.process, surveys))),
                Ok(_) => {}
            };
            let channel = ControlChannel::open(stream, rendezvous.cluster.timeout, hear)
                .map_err(|cause| rendezvous.cluster.lost(hello.process, &cause))?;
            channels.push((hello.process, channel));
            Ok(())
        });
        gathered.inspect_err(|error| end(&channels, Err(error.clone())))?;
        channels.iter().for_each(|(_, channel)| channel.send(&Message::Formed));
        Ok(Self {
            rendezvous,
            channels: Arc::new(channels),
            workers,
            rounds: AtomicU64::new(0),
            current,
            orders: AtomicU64::new(0),
            surveyed,
        })
    }

    pub fn processes(&self) -> usize {
        1 + self.channels.len()
    }

    /// Gives each of these processes its files. Returns the number that their answers will have.
    pub(crate) fn order_surveys(&self, orders: impl Iterator<Item = (usize, Opening)>) -> u64 {
        let number = self.orders.fetch_add(1, Ordering::SeqCst);
        for (process, opening) in orders {
            if let Some((_, channel)) = self.channels.iter().find(|(own, _)| *own == process) {
                channel.send(&Message::Survey(number, opening));
            }
        }
        number
    }

    /// The next answer to that order, or `None` if the work is stopped or a follower is lost.
    pub(crate) fn await_surveys(&self, number: u64, stop: &Stop) -> Option<Surveyed> {
        while stop.check().is_ok() {
            match self.surveyed.recv_timeout(STOP_CHECK) {
                Ok((own, surveyed)) if own == number => return Some(surveyed),
                Ok(_) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        None
    }

    /// Has the followers start workers like the leader's. They end when the mesh is dropped.
    pub(crate) fn start(&self, setup: &Setup, state_folder: &Path, options: &Options) -> Result<Mesh> {
        let round = self.rounds.fetch_add(1, Ordering::SeqCst) + 1;
        let plan = &setup.plan;
        *self.current.lock().unwrap_or_else(PoisonError::into_inner) =
            Round { number: Some(round), ..Round::default() };
        let tables = plan.tables.iter().map(|(path, table)| {
            Ok((path.clone(), to_ipc(&table.rows).map_err(Error::internal)?.into(), table.is_large))
        });
        let start = Message::Start(Box::new(Start {
            round,
            workers: self.workers,
            state_folder: state_folder.to_owned(),
            schema: plan.input.clone(),
            tables: tables.collect::<Result<_>>()?,
            stored: setup.stored.clone(),
            signature: plan.written_as.clone(),
        }));
        self.channels.iter().for_each(|(_, channel)| channel.send(&start));
        // A request to stop can wait: followers that are left half connected would not hear the next order.
        let mut mesh = Mesh::connect(&self.rendezvous, round, &options.clone().stop(options.stop.only_by_failure()))?;
        let current = self.current.clone();
        let channels = self.channels.clone();
        mesh.attend = Box::new(move |reports| {
            let mut round = current.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(reports) = reports {
                if let Some(error) = round.early.take() {
                    _ = reports.send(error.into());
                }
                round.reports = Some(reports.clone());
                return;
            }
            *round = Round::default();
            drop(round);
            channels.iter().for_each(|(_, channel)| channel.send(&Message::Dismiss));
        });
        Ok(mesh)
    }

    pub(crate) fn end(&self, outcome: &Result<Summary>) {
        end(
            &self.channels,
            outcome.clone().and_then(|summary| serde_json::to_string(&summary).map_err(Error::internal)),
        );
    }
}
