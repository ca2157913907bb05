//! The way of the features back to the batches that asked, and their columns.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, LargeBinaryBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, Float64Array, Int64Array, LargeBinaryArray, LargeListArray, UInt32Array};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::Field;
use shardmill_kernels::history::fields::{Fields, TOO_LARGE, real_of};
use shardmill_kernels::history::{Kind, Spec, Stat};

use super::batch::Question;
use crate::keyed::spills::chunk_bytes;
use crate::shuffle::bins::{Binned, Run};

const MOST_BYTES: usize = 8 << 20;

struct Reply {
    row: u32,
    bytes: Range<usize>,
}

/// Answers that have not been sent.
pub(super) struct Replies {
    /// By worker and batch.
    rows: BTreeMap<(usize, u64), Vec<Reply>>,
    count: usize,
    bytes: Vec<u8>,
    most_bytes: usize,
}

impl Default for Replies {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), count: 0, bytes: Vec::new(), most_bytes: chunk_bytes().min(MOST_BYTES) }
    }
}

impl Replies {
    #[inline]
    pub fn push(&mut self, question: &Question, row: u32, answer: &[u8]) {
        let bytes = self.bytes.len()..self.bytes.len() + answer.len();
        self.rows.entry((question.worker, question.batch)).or_default().push(Reply { row, bytes });
        self.count += 1;
        self.bytes.extend_from_slice(answer);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() + self.count * size_of::<Reply>() >= self.most_bytes
    }

    /// Empties it. A batch is a bin, whose columns are the row and its answer.
    pub fn take(&mut self) -> Vec<Binned<u64>> {
        let batches = Vec::from_iter(std::mem::take(&mut self.rows));
        let binned = |own: &[((usize, u64), Vec<Reply>)]| {
            let replies = || own.iter().flat_map(|(_, replies)| replies);
            let bytes = replies().map(|reply| reply.bytes.len()).sum();
            let mut answers = LargeBinaryBuilder::with_capacity(replies().count(), bytes);
            let mut runs = Vec::new();
            for ((_, batch), replies) in own {
                runs.push((*batch, answers.len()..answers.len() + replies.len()));
                replies.iter().for_each(|reply| answers.append_value(&self.bytes[reply.bytes.clone()]));
            }
            let mut rows = Vec::with_capacity(answers.len());
            rows.extend(replies().map(|reply| reply.row));
            Binned {
                worker: own[0].0.0,
                runs,
                columns: vec![Arc::new(UInt32Array::from(rows)), Arc::new(answers.finish())],
            }
        };
        let all = batches.chunk_by(|own, other| own.0.0 == other.0.0).map(binned).collect();
        self.count = 0;
        self.bytes.clear();
        all
    }
}

/// The features of one batch's rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Features {
    /// The batch's own.
    pub batch: u64,
    /// One for each feature: an array of [its kind](Spec::result_kind), or a `LargeList` of such values.
    pub columns: Vec<ArrayRef>,
    /// The first feature in which a sum of integers has outgrown 64 bits. Such a sum is null.
    pub overflow: Option<usize>,
}

/// One feature's column, so far.
struct Results {
    stat: Stat,
    kind: Kind,
    words: Vec<u64>,
    valid: NullBufferBuilder,
    bytes: LargeBinaryBuilder,
    lengths: Vec<usize>,
    has_overflow: bool,
}

impl Results {
    /// A row that had no answer reads as one that has seen no event.
    #[inline]
    fn read(&mut self, answer: &mut Fields) {
        match self.stat {
            Stat::Count | Stat::Distinct => {
                self.words.push(answer.word().unwrap_or(0));
                self.valid.append_non_null();
            }
            Stat::List => {
                let length = answer.number() as usize;
                self.lengths.push(length);
                (0..length).for_each(|_| self.read_value(answer));
            }
            Stat::Sum if { *answer }.field() == Some(TOO_LARGE) => {
                answer.field();
                self.has_overflow = true;
                self.read_value(&mut Fields(&[]));
            }
            _ => self.read_value(answer),
        }
    }

    #[inline(always)]
    fn read_value(&mut self, answer: &mut Fields) {
        if self.kind == Kind::Bytes {
            return self.bytes.append_option(answer.field());
        }
        let word = answer.word();
        self.words.push(word.unwrap_or(0));
        self.valid.append(word.is_some());
    }

    fn finish(mut self) -> ArrayRef {
        self.words.shrink_to_fit();
        let words = self.words.into_iter();
        let values: ArrayRef = match self.kind {
            Kind::Whole => {
                Arc::new(Int64Array::new(Vec::from_iter(words.map(|word| word as i64)).into(), self.valid.finish()))
            }
            Kind::Real => Arc::new(Float64Array::new(Vec::from_iter(words.map(real_of)).into(), self.valid.finish())),
            Kind::Bytes => Arc::new(self.bytes.finish()),
        };
        if self.stat != Stat::List {
            return values;
        }
        let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        Arc::new(LargeListArray::new(item, OffsetBuffer::from_lengths(self.lengths), values, None))
    }
}

impl Features {
    /// `replies` are those that have come for a batch of so many rows.
    pub(super) fn of(spec: &Spec, batch: u64, rows: usize, replies: &[Run]) -> Self {
        let mut answers: Vec<&[u8]> = vec![&[]; rows];
        for (columns, own) in replies {
            let numbers = columns[0].as_primitive::<UInt32Type>().values();
            let bytes: &LargeBinaryArray = columns[1].as_binary();
            own.clone().for_each(|index| answers[numbers[index] as usize] = bytes.value(index));
        }
        let results = spec.features.iter().map(|feature| Results {
            stat: feature.stat,
            kind: spec.result_kind(feature),
            words: Vec::with_capacity(rows),
            valid: NullBufferBuilder::new(rows),
            bytes: LargeBinaryBuilder::with_capacity(0, 0),
            lengths: Vec::new(),
            has_overflow: false,
        });
        let mut results: Vec<Results> = results.collect();
        for (row, answer) in answers.iter().enumerate() {
            // The answers lie in the order of their keys.
            if let Some([ahead, ..]) = answers.get(row + 8) {
                shardmill_kernels::prefetch(ahead);
            }
            let mut answer = Fields(answer);
            results.iter_mut().for_each(|own| own.read(&mut answer));
        }
        let overflow = results.iter().position(|own| own.has_overflow);
        Self { batch, columns: results.into_iter().map(Results::finish).collect(), overflow }
    }
}
