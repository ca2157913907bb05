//! Fills a tile from the sources.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use shardmill_base::error::Result;

use crate::boxes::{lengths, strides, whole};
use crate::derived::Formula;
use crate::kind::Element;
use crate::plan::{FEATURE, Feature, Field, Plan, STEP, Target, View};
use crate::source::Variable;

/// How many plans of reads are kept. Tiles of one column use the same ones.
const KEPT: usize = 8;

/// Where the points of one step and feature are in a box of a source: an offset for each place of each axis.
type Offsets = Rc<Vec<Vec<u32>>>;
/// The view, the points' ranges, the array's dimensions, and its box less where its steps and levels start.
type Key = (usize, Vec<Range<usize>>, Vec<String>, Vec<Range<usize>>);

#[derive(Default)]
pub(crate) struct Gatherer {
    offsets: HashMap<Key, Offsets>,
    bounds: HashMap<(usize, String, Range<usize>), Vec<Range<usize>>>,
}

/// The features of one input within one tile.
#[derive(Clone, Copy)]
struct Part<'a> {
    index: usize,
    view: &'a View,
    axes: &'a [String],
    ranges: &'a [Range<usize>],
}

impl Part<'_> {
    /// Its steps, cut where `every` or a gap leaves chunks of the source out.
    fn steps_read_together(&self, variable: &Variable) -> Vec<Range<usize>> {
        let steps = self.ranges[STEP].clone();
        let along = self.view.axis(&self.axes[STEP]).map(|axis| &axis.parts[0]);
        let Some((dim, indices)) =
            along.and_then(|(dim, indices)| Some((variable.dims.iter().position(|own| own == dim)?, indices)))
        else {
            return vec![steps];
        };
        let size = variable.chunks.get(dim).map_or(1, |&size| size.max(1)) as u32;
        let mut first = steps.start;
        let runs = indices[steps].chunk_by(|a, b| (b / size).abs_diff(a / size) <= 1).map(|run| {
            first += run.len();
            first - run.len()..first
        });
        runs.collect()
    }

    /// A view that lacks the axis is broadcast along it.
    fn offsets(&self, axis: usize, dims: &[String], held: &[Range<usize>]) -> Vec<u32> {
        let places = self.ranges[axis].clone();
        self.view
            .axis(&self.axes[axis])
            .map_or_else(|| vec![0; places.len()], |own| own.offsets(places.clone(), dims, held))
    }
}

impl Gatherer {
    /// A box of the target, in the order of its axes.
    pub fn fill<T: Element>(
        &mut self,
        plan: &Plan,
        target: &Target,
        ranges: &[Range<usize>],
        tile: &mut [T],
    ) -> Result<()> {
        let shape = lengths(ranges);
        let mut first = 0;
        let [step_stride, plane] = [STEP, FEATURE].map(|axis| strides(&shape)[axis]);
        for features in target.features[ranges[FEATURE].clone()].chunk_by(share_chunks) {
            let part =
                Part { index: features[0].view, view: &plan.views[features[0].view], axes: &target.axes, ranges };
            let mut planes =
                tile.chunks_mut(step_stride).map(|step| &mut step[first * plane..][..features.len() * plane]);
            match &features[0].field {
                Field::Stored(variable, _) => {
                    let mut ranges = ranges.to_vec();
                    for steps in part.steps_read_together(variable) {
                        let planes = planes.by_ref().take(steps.len());
                        ranges[STEP] = steps;
                        self.stored(Part { ranges: &ranges, ..part }, variable, features, planes)?;
                    }
                }
                Field::Derived(formula) => self.derived(part, formula, planes),
            }
            first += features.len();
        }
        Ok(())
    }

