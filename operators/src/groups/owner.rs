//! One worker's share of the groups: what it does when an epoch is complete.

use std::cell::RefCell;
use std::rc::Rc;

use differential_dataflow::consolidation::consolidate;
use differential_dataflow::operators::arrange::TraceAgent;
use differential_dataflow::trace::implementations::ValSpine;
use differential_dataflow::trace::{Cursor, Navigable, TraceReader};
use shardmill_kernels::groups::{Shape, Term};
use shardmill_kernels::{Interner, Keys};
use timely::progress::frontier::AntichainRef;

use super::{Answer, GroupEntries, GroupListing, GroupTable, GroupUsage};
use crate::keyed::{Asker, count_key};
use crate::{Epoch, Held, ListRequest};

type Trace<T> = TraceAgent<ValSpine<u64, (u32, u64), T, i128>>;

/// A table, who asks, and the keys.
type Question = (usize, Asker, Held<Keys>);

pub(super) enum Event {
    /// These slots got terms, or stored summaries.
    Touched {
        table: u32,
        touched: Held<(Vec<u32>, Vec<u64>)>,
    },
    Asked {
        table: u32,
        asker: Asker,
        keys: Held<Keys>,
    },
}

pub(super) enum Result {
    Answer(Answer),
    Listing(GroupListing),
}

struct Table {
    shape: Shape,
    /// By slot.
    in_use: Vec<u64>,
    usage: GroupUsage,
}

impl Table {
    fn in_use(&self, slot: u32) -> Option<&[u64]> {
        self.in_use.chunks_exact(self.shape.width()).nth(slot as usize).filter(|summary| summary[0] > 0)
    }

    fn publish(&mut self, slot: u32, summary: &[u64]) {
        let width = self.shape.width();
        let was_new = self.in_use(slot).is_none();
        self.in_use.resize(self.in_use.len().max((slot as usize + 1) * width), 0);
        self.shape.publish(summary, &mut self.in_use[slot as usize * width..][..width]);
        if was_new && self.in_use(slot).is_some() {
            self.usage.groups += 1;
            self.usage.rows_in_use += self.shape.summary(summary).rows();
        }
    }
}

pub(super) struct Owner<T: Epoch> {
    worker: usize,
    tables: Vec<Table>,
    interners: Rc<RefCell<Vec<Interner>>>,
    trace: Trace<T>,
}

impl<T: Epoch> Owner<T> {
    pub fn new(worker: usize, shapes: Vec<Shape>, interners: Rc<RefCell<Vec<Interner>>>, trace: Trace<T>) -> Self {
        let table = |shape| Table { shape, in_use: Vec::new(), usage: GroupUsage::default() };
        Self { worker, tables: shapes.into_iter().map(table).collect(), interners, trace }
    }

    pub fn close_epoch(
        &mut self,
        time: &T,
        events: Vec<Event>,
        request: Option<&ListRequest>,
    ) -> (Vec<GroupListing>, Vec<Question>) {
        let mut touched = vec![Vec::new(); self.tables.len()];
        let mut questions = Vec::new();
        let mut results = Vec::new();
        for event in events {
            match event {
                Event::Asked { table, asker, keys } => questions.push((table as usize, asker, keys)),
                Event::Touched { table, touched: held } => {
                    let own = &mut self.tables[table as usize];
                    let (slots, in_use) = held.take();
                    let stored = slots.iter().zip(in_use.chunks(own.shape.width()));
                    stored.for_each(|(&slot, summary)| own.publish(slot, summary));
                    let all: &mut Vec<u32> = &mut touched[table as usize];
                    all.extend(slots);
                    // So that the list follows the groups, and not the rows.
                    if all.len() > 4 * self.interners.borrow()[table as usize].keys().len() {
                        all.sort_unstable();
                        all.dedup();
                    }
                }
            }
        }
        for (table, mut slots) in (0..).zip(touched) {
            slots.sort_unstable();
            slots.dedup();
            self.update(table, &slots, time);
            results.extend(request.into_iter().flat_map(|request| self.list(table, &slots, time, request)));
        }
        self.trace.set_logical_compaction(AntichainRef::new(std::slice::from_ref(time)));
        self.trace.set_physical_compaction(AntichainRef::new(&[]));
        (results, questions)
    }

