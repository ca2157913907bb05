//! `watch`: commits again and again as files arrive, with the workers kept alive.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::remote::is_url;

use super::discover::compare::lister;
use super::discover::growing::Growing;
use super::leader::{Leader, Mode};
use crate::exec::executor::{Executor, together_until_stopped};
use crate::model::state::State;
use crate::options::{Options, Summary};
use crate::pipeline::Pipeline;
use crate::store::storage_for;

/// How often a stop is looked for.
const TICK: Duration = Duration::from_millis(100);
/// Network file systems send no events, so the inputs are listed this often anyway.
const POLL: Duration = Duration::from_secs(1);
/// A look that finds nothing is followed by a rest this many times as long, which keeps an idle watch under 1% of a core.
const REST: u32 = 200;
/// A store sends no events, and most of a look at it is waiting.
const REMOTE_REST: u32 = 10;
/// Files that are put in place together are committed together.
const GATHER: Duration = Duration::from_millis(20);
/// A `categories/` that lags is brought up to date after this long without a commit, and at the latest after that long.
const EXPORT_WHEN_IDLE: Duration = Duration::from_secs(30);
const EXPORT_AT_LATEST: Duration = Duration::from_secs(600);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Runs the pipeline whenever its inputs change, until the options' [`Stop`](crate::Stop) is requested.
///
/// Commits are at least `interval` apart, and `on_commit` hears of each. An I/O error is reported as a warning and tried
/// again, and a cluster that loses a peer waits for it. Any other error ends the watch.
pub fn watch(
    pipeline: &Pipeline,
    options: &Options,
    interval: Duration,
    mut on_commit: impl FnMut(&Summary),
) -> Result<()> {
    watch_rounds(pipeline, options, interval, |summary, _| {
        if summary.committed {
            on_commit(summary);
        }
    })
}

/// [`watch`], with word of every look at the inputs, and of the state that it left.
pub(crate) fn watch_rounds(
    pipeline: &Pipeline,
    options: &Options,
    interval: Duration,
    mut on_round: impl FnMut(&Summary, Option<&State>),
) -> Result<()> {
    if options.dry_run {
        return Err(Error::usage("a watch cannot be a dry run"));
    }
    let lead = |pipeline: &Pipeline, options: &Options, executor: Executor| {
        keep_up(pipeline, options, executor, interval, &mut on_round).map(|()| Summary::default())
    };
    match together_until_stopped(pipeline, options, Mode::Watch.name(), lead) {
        Err(error) if error.kind() != ErrorKind::Stopped => Err(error),
        _ => Ok(()),
    }
}

fn keep_up(
    pipeline: &Pipeline,
    options: &Options,
    executor: Executor,
    interval: Duration,
    mut on_round: impl FnMut(&Summary, Option<&State>),
) -> Result<()> {
    let storage = storage_for(&pipeline.output.folder, options);
    let mut leader = Leader::open(pipeline, options, executor, Mode::Watch, storage)?;
    let mut events = Events::new(leader.growing());
    let mut committed = Instant::now();
    let mut exported = Instant::now();
    let is_remote = pipeline.inputs.iter().flat_map(|input| &input.paths).any(|path| is_url(path));
    let rest = if is_remote { REMOTE_REST } else { REST };
    let mut trouble: Option<(String, Duration)> = None;
    loop {
        events.follow(pipeline, options);
        let export = committed.elapsed() >= EXPORT_WHEN_IDLE || exported.elapsed() >= EXPORT_AT_LATEST;
        let started = Instant::now();
        let round = trouble.iter().try_for_each(|_| leader.resume()).and_then(|()| leader.update(export));
        if let Ok(summary) = &round {
            on_round(summary, leader.state());
        }
        let mut latest = POLL;
        let earliest;
        match round {
            Ok(summary) if summary.committed => {
                committed = Instant::now();
                trouble = None;
                earliest = interval.saturating_sub(started.elapsed());
            }
            Ok(_) if leader.quarantine().is_waiting() => (trouble, earliest) = (None, started.elapsed().min(POLL)),
            Ok(_) => {
                (trouble, earliest, latest) =
                    (None, started.elapsed().min(POLL), (started.elapsed() * rest).clamp(POLL, EXPORT_WHEN_IDLE * 10))
            }
            Err(error) if error.kind() == ErrorKind::Stopped => break,
            Err(error) if error.kind() == ErrorKind::Io => {
                let (said, waited) = trouble.take().unwrap_or_default();
                if said != error.to_string() {
                    options.warn(format!("will try again: {error}"));
                }
                earliest = POLL / 2;
                latest = (waited * 2).clamp(POLL, LONGEST_BACKOFF);
                trouble = Some((error.to_string(), latest));
            }
            Err(error) => return Err(error),
        }
        if leader.state().is_none_or(|state| !state.lags()) {
            exported = Instant::now();
        }
        events.wait(options, earliest, latest);
    }
    leader.finish()
}

/// The system's word that something has happened in an input folder. It only says when to look.
struct Events {
    watcher: Option<RecommendedWatcher>,
    followed: BTreeSet<PathBuf>,
    signal: Receiver<()>,
}

impl Events {
    fn new(growing: Arc<Growing>) -> Self {
        let (sender, signal) = bounded(1);
        let handler = move |event: notify::Result<notify::Event>| {
            if let Ok(event) = &event {
                growing.note(event);
            }
            // Our own reading of the inputs is an event too.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                _ = sender.try_send(());
            }
        };
        Self { watcher: notify::recommended_watcher(handler).ok(), followed: BTreeSet::new(), signal }
    }

    /// Follows the input folders that exist by now. Those that cannot be followed are still polled.
    fn follow(&mut self, pipeline: &Pipeline, options: &Options) {
        let (Some(watcher), lister) = (&mut self.watcher, lister(pipeline, &options.stop)) else { return };
        self.followed.retain(|folder| folder.exists());
        let paths = pipeline.inputs.iter().flat_map(|input| &input.paths);
        let lists = pipeline.excludes().flat_map(|exclude| &exclude.paths);
        for (folder, is_deep) in paths.chain(lists).filter_map(|path| lister.folder_of(path)) {
            if folder.exists() && self.followed.insert(folder.clone()) {
                _ = watcher
                    .watch(&folder, if is_deep { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive });
            }
        }
    }

    /// Returns after `latest`, or after `earliest` once there has been an event, or when asked to stop.
    fn wait(&self, options: &Options, earliest: Duration, latest: Duration) {
        let started = Instant::now();
        let mut signalled = false;
        while options.stop.check().is_ok() {
            let left = if signalled { earliest } else { latest.max(earliest) }.saturating_sub(started.elapsed());
            if left.is_zero() {
                break;
            }
            if signalled || self.watcher.is_none() {
                std::thread::sleep(left.min(TICK));
            } else if self.signal.recv_timeout(left.min(TICK)).is_ok() {
                signalled = true;
                std::thread::sleep(GATHER);
            }
        }
        _ = self.signal.try_recv();
    }
}
