//! What a built-in reader knows of its file besides the rows. The engine asks for that here, and never for a format.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_schema::Field;
use bytes::Bytes;
use parquet::file::metadata::RowGroupMetaData;
use shardmill_base::error::{Error, Result};

use super::chunk::{Chunk, Parcels, RecordBatches, Wanted};
use super::near::NearType;

/// What of a column does not reach the shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loss {
    /// Arrow's reader keeps only the days and the time of an interval.
    Months,
    /// The values are whole, but no longer say that they are of this logical type.
    Annotation(&'static str),
}

/// The defaults suit a file that states its own types. A column goes by its place or its name in the reader's schema.
pub(crate) trait Facts {
    /// How the file was read, for messages.
    fn describe(&self) -> Option<String> {
        None
    }

    /// What reading passes over.
    fn warnings(&self) -> &[String] {
        &[]
    }

    /// By column, why it cannot be read.
    fn problems(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Of the file's content, if opening it has read all of it.
    fn digest(&self) -> Option<&str> {
        None
    }

    /// What pandas has noted about its index, if that is not in the schema's metadata.
    fn pandas_metadata(&self) -> Option<&str> {
        None
    }

    /// Those of a Parquet file, with any rows that a table has deleted.
    fn row_groups(&self) -> &[RowGroupMetaData] {
        &[]
    }

    /// Whether the column is known to have no value.
    fn is_all_null(&self, _column: usize) -> bool {
        false
    }

    /// The least and the greatest value of a column in a chunk, in the field's type.
    fn bounds(&self, _chunk: &Chunk, _field: &Field) -> Option<[ArrayRef; 2]> {
        None
    }

    fn loss(&self, _column: usize) -> Option<Loss> {
        None
    }

    /// Whether the column holds times that do not say if they have a zone.
    fn has_unknown_zone(&self, _column: usize) -> bool {
        false
    }

    /// The columns that are read otherwise than release 0.1.0 read them, each with what it is today.
    fn read_otherwise(&self) -> Vec<(usize, &'static str)> {
        Vec::new()
    }

    /// Whether its values are written as text, so that their types had to be told from them.
    fn is_text(&self) -> bool {
        false
    }

    /// Whether its writers leave out a column that is null, as those of JSON do.
    fn omits_nulls(&self) -> bool {
        false
    }

    fn names_its_columns(&self) -> bool {
        true
    }

    /// Whether the pipeline has given the type of this column of text.
    fn is_declared(&self, _column: usize) -> bool {
        false
    }

    /// The columns that it writes with a decimal comma.
    fn decimal_commas(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The columns whose points were taken for decimal ones, though each has three digits after it.
    fn guessed_points(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Why a column is not taken for numbers.
    fn why_text(&self, _column: &str) -> Option<Error> {
        None
    }

    /// How near a column of text comes to being numbers or dates.
    fn near_type(&self, _column: &str) -> Option<&NearType> {
        None
    }

    /// Whether a column has an integer that is not written as a computer prints it, such as `7.0` or `1,000`.
    fn has_dressed_integers(&self, _column: &str) -> bool {
        false
    }

    /// Whether it can only be unpacked from its start. One worker then does that, and hands parcels to the others.
    fn is_stream(&self) -> bool {
        false
    }

    /// The chunks of such a file, each with its unpacked bytes.
    fn parcels(&self) -> Result<Parcels> {
        Err(Error::internal("this file has no parcels"))
    }

    fn read_parcel(&self, _chunk: &Chunk, _parcel: Bytes, _wanted: &[Wanted]) -> Result<RecordBatches> {
        Err(Error::internal("this file has no parcels"))
    }
}

struct NoFacts;

impl Facts for NoFacts {}

/// Lets the public trait `Reader` hand out [`Facts`], which are not public.
pub struct FileFacts<'a>(pub(crate) &'a dyn Facts);

impl FileFacts<'_> {
    pub(crate) const NONE: Self = Self(&NoFacts);
}
