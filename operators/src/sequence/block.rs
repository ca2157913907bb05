//! Sorted events as the pieces of a run. Stored state holds this form as postcard writes it, so it never changes.

use std::borrow::Cow;
use std::rc::Rc;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use shardmill_kernels::Keys;

use super::events::{Events, Sorted};
use crate::runs::{Failure, Piece, RunFiles};
use crate::wire::{from_ipc, to_ipc};

/// A reader holds a block of each run, and works on about as much at a time, which then stays in the second cache.
pub(super) const BLOCK_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Block<'a> {
    #[serde(with = "serde_bytes", borrow)]
    keys: Cow<'a, [u8]>,
    /// Where each key's bytes end, and where its events do.
    key_ends: Numbers<'a>,
    ends: Numbers<'a>,
    splits: Numbers<'a>,
    times: Numbers<'a>,
    sources: Numbers<'a>,
    columns: Vec<Column<'a>>,
}

#[derive(Serialize, Deserialize)]
enum Column<'a> {
    /// The bits of values of 4 or 8 bytes. Unless all are valid, a bit for each says which are.
    Numbers(#[serde(borrow)] Numbers<'a>, #[serde(with = "serde_bytes")] Cow<'a, [u8]>),
    ArrowIpc(#[serde(with = "serde_bytes")] Cow<'a, [u8]>),
}

/// Each number's distance from the least, in 0, 1, 2, 4 or 8 little-endian bytes.
#[derive(Serialize, Deserialize)]
struct Numbers<'a> {
    count: usize,
    least: i64,
    #[serde(with = "serde_bytes", borrow)]
    distances: Cow<'a, [u8]>,
}

impl Numbers<'_> {
    fn pack<N: Copy + Ord>(values: &[N], widen: impl Fn(N) -> i64) -> Self {
        fn cut<const BYTES: usize>(distances: impl Iterator<Item = u64>) -> Vec<u8> {
            let low = |distance: u64| std::array::from_fn(|byte| (distance >> (8 * byte)) as u8);
            distances.map(low).collect::<Vec<[u8; BYTES]>>().into_flattened()
        }
        let least = values.iter().copied().min().map_or(0, &widen);
        let most = values.iter().copied().max().map_or(0, &widen);
        let distances = values.iter().map(|&value| widen(value).wrapping_sub(least) as u64);
        let distances = match most.wrapping_sub(least) as u64 {
            0 => Vec::new(),
            1..=0xff => cut::<1>(distances),
            0x100..=0xffff => cut::<2>(distances),
            0x1_0000..=0xffff_ffff => cut::<4>(distances),
            _ => cut::<8>(distances),
        };
        Self { count: values.len(), least, distances: distances.into() }
    }

    fn unpack<N: Copy>(&self, narrow: impl Fn(i64) -> N) -> Vec<N> {
        let number = |distance: u64| narrow(self.least.wrapping_add(distance as i64));
        let bytes = &self.distances[..];
        match bytes.len() / self.count.max(1) {
            0 => vec![number(0); self.count],
            1 => bytes.iter().map(|&own| number(own.into())).collect(),
            2 => bytes.as_chunks().0.iter().map(|&own| number(u16::from_le_bytes(own).into())).collect(),
            4 => bytes.as_chunks().0.iter().map(|&own| number(u32::from_le_bytes(own).into())).collect(),
            _ => bytes.as_chunks().0.iter().map(|&own| number(u64::from_le_bytes(own))).collect(),
        }
    }
}

impl Column<'_> {
    fn pack(array: &ArrayRef) -> Result<Self, Failure> {
        let data = array.to_data();
        let rows = data.len();
        let numbers = match data.data_type().primitive_width() {
            // An interval of 8 bytes is two numbers, and its buffer may be aligned as those are.
            _ if matches!(data.data_type(), DataType::Interval(_)) => return Ok(Self::ArrowIpc(to_ipc(array)?.into())),
            Some(4) => Numbers::pack(&data.buffer::<i32>(0)[..rows], i64::from),
            Some(8) => Numbers::pack(&data.buffer::<i64>(0)[..rows], |bits| bits),
            _ => return Ok(Self::ArrowIpc(to_ipc(array)?.into())),
        };
        let nulls = data.nulls().filter(|nulls| nulls.null_count() > 0);
        let valid = nulls.map(|nulls| nulls.inner().sliced()[..rows.div_ceil(8)].to_vec());
        Ok(Self::Numbers(numbers, valid.unwrap_or_default().into()))
    }

    fn unpack(&self, data_type: &DataType) -> Result<ArrayRef, Failure> {
        let (numbers, valid) = match self {
            Self::Numbers(numbers, valid) => (numbers, valid),
            Self::ArrowIpc(bytes) => return Ok(from_ipc(bytes)?),
        };
        let values: Buffer = match data_type.primitive_width() {
            Some(4) => numbers.unpack(|bits| bits as i32).into(),
            _ => numbers.unpack(|bits| bits).into(),
        };
        let nulls =
            (!valid.is_empty()).then(|| NullBuffer::new(BooleanBuffer::new(valid[..].into(), 0, numbers.count)));
        Ok(make_array(
            ArrayData::builder(data_type.clone()).len(numbers.count).add_buffer(values).nulls(nulls).build()?,
        ))
    }
}

