//! Starts the workers for a job, in this process or across a cluster.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shardmill_base::error::{ErrorKind, Result};
use shardmill_base::paths::absolute;
use shardmill_base::signature::signature;
use tracing::info;

use super::cluster::follow::follow;
use super::cluster::lead::Followers;
use super::cluster::surveys::open_together;
use super::dataflow::context::Setup;
use super::job::budget::Budget;
use super::net::rendezvous::Rendezvous;
use super::opening::Opening;
use super::workers::Workers;
use crate::model::state::State;
use crate::options::{Options, Summary};
use crate::pipeline::{Pipeline, Plan};
use crate::source::InputFile;
use crate::store::Storage;

/// How long a cluster that has failed waits before it forms again.
const PAUSE: Duration = Duration::from_millis(300);
/// The same failure is reported this often at most.
const REMINDER: Duration = Duration::from_secs(60);

/// The default has only this process.
#[derive(Clone, Default)]
pub(crate) struct Executor {
    followers: Option<Arc<Followers>>,
}

impl Executor {
    pub fn processes(&self) -> usize {
        self.followers.as_ref().map_or(1, |followers| followers.processes())
    }

    /// In all processes together.
    pub fn worker_count(&self, options: &Options) -> usize {
        options.worker_count() * self.processes()
    }

    /// The results are in the files' order.
    pub fn open(&self, opening: &Opening, pipeline: &Pipeline, options: &Options) -> Vec<Result<InputFile>> {
        match &self.followers {
            Some(followers) => open_together(followers, opening, pipeline, options),
            None => opening.open(pipeline, options),
        }
    }

    /// `stored` is the commit whose ids are kept. `work_folder` takes the spill files unless the options name another, and every process must see it.
    pub fn start_workers(
        &self,
        plan: &Arc<Plan>,
        stored: Option<&State>,
        storage: Arc<dyn Storage>,
        work_folder: &Path,
        options: &Options,
    ) -> Result<Workers> {
        let setup = Setup::new(plan.clone(), stored, storage, options);
        let mesh = match &self.followers {
            Some(followers) => Some(followers.start(&setup, work_folder, options)?),
            None => None,
        };
        let workers = Workers::start(setup, Budget::new(options, work_folder), mesh, options.profiler.clone())?;
        info!(workers = self.worker_count(options), processes = self.processes(), "started the workers");
        Ok(workers)
    }
}

/// Does `work` if this process leads or is alone. A follower lends its workers instead, and ends as its leader does.
/// All processes must name the same `command`.
pub(crate) fn together(
    pipeline: &Pipeline,
    options: &Options,
    command: &str,
    work: impl FnOnce(&Pipeline, &Options, Executor) -> Result<Summary>,
) -> Result<Summary> {
    Budget::prepare(options)?;
    take_part(pipeline, options, command, work, &mut false)
}

/// Like [`together`], but a cluster that has once formed waits for a peer that is lost, and then starts `work` anew.
pub(crate) fn together_until_stopped(
    pipeline: &Pipeline,
    options: &Options,
    command: &str,
    mut work: impl FnMut(&Pipeline, &Options, Executor) -> Result<Summary>,
) -> Result<Summary> {
    Budget::prepare(options)?;
    let mut fits = false;
    let mut reported: Option<(String, Instant)> = None;
    loop {
        let problem = match take_part(pipeline, options, command, &mut work, &mut fits) {
            Err(error) if fits && error.kind() == ErrorKind::Cluster => error.to_string(),
            outcome => return outcome,
        };
        if reported.as_ref().is_none_or(|(earlier, when)| *earlier != problem || when.elapsed() >= REMINDER) {
            options.warn(format!("waiting for the cluster to form again: {problem}"));
            reported = Some((problem, Instant::now()));
        }
        std::thread::sleep(PAUSE);
    }
}

/// `fits` is set once the cluster has formed with this process in it.
fn take_part(
    pipeline: &Pipeline,
    options: &Options,
    command: &str,
    work: impl FnOnce(&Pipeline, &Options, Executor) -> Result<Summary>,
    fits: &mut bool,
) -> Result<Summary> {
    let Some(cluster) = options.cluster.as_ref().filter(|cluster| cluster.hosts.len() > 1) else {
        return work(pipeline, options, Executor::default());
    };
    let command = format!("{command} {:?} {:?} {}", options.rewrite, options.reranked, options.dry_run);
    let text = pipeline.text.lines().map(str::trim_end).filter(|line| !line.is_empty());
    let rendezvous = Rendezvous::open(cluster, command, signature(text), options.worker_count())?;
    if cluster.process > 0 {
        return follow(rendezvous, pipeline, options, fits);
    }
    // Followers may have been started in other folders.
    let mut pipeline = pipeline.clone();
    for folder in [&mut pipeline.folder, &mut pipeline.output.folder] {
        *folder = absolute(folder)?;
    }
    let options = options.clone().stop(options.stop.with_own_failure());
    let followers = Arc::new(Followers::gather(rendezvous, &options)?);
    *fits = true;
    let options = options.workers(followers.workers);
    let outcome = work(&pipeline, &options, Executor { followers: Some(followers.clone()) });
    followers.end(&outcome);
    outcome
}
