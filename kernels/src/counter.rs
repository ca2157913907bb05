//! Interning and counting in one table, on the thread's device.

use crate::cuda::table::Table;
use crate::cuda::{joined, on_gpu};
use crate::{Codes, Interner, Keys, Sums};

/// Gives keys their slots, as an [`Interner`] does, and sums changes to their counts.
///
/// It lives where its thread's kernels ran when it was made. One that outgrows a GPU moves to the CPU, with a warning.
pub struct Counter {
    name: String,
    home: Home,
    /// What the GPU had summed when the table left it.
    brought_back: (Vec<u32>, Vec<i64>),
}

enum Home {
    Cpu(Interner),
    Gpu(Box<Table>),
}

impl Counter {
    /// With room for about `expected` keys. `name` is for the warning.
    pub fn new(name: &str, expected: usize) -> Self {
        let home =
            joined().map_or_else(|| Home::Cpu(Interner::default()), |session| Home::Gpu(Box::new(Table::new(session))));
        let mut counter = Self { name: name.to_owned(), home, brought_back: Default::default() };
        counter.either(|table| table.reserve(expected), |interner| interner.reserve(expected));
        counter
    }

    /// The keys, by slot.
    pub fn keys(&self) -> &Keys {
        match &self.home {
            Home::Cpu(interner) => interner.keys(),
            Home::Gpu(table) => &table.keys,
        }
    }

    /// The same, and the rest of the table is freed.
    #[doc(hidden)]
    pub fn into_keys(self) -> Keys {
        match self.home {
            Home::Cpu(interner) => interner.into_keys(),
            Home::Gpu(table) => table.keys,
        }
    }

    /// The slot of each key, adding those that are new. Each key's change is in `sums` after the next
    /// [`flush`](Self::flush), if not before.
    pub fn add(&mut self, keys: &Keys, changes: &[i64], sums: &mut Sums) -> Vec<u32> {
        assert_eq!(keys.len(), changes.len(), "each key has one change");
        let on_cpu = |interner: &mut Interner| {
            let slots = interner.intern(keys);
            sums.add(&slots, changes, interner.keys());
            slots
        };
        self.either(|table| table.add(keys, changes), on_cpu)
    }

    /// The slot of each key, adding those that are new. No count changes.
    pub fn intern(&mut self, keys: &Keys) -> Vec<u32> {
        self.either(|table| table.add(keys, &vec![0; keys.len()]), |interner| interner.intern(keys))
    }

    /// The slot of each key, or [`Interner::ABSENT`].
    pub fn find(&mut self, keys: &Keys) -> Vec<u32> {
        self.either(|table| table.find(keys), |interner| interner.find(keys))
    }

    /// Brings back the changes that are still on a GPU.
    pub fn flush(&mut self, sums: &mut Sums) {
        let (slots, changes) = match &mut self.home {
            Home::Cpu(_) => std::mem::take(&mut self.brought_back),
            Home::Gpu(table) => table.take_changes().unwrap_or_else(|fault| fault.raise()),
        };
        if !slots.is_empty() {
            sums.add(&slots, &changes, self.keys());
        }
    }

    fn either<R>(
        &mut self,
        on_gpu: impl Fn(&mut Table) -> Result<R, crate::cuda::Fault>,
        on_cpu: impl FnOnce(&mut Interner) -> R,
    ) -> R {
        let table = match &mut self.home {
            Home::Cpu(interner) => return on_cpu(interner),
            Home::Gpu(table) => table,
        };
        let outcome = on_gpu(table);
        if let Some(result) = table.session.if_room(outcome) {
            return result;
        }
        let name = &self.name;
        let gpu = table.session.gpu.name();
        (table.session.warn)(format!(
            "the values of `{name}` do not fit {gpu}, so the CPU counts them; the result is the same"
        ));
        self.brought_back = table.take_changes().unwrap_or_else(|fault| fault.raise());
        let mut interner = Interner::default();
        interner.reserve(table.keys.len());
        interner.intern(&table.keys);
        let result = on_cpu(&mut interner);
        self.home = Home::Cpu(interner);
        result
    }
}

/// The distinct keys in order of first appearance, how many rows have each, and each row's index among them.
pub fn distinct(keys: &Keys) -> (Keys, Vec<u32>, Codes) {
    let counted = on_gpu(|session| {
        let mut table = Table::new(session.clone());
        let codes = Codes::new(&table.add(keys, &[])?, table.keys.len());
        let counts = table.sums()?.into_iter().map(|count| count as u32).collect();
        Ok((table.keys, counts, codes))
    });
    counted.unwrap_or_else(|| {
        let mut interner = Interner::default();
        let codes = Codes::new(&interner.intern(keys), interner.keys().len());
        let counts = codes.count(interner.keys().len());
        (interner.into_keys(), counts, codes)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn sums_match_a_map(known in 0..2000u64, batches in vec(vec((0..40u64, -2..3i64), 0..30), 0..6)) {
            let mut counter = Counter::new("", 0);
            let mut sums = Sums::default();
            let mut twin = BTreeMap::new();
            counter.add(&Keys::from_words(0..known + 40), &vec![0; known as usize + 40], &mut Sums::default());
            for batch in batches {
                let changes: Vec<i64> = batch.iter().map(|&(_, change)| change).collect();
                counter.add(&Keys::from_words(batch.iter().map(|&(key, _)| key)), &changes, &mut sums);
                batch.into_iter().for_each(|(key, change)| *twin.entry(key as u32).or_insert(0) += change);
            }
            counter.flush(&mut sums);
            prop_assert!(sums.into_sorted().eq(twin.into_iter().filter(|&(_, sum)| sum != 0)));
        }
    }
}
