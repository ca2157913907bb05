//! Owners answer each batch's distinct values with ids, which makes encoding its rows a gather.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Codes, Packed};
use timely::dataflow::operators::vec::Map;

use super::route::{Coded, Kept};
use super::table::NULL_ID;
use crate::keyed::{Asker, Lazy, lazy};
use crate::{Batches, Deliver, Epoch, Epochs, Held, Tag};

/// A column's ids. They stay as codes and a small table until they are asked for.
#[derive(Clone, Debug)]
pub struct Encoded {
    tag: Tag,
    nulls: u64,
    ids: Lazy<Ids>,
}

#[derive(Debug)]
struct Ids {
    codes: Codes,
    table: Vec<i32>,
    out_of_vocabulary: u64,
}

impl Encoded {
    /// The tag of the batch that these ids are for.
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// One id a row.
    pub fn ids(&self) -> Vec<i32> {
        self.ids.codes.gather(&self.ids.table)
    }

    /// The ids of each of several choices of rows.
    pub fn ids_of(&self, parts: &[&[u32]]) -> Vec<Vec<i32>> {
        self.ids.codes.gather_parts(&self.ids.table, parts)
    }

    /// The ids that occur, in no order, and 0. It serves the crate `shardmill`.
    #[doc(hidden)]
    pub fn distinct_ids(&self) -> &[i32] {
        &self.ids.table
    }

    /// How many rows have a value.
    pub fn present(&self) -> u64 {
        self.ids.codes.len() as u64 - self.nulls
    }

    /// How many rows have a value without an id of its own.
    pub fn out_of_vocabulary(&self) -> u64 {
        self.ids.out_of_vocabulary
    }

    /// Each row's id at that row's position, in the fewest bytes that hold them.
    pub(crate) fn scattered(&self, positions: &[u32]) -> Codes {
        self.ids.codes.look_up_scattered(&self.ids.table, positions)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.ids.codes.bytes() + 4 * self.ids.table.len()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub asker: Asker,
    pub owner: usize,
    pub first_id: u32,
    pub ids: Packed,
}

pub(crate) fn encode<'scope, T: Epoch>(
    kept: Batches<'scope, T, Kept>,
    answers: Batches<'scope, T, Answer>,
) -> Batches<'scope, T, Encoded> {
    let peers = kept.scope().peers();
    let answers = answers.deliver(|answer| (answer.asker.worker.into(), answer.ids.bytes())).map(|answer| {
        let bytes = answer.ids.bytes();
        (answer.asker.ticket, Held::new(answer, bytes))
    });
    kept.join_epochs(answers, "Encode", move |_, kept, answers| {
        let mut by_ticket = HashMap::<u64, Vec<Held<Answer>>>::new();
        answers.into_iter().for_each(|(ticket, answer)| by_ticket.entry(ticket).or_default().push(answer));
        kept.into_iter().map(move |Kept { ticket, tag, nulls, rows }| {
            let answers = by_ticket.remove(&ticket).unwrap_or_default();
            let ids =
                lazy(move || combine(rows.take(), &answers.into_iter().map(Held::take).collect::<Vec<_>>(), peers));
            Encoded { tag, nulls, ids }
        })
    })
}

/// Each owner has answered its share of the values, in the order of their codes.
fn combine(Coded { codes, owners }: Coded, answers: &[Answer], peers: usize) -> Ids {
    let mut shares = vec![Vec::new().into_iter(); peers];
    answers.iter().for_each(|answer| shares[answer.owner] = answer.ids.unpack().into_iter());
    let codes = codes.into_codes();
    let id = |owner: u32| shares.get_mut(owner as usize).and_then(Iterator::next).map_or(0, |id| id as i32);
    let table: Vec<i32> = owners.unpack().into_iter().map(id).collect();

    let buckets = NULL_ID as i32 + 1..answers.first().map_or(0, |answer| answer.first_id as i32);
    let mut out_of_vocabulary = 0;
    if table.iter().any(|id| buckets.contains(id)) {
        let rows = table.iter().zip(codes.count(table.len())).filter(|(id, _)| buckets.contains(id));
        out_of_vocabulary = rows.map(|(_, count)| u64::from(count)).sum();
    }
    Ids { codes, table, out_of_vocabulary }
}
