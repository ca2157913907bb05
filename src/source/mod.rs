//! Finding input files and reading them.

mod check;
pub(crate) mod chunk;
mod columns;
mod csv_options;
mod drift;
mod facts;
pub(crate) mod files;
pub(crate) mod formats;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod input_file;
mod near;
mod options;
mod pandas;
pub(crate) use shardmill_base::parallel;
mod reader;
mod schema;
mod shared_file;
mod sources;
mod table;
mod values;

pub(crate) use self::check::check_columns;
pub use self::chunk::{Chunk, RecordBatches, Wanted};
pub(crate) use self::csv_options::CsvOptions;
pub(crate) use self::drift::{UsedColumn, widened, wider_types};
pub(crate) use self::facts::Loss;
pub use self::files::list::Lister;
pub(crate) use self::files::list::{absence, resolve};
pub use self::files::location::Found;
pub(crate) use self::files::location::Location;
pub(crate) use self::files::natural::natural_order;
pub(crate) use self::files::window::{Standing, Window, time_in_folders};
pub(crate) use self::formats::parquet::ParquetFile;
pub(crate) use self::input_file::{InputFile, Survey};
pub(crate) use self::near::Look;
pub(crate) use self::options::ReadOptions;
pub(crate) use self::pandas::is_pandas_index;
pub(crate) use self::reader::NamedSource;
pub(crate) use self::reader::batch_bytes;
pub use self::reader::{Hints, Reader, Source};
pub(crate) use self::schema::{as_integer_ids, holders, settle_schema, with_text_folders};
pub(crate) use self::shared_file::SharedFile;
pub(crate) use self::sources::{Sources, TABLE_SOURCE};
pub(crate) use self::table::TableFiles;
