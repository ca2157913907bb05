//! Finding input files and reading them.

mod digest;
mod list;
mod natural;
mod parquet;
mod settle;
mod table;
mod window;

use arrow_schema::FieldRef;

pub(crate) use self::digest::digest;
pub(crate) use self::list::{Found, Lister, resolve};
pub(crate) use self::natural::natural_order;
pub(crate) use self::parquet::{Chunk, ParquetFile};
pub(crate) use self::settle::{check_columns, settle_schema};
pub(crate) use self::table::read_table;
pub(crate) use self::window::Window;

/// A column to read, in the type that it must have.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub field: FieldRef,
    /// A file without it is bad. Otherwise the column is null there.
    pub required: bool,
    /// It may come as a dictionary, where the file holds it as one.
    pub as_dictionary: bool,
}

impl Wanted {
    pub fn plain(field: FieldRef) -> Self {
        Self { field, required: true, as_dictionary: false }
    }
}
