//! What decides a vocabulary's ids.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_schema::DataType;
use shardmill_base::config::Node;
use shardmill_base::error::Result;
use shardmill_base::wording::grouped;
use shardmill_kernels::Keys;

use crate::model::lists::map_elements;
use crate::model::schema::integer_range;
use crate::model::type_name::type_name;
use crate::steps::{KeyShape, Slot};

/// The `freq_threshold` and the `max_size` that a vocabulary's signature has, with 0 for none.
///
/// An edit of them applies only to later ids, so it must change no signature. The metadata of the dataset's schema therefore
/// keeps the ones that the vocabulary began with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SignedLimits {
    pub freq_threshold: u64,
    pub max_size: u64,
}

impl SignedLimits {
    /// Starts the key in that metadata, and the vocabulary's name ends it.
    pub const KEY: &str = "shardmill:limits:";

    pub fn parse(text: &str) -> Option<Self> {
        let (freq_threshold, max_size) = text.split_once(' ')?;
        Some(Self { freq_threshold: freq_threshold.parse().ok()?, max_size: max_size.parse().ok()? })
    }
}

impl std::fmt::Display for SignedLimits {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.freq_threshold, self.max_size)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct VocabularyPlan {
    pub name: String,
    /// Equal signatures rank equal data in the same way.
    pub signature: String,
    pub stage: usize,
    pub key: KeyShape,
    pub signed: SignedLimits,
    pub freq_threshold: u64,
    pub max_size: Option<u32>,
    /// An id that no shard has held for so many commits is freed.
    pub recycle_after: Option<u64>,
    pub buckets: u32,
    pub dtype: DataType,
    /// The values that the first ids are for.
    pub given: Arc<Keys>,
    /// Whether other values get ids.
    pub extend: bool,
    /// The vocabularies whose ranges follow one another, this one among them.
    pub shared_table: Option<Range<usize>>,
    /// For each of its columns, the input column whose values that has.
    pub sources: Vec<Option<Slot>>,
    /// Where the pipeline file asks for it.
    pub origin: Node,
}

impl VocabularyPlan {
    pub fn first_id(&self) -> u32 {
        2 + self.buckets
    }

    /// How many values may have an id. `fitted` is how many have one, if there has been a first fit.
    pub fn capacity(&self, fitted: Option<u32>) -> Option<u32> {
        let given = self.given.len() as u32;
        match self.max_size {
            _ if !self.extend => Some(given),
            Some(max_size) => Some((max_size - self.first_id()).max(given)),
            None if self.shared_table.is_some() => fitted,
            None => None,
        }
    }

    /// How many ids it takes in a shared table, when it holds `size` values.
    pub fn width(&self, size: u32) -> u64 {
        (u64::from(self.first_id()) + u64::from(size)).max(self.max_size.unwrap_or(0).into())
    }

    /// An error unless `dtype` can hold every id below `end`.
    pub fn check_dtype(&self, end: u64) -> Result<()> {
        let name = &self.name;
        let last = grouped(end - 1);
        if end - 1 > i32::MAX as u64 {
            return Err(self
                .origin
                .error(format!("the ids of `{name}` reach {last}, past the limit of 2^31"))
                .with_remedy("lower `max_size`"));
        }
        if integer_range(&self.dtype).is_some_and(|(_, largest)| i128::from(end - 1) <= largest) {
            return Ok(());
        }
        let dtype = type_name(&self.dtype);
        Err(self
            .origin
            .error(format!("the ids of `{name}` reach {last}, which `dtype` {dtype} cannot hold"))
            .with_remedy("use a wider `dtype`, which moves no id"))
    }
}

/// Moves ids to their range of a shared table. A commit whose ids would wrap is refused at its end.
pub(crate) fn shift(ids: &ArrayRef, offset: u64) -> Result<ArrayRef> {
    map_elements(ids, |ids| {
        Ok(Arc::new(ids.as_primitive::<Int32Type>().unary::<_, Int32Type>(|id| id.wrapping_add(offset as i32))))
    })
}
