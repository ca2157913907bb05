//! The way of the features back to the batches that asked, and their columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, Float64Array, Int64Array, LargeBinaryArray, LargeListArray, UInt32Array};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use shardmill_kernels::history::fields::{Fields, TOO_LARGE, real_of};
use shardmill_kernels::history::{Feature, Kind, Spec, Stat};

use super::batch::Question;
use crate::keyed::spills::chunk_bytes;
use crate::shuffle::bins::{Binned, Run};

const MOST_BYTES: usize = 8 << 20;

/// The answers for some rows of one batch.
#[derive(Default)]
struct Reply {
    rows: Vec<u32>,
    lengths: Vec<u32>,
    bytes: Vec<u8>,
}

/// Answers that have not been sent.
pub(super) struct Replies {
    /// By worker and batch.
    batches: BTreeMap<(usize, u64), Reply>,
    bytes: usize,
    most_bytes: usize,
}

impl Default for Replies {
    fn default() -> Self {
        Self { batches: BTreeMap::new(), bytes: 0, most_bytes: chunk_bytes().min(MOST_BYTES) }
    }
}

impl Replies {
    #[inline]
    pub fn push(&mut self, question: &Question, row: u32, answer: &[u8]) {
        let reply = self.batches.entry((question.worker, question.batch)).or_default();
        reply.rows.push(row);
        reply.lengths.push(answer.len() as u32);
        reply.bytes.extend_from_slice(answer);
        self.bytes += answer.len() + 2 * size_of::<u32>();
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= self.most_bytes
    }

    /// Empties it. A batch is a bin, whose columns are the row and its answer. Each has arrays of its own, so that their
    /// room comes back as soon as that batch has its features.
    pub fn take(&mut self) -> Vec<Binned<u64>> {
        let binned = |((worker, batch), Reply { rows, lengths, bytes }): ((usize, u64), Reply)| {
            let offsets = OffsetBuffer::from_lengths(lengths.into_iter().map(|length| length as usize));
            // These copies have no room to spare, and the next replies are put together where the originals were.
            let answers = LargeBinaryArray::new(offsets, bytes.to_vec().into(), None);
            let columns: Vec<ArrayRef> = vec![Arc::new(UInt32Array::from(rows.to_vec())), Arc::new(answers)];
            Binned { worker, runs: vec![(batch, 0..rows.len())], columns: columns.into() }
        };
        self.bytes = 0;
        std::mem::take(&mut self.batches).into_iter().map(binned).collect()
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
    /// The places of the nulls among the words.
    nulls: Vec<usize>,
    bytes: LargeBinaryBuilder,
    lengths: Vec<usize>,
    has_overflow: bool,
}

impl Results {
    /// A row that had no answer reads as one that has seen no event.
    #[inline]
    fn read(&mut self, answer: &mut Fields) {
        match self.stat {
            Stat::Count | Stat::Distinct => self.words.push(answer.word().unwrap_or(0)),
            Stat::List => {
                let length = answer.number() as usize;
                self.lengths.push(length);
                self.read_values(answer, length);
            }
            Stat::Sum if { *answer }.field() == Some(TOO_LARGE) => {
                answer.field();
                self.has_overflow = true;
                self.read_values(&mut Fields(&[]), 1);
            }
            _ => self.read_values(answer, 1),
        }
    }

    #[inline(always)]
    fn read_values(&mut self, answer: &mut Fields, count: usize) {
        if self.kind == Kind::Bytes {
            return (0..count).for_each(|_| self.bytes.append_option(answer.field()));
        }
        let Self { words, nulls, .. } = self;
        let mut rest = *answer;
        let word = |place| {
            rest.word().unwrap_or_else(|| {
                nulls.push(place);
                0
            })
        };
        words.extend((words.len()..words.len() + count).map(word));
        *answer = rest;
    }

    fn finish(mut self) -> ArrayRef {
        self.words.shrink_to_fit();
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(0);
            valid.append_n(self.words.len(), true);
            self.nulls.iter().for_each(|&place| valid.set_bit(place, false));
            NullBuffer::new(valid.finish())
        });
        let words = self.words.into_iter();
        let values: ArrayRef = match self.kind {
            Kind::Whole => Arc::new(Int64Array::new(Vec::from_iter(words.map(|word| word as i64)).into(), nulls)),
            Kind::Real => Arc::new(Float64Array::new(Vec::from_iter(words.map(real_of)).into(), nulls)),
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
        let bytes: usize = answers.iter().map(|answer| answer.len()).sum();
        let most_words = |feature: &Feature| match (spec.result_kind(feature), feature.stat, feature.last) {
            (Kind::Bytes, ..) => 0,
            (_, Stat::List, Some(last)) => bytes.min(rows * last),
            _ => rows,
        };
        let results = spec.features.iter().map(|feature| Results {
            stat: feature.stat,
            kind: spec.result_kind(feature),
            words: Vec::with_capacity(most_words(feature)),
            nulls: Vec::new(),
            bytes: LargeBinaryBuilder::with_capacity(0, 0),
            lengths: Vec::new(),
            has_overflow: false,
        });
        let mut results: Vec<Results> = results.collect();
        for (row, answer) in answers.iter().enumerate() {
            // The answers lie in the order of their keys.
            if let Some([first, .., last]) = answers.get(row + 8) {
                [first, last].into_iter().for_each(shardmill_kernels::prefetch);
            }
            let mut answer = Fields(answer);
            results.iter_mut().for_each(|own| own.read(&mut answer));
        }
        let overflow = results.iter().position(|own| own.has_overflow);
        Self { batch, columns: results.into_iter().map(Results::finish).collect(), overflow }
    }
}
