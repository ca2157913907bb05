//! Which rows make up each batch of each rank and loader worker.

use std::ops::Range;

use super::Request;

/// A rank takes one run of the rows, and all ranks cut theirs into as many batches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    first_row: u64,
    rows: u64,
    batch_size: u64,
    pub batches: u64,
}

impl Schedule {
    pub fn new(total: u64, &Request { batch_size, rank, world_size, drop_last, .. }: &Request) -> Self {
        let edge = |rank: u64| (u128::from(total) * u128::from(rank) / u128::from(world_size)) as u64;
        let fewest = total / world_size;
        let most = total.div_ceil(world_size);
        // No batch is empty, even if that leaves a few rows out.
        let batches = if drop_last { fewest / batch_size } else { most.div_ceil(batch_size).min(fewest) };
        Self { first_row: edge(rank), rows: edge(rank + 1) - edge(rank), batch_size, batches }
    }

    /// For a rank that counts its own rows from 0, and has so many.
    pub fn of_own_rows(self, rows: u64) -> Self {
        Self { first_row: 0, rows, ..self }
    }

    /// A rank that is a row short of its last batch takes that row from the one before.
    pub fn start_of(&self, batch: u64) -> u64 {
        self.first_row + batch.saturating_mul(self.batch_size).min(self.rows - (self.batches - batch))
    }

    /// Each worker takes one run of the batches, so that it reads shards of its own. A loader asks its workers in turn,
    /// from the first, so after `start` batches the runs are dealt from the one whose turn it was.
    pub fn share(&self, start: u64, worker: u64, workers: u64) -> Range<u64> {
        let start = start.min(self.batches);
        let run = (worker + start) % workers;
        let among_first = |count: u64, run: u64| (count + workers - 1 - run) / workers;
        let first: u64 = (0..run).map(|earlier| among_first(self.batches, earlier)).sum();
        first + among_first(start, run)..first + among_first(self.batches, run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(total: u64, batch_size: u64, (rank, world_size): (u64, u64), drop_last: bool) -> Schedule {
        Schedule::new(total, &Request { batch_size, rank, world_size, drop_last, ..Request::default() })
    }

    #[test]
    fn ranks_get_each_row_once_in_as_many_batches() {
        for (total, size, ranks) in
            (0..40).flat_map(|total| (1..6).flat_map(move |size| (1..6).map(move |ranks| (total, size, ranks))))
        {
            for drop_last in [false, true] {
                let all: Vec<Schedule> =
                    (0..ranks).map(|rank| schedule(total, size, (rank, ranks), drop_last)).collect();
                let batches = || {
                    all.iter()
                        .flat_map(|own| (0..own.batches).map(|batch| own.start_of(batch)..own.start_of(batch + 1)))
                };
                assert!(all.iter().all(|own| own.batches == all[0].batches));
                assert!(
                    batches().all(|rows| (if drop_last { size } else { 1 }..=size).contains(&(rows.end - rows.start)))
                );
                assert!(batches().flatten().is_sorted_by(|a, b| a < b));
                assert!(drop_last || size == 1 || total < ranks || batches().flatten().eq(0..total));
            }
        }
    }

    #[test]
    fn workers_go_on_as_if_they_had_not_stopped() {
        for (batches, workers) in (0..12).flat_map(|batches| (1..5).map(move |workers| (batches, workers))) {
            let in_turn = |start: u64| {
                let mut shares: Vec<_> = (0..workers)
                    .map(|worker| schedule(batches, 1, (0, 1), false).share(start, worker, workers))
                    .collect();
                (0..batches * workers).filter_map(|turn| shares[(turn % workers) as usize].next()).collect::<Vec<_>>()
            };
            let mut whole = in_turn(0);
            (0..batches + 2).for_each(|start| assert_eq!(in_turn(start), whole[whole.len().min(start as usize)..]));
            whole.sort();
            assert!(whole.into_iter().eq(0..batches));
        }
    }
}
