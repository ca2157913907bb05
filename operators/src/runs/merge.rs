//! Merges sorted lists that come a part at a time.

use super::{Failure, Record, Records};

/// One sorted list. No key is in it twice.
pub(crate) type Source<R> = Box<dyn Iterator<Item = Result<Records<R>, Failure>>>;

struct Cursor<R> {
    source: Source<R>,
    current: Records<R>,
    at: usize,
}

/// Orders records by a number that `rank` gives, and then by their keys.
pub(crate) struct Merge<R, F> {
    cursors: Vec<Cursor<R>>,
    rank: F,
    /// A binary heap of the cursors that have not ended, each with its record's rank and the start of its key.
    heap: Vec<(u128, usize)>,
    has_started: bool,
}

impl<R: Record, F: Fn(&Records<R>, usize) -> u64> Merge<R, F> {
    pub fn new(sources: Vec<Source<R>>, rank: F) -> Self {
        let cursors = sources.into_iter().map(|source| Cursor { source, current: Records::default(), at: 0 }).collect();
        Self { cursors, rank, heap: Vec::new(), has_started: false }
    }

    /// The next records, up to so many or about so many bytes. Those of one key are joined by `add`, in the order of
    /// their lists. `note` hears of each record that is taken: its list, and where it has gone.
    pub fn take(
        &mut self,
        most: usize,
        most_bytes: usize,
        add: impl Fn(&mut R, R),
        mut note: impl FnMut(usize, usize),
    ) -> Result<Option<Records<R>>, Failure> {
        if !self.has_started {
            self.start()?;
        }
        let mut taken = Records::<R>::default();
        let mut record_bytes = 0;
        let mut last_order = None;
        while let Some(&(order, list)) = self.heap.first() {
            let Cursor { current, at, .. } = &mut self.cursors[list];
            let count = taken.records.len();
            if last_order == Some(order) && taken.keys.order(count - 1, &current.keys, *at).is_eq() {
                add(&mut taken.records[count - 1], std::mem::take(&mut current.records[*at]));
            } else if count == most || (count > 0 && taken.keys.bytes() + record_bytes >= most_bytes) {
                break;
            } else {
                record_bytes += current.records[*at].bytes();
                taken.keys.push_from(&current.keys, *at);
                taken.records.push(std::mem::take(&mut current.records[*at]));
            }
            note(list, taken.records.len() - 1);
            last_order = Some(order);
            *at += 1;
            match self.order_of(list)? {
                Some(next) => self.heap[0].0 = next,
                None => _ = self.heap.swap_remove(0),
            }
            self.sink(0);
        }
        Ok((!taken.records.is_empty()).then_some(taken))
    }

    fn start(&mut self) -> Result<(), Failure> {
        self.has_started = true;
        for list in 0..self.cursors.len() {
            if let Some(order) = self.order_of(list)? {
                self.heap.push((order, list));
            }
        }
        (0..self.heap.len()).rev().for_each(|place| self.sink(place));
        Ok(())
    }

    /// That of a cursor's record, after reading on if need be. `None` at the end of its list.
    #[inline(always)]
    fn order_of(&mut self, list: usize) -> Result<Option<u128>, Failure> {
        let cursor = &mut self.cursors[list];
        while cursor.at == cursor.current.records.len() {
            cursor.at = 0;
            cursor.current = Records::default();
            let Some(next) = cursor.source.next() else { return Ok(None) };
            cursor.current = next?;
        }
        let rank = (self.rank)(&cursor.current, cursor.at);
        Ok(Some(u128::from(rank) << 64 | u128::from(cursor.current.keys.prefix(cursor.at))))
    }

    #[inline(always)]
    fn is_before(&self, own: (u128, usize), other: (u128, usize)) -> bool {
        if own.0 != other.0 {
            return own.0 < other.0;
        }
        let [first, second] = [own.1, other.1].map(|list| &self.cursors[list]);
        first.current.keys.order(first.at, &second.current.keys, second.at).then(own.1.cmp(&other.1)).is_lt()
    }

    #[inline(always)]
    fn sink(&mut self, mut place: usize) {
        while 2 * place + 1 < self.heap.len() {
            let left = 2 * place + 1;
            let takes_right = left + 1 < self.heap.len() && self.is_before(self.heap[left + 1], self.heap[left]);
            let child = left + usize::from(takes_right);
            if !self.is_before(self.heap[child], self.heap[place]) {
                break;
            }
            self.heap.swap(place, child);
            place = child;
        }
    }
}
