//! Runs a program on one batch as if that were all the data, so that a later step can be tried on plausible values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int32Array, UInt64Array};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Interner;
use shardmill_kernels::groups::Term;
use shardmill_operators::stored::{Stored, look_up};

use super::history::{events_of, rows_of};
use super::sequence::Short;
use crate::model::lists::{arrow_error, map_elements};
use crate::model::state::Fitted;
use crate::steps::{Action, Joins, Known, Program, moments_of, row_hashes, row_keys};

/// `slots` has the input columns, and gets all the others. Returns how many rows the filters have left.
pub(crate) fn run_on_batch(program: &Program, rows: usize, slots: &mut [Option<ArrayRef>]) -> Result<usize> {
    try_on_batch(program, &program.joins, rows, slots, |_, _| ())
}

/// The same, with a look at each column as it is made, and at how many of its values a row may come to hold.
pub(crate) fn try_on_batch(
    program: &Program,
    joins: &dyn Joins,
    mut rows: usize,
    slots: &mut [Option<ArrayRef>],
    mut on_made: impl FnMut(&ArrayRef, usize),
) -> Result<usize> {
    let hashes: ArrayRef = Arc::new(UInt64Array::from_iter_values(row_hashes(0, 0..rows as u64)));
    slots[program.row_identity] = Some(hashes.clone());
    slots[program.row_hash] = Some(hashes);
    slots[program.row_number].get_or_insert_with(|| Arc::new(UInt64Array::from_iter_values(0..rows as u64)));
    let mut statistics = vec![None; program.statistics.len()];
    let offsets = vec![0; program.vocabularies.len()];
    for node in &program.nodes {
        let inputs: Option<Vec<ArrayRef>> = node.reads.iter().map(|&slot| slots[slot].clone()).collect();
        let inputs = inputs.ok_or_else(|| Error::internal("a column was not read"))?;
        match node.action {
            Action::Filter => {
                let keep = inputs[0].as_boolean();
                rows = keep.true_count();
                for column in slots.iter_mut().flatten() {
                    *column = arrow_select::filter::filter(column, keep).map_err(arrow_error)?;
                }
            }
            Action::Measure { statistic } => statistics[statistic] = Fitted::of(&moments_of(&inputs[0])?),
            Action::Encode { vocabulary } => {
                let first_id = program.vocabularies[vocabulary].first_id();
                let ids = |values: &ArrayRef| -> Result<ArrayRef> {
                    let codes = Interner::default().intern(&row_keys(values)?);
                    Ok(Arc::new(Int32Array::from_iter_values(codes.into_iter().map(|code| (first_id + code) as i32))))
                };
                slots[node.writes] = Some(map_elements(&inputs[0], ids)?);
            }
            Action::Group { table } => {
                let table = &program.tables[table];
                let (keys, codes, terms) = table.reduce(&inputs, true)?;
                let summary = |group: usize| {
                    let mut totals: Vec<Term> = terms.of_group(group).to_vec();
                    totals.sort_by_key(|term| term.place);
                    table.shape.summarize(&totals)
                };
                slots[node.writes] = Some(table.summaries(codes, (0..keys.len()).flat_map(summary).collect()));
            }
            Action::History { history } => {
                let plan = &program.histories[history];
                let mut events = Vec::new();
                if !program.event_programs.contains_key(&history) {
                    let batch = events_of(&inputs, 0)?;
                    for (feature, items) in plan.lists() {
                        plan.spec.features[feature].of.inspect(|&column| on_made(&batch.columns[column], items));
                    }
                    events.push(batch);
                }
                let features = look_up(&plan.spec, Stored::default(), &rows_of(&inputs, 0)?, &events);
                slots[node.writes] = Some(plan.results(features.map_err(Error::internal)?)?);
            }
            Action::Sequence => {
                let plan = program.sequence.as_ref().ok_or_else(|| Error::internal("a sequence has no plan"))?;
                let made = plan.of_batch(&inputs, &vec![true; rows], Short::Kept)?;
                rows = made.len();
                slots.fill(None);
                slots[program.row_hash] = Some(Arc::new(UInt64Array::from_iter_values(row_hashes(0, 0..rows as u64))));
                slots[node.writes] = Some(made);
            }
            Action::Map(_) | Action::Chain(_) => {
                let known = Known { rows, statistics: &statistics, offsets: &offsets, in_fitted_split: false, joins };
                on_made(slots[node.writes].insert(node.map(&inputs, &known)?), 1);
            }
        }
    }
    Ok(rows)
}
