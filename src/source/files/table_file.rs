//! What a table's log says about one of its files. The file alone does not give the table's rows.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use shardmill_base::error::Result;
use shardmill_base::signature::signature;

use super::hive::Partition;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TableFile {
    pub columns: Arc<TableColumns>,
    /// The values of the columns that the table is partitioned by.
    pub partition: Partition,
    /// Of its name, its size and its deleted rows. A table never changes a file in place.
    pub signature: String,
    /// Only the process that has read the log can fetch them.
    #[serde(skip)]
    pub deleted: Option<Box<dyn DeletedRows>>,
}

pub(crate) trait DeletedRows: Debug + Send + Sync {
    /// Their places in the file.
    fn fetch(&self) -> Result<RoaringTreemap>;
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TableColumns {
    #[serde(with = "crate::model::schema")]
    pub schema: SchemaRef,
    /// One for each of those.
    pub stored: Vec<StoredAs>,
    /// By column, why it cannot be read.
    pub problems: BTreeMap<String, String>,
    /// Of the first column, the first two, and so on.
    pub signatures: Vec<String>,
}

/// How a column, or a part of one, is found in the table's files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredAs {
    pub name: String,
    /// Parquet's field id, if the table goes by those.
    pub id: Option<i64>,
    /// The fields of a struct, the item of a list, or the key and the value of a map.
    pub parts: Vec<StoredAs>,
}

impl TableFile {
    /// It changes whenever the file gives the table other rows or other columns.
    pub fn digest(&self) -> String {
        self.digest_with(self.columns.signatures.len())
    }

    /// Whether it still gives what it gave when it had that digest. Columns that were added since are null in it.
    pub fn has_digest(&self, digest: &str) -> bool {
        let columns = digest.rsplit_once(':').and_then(|(_, count)| count.parse().ok());
        columns.is_some_and(|count| digest == self.digest_with(count))
    }

    fn digest_with(&self, columns: usize) -> String {
        let of_columns = columns.checked_sub(1).and_then(|last| self.columns.signatures.get(last));
        format!("table:{}:{columns}", signature([&self.signature].into_iter().chain(of_columns)))
    }
}
