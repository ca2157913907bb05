//! Which rows a rank reads, and in which order, when several shards are read side by side.
//!
//! A rank takes a slice of every shard, so it sees each commit in its true share. The slices are dealt to lanes. Each lane
//! is read from its start to its end, and each batch takes rows from all lanes in proportion to their lengths.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Some rows of the shard at an index.
pub(super) type Slice = (usize, Range<u64>);

pub(super) struct Interleave {
    pub lanes: u64,
    pub seed: u64,
    pub epoch: u64,
    pub rank: u64,
    pub world_size: u64,
}

impl Interleave {
    /// A number that depends only on the seed, the epoch and what it is for, so all ranks draw the same.
    fn draw(&self, purpose: u64, subject: u64) -> u64 {
        xxh3_64_with_seed([self.epoch, purpose, subject].map(u64::to_le_bytes).as_flattened(), self.seed)
    }

    /// Of the first `rows` rows of all shards, how many the ranks before `rank` get. They take turns, so that their
    /// totals differ by at most one.
    fn dealt_before(&self, rank: u64, rows: u64) -> u64 {
        rows / self.world_size * rank + (rows % self.world_size).min(rank)
    }

    /// `shards` has the version and the rows of each.
    pub fn lanes(&self, shards: &[(u64, u64)]) -> Vec<Vec<Slice>> {
        // Each epoch gives a rank other slices.
        let rank = (self.rank + self.draw(0, 0) % self.world_size) % self.world_size;
        let mut slices = Vec::new();
        let mut first = 0;
        for (index, &(_, rows)) in shards.iter().enumerate() {
            let edge = |rank: u64| self.dealt_before(rank, first + rows) - self.dealt_before(rank, first);
            slices.push((index, edge(rank)..edge(rank + 1)));
            first += rows;
        }
        slices.retain(|(_, rows)| !rows.is_empty());
        // With the shards of a commit together, the lanes that are read at one time cover as many commits as they can.
        slices.sort_by_key(|&(index, _)| (self.draw(1, shards[index].0), self.draw(2, index as u64)));
        let total = rows_in(&slices);
        let has_own_lanes = slices.len() as u64 <= self.lanes;
        let mut lanes = vec![Vec::new(); self.lanes as usize];
        let mut before = 0;
        for (place, (index, rows)) in slices.into_iter().enumerate() {
            let length = rows.end - rows.start;
            let middle = u128::from(before + length / 2) * u128::from(self.lanes) / u128::from(total);
            before += length;
            // It is read from a row within, and then from its start, so that other rows meet in each epoch.
            let cut = rows.start + self.draw(3, index as u64) % length;
            let lane = &mut lanes[if has_own_lanes { place } else { middle as usize }];
            lane.extend([(index, cut..rows.end), (index, rows.start..cut)]);
        }
        lanes.iter_mut().for_each(|lane| lane.sort_by_key(|&(index, _)| self.draw(4, index as u64)));
        lanes.retain(|lane| !lane.is_empty());
        lanes
    }
}

pub(super) fn rows_in(slices: &[Slice]) -> u64 {
    slices.iter().map(|(_, rows)| rows.end - rows.start).sum()
}

/// How many rows each of some lanes, which have these lengths, has given when all have given `rows` together.
pub(super) fn shares(lengths: &[u64], mut rows: u64) -> Vec<u64> {
    let mut rest: u64 = lengths.iter().sum();
    let share = |&length: &u64| {
        let own = (u128::from(rows) * u128::from(length) / u128::from(rest.max(1))) as u64;
        rows -= own;
        rest -= length;
        own
    };
    lengths.iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_get_each_row_once_and_a_share_of_each_shard() {
        let shards = [(1, 40), (1, 41), (2, 1), (3, 0), (3, 97), (4, 13)];
        for (lanes, world_size, epoch) in
            (1..8).flat_map(|lanes| (1..6).map(move |ranks| (lanes, ranks, lanes + ranks)))
        {
            let mut all = Vec::new();
            for rank in 0..world_size {
                let own = Interleave { lanes, seed: 5, epoch, rank, world_size }.lanes(&shards);
                assert!(own.len() as u64 <= lanes && rows_in(&own.concat()).abs_diff(192 / world_size) <= 1);
                let rows: Vec<_> =
                    own.concat().into_iter().flat_map(|(index, rows)| rows.map(move |row| (index, row))).collect();
                assert!((rows.iter().filter(|(index, _)| *index == 4).count() as u64).abs_diff(97 / world_size) <= 1);
                all.extend(rows);
            }
            all.sort();
            assert!(
                all.into_iter()
                    .eq(shards.iter().enumerate().flat_map(|(index, own)| (0..own.1).map(move |row| (index, row))))
            );
        }
    }

    #[test]
    fn no_lane_ever_goes_back_or_past_its_end() {
        let lengths = [7, 1, 30, 12];
        for rows in 0..50 {
            let [now, next] = [rows, rows + 1].map(|rows| shares(&lengths, rows));
            assert_eq!(now.iter().sum::<u64>(), rows);
            assert!((0..4).all(|lane| now[lane] <= next[lane] && next[lane] <= lengths[lane]));
        }
    }
}