fn encode(Sorted { keys, ends, events }: &Sorted) -> Result<Vec<u8>, Failure> {
    let (key_bytes, key_ends) = keys.concatenated();
    let block = Block {
        keys: key_bytes.into(),
        key_ends: Numbers::pack(&key_ends, |end| end as i64),
        ends: Numbers::pack(ends, i64::from),
        splits: Numbers::pack(&events.splits, i64::from),
        times: Numbers::pack(&events.times, |time| time),
        sources: Numbers::pack(&events.sources, |source| source as i64),
        columns: events.columns.iter().map(Column::pack).collect::<Result<_, _>>()?,
    };
    Ok(postcard::to_io(&block, Vec::with_capacity(events.bytes() + keys.bytes()))?)
}

/// `types` are those of the events' columns.
pub(super) fn read(files: &dyn RunFiles, piece: &Piece, types: &[DataType]) -> Result<Sorted, Failure> {
    let content = piece.read_whole(files)?;
    let block: Block = postcard::from_bytes(&content).map_err(|_| files.damaged(piece))?;
    let key_ends = block.key_ends.unpack(|end| end as usize);
    let key_range = |key: usize| key.checked_sub(1).map_or(0, |before| key_ends[before])..key_ends[key];
    let columns = block.columns.iter().zip(types).map(|(column, data_type)| column.unpack(data_type));
    Ok(Sorted {
        keys: Keys::from_ranges(&block.keys, (0..key_ends.len()).map(key_range)),
        ends: block.ends.unpack(|end| end as u32),
        events: Events {
            splits: block.splits.unpack(|split| split as u16).into(),
            times: block.times.unpack(|time| time).into(),
            sources: block.sources.unpack(|source| source as u64).into(),
            columns: columns.collect::<Result<_, _>>()?,
        },
    })
}

/// Takes events in order, and writes them as blocks of about one size.
pub(super) struct BlockWriter {
    files: Rc<dyn RunFiles>,
    block_bytes: usize,
    waiting: Vec<Sorted>,
    waiting_bytes: usize,
    pieces: Vec<Piece>,
}

impl BlockWriter {
    pub fn new(files: Rc<dyn RunFiles>, block_bytes: usize) -> Self {
        Self { files, block_bytes, waiting: Vec::new(), waiting_bytes: 0, pieces: Vec::new() }
    }

    pub fn push(&mut self, sorted: Sorted) -> Result<(), Failure> {
        let bytes = sorted.events.bytes() + sorted.keys.bytes();
        // Joining a few events to very many would copy them all.
        if bytes > 2 * self.block_bytes {
            self.write_waiting()?;
        }
        self.waiting_bytes += bytes;
        self.waiting.push(sorted);
        if 2 * self.waiting_bytes >= self.block_bytes { self.write_waiting() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Vec<Piece>, Failure> {
        self.write_waiting()?;
        Ok(self.pieces)
    }

    fn write_waiting(&mut self) -> Result<(), Failure> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let all = Sorted::concat(&std::mem::take(&mut self.waiting))?;
        let blocks = std::mem::take(&mut self.waiting_bytes).div_ceil(self.block_bytes);
        let each = all.len().div_ceil(blocks);
        for start in (0..all.len()).step_by(each) {
            let block = all.slice(start..all.len().min(start + each));
            let places = block.keys.stable_hash(0)..=block.keys.stable_hash(block.keys.len() - 1);
            self.pieces.push(Piece::write_whole(&*self.files, encode(&block)?, places)?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{BooleanArray, Float32Array, Int64Array, StringArray};

    use super::*;
    use crate::runs::InMemory;

    fn sorted(times: [i64; 3], columns: Vec<ArrayRef>) -> Sorted {
        let events =
            Events { splits: vec![0; 3].into(), times: times.to_vec().into(), sources: vec![7, 9, 7].into(), columns };
        Sorted { keys: [Some("a"), Some("bc")].into_iter().collect(), ends: vec![1, 3], events }
    }

    #[test]
    fn events_come_back_at_every_width() {
        for far in [5, 260, 261, 65_540, 65_541, 1 << 32, 1 << 33, i64::MAX, i64::MIN] {
            let columns: Vec<ArrayRef> = vec![
                Arc::new(Int64Array::from(vec![Some(1), Some(far), None, Some(-1)]).slice(1, 3)),
                Arc::new(Float32Array::from(vec![-0.5, far as f32, 0.0])),
                Arc::new(StringArray::from(vec![Some("x"), None, Some("")])),
                Arc::new(BooleanArray::from(vec![true, false, true])),
            ];
            let types: Vec<DataType> = columns.iter().map(|column| column.data_type().clone()).collect();
            let given = sorted([5, far, 5], columns);
            let piece = Piece::write_whole(&InMemory, encode(&given).unwrap(), 0..=0).unwrap();
            let Sorted { keys, ends, events } = read(&InMemory, &piece, &types).unwrap();
            assert!(keys.iter().eq(given.keys.iter()) && ends == given.ends);
            assert_eq!((events.times, events.sources), (given.events.times, given.events.sources));
            assert_eq!(events.columns, given.events.columns);
        }
    }

    #[test]
    fn the_stored_form_stays() {
        let given = sorted([-1, 2, 3], vec![Arc::new(Int64Array::from(vec![Some(4), None, Some(4)]))]);
        let expected: [&[u8]; 7] = [
            b"\x03abc",
            &[2, 2, 2, 0, 2],
            &[2, 2, 2, 0, 2],
            &[3, 0, 0],
            &[3, 1, 3, 0, 3, 4],
            &[3, 14, 3, 0, 2, 0],
            &[1, 0, 3, 0, 3, 4, 0, 4, 1, 5],
        ];
        assert_eq!(encode(&given).unwrap(), expected.concat());
    }
}
