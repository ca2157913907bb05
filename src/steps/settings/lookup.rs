//! Finding rows of another table by their keys.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::DataType;
use shardmill_base::config::Node;
use shardmill_base::error::Result;
use shardmill_base::secrets::bare_url;
use shardmill_kernels::{Interner, Keys};

use crate::model::lists::arrow_error;
use crate::steps::arrays::numbers::nan_as_null;
use crate::steps::program::joins::{describe, look_up, repeated};
use crate::steps::table_path::TablePath;
use crate::steps::{Builder, Column, JoinPlan, KeyShape, KeyUse, Made, Role, TableSource};

/// A table that the pipeline file names.
#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    pub rows: &'a RecordBatch,
    pub path: &'a Node,
}

/// Whether a null key finds the table's null key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    Match,
    MatchNothing,
}

impl<'a> Table<'a> {
    pub fn named(builder: &Builder<'a>, path: &'a TablePath) -> Result<Self> {
        Ok(Self { rows: builder.table(path)?, path: &path.node })
    }

    pub fn name(self) -> &'a str {
        self.path.text().unwrap_or_default()
    }

    pub fn column(self, name: &str) -> Result<ArrayRef> {
        self.rows.column_by_name(name).cloned().ok_or_else(|| {
            let known = self.rows.schema_ref().fields().iter().map(|field| field.name().as_str());
            self.path.error(format!("{} has no column `{name}`", self.name())).suggesting(name, known).with_column(name)
        })
    }

    /// For each row of `on`, the number of the table's row whose columns `theirs` are equal, or null.
    pub fn find(
        self,
        builder: &mut Builder,
        step: &'static str,
        on: &[Column],
        theirs: &[String],
        nulls: Nulls,
    ) -> Result<Column> {
        on.iter().for_each(|column| builder.note_key(KeyUse::by_value(step, column, self.path)));
        let mut shape = KeyShape::of(on, self.path, step)?;
        let parts =
            theirs.iter().map(|name| self.column(name).map(|part| nan_as_null(&part))).collect::<Result<Vec<_>>>()?;
        let keys = shape.keys_of_table(&parts).map_err(|error| self.path.locate(error.in_file(self.name())))?;
        let missing: Vec<_> = if nulls == Nulls::MatchNothing {
            parts.iter().filter_map(Array::logical_nulls).collect()
        } else {
            Vec::new()
        };
        let rows: Vec<u32> =
            (0..keys.len() as u32).filter(|&row| missing.iter().all(|part| part.is_valid(row as usize))).collect();
        let interner = index(&keys.take(&rows))
            .map_err(|at| repeated(theirs, &describe(&parts, rows[at] as usize), self.name()))?;
        let made = Made::new(step, theirs.join("\n"), &on[0].name, DataType::UInt32, Role::Unknown);
        Ok(builder.add_map(&on.iter().collect::<Vec<_>>(), made, move |parts| {
            let slots = interner.find(&shape.keys_of(parts)?);
            Ok(Arc::new(slots.iter().map(|&slot| rows.get(slot as usize).copied()).collect::<UInt32Array>()))
        }))
    }

    /// The same for a large table, in which a null matches nothing. It gives the rows themselves.
    pub fn find_in_run(
        self,
        builder: &mut Builder,
        step: &'static str,
        on: &[Column],
        theirs: &[String],
        source: Option<Arc<dyn TableSource>>,
    ) -> Result<Column> {
        on.iter().for_each(|column| builder.note_key(KeyUse::by_value(step, column, self.path)));
        let mut shape = KeyShape::of(on, self.path, step)?;
        let parts = theirs.iter().map(|name| self.column(name)).collect::<Result<Vec<_>>>()?;
        shape.keys_of_table(&parts).map_err(|error| self.path.locate(error.in_file(self.name())))?;
        let joins = &mut builder.program_mut().joins;
        let join = joins.len();
        joins.push(JoinPlan {
            path: bare_url(self.name()),
            origin: self.path.clone(),
            keys: theirs.to_vec(),
            shape: shape.clone(),
            source,
        });
        let fields = self.rows.schema_ref().fields().clone();
        let data_type = DataType::Dictionary(Box::new(DataType::UInt32), Box::new(DataType::Struct(fields.clone())));
        // With the options that a table in memory has, so that no signature depends on the memory limit.
        let made = Made::new(step, theirs.join("\n"), &on[0].name, data_type, Role::Unknown);
        Ok(builder.add_fitted_map(0, &on.iter().collect::<Vec<_>>(), made, move |parts, known| {
            look_up(known.joins, join, &shape.keys_of(parts)?, &fields)
        }))
    }
}

/// The values at the rows that [`Table::find`] gave.
pub(crate) fn take(values: &ArrayRef, rows: &ArrayRef) -> Result<ArrayRef> {
    arrow_select::take::take(values, rows, None).map_err(arrow_error)
}

/// Slots that are the keys' places, or else the place of the first key that is repeated.
pub(crate) fn index(keys: &Keys) -> Result<Interner, usize> {
    let mut interner = Interner::default();
    interner.intern(keys).into_iter().zip(0..).position(|(slot, place)| slot != place).map_or(Ok(interner), Err)
}