    fn stored<'a, T: Element>(
        &mut self,
        part: Part,
        variable: &Variable,
        features: &[Feature],
        steps: impl Iterator<Item = &'a mut [T]>,
    ) -> Result<()> {
        let levels: Vec<(usize, usize)> = features
            .iter()
            .filter_map(|feature| if let Field::Stored(_, level) = feature.field { level } else { None })
            .collect();
        let mut held = self.held(part, variable);
        if let (Some(&(dim, low)), Some(&(_, high))) = (levels.iter().min(), levels.iter().max()) {
            held[dim] = low..high + 1;
        }
        let offsets = self.points(part, &variable.dims, &held);
        let source_strides = strides(&lengths(&held));
        variable.with_box(&held, |values: &[T]| {
            for (step, start) in steps.zip(part.offsets(STEP, &variable.dims, &held)) {
                for (feature, plane) in step.chunks_mut(step.len() / features.len()).enumerate() {
                    let level =
                        levels.get(feature).map_or(0, |&(dim, index)| (index - held[dim].start) * source_strides[dim]);
                    gather(&values[start as usize + level..], &offsets, plane, &|cell, value| *cell = value);
                }
            }
        })
    }

    fn derived<'a, T: Element>(&mut self, part: Part, formula: &Formula, steps: impl Iterator<Item = &'a mut [T]>) {
        let place = |argument: &Arc<Variable>| {
            let held = whole(&argument.shape);
            (part.offsets(STEP, &argument.dims, &held), self.points(part, &argument.dims, &held))
        };
        let places: Vec<_> = formula.arguments.iter().map(place).collect();
        for (step, plane) in steps.enumerate() {
            let mut sums = vec![0.0; plane.len()];
            let mut products = vec![0.0; plane.len()];
            for term in &formula.terms {
                products.fill(1.0);
                for factor in term {
                    let (starts, offsets) = &places[factor.argument];
                    gather(&factor.values[starts[step] as usize..], offsets, &mut products, &|product, value| {
                        *product *= value
                    });
                }
                sums.iter_mut().zip(&products).for_each(|(sum, product)| *sum += product);
            }
            plane
                .iter_mut()
                .zip(sums)
                .for_each(|(cell, sum)| *cell = T::of(if sum < formula.floor { formula.floor } else { sum }));
        }
    }

    /// The least box of the variable that holds the tile.
    fn held(&mut self, part: Part, variable: &Variable) -> Vec<Range<usize>> {
        let mut held = whole(&variable.shape);
        if self.bounds.len() > 16 * KEPT {
            self.bounds.clear();
        }
        for (axis, places) in
            part.axes.iter().zip(part.ranges).filter_map(|(name, places)| Some((part.view.axis(name)?, places)))
        {
            let bound = |(_, indices): &(String, Vec<u32>)| {
                shardmill_kernels::packing::bounds(&indices[places.clone()])
                    .map_or(0..0, |(low, high)| low as usize..high as usize + 1)
            };
            let bounds = self
                .bounds
                .entry((part.index, axis.name.clone(), places.clone()))
                .or_insert_with(|| axis.parts.iter().map(bound).collect());
            for ((dim, _), bound) in axis.parts.iter().zip(bounds) {
                variable.dims.iter().position(|own| own == dim).inspect(|&at| held[at] = bound.clone());
            }
        }
        held
    }

    fn points(&mut self, part: Part, dims: &[String], held: &[Range<usize>]) -> Offsets {
        let is_of_points = |dim: &String| {
            part.axes[FEATURE + 1..]
                .iter()
                .filter_map(|name| part.view.axis(name))
                .any(|axis| axis.parts.iter().any(|(own, _)| own == dim))
        };
        let anywhere =
            dims.iter().zip(held).map(|(dim, range)| if is_of_points(dim) { range.clone() } else { 0..range.len() });
        let key = (part.index, part.ranges[FEATURE + 1..].to_vec(), dims.to_vec(), anywhere.collect());
        if self.offsets.len() >= KEPT && !self.offsets.contains_key(&key) {
            self.offsets.clear();
        }
        self.offsets
            .entry(key)
            .or_insert_with(|| {
                Rc::new((FEATURE + 1..part.axes.len()).map(|axis| part.offsets(axis, dims, held)).collect())
            })
            .clone()
    }
}

/// Levels of one variable that lie in the same chunks are read together.
fn share_chunks(a: &Feature, b: &Feature) -> bool {
    match (&a.field, &b.field) {
        (Field::Stored(variable, Some((dim, first))), Field::Stored(other, Some((_, second)))) => {
            let size = variable.chunks.get(*dim).map_or(1, |&size| size.max(1));
            Arc::ptr_eq(variable, other) && first / size == second / size
        }
        _ => false,
    }
}

fn gather<T: Copy>(source: &[T], offsets: &[Vec<u32>], cells: &mut [T], put: &impl Fn(&mut T, T)) {
    match offsets {
        [] => put(&mut cells[0], source[0]),
        [last] => cells.iter_mut().zip(last).for_each(|(cell, &offset)| put(cell, source[offset as usize])),
        [first, rest @ ..] => {
            let length = cells.len() / first.len();
            cells
                .chunks_mut(length)
                .zip(first)
                .for_each(|(cells, &offset)| gather(&source[offset as usize..], rest, cells, put));
        }
    }
}
