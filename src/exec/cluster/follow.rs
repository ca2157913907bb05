//! A follower's side of a cluster: it starts and ends workers as it is told, and touches no state itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Sender, never, select, unbounded};
use shardmill_base::error::{Error, ErrorKind, Result, catch_panic};
use shardmill_base::stop::{STOP_CHECK, Stop};
use shardmill_base::stored;

use crate::exec::dataflow::context::Setup;
use crate::exec::job::budget::Budget;
use crate::exec::job::messages::Report;
use crate::exec::net::control::{ControlChannel, Message, Start};
use crate::exec::net::mesh::Mesh;
use crate::exec::net::rendezvous::Rendezvous;
use crate::exec::opening::Opening;
use crate::exec::workers::Workers;
use crate::options::{Event, Options, Summary};
use crate::pipeline::{Pipeline, Plan};
use crate::published::tables::from_ipc;
use crate::steps::NamedTable;
use crate::store::storage_for;

/// A leader that is still giving up its last cluster answers a call, and then hangs up.
const MOST_CALLS: usize = 3;

/// `fits` is set once the cluster has formed with this process, and cleared if it cannot start its workers.
pub(crate) fn follow(
    rendezvous: Rendezvous,
    pipeline: &Pipeline,
    options: &Options,
    fits: &mut bool,
) -> Result<Summary> {
    let mut calls = 0;
    loop {
        calls += 1;
        let hung_up = Arc::new(AtomicBool::new(false));
        let outcome = serve(&rendezvous, pipeline, options, fits, hung_up.clone());
        if outcome.is_ok() || calls == MOST_CALLS || !hung_up.load(Ordering::SeqCst) {
            return outcome;
        }
    }
}

/// `hung_up` is set if the connection ends before the leader has said a word.
fn serve(
    rendezvous: &Rendezvous,
    pipeline: &Pipeline,
    options: &Options,
    fits: &mut bool,
    hung_up: Arc<AtomicBool>,
) -> Result<Summary> {
    let has_heard = AtomicBool::new(false);
    let cluster = rendezvous.cluster.clone();
    let (sender, orders) = unbounded();
    let over = Stop::default();
    let stream = rendezvous.call(0, 0, &options.stop)?;
    let connecting = options.clone().stop(over.clone());
    let hear = move |message: std::io::Result<Message>| {
        if !has_heard.swap(true, Ordering::SeqCst) && message.is_err() {
            hung_up.store(true, Ordering::SeqCst);
        }
        let message = message.unwrap_or_else(|cause| Message::End(Err(cluster.lost(0, &cause))));
        if matches!(message, Message::End(_)) {
            over.request();
        }
        _ = sender.send(message);
    };
    let channel = ControlChannel::open(stream, rendezvous.cluster.timeout, hear)
        .map_err(|cause| rendezvous.cluster.lost(0, &cause))?;
    options.tell(Event::Note(format!("working for {}", rendezvous.cluster.name(0))));

    let (answer, answers) = unbounded();
    let mut workers = None::<Workers>;
    let mut round = 0;
    let mut has_asked = false;
    loop {
        // The leader may still need these workers to end cleanly.
        if options.stop.check().is_err() && !std::mem::replace(&mut has_asked, true) {
            channel.send(&Message::Stop);
        }
        let reports = workers.as_ref().map_or(never(), |workers| workers.reports.clone());
        select! {
            recv(orders) -> order => match order.map_err(Error::internal)? {
                Message::Formed => *fits = true,
                Message::Start(start) => {
                    workers = None;
                    round = start.round;
                    match start_workers(rendezvous, *start, pipeline, &connecting) {
                        Ok(started) => workers = Some(started),
                        Err(error) => {
                            *fits = matches!(error.kind(), ErrorKind::Cluster | ErrorKind::Stopped);
                            channel.send(&Message::Failed(round, error.with_kind(ErrorKind::Cluster)));
                        }
                    }
                }
                Message::Survey(number, opening) => survey(number, opening, pipeline, &connecting, &answer),
                Message::Dismiss => workers = None,
                Message::End(outcome) => return serde_json::from_str(&outcome?).map_err(Error::internal),
                _ => {}
            },
            recv(reports) -> report => match report {
                Ok(Report::Failed(failure)) => channel.send(&Message::Failed(round, failure.error)),
                Ok(Report::DeviceWarning(warning)) => options.warn(warning),
                Ok(_) => {}
                Err(_) => std::thread::sleep(STOP_CHECK),
            },
            recv(answers) -> answer => channel.send(&answer.map_err(Error::internal)?),
            default(STOP_CHECK) => {}
        }
    }
}

/// On a thread of its own, so that orders and signals are still heard. The leader opens whatever gets no survey.
fn survey(number: u64, opening: Opening, pipeline: &Pipeline, options: &Options, answer: &Sender<Message>) {
    let pipeline = pipeline.clone();
    let options = options.clone();
    let own = answer.clone();
    let started = std::thread::Builder::new().spawn(move || {
        let surveys = catch_panic(|| opening.survey(&pipeline, &options)).unwrap_or_default();
        _ = own.send(Message::Surveyed(number, surveys));
    });
    if started.is_err() {
        _ = answer.send(Message::Surveyed(number, Vec::new()));
    }
}

fn start_workers(rendezvous: &Rendezvous, start: Start, pipeline: &Pipeline, options: &Options) -> Result<Workers> {
    if stored::names_in(&start.state_folder)?.is_empty() {
        return Err(Error::output("it is not there")
            .with_remedy(
                "mount the inputs and the output at the same paths on every machine, or give each the same endpoint",
            )
            .in_file(start.state_folder.display()));
    }
    let tables = start
        .tables
        .into_iter()
        .map(|(path, bytes, is_large)| Ok((path, NamedTable::new(from_ipc(&bytes)?, is_large))));
    let plan = Arc::new(Plan::new(pipeline, start.schema, &tables.collect::<Result<_>>()?)?);
    if plan.written_as != start.signature {
        return Err(
            Error::output("its plan is not the leader's").with_remedy("run the same build of shardmill everywhere")
        );
    }
    let options = options.clone().workers(start.workers);
    let mesh = Mesh::connect(rendezvous, start.round, &options)?;
    let storage = storage_for(&start.state_folder, &options);
    let setup = Setup { stored: start.stored, syncs: true, ..Setup::new(plan, None, storage, &options) };
    Workers::start(setup, Budget::new(&options, &start.state_folder), Some(mesh), None)
}
