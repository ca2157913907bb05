//! Owners answer each batch's distinct values with ids, which makes encoding its rows a gather.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Codes, Interner};
use timely::dataflow::operators::Exchange;

use crate::count::{Asked, Question};
use crate::rank::Grown;
use crate::route::{Asker, Kept};
use crate::vocabulary::{IdEnds, NO_ID, NULL_ID, Table, Tables};
use crate::{Batches, Epoch, Epochs, Tag};

/// A column's ids. They stay as codes and a small table until they are asked for.
#[derive(Clone, Debug)]
pub struct Encoded {
    tag: Tag,
    codes: Codes,
    table: Vec<i32>,
    nulls: u64,
    out_of_vocabulary: u64,
}

impl Encoded {
    /// The tag of the batch that these ids are for.
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// One id a row.
    pub fn ids(&self) -> Vec<i32> {
        self.codes.gather(&self.table)
    }

    /// The ids of the given rows.
    pub fn ids_of(&self, rows: &[u32]) -> Vec<i32> {
        self.codes.gather_rows(&self.table, rows)
    }

    /// How many rows have a value.
    pub fn present(&self) -> u64 {
        self.codes.len() as u64 - self.nulls
    }

    /// How many rows have a value without an id of its own.
    pub fn out_of_vocabulary(&self) -> u64 {
        self.out_of_vocabulary
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    asker: Asker,
    owner: usize,
    first_id: u32,
    ids: Vec<u32>,
}

pub(crate) fn answer<'scope, T: Epoch>(
    questions: Batches<'scope, T, Question>,
    grown: Batches<'scope, T, Grown>,
    tables: Tables,
) -> Batches<'scope, T, Answer> {
    let owner = questions.scope().index();
    let mut ends = IdEnds::new(&tables);
    let answers = questions.join_epochs(grown, "Answer", move |_, mut questions, grown| {
        grown.into_iter().for_each(|grown| ends.advance(grown));
        // One vocabulary at a time keeps its ids in the cache.
        questions.sort_by_key(|question| question.vocabulary);
        let (tables, ends) = (tables.clone(), ends.clone());
        questions.into_iter().map(move |Question { asker, vocabulary, values }| {
            let table = &tables.borrow()[vocabulary as usize];
            let ids = look_up(table, ends.0[vocabulary as usize], &values);
            Answer { asker, owner, first_id: table.spec.first_id(), ids }
        })
    });
    answers.exchange(|answer| answer.asker.worker.into())
}

fn look_up(table: &Table, end: u32, values: &Asked) -> Vec<u32> {
    let id_of = |slot: u32| Some(table.ids[slot as usize]).filter(|&id| id != NO_ID && id < end);
    match values {
        Asked::Slots(slots) if table.spec.buckets == 1 => {
            slots.iter().map(|&slot| id_of(slot).unwrap_or(NULL_ID + 1)).collect()
        }
        Asked::Slots(slots) => {
            let fallback = |slot: u32| table.spec.fallback_id(table.interner.keys().get(slot as usize));
            slots.iter().map(|&slot| id_of(slot).unwrap_or_else(|| fallback(slot))).collect()
        }
        Asked::Keys(keys) => {
            let slots =
                table.interner.find(keys).into_iter().map(|slot| Some(slot).filter(|&slot| slot != Interner::ABSENT));
            slots
                .zip(keys.iter())
                .map(|(slot, key)| slot.and_then(id_of).unwrap_or_else(|| table.spec.fallback_id(key)))
                .collect()
        }
    }
}

pub(crate) fn encode<'scope, T: Epoch>(
    kept: Batches<'scope, T, Kept>,
    answers: Batches<'scope, T, Answer>,
) -> Batches<'scope, T, Encoded> {
    kept.join_epochs(answers, "Encode", |_, kept, answers| {
        let mut by_ticket = HashMap::<u64, Vec<Answer>>::new();
        answers.into_iter().for_each(|answer| by_ticket.entry(answer.asker.ticket).or_default().push(answer));
        kept.into_iter().map(move |Kept { ticket, tag, codes, counts, sent }| {
            let (mut table, mut nulls, mut out_of_vocabulary) = (vec![0; counts.len()], 0, 0);
            for answer in by_ticket.remove(&ticket).unwrap_or_default() {
                for (&code, id) in sent[answer.owner].iter().zip(answer.ids) {
                    table[code as usize] = id as i32;
                    nulls += u64::from(counts[code as usize]) * u64::from(id == NULL_ID);
                    out_of_vocabulary +=
                        u64::from(counts[code as usize]) * u64::from(id > NULL_ID && id < answer.first_id);
                }
            }
            Encoded { tag, codes, table, nulls, out_of_vocabulary }
        })
    })
}
