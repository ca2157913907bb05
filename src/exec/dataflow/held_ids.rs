//! Tells the leader which ids each file has, for the vocabularies whose ids the plan follows.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use shardmill_base::error::Result;
use shardmill_operators::{Column, Encoded};

use super::context::Context;
use crate::exec::job::messages::Report;
use crate::model::lists::{arrow_error, elements};
use crate::sink::Ids;

fn report(context: &Context, file: usize, vocabulary: usize, ids: impl Iterator<Item = i64>) -> Report {
    let first_id = context.plan().program.vocabularies[vocabulary].first_id();
    let mut ids: Vec<u32> = ids.filter_map(|id| u32::try_from(id).ok()).filter(|&id| id >= first_id).collect();
    ids.sort_unstable();
    Report::Held { file, vocabulary, ids: ids.into_iter().collect() }
}

pub(super) fn of_encoded(context: &Context, file: usize, vocabulary: usize, encoded: &Encoded) -> Option<Report> {
    let ids = || encoded.distinct_ids().iter().map(|&id| i64::from(id));
    context.plan().follows_ids_of(vocabulary).then(|| report(context, file, vocabulary, ids()))
}

/// A history puts the ids of other files' events into a file's rows, and they stay there when those files go.
pub(super) fn of_features(context: &Context, file: usize, columns: &[Column]) -> Result<Vec<Report>> {
    let plan = context.plan();
    let mut reports = Vec::new();
    if plan.program.histories.is_empty() || file >= context.job().files.len() {
        return Ok(reports);
    }
    for (column, about) in columns.iter().zip(&plan.sinks.spec.columns) {
        if let (Column::Array(array), Some(Ids::Vocabulary(vocabulary))) = (column, about.ids)
            && plan.program.vocabularies[vocabulary].recycle_after.is_some()
        {
            let offset = context.learnt.borrow().offsets[vocabulary] as i64;
            let ids = arrow_cast::cast(&elements(array)?.0, &DataType::Int64).map_err(arrow_error)?;
            let ids = ids.as_primitive::<Int64Type>().iter().flatten().map(|id| id - offset);
            reports.push(report(context, file, vocabulary, ids));
        }
    }
    Ok(reports)
}
