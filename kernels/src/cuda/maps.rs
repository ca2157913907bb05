//! The kernels that keep nothing on the device between batches.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::driver::{Kernel, Result};
use super::session::{Order, Session};
use crate::numeric::{Chain, Mapped, Number};
use crate::{Codes, Keys, Permutation};

/// `encoding` is an `Encoding` of hash.cu.
pub(crate) fn hash(session: &Session, keys: &Keys, encoding: u64, seeds: &[u32]) -> Result<Vec<u32>> {
    let (arena, mut hashes) = (session.upload(&keys.arena)?, vec![0; keys.len()]);
    let (inputs, outputs) = ([cast_slice(&keys.cells), cast_slice(seeds)], [cast_slice_mut(&mut hashes)]);
    session.stream((keys.len(), Order::Any), inputs, outputs, |lane, rows, [cells, seeds], [hashes]| {
        lane.launch(Kernel::HashKeys, rows.len(), &[cells, arena.address(), encoding, seeds, hashes])
    })?;
    Ok(hashes)
}

pub(crate) fn count(session: &Session, codes: &Codes, bound: usize) -> Result<Vec<u32>> {
    let (sums, (bytes, width)) = (session.pool.take(8 * bound)?, codes.raw());
    session.once(|lane| lane.clear(sums.address(), 8 * bound))?;
    session.stream((codes.len(), Order::Any), [bytes], [], |lane, rows, [codes], []| {
        lane.launch(Kernel::CountSlots, rows.len(), &[codes, width, 0, sums.address()])
    })?;
    Ok(session.download::<u64>(sums.address(), bound)?.into_iter().map(|sum| sum as u32).collect())
}

pub(crate) fn gather(session: &Session, codes: &Codes, table: &[i32]) -> Result<Vec<i32>> {
    let (table, (bytes, width), mut ids) = (session.upload(table)?, codes.raw(), vec![0; codes.len()]);
    session.stream((codes.len(), Order::Any), [bytes], [cast_slice_mut(&mut ids)], |lane, rows, [codes], [ids]| {
        lane.launch(Kernel::GatherIds, rows.len(), &[0, codes, width, table.address(), ids])
    })?;
    Ok(ids)
}

pub(crate) fn gather_parts(session: &Session, codes: &Codes, table: &[i32], parts: &[&[u32]]) -> Result<Vec<Vec<i32>>> {
    let (bytes, width) = codes.raw();
    let (table, codes) = (session.upload(table)?, session.upload(bytes)?);
    let gather = |chosen: &&[u32]| {
        let mut ids = vec![0; chosen.len()];
        let (inputs, outputs) = ([cast_slice(chosen)], [cast_slice_mut(&mut ids)]);
        session.stream((chosen.len(), Order::Any), inputs, outputs, |lane, rows, [chosen], [ids]| {
            lane.launch(Kernel::GatherIds, rows.len(), &[chosen, codes.address(), width, table.address(), ids])
        })?;
        Ok(ids)
    };
    parts.iter().map(gather).collect()
}

pub(crate) fn positions(session: &Session, permutation: &Permutation, rows: Range<u64>) -> Result<Vec<u64>> {
    let (keys, mut positions) =
        (session.upload(&permutation.keys)?, vec![0; rows.end.saturating_sub(rows.start) as usize]);
    let &Permutation { len, column_bits, grid_rows, .. } = permutation;
    session.stream(
        (positions.len(), Order::Any),
        [],
        [cast_slice_mut(&mut positions)],
        |lane, part, [], [positions]| {
            let parameters =
                [rows.start + part.start as u64, len, column_bits.into(), grid_rows.into(), keys.address(), positions];
            lane.launch(Kernel::ShufflePositions, part.len(), &parameters)
        },
    )?;
    Ok(positions)
}

pub(crate) fn numbers<T: Number>(
    session: &Session,
    chain: &Chain<T>,
    values: &[T],
    valid: &[u64],
) -> Result<Mapped<T>> {
    match (chain.scale, chain.log) {
        (Some(scale), _) if scale.is_wide => run_chain(session, chain, values, valid).map(Mapped::Double),
        (None, None) => run_chain(session, chain, values, valid).map(Mapped::Same),
        _ => run_chain(session, chain, values, valid).map(Mapped::Single),
    }
}

fn run_chain<T: Number, U: Pod>(session: &Session, chain: &Chain<T>, values: &[T], valid: &[u64]) -> Result<Vec<U>> {
    let bits = |value: Option<T>| {
        let mut word = [0; 8];
        value.inspect(|value| word[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(value)));
        u64::from_ne_bytes(word)
    };
    let (is_wide, origin, unit) =
        chain.scale.map_or((false, 0.0, 1.0), |scale| (scale.is_wide, scale.origin, scale.unit));
    // In the order of `Step` in numeric.cu.
    let steps = [chain.fill.is_some(), chain.clip.is_some(), chain.log.is_some(), chain.scale.is_some(), is_wide];
    let steps = steps.into_iter().rev().fold(0, |steps, is_on| steps << 1 | u64::from(is_on));
    let (low, high) = chain.clip.unzip();
    let [fill, low, high] = [chain.fill, low, high].map(bits);
    let [offset, origin, unit] = [chain.log.unwrap_or_default().into(), origin, unit].map(f64::to_bits);

    let (mask, mut results) = (session.upload(valid)?, vec![U::zeroed(); values.len()]);
    let (inputs, outputs) = ([cast_slice(values)], [cast_slice_mut(&mut results)]);
    session.stream((values.len(), Order::Any), inputs, outputs, |lane, rows, [values], [results]| {
        let valid = if valid.is_empty() { 0 } else { mask.address() + rows.start as u64 / 8 };
        let parameters = [values, T::CODE, valid, steps, fill, low, high, offset, origin, unit, results];
        lane.launch(Kernel::MapNumbers, rows.len(), &parameters)
    })?;
    Ok(results)
}
