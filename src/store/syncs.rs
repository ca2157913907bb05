//! Syncs or uploads staged files on other threads, while more are being written.

use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::stop::{STOP_CHECK, Stop};

use super::Staging;

const THREADS: usize = 8;

/// Dropping it skips the files that are still waiting, and waits for those that are under way.
pub(crate) struct Syncs {
    staging: Staging,
    names: Option<Sender<String>>,
    waiting: Receiver<String>,
    outcomes: (Sender<Result<()>>, Receiver<Result<()>>),
    unfinished: usize,
    threads: Vec<JoinHandle<()>>,
    dropped: Stop,
}

impl Syncs {
    pub fn new(staging: &Staging) -> Self {
        let (names, waiting) = unbounded();
        Self {
            staging: staging.clone(),
            names: Some(names),
            waiting,
            outcomes: unbounded(),
            unfinished: 0,
            threads: Vec::new(),
            dropped: Stop::default(),
        }
    }

    /// Takes a complete file. The error may be that of an earlier one.
    pub fn add(&mut self, name: String) -> Result<()> {
        while let Ok(outcome) = self.outcomes.1.try_recv() {
            self.unfinished -= 1;
            outcome?;
        }
        self.unfinished += 1;
        if self.threads.len() < self.unfinished.min(THREADS) {
            self.start_thread()?;
        }
        self.names.as_ref().map_or(Ok(()), |names| names.send(name).map_err(Error::internal))
    }

    fn start_thread(&mut self) -> Result<()> {
        let staging = self.staging.clone();
        let waiting = self.waiting.clone();
        let outcomes = self.outcomes.0.clone();
        let dropped = self.dropped.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            for name in waiting {
                _ = outcomes.send(dropped.check().and_then(|()| staging.sync_unless(&name, &dropped)));
            }
        });
        self.threads.push(thread.doing("start a thread to write to", self.staging.folder())?);
        Ok(())
    }

    /// Returns once every file lasts.
    pub fn wait(mut self, stop: &Stop) -> Result<()> {
        while self.unfinished > 0 {
            match self.outcomes.1.recv_timeout(STOP_CHECK) {
                Ok(outcome) => {
                    self.unfinished -= 1;
                    outcome?;
                }
                Err(RecvTimeoutError::Timeout) if !self.threads.iter().any(JoinHandle::is_finished) => stop.check()?,
                Err(_) => return Err(Error::internal("a thread that syncs files has ended")),
            }
        }
        Ok(())
    }
}

impl Drop for Syncs {
    fn drop(&mut self) {
        self.dropped.request();
        self.names = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}
