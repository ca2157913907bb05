//! Finds input files, and reads their bytes.

pub(crate) mod hive;
pub(super) mod list;
pub(crate) mod location;
pub(super) mod natural;
pub(super) mod table_file;
pub(super) mod window;
