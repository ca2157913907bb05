//! Looks at rows before any step: for `exclude`, for `checks`, and for the null rates of `status`.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use shardmill_base::error::Result;

use super::context::Context;
use super::frame::Frame;
use crate::exec::job::messages::Inspection;
use crate::model::ledger::Cells;

/// Which rows have no excluded value. `None` if their input excludes nothing.
pub(super) fn allowed(context: &Context, input: Option<usize>, frame: &Frame) -> Result<Option<BooleanBuffer>> {
    let job = context.job();
    let mut allowed: Option<BooleanBuffer> = None;
    for tested in context.plan().excluded.iter().filter(|own| Some(own.input) == input) {
        let values = &job.excluded[tested.exclude];
        if !values.is_empty() {
            let others = !&values.find(&frame.array(tested.slot)?)?;
            allowed = Some(allowed.map_or(others.clone(), |allowed| &allowed & &others));
        }
    }
    Ok(allowed)
}

pub(super) fn inspect(context: &Context, frame: &Frame) -> Result<Inspection> {
    let plan = context.plan();
    let mut inspection = Inspection { rows: frame.rows as u64, ..Inspection::default() };
    for (field, column) in plan.input.fields().iter().zip(&frame.slots) {
        let Some(column) = column else { continue };
        let missing = nulls_in(&column.to_array()) as u64;
        inspection.nulls.insert(field.name().clone(), Cells { present: inspection.rows - missing, missing });
    }
    for (text, sql) in &plan.checks.expect {
        let inputs = sql.columns.iter().map(|column| frame.array(column.slot)).collect::<Result<Vec<_>>>()?;
        let holds = sql
            .compiled
            .evaluate(frame.rows, &inputs)
            .map_err(|error| error.within(format!("`expect` of `{text}`")))?;
        inspection.violations.push(holds.as_boolean_opt().map_or(0, |holds| holds.false_count()) as u64);
    }
    Ok(inspection)
}

/// The steps take NaN for null, so it counts as one.
fn nulls_in(array: &ArrayRef) -> usize {
    let is_nan: BooleanBuffer = match array.data_type() {
        DataType::Float32 => {
            let values = array.as_primitive::<Float32Type>().values();
            BooleanBuffer::collect_bool(array.len(), |row| values[row].is_nan())
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().values();
            BooleanBuffer::collect_bool(array.len(), |row| values[row].is_nan())
        }
        _ => return array.logical_null_count(),
    };
    array.null_count() + array.nulls().map_or(is_nan.clone(), |valid| valid.inner() & &is_nan).count_set_bits()
}
