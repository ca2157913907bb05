//! Lets the workers of one process take over each other's reading tasks, so that all end at about the same time.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use super::messages::{Job, Task};

pub(crate) struct TaskQueue {
    /// In this process.
    workers: usize,
    /// The epoch that they are of, and the tasks that each worker has not begun.
    waiting: Mutex<(Option<u64>, Vec<Share>)>,
}

#[derive(Clone, Default)]
struct Share {
    tasks: VecDeque<usize>,
    has_begun: bool,
}

impl Share {
    /// A worker always does its first task itself, so that a small job too is spread over all of them.
    fn spare(&self) -> usize {
        self.tasks.len().saturating_sub(usize::from(!self.has_begun))
    }
}

impl TaskQueue {
    pub fn new(workers: usize) -> Self {
        Self { workers, waiting: Mutex::default() }
    }

    /// How many workers this process has.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// The place in the job of a worker's next task: one of its own, or else the last of whoever has most left.
    pub fn next(&self, job: &Job, epoch: u64, worker: usize) -> Option<usize> {
        let (current, shares) = &mut *self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        if *current != Some(epoch) {
            *current = Some(epoch);
            *shares = vec![Share::default(); self.workers];
            for (index, (own, task)) in job.tasks.iter().enumerate() {
                if own / self.workers == worker / self.workers && !matches!(task, Task::Filter { .. }) {
                    shares[own % self.workers].tasks.push_back(index);
                }
            }
        }
        let own = &mut shares[worker % self.workers];
        own.has_begun = true;
        if let Some(task) = own.tasks.pop_front() {
            return Some(task);
        }
        shares.iter_mut().filter(|share| share.spare() > 0).max_by_key(|share| share.spare())?.tasks.pop_back()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_worker_takes_over_within_its_process() {
        let tasks = [0, 1, 1, 1, 2, 3].map(|worker| (worker, Task::Digest { file: 0 }));
        let job = Job { tasks: tasks.into(), ..Job::default() };
        let queue = TaskQueue::new(2);
        for epoch in 0..2 {
            let all_of = |worker| Vec::from_iter(std::iter::from_fn(|| queue.next(&job, epoch, worker)));
            assert_eq!(all_of(0), [0, 3, 2]);
            assert_eq!(all_of(1), [1]);
        }
    }
}
