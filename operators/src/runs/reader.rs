//! Reads runs: the records of some keys, or all of them in order.

use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use shardmill_kernels::Keys;

use super::files::Window;
use super::piece::Entries;
use super::{Damaged, Difference, Failure, Merge, Order, Piece, Records, Run, RunFiles, RunWriter, Source};

/// The most that is read at once.
const LONGEST_READ: usize = 128 << 10;
/// Reading so many bytes that nobody wants costs about as much as a second call to the system.
const LONGEST_GAP: usize = 4 << 10;
/// How many bytes of records a scan gives at a time.
const SCANNED_BYTES: usize = 1 << 20;

/// The sum of each key's records. The keys are in the order of their hashes, so each run is read in one pass, and only
/// where they lie.
pub fn probe<R: Difference>(files: &dyn RunFiles, runs: &[Run], keys: &Keys) -> Result<Vec<R>, Failure> {
    let mut sums = vec![R::default(); keys.len()];
    let places: Vec<u32> = (0..keys.len()).map(|index| keys.stable_hash(index)).collect();
    let (Some(&first), Some(&last)) = (places.first(), places.last()) else { return Ok(sums) };
    for piece in runs.iter().flat_map(|run| run.pieces_at(&(first..=last))) {
        let start = places.partition_point(|&place| place < piece.first);
        let end = places.partition_point(|&place| place <= piece.last);
        if start < end {
            let blocks: Vec<usize> = places[start..end].iter().map(|&place| piece.block_of(place)).collect();
            visit_blocks(files, piece, &blocks, |at, entries| {
                if let Some(record) = entries.of_key(keys.get(start + at)) {
                    sums[start + at].add(Piece::record(record)?);
                }
                Ok(())
            })?;
        }
    }
    Ok(sums)
}

/// Hands `visit` the entries of some blocks, each with its place among `blocks`. Those ascend, and may repeat.
pub(crate) fn visit_blocks(
    files: &dyn RunFiles,
    piece: &Piece,
    blocks: &[usize],
    mut visit: impl FnMut(usize, Entries) -> Result<(), Damaged>,
) -> Result<(), Failure> {
    if blocks.is_empty() {
        return Ok(());
    }
    let damaged = |_| files.damaged(piece);
    let mut window = Window::open(files, piece)?;
    let offsets = window.get(piece, piece.offsets_of(blocks[0]..blocks[blocks.len() - 1] + 1), || 0)?;
    let ranges = blocks.iter().map(|block| piece.block_at(offsets, block - blocks[0]));
    let ranges: Vec<Range<usize>> = ranges.collect::<Result<_, _>>().map_err(damaged)?;
    for (at, range) in ranges.iter().enumerate() {
        let ahead = || {
            let mut end = range.end;
            for next in &ranges[at..] {
                if next.start > end + LONGEST_GAP || next.end > range.start + LONGEST_READ {
                    break;
                }
                end = end.max(next.end);
            }
            end
        };
        let entries = piece.entries(blocks[at], window.get(piece, range.clone(), ahead)?).map_err(damaged)?;
        visit(at, entries).map_err(damaged)?;
    }
    Ok(())
}

/// Reads one piece's entries at some places.
struct PieceScan {
    piece: Piece,
    window: Window,
    /// Those that are still to be read.
    blocks: Range<usize>,
    first_block: usize,
    offsets: Vec<u8>,
}

impl PieceScan {
    fn open(files: &dyn RunFiles, piece: Piece, places: &RangeInclusive<u32>) -> Result<Self, Failure> {
        let first_block = piece.block_of(piece.first.max(*places.start()));
        let blocks = first_block..piece.block_of(piece.last.min(*places.end())) + 1;
        let mut window = Window::open(files, &piece)?;
        let offsets = window.get(&piece, piece.offsets_of(blocks.clone()), || 0)?.to_vec();
        Ok(Self { piece, window, blocks, first_block, offsets })
    }

    fn read<R: Difference>(&mut self, files: &dyn RunFiles) -> Result<Records<R>, Failure> {
        let piece = &self.piece;
        let damaged = |_| files.damaged(piece);
        let mut read = Records::default();
        let mut bytes = 0;
        while bytes < LONGEST_READ
            && let Some(block) = self.blocks.next()
        {
            let range = piece.block_at(&self.offsets, block - self.first_block).map_err(damaged)?;
            bytes += range.len();
            let content = self.window.get(piece, range.clone(), || range.start + LONGEST_READ)?;
            for (key, record) in piece.entries(block, content).map_err(damaged)? {
                read.keys.push(key);
                read.records.push(Piece::record(record).map_err(damaged)?);
            }
        }
        Ok(read)
    }
}

/// Drops the records outside `places`, which the first and the last block of a range may have.
fn within<R: Difference>(mut read: Records<R>, order: Order, places: &RangeInclusive<u32>) -> Records<R> {
    let is_inside = |index: &u32| places.contains(&order.place(&read.keys, *index as usize));
    let count = read.keys.len() as u32;
    if count == 0 || (is_inside(&0) && is_inside(&(count - 1))) {
        return read;
    }
    let inside: Vec<u32> = (0..count).filter(is_inside).collect();
    let records = inside.iter().map(|&index| std::mem::take(&mut read.records[index as usize])).collect();
    Records { keys: read.keys.take(&inside), records }
}

fn scan_run<R: Difference>(files: Rc<dyn RunFiles>, run: &Run, order: Order, places: RangeInclusive<u32>) -> Source<R> {
    let mut pieces = Vec::from(run.pieces_at(&places)).into_iter();
    let mut open: Option<PieceScan> = None;
    let mut next = move || -> Result<Option<Records<R>>, Failure> {
        let scan = match &mut open {
            Some(scan) if !scan.blocks.is_empty() => scan,
            _ => {
                let Some(piece) = pieces.next() else { return Ok(None) };
                open.insert(PieceScan::open(&*files, piece, &places)?)
            }
        };
        Ok(Some(within(scan.read(&*files)?, order, &places)))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

/// Every key at some places, in order, with the sum of its records. That sum may be nothing.
pub fn scan<R: Difference>(
    files: Rc<dyn RunFiles>,
    runs: &[Run],
    order: Order,
    places: RangeInclusive<u32>,
) -> Box<dyn Iterator<Item = Result<Records<R>, Failure>>> {
    let mut sources: Vec<_> = runs.iter().map(|run| scan_run(files.clone(), run, order, places.clone())).collect();
    if sources.len() == 1 {
        return sources.remove(0);
    }
    let mut merge = Merge::new(sources, move |own: &Records<R>, index| order.place(&own.keys, index).into());
    Box::new(std::iter::from_fn(move || merge.take(usize::MAX, SCANNED_BYTES, R::add, |_, _| ()).transpose()))
}

/// Writes what [`scan`] gives as one run. Each step does a little of it, and the last gives the pieces.
pub fn merged<R: Difference>(
    files: Rc<dyn RunFiles>,
    runs: &[Run],
    order: Order,
    places: RangeInclusive<u32>,
) -> impl Iterator<Item = Result<Vec<Piece>, Failure>> + use<R> {
    let mut scanned = scan::<R>(files.clone(), runs, order, places);
    let mut writer = Some(RunWriter::new(files, order));
    std::iter::from_fn(move || {
        let open = writer.as_mut()?;
        match scanned.next().map(|records| open.extend(&records?)) {
            Some(Ok(())) => Some(Ok(Vec::new())),
            Some(Err(failure)) => {
                writer = None;
                Some(Err(failure))
            }
            None => writer.take().map(RunWriter::finish),
        }
    })
}
