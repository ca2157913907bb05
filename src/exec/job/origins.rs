//! The stored map from the rows of a shard to their files, where a key has ordered them, or else to their sequences.

use std::path::Path;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use shardmill_base::error::{Error, Result};

use crate::model::shard_set::Shard;
use crate::store::read_frames;

/// The ids of sequences go as they are. Of the numbers of files, the lowest bytes come first, then the next ones and so
/// on, which leaves zstd long runs of zeros.
pub(crate) fn to_frame(origins: &ArrayRef) -> Result<Vec<u8>> {
    if let Some(ids) = origins.as_fixed_size_binary_opt() {
        return Ok(ids.value_data().to_vec());
    }
    let origins = origins.as_primitive::<UInt32Type>().values();
    let planes: Vec<u8> =
        (0..4).flat_map(|plane| origins.iter().map(move |origin| (origin >> (8 * plane)) as u8)).collect();
    zstd::bulk::compress(&planes, 1).map_err(Error::internal)
}

/// The ids of the sequences that a shard has now, some at a time and end to end.
pub(crate) fn read_ids(root: &Path, shard: &Shard) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
    let root = root.to_owned();
    shard.origins.clone().into_iter().flat_map(move |extent| {
        read_frames(&root, &extent).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    })
}

/// Hands `visit` one for each row of the shard as it was first written, a block at a time.
pub(crate) fn read(root: &Path, shard: &Shard, mut visit: impl FnMut(&[u32])) -> Result<()> {
    for extent in &shard.origins {
        for frame in read_frames(root, extent)? {
            let planes = zstd::decode_all(&frame?[..]).map_err(Error::internal)?;
            let rows = planes.len() / 4;
            let origin = |row| u32::from_le_bytes([0, 1, 2, 3].map(|plane| planes[plane * rows + row]));
            visit(&(0..rows).map(origin).collect::<Vec<_>>());
        }
    }
    Ok(())
}
