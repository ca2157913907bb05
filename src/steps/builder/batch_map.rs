//! A map whose code says what columns it gives only by giving them, as a function in Python does.
//!
//! The first commit tries the code on some real rows. The columns that came of it are kept in the metadata of the
//! dataset's schema, and so reach later commits, other processes and exports.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StructArray};
use arrow_schema::{DataType, Field, Fields, Schema};
use shardmill_base::error::{Error, Result};
use shardmill_base::signature::signature;
use shardmill_base::wording::quoted_list;

use super::nodes::Builder;
use crate::model::conform::conform;
use crate::model::schema;
use crate::model::type_name::type_name;
use crate::steps::program::nodes::{BatchFn, Untried};
use crate::steps::{Column, Made, Role};

impl Builder<'_> {
    /// Puts in the columns that `compute` makes of a batch of `inputs`. It serves the Python package.
    #[doc(hidden)]
    pub fn map_batches(
        &mut self,
        inputs: &[&Column],
        compute: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Result<()> {
        let step = self.current.name;
        let compute = on_columns(inputs, compute);
        let options = self.next_map(inputs, &signature(inputs.iter().map(|input| input.name.as_str())));
        let lineages = inputs.iter().map(|input| input.lineage.as_str());
        let key = format!("shardmill.step.{}", signature([step, &options].into_iter().chain(lineages)));
        let Some(stored) = self.tried.get(&key) else {
            let reads = inputs.iter().map(|input| self.in_own_type(input)).collect();
            self.program_mut().untried = Some(Untried { key, step, reads, compute });
            return Err(
                Error::usage("this step has not been tried on rows yet").with_remedy("`run` the pipeline first")
            );
        };
        let fields = schema::from_text(stored).map_err(Error::output)?.fields().clone();
        self.program_mut().tried.push(key);

        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        let made = Made::new(step, options, &names.join("`, `"), DataType::Struct(fields.clone()), Role::Unknown);
        let wanted = fields.clone();
        let all = self.add_fitted_map(0, inputs, made, move |inputs, known| {
            // Code that is written for rows often fails on none.
            let columns = if known.rows == 0 {
                StructArray::new_null(wanted.clone(), 0)
            } else {
                as_before(&compute(known.rows, inputs)?, &wanted)?
            };
            Ok(Arc::new(columns))
        });
        for (place, field) in fields.iter().enumerate() {
            let made = Made::new(step, field.name(), field.name(), field.data_type().clone(), Role::Unknown);
            let column = self.add_map(&[&all], made, move |all| Ok(all[0].as_struct().column(place).clone()));
            self.put(column)?;
        }
        Ok(())
    }
}

/// A fault in a step's code is a usage error, since an input error would have a watch skip a good file.
fn fault(problem: String) -> Error {
    Error::usage(problem).with_remedy("mend the step's code")
}

fn on_columns(
    inputs: &[&Column],
    compute: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
) -> BatchFn {
    let fields: Fields = inputs.iter().map(|input| Field::new(&input.name, input.data_type.clone(), true)).collect();
    let schema = Arc::new(Schema::new(fields));
    Arc::new(move |rows, columns| {
        let options = RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
        let batch = RecordBatch::try_new_with_options(schema.clone(), columns.to_vec(), &options);
        let made = compute(batch.map_err(Error::internal)?)?;
        let fields = made.schema_ref().fields();
        if fields.is_empty() {
            return Err(fault("the step gave no column".to_owned()));
        }
        if let Some((_, twice)) =
            (0..).zip(fields).find(|(place, own)| made.schema_ref().index_of(own.name()).ok() != Some(*place))
        {
            return Err(fault(format!("the step gave two columns named `{}`", twice.name())));
        }
        if made.num_rows() != rows {
            let problem = format!("the step gave {} values for {rows} rows", made.num_rows());
            return Err(Error::usage(problem).with_remedy("give one for each row, and drop rows with `filter`"));
        }
        Ok(made)
    })
}

/// The columns in the types that they had when the code was tried.
fn as_before(made: &RecordBatch, wanted: &Fields) -> Result<StructArray> {
    const REMEDY: &str = "have it give the same columns and types for every batch, and then raise its version";
    let names = |fields: &Fields| quoted_list(&fields.iter().map(|field| field.name()).collect::<Vec<_>>());
    let others = || {
        let problem =
            format!("the step gave {}, where it first gave {}", names(made.schema_ref().fields()), names(wanted));
        Error::usage(problem).with_remedy(REMEDY)
    };
    if made.num_columns() != wanted.len() {
        return Err(others());
    }
    let column = |field: &Arc<Field>| -> Result<ArrayRef> {
        let given = made.column_by_name(field.name()).ok_or_else(others)?;
        conform(given.clone(), field).map_err(|_| {
            let [now, first] = [given.data_type(), field.data_type()].map(type_name);
            Error::usage(format!("the step gave `{}` as {now}, where it first gave {first}", field.name()))
                .with_remedy(REMEDY)
        })
    };
    StructArray::try_new(wanted.clone(), wanted.iter().map(column).collect::<Result<_>>()?, None)
        .map_err(Error::internal)
}
