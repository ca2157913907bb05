//! Threads that wait for a disk or a network while the workers go on.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use crossbeam_channel::{Sender, bounded};
use shardmill_base::error::{Error, ErrorKind, Result};

type Job = Box<dyn FnOnce() -> Result<()> + Send>;

pub(super) struct Background {
    jobs: Sender<Option<Job>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// The first. The jobs after it are dropped.
    failure: Arc<Mutex<Option<Error>>>,
}

fn check(failure: &Mutex<Option<Error>>) -> Result<()> {
    failure.lock().unwrap_or_else(PoisonError::into_inner).clone().map_or(Ok(()), Err)
}

impl Background {
    /// Up to `waiting` jobs may wait for one of the `threads`.
    pub fn start(threads: usize, waiting: usize) -> Result<Self> {
        let (jobs, queue) = bounded::<Option<Job>>(waiting);
        let failure = Arc::new(Mutex::new(None));
        let start = |_| {
            let (queue, failure) = (queue.clone(), failure.clone());
            let work = move || {
                for job in queue.into_iter().map_while(|job| job) {
                    if let Err(error) = check(&failure).and_then(|()| job()) {
                        failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
                    }
                }
            };
            std::thread::Builder::new()
                .spawn(work)
                .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start a thread ({cause})")))
        };
        Ok(Self { threads: Mutex::new((0..threads).map(start).collect::<Result<_>>()?), jobs, failure })
    }

    /// An error is that of an earlier job.
    pub fn run(&self, job: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        check(&self.failure)?;
        self.jobs.send(Some(Box::new(job))).map_err(|_| Error::internal("the store has been closed"))
    }

    /// Waits for all jobs. None may be added after it.
    pub fn finish(&self) -> Result<()> {
        let threads = std::mem::take(&mut *self.threads.lock().unwrap_or_else(PoisonError::into_inner));
        threads.iter().for_each(|_| _ = self.jobs.send(None));
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| Error::internal("a thread failed")))?;
        check(&self.failure)
    }
}
