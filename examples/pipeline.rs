//! Drives a pipeline from Rust: `cargo run --release --example pipeline`.

use std::error::Error;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use shardmill::{Event, Options, Pipeline};

const PIPELINE: &str = "
inputs:
  train: sales/
steps:
  - log: {columns: price}
  - categorify: {columns: fruit}
output:
  path: out
";

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let pipeline = Pipeline::parse(PIPELINE, folder.path())?;
    let options = Options::default().workers(2).on_event(|event| {
        if let Event::Warning(warning) = event {
            eprintln!("warning: {warning}");
        }
    });

    fs::create_dir(folder.path().join("sales"))?;
    for (day, fruits) in [["pear", "fig", "pear"], ["plum", "plum", "fig"]].iter().enumerate() {
        write_sales(&folder.path().join(format!("sales/day_{day}.parquet")), fruits)?;
        let summary = shardmill::run(&pipeline, &options)?;
        println!("version {}: read {} rows, gave out {} ids", summary.version, summary.rows_read, summary.new_ids);
    }
    println!("{}", fs::read_to_string(pipeline.output_folder().join("manifest.json"))?);
    Ok(())
}

fn write_sales(path: &Path, fruits: &[&str]) -> Result<(), Box<dyn Error>> {
    let prices: Float64Array = fruits.iter().map(|fruit| fruit.len() as f64 / 2.0).collect();
    let fruits: ArrayRef = Arc::new(StringArray::from(fruits.to_vec()));
    let batch = RecordBatch::try_from_iter([("fruit", fruits), ("price", Arc::new(prices))])?;
    let mut writer = ArrowWriter::try_new(File::create(path)?, batch.schema(), None)?;
    writer.write(&batch)?;
    writer.close()?;
    Ok(())
}
