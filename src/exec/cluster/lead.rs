//! The leader's side of a cluster.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use shardmill_base::error::{Error, ErrorKind, Result};

use crate::exec::dataflow::context::Setup;
use crate::exec::job::messages::Report;
use crate::exec::net::control::{ControlChannel, Message, Start};
use crate::exec::net::mesh::Mesh;
use crate::exec::net::rendezvous::Rendezvous;
use crate::options::{Options, Summary};
use crate::published::tables::to_ipc;

/// How long the followers get to take in how it has ended.
const FAREWELL: Duration = Duration::from_secs(2);

/// The followers.
pub(crate) struct Followers {
    rendezvous: Rendezvous,
    channels: Arc<Vec<ControlChannel>>,
    /// In each process. timely needs the same number in all, so it is the least that any has.
    pub workers: usize,
    rounds: AtomicU64,
    current: Arc<Mutex<Round>>,
}

/// The workers that are running, or are about to. What is said of earlier ones no longer matters.
#[derive(Default)]
struct Round {
    number: Option<u64>,
    reports: Option<Sender<Report>>,
    /// A failure that came before there was anybody to report it to.
    early: Option<Error>,
}

fn end(channels: &[ControlChannel], outcome: Result<String>) {
    let message = Message::End(outcome);
    channels.iter().for_each(|channel| channel.send(&message));
    let deadline = Instant::now() + FAREWELL;
    channels.iter().for_each(|channel| channel.await_close(deadline));
}

impl Followers {
    /// From here on, the loss of a follower is a failure of the options' stop.
    pub(crate) fn gather(rendezvous: Rendezvous, options: &Options) -> Result<Self> {
        let mut channels = Vec::new();
        let mut workers = rendezvous.hello.workers;
        let current = Arc::<Mutex<Round>>::default();
        let gathered = rendezvous.await_callers(0, options, |hello, stream| {
            workers = workers.min(hello.workers.max(1));
            let cluster = rendezvous.cluster.clone();
            let stop = options.stop.clone();
            let current = current.clone();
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
                Ok(_) => {}
            };
            channels.push(
                ControlChannel::open(stream, rendezvous.cluster.timeout, hear)
                    .map_err(|cause| rendezvous.cluster.lost(hello.process, &cause))?,
            );
            Ok(())
        });
        gathered.inspect_err(|error| end(&channels, Err(error.clone())))?;
        channels.iter().for_each(|channel| channel.send(&Message::Formed));
        Ok(Self { rendezvous, channels: Arc::new(channels), workers, rounds: AtomicU64::new(0), current })
    }

    pub fn processes(&self) -> usize {
        1 + self.channels.len()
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
        self.channels.iter().for_each(|channel| channel.send(&start));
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
            channels.iter().for_each(|channel| channel.send(&Message::Dismiss));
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
