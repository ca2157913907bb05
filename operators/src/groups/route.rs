//! Sends each group to the worker that owns it, and brings the answers back to their batches.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use shardmill_kernels::groups::Terms;
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::{GroupBatch, GroupEntries, Summarized};
use crate::keyed::spills::take_rows;
use crate::keyed::{Asker, lazy};
use crate::runs::share;
use crate::{Batches, Deliver, Epoch, Epochs, Held, Tag};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Answer {
    pub asker: Asker,
    pub owner: usize,
    #[serde(with = "shardmill_kernels::as_bytes")]
    pub summaries: Vec<u64>,
}

pub(super) struct Kept {
    ticket: u64,
    tag: Tag,
    width: usize,
    /// Each row's group, and for each owner, the groups that went to it.
    rows: Held<(Vec<u32>, Vec<Vec<u32>>)>,
}

impl GroupEntries {
    fn take(&self, groups: &[u32]) -> Self {
        let mut terms = Terms::default();
        groups.iter().for_each(|&group| terms.push(self.terms.of_group(group as usize)));
        Self {
            table: self.table,
            keys: self.keys.take(groups),
            terms,
            in_use: take_rows(&self.in_use, self.in_use.len() / self.keys.len().max(1), groups),
        }
    }

    fn bytes(&self) -> usize {
        let terms: usize = (0..self.keys.len()).map(|group| size_of_val(self.terms.of_group(group))).sum();
        self.keys.bytes() + terms + size_of_val(&self.in_use[..])
    }

    /// Each owner's groups. Tables start at different workers, so that those of one group do not all meet.
    fn shares(&self, peers: usize) -> Vec<Vec<u32>> {
        let mut shares = self.keys.partition(peers, |_| true);
        shares.rotate_right(self.table as usize % peers);
        shares
    }
}

pub(super) type Delivery = (Option<Asker>, GroupEntries);

pub(super) fn route<'scope, T: Epoch>(
    batches: Batches<'scope, T, GroupBatch>,
    updates: Batches<'scope, T, GroupEntries>,
    widths: Vec<usize>,
) -> (Batches<'scope, T, Delivery>, Batches<'scope, T, Kept>) {
    let worker = batches.scope().index() as u32;
    let peers = batches.scope().peers();
    let mut ticket = 0;
    let divide = |entries: &GroupEntries, shares: &[Vec<u32>], asker| -> Vec<(u64, Delivery)> {
        let shares = (0..).zip(shares).filter(|(_, share)| !share.is_empty());
        shares.map(|(owner, share)| (owner, (asker, entries.take(share)))).collect()
    };
    let (deliveries, kept) = batches.fork("RouteGroups", move |GroupBatch { tag, groups, codes }, deliveries, kept| {
        ticket += 1;
        let sent = groups.shares(peers);
        deliveries.extend(divide(&groups, &sent, Some(Asker { worker, ticket })));
        let bytes = 4 * (codes.len() + groups.keys.len());
        kept.push(Kept { ticket, tag, width: widths[groups.table as usize], rows: Held::new((codes, sent), bytes) });
    });
    let updates = updates.flat_map(move |entries| divide(&entries, &entries.shares(peers), None));
    (
        deliveries
            .concat(updates)
            .deliver(|(owner, (_, entries))| (*owner, entries.bytes()))
            .map(|(_, delivery)| delivery),
        kept,
    )
}

pub(super) fn collect<'scope, T: Epoch>(
    kept: Batches<'scope, T, Kept>,
    answers: Batches<'scope, T, Answer>,
) -> Batches<'scope, T, Summarized> {
    let answers = answers.deliver(|answer| (answer.asker.worker.into(), 8 * answer.summaries.len())).map(|answer| {
        let bytes = 8 * answer.summaries.len();
        (answer.asker.ticket, Held::new(answer, bytes))
    });
    kept.join_epochs(answers, "CollectSummaries", |_, kept, answers| {
        let mut by_ticket = HashMap::<u64, Vec<Held<Answer>>>::new();
        answers.into_iter().for_each(|(ticket, answer)| by_ticket.entry(ticket).or_default().push(answer));
        kept.into_iter().map(move |Kept { ticket, tag, width, rows }| {
            let answers = by_ticket.remove(&ticket).unwrap_or_default();
            let parts = lazy(move || {
                let (codes, sent) = rows.take();
                let mut summaries = vec![0; width * sent.iter().map(Vec::len).sum::<usize>()];
                for answer in answers.into_iter().map(Held::take) {
                    for (&group, summary) in sent[answer.owner].iter().zip(answer.summaries.chunks(width)) {
                        summaries[group as usize * width..][..width].copy_from_slice(summary);
                    }
                }
                (codes, summaries)
            });
            Summarized { tag, parts }
        })
    })
}

/// The hashes of the groups of a table that go to a worker.
pub(super) fn owned(table: u32, worker: usize, peers: usize) -> RangeInclusive<u32> {
    share((worker + peers - table as usize % peers) % peers, peers)
}