    pub fn answer(&self, table: usize, asker: Asker, keys: &Keys) -> Answer {
        let slots = self.interners.borrow()[table].find(keys);
        let table = &self.tables[table];
        let unseen = vec![0; table.shape.width()];
        let summaries = slots.iter().flat_map(|&slot| table.in_use(slot).unwrap_or(&unseen)).copied().collect();
        Answer { asker, owner: self.worker, summaries }
    }

    fn update(&mut self, index: u32, slots: &[u32], time: &T) {
        let table = &mut self.tables[index as usize];
        let interners = self.interners.borrow();
        read(
            &self.trace,
            index,
            slots,
            |at| at <= time,
            |slot, totals| {
                let running = table.shape.summarize(totals);
                table.publish(slot, &running);
                if table.shape.boundaries > 0 {
                    table.usage.boundaries =
                        table.in_use(slot).and_then(|words| table.shape.summary(words).boundaries(0));
                } else if table.shape.median && interners[index as usize].keys().is_null(slot as usize) {
                    let median = |words: &[u64]| table.shape.summary(words).median(0);
                    table.usage.medians = table.in_use(slot).and_then(median).map(|in_use| (in_use, median(&running)));
                }
            },
        );
    }

    fn list(&self, index: u32, touched: &[u32], time: &T, request: &ListRequest) -> Vec<GroupListing> {
        let table = &self.tables[index as usize];
        let interners = self.interners.borrow();
        let entries = |slots: &[u32]| GroupEntries {
            table: index,
            keys: interners[index as usize].keys().take(slots),
            in_use: slots.iter().filter_map(|&slot| table.in_use(slot)).flatten().copied().collect(),
            ..GroupEntries::default()
        };
        let with_terms = |slots: &[u32], counts: &dyn Fn(&T) -> bool| {
            let mut entries = entries(slots);
            read(&self.trace, index, slots, counts, |_, totals| entries.terms.push(totals));
            GroupListing::Entries(entries)
        };
        // A group that has ever had a row has a summary in use.
        let is_known = |slot: &u32| table.in_use(*slot).is_some();
        let all = || (0..(table.in_use.len() / table.shape.width()) as u32).filter(is_known).collect::<Vec<_>>();

        let mut listings = vec![GroupListing::Usage(index, table.usage.clone())];
        if request.changes {
            listings.push(with_terms(&touched.iter().copied().filter(is_known).collect::<Vec<_>>(), &|at| at == time));
        }
        listings.extend(request.everything.then(|| with_terms(&all(), &|at| at <= time)));
        if request.pages {
            let slots = all();
            let mut running = Vec::new();
            read(
                &self.trace,
                index,
                &slots,
                |at| at <= time,
                |_, totals| running.extend(table.shape.summarize(totals)),
            );
            listings.push(GroupListing::Table(GroupTable { groups: entries(&slots), running }));
        }
        listings
    }
}

/// Hands `visit` the totals of each of `slots`, which ascend, over the epochs that `counts` accepts.
fn read<T: Epoch>(
    trace: &Trace<T>,
    table: u32,
    slots: &[u32],
    counts: impl Fn(&T) -> bool,
    mut visit: impl FnMut(u32, &[Term]),
) {
    let mut cursors = Vec::new();
    let mut amounts = Vec::new();
    let mut totals = Vec::new();
    trace.map_spans(|span| cursors.extend(span.inner.iter().map(|batch| (batch.cursor(), batch.clone()))));
    for &slot in slots {
        let key = count_key(table, slot);
        for (cursor, batch) in &mut cursors {
            cursor.seek_key(batch, &key);
            while let Some(&place) =
                cursor.get_key(batch).filter(|&&found| found == key).and_then(|_| cursor.get_val(batch))
            {
                cursor.map_times(batch, |at, &amount| amounts.extend(counts(at).then_some((place, amount))));
                cursor.step_val(batch);
            }
        }
        consolidate(&mut amounts);
        totals.clear();
        totals.extend(amounts.drain(..).map(|(place, amount)| Term { place, amount }));
        visit(slot, &totals);
    }
}
