//! Looks at rows before any step: for `exclude`, for `checks`, and for the null rates of `status`.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type};
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use shardmill_base::error::Result;
use shardmill_operators::Column;

use super::context::Context;
use super::frame::Frame;
use crate::exec::job::messages::Inspection;
use crate::model::ledger::Cells;
use crate::model::lists::arrow_error;
use crate::model::value_hashes::ValueHashes;

/// Which rows have no excluded value. `None` if their input excludes nothing.
pub(super) fn allowed(context: &Context, input: Option<usize>, frame: &Frame) -> Result<Option<BooleanBuffer>> {
    let job = context.job();
    let mut allowed: Option<BooleanBuffer> = None;
    for tested in context.plan().excluded.iter().filter(|own| Some(own.input) == input) {
        let values = &job.excluded[tested.exclude];
        if !values.is_empty() {
            let others = !&excluded_in(&frame.array(tested.slot)?, values)?;
            allowed = Some(allowed.map_or(others.clone(), |allowed| &allowed & &others));
        }
    }
    Ok(allowed)
}

/// Of a dictionary, each value is hashed once.
fn excluded_in(column: &ArrayRef, excluded: &ValueHashes) -> Result<BooleanBuffer> {
    let Some(dictionary) = column.as_dictionary_opt::<Int32Type>() else { return excluded.find(column) };
    let values = BooleanArray::from(excluded.find(dictionary.values())?);
    let rows = arrow_select::take::take(&values, dictionary.keys(), None).map_err(arrow_error)?;
    let (rows, valid) = rows.as_boolean().clone().into_parts();
    Ok(valid.map_or(rows.clone(), |valid| valid.inner() & &rows))
}

pub(super) fn inspect(context: &Context, frame: &Frame) -> Result<Inspection> {
    let plan = context.plan();
    let mut inspection = Inspection { rows: frame.rows as u64, ..Inspection::default() };
    for (field, column) in plan.input.fields().iter().zip(&frame.slots) {
        let Some(column) = column else { continue };
        let missing = match column {
            Column::Coded(coded) => missing_in(coded.values()).map_or(0, |values| coded.rows_with(&values)),
            _ => missing_in(&column.to_array()).map_or(0, |rows| rows.count_set_bits()),
        } as u64;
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
fn missing_in(array: &ArrayRef) -> Option<BooleanBuffer> {
    let is_null = array.logical_nulls().map(|valid| !valid.inner());
    let is_nan: BooleanBuffer = match array.data_type() {
        DataType::Float32 => {
            let values = array.as_primitive::<Float32Type>().values();
            BooleanBuffer::collect_bool(array.len(), |row| values[row].is_nan())
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().values();
            BooleanBuffer::collect_bool(array.len(), |row| values[row].is_nan())
        }
        _ => return is_null,
    };
    Some(is_null.map_or(is_nan.clone(), |is_null| &is_null | &is_nan))
}
