//! Reads a variable whose steps lie in many files.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use shardmill_base::error::Result;
use shardmill_base::stop::Stop;

use crate::digest::digest;
use crate::kind::{Element, Kind};
use crate::source::coordinate::Values;
use crate::source::dataset::{Source, overlap_differs};
use crate::source::listing::Member;
use crate::source::variable::{Reader, Slices, Variable};

/// So many files stay open, since the variables of a step are read one after another.
const OPEN_FILES: usize = 16;

pub(super) struct Members {
    pub all: Vec<Member>,
    pub stop: Stop,
    pub open: Mutex<VecDeque<(usize, Arc<Source>)>>,
}

/// A member, and the index of a step there.
pub(super) type Holder = (usize, usize);

pub(super) struct JoinedReader {
    pub members: Arc<Members>,
    pub name: String,
    pub dims: Vec<String>,
    /// The place of time among them.
    pub time: usize,
    pub kind: Kind,
    pub times: Values,
    /// By step. Where files overlap, there are several.
    pub holders: Arc<Vec<Vec<Holder>>>,
}

impl Members {
    fn source(&self, member: usize) -> Result<Arc<Source>> {
        let lock = || self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, source)) = lock().iter().find(|(own, _)| *own == member) {
            return Ok(source.clone());
        }
        let source = Arc::new(self.all[member].open(&self.stop, false)?);
        let mut open = lock();
        open.push_front((member, source.clone()));
        open.truncate(OPEN_FILES);
        Ok(source)
    }
}

impl JoinedReader {
    /// A member's own variable, and a box of it. A file of one step may have no dimension for it.
    fn box_in(&self, member: usize, ranges: &[Range<usize>]) -> Result<(Arc<Variable>, Vec<Range<usize>>)> {
        let variable = self.members.source(member)?.require(&self.name)?;
        let mut dims = self.dims.clone();
        let mut ranges = ranges.to_vec();
        if !variable.dims.contains(&dims[self.time]) {
            dims.remove(self.time);
            ranges.remove(self.time);
        }
        if variable.dims != dims || ranges.iter().zip(&variable.shape).any(|(range, &size)| range.end > size) {
            let problem = "its dimensions are not in the order of the other files', or it changed while it was read";
            return Err(variable.bad(problem).with_remedy("write it as they are written"));
        }
        Ok((variable, ranges))
    }

    fn with_steps(&self, ranges: &[Range<usize>], first: usize, count: usize) -> Vec<Range<usize>> {
        let mut ranges = ranges.to_vec();
        ranges[self.time] = first..first + count;
        ranges
    }

    fn check_overlap(&self, step: usize, ranges: &[Range<usize>]) -> Result<()> {
        let [first, others @ ..] = &self.holders[step][..] else { return Ok(()) };
        let read = |&(member, index): &Holder| {
            let (variable, ranges) = self.box_in(member, &self.with_steps(ranges, index, 1))?;
            variable.read::<f64>(&ranges)
        };
        for other in others {
            if read(first)?.iter().zip(read(other)?).any(|(&a, b)| a != b && !(a.is_nan() && b.is_nan())) {
                let places = [first, other].map(|(member, _)| self.members.all[*member].place());
                return Err(overlap_differs([&places[0], &places[1]], &self.times.spell(step)));
            }
        }
        Ok(())
    }

    fn read<T: Element>(&self, ranges: &[Range<usize>]) -> Result<Vec<u8>> {
        let steps = ranges[self.time].clone();
        let inner: usize = ranges[self.time + 1..].iter().map(Range::len).product();
        let mut all = vec![T::default(); ranges.iter().map(Range::len).product()];
        steps.clone().try_for_each(|step| self.check_overlap(step, ranges))?;
        let mut done = 0;
        for run in self.holders[steps.clone()].chunk_by(|a, b| (a[0].0, a[0].1 + 1) == b[0]) {
            let (member, first) = run[0][0];
            let (variable, own) = self.box_in(member, &self.with_steps(ranges, first, run.len()))?;
            variable.with_box(&own, |values: &[T]| {
                for (from, to) in values.chunks(run.len() * inner).zip(all.chunks_mut(steps.len() * inner)) {
                    to[done * inner..][..from.len()].copy_from_slice(from);
                }
            })?;
            done += run.len();
        }
        Ok(if self.kind == T::KIND { bytemuck::cast_slice(&all).to_vec() } else { self.kind.bytes_of(&all) })
    }

    /// For each of some steps, a digest of its versions in all members that hold it.
    fn versions_of_steps(&self, steps: &[usize], held: &[Range<usize>]) -> Result<Vec<u64>> {
        let mut by_member = BTreeMap::<usize, Vec<(usize, usize)>>::new();
        for (place, &step) in steps.iter().enumerate() {
            self.holders[step]
                .iter()
                .for_each(|&(member, index)| by_member.entry(member).or_default().push((place, index)));
        }
        let mut all = vec![0; steps.len()];
        for (member, own) in by_member {
            let indices: Vec<usize> = own.iter().map(|&(_, index)| index).collect();
            let versions = match &self.members.all[member] {
                Member::File(file) => {
                    let version = file.version();
                    indices.iter().map(|index| digest(&(version, index))).collect()
                }
                Member::Store(_) => {
                    let (variable, held) = self.box_in(member, &self.with_steps(held, 0, 1))?;
                    let dim = variable.dims.iter().position(|dim| *dim == self.dims[self.time]);
                    variable.versions(Slices { dim, indices: &indices, held: &held })?
                }
            };
            own.iter().zip(versions).for_each(|(&(place, _), version)| all[place] = digest(&(all[place], version)));
        }
        Ok(all)
    }
}

impl Reader for JoinedReader {
    fn numbers(&self, ranges: &[Range<usize>]) -> Result<Vec<u8>> {
        match self.kind {
            Kind::F32 => self.read::<f32>(ranges),
            Kind::F64 => self.read::<f64>(ranges),
            _ => self.read::<i64>(ranges),
        }
    }

    fn versions(&self, Slices { dim, indices, held }: Slices) -> Result<Vec<u64>> {
        if dim == Some(self.time) {
            return self.versions_of_steps(indices, held);
        }
        let all = digest(&self.versions_of_steps(&Vec::from_iter(held[self.time].clone()), held)?);
        Ok(indices.iter().map(|index| digest(&(all, index))).collect())
    }
}
