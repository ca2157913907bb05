//! The 5-core of the events in a folder by differential's `iterate`, to set beside that of `sequence`.
//!
//! It prints the seconds that it takes once the files are read, and how many events are left.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use differential_dataflow::input::Input;
use differential_dataflow::operators::Iterate;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CORE: isize = 5;

/// Each is a user and an item.
fn read_events(folder: &str) -> Vec<(u32, u32)> {
    let mut events = Vec::new();
    for file in std::fs::read_dir(folder).unwrap() {
        for batch in ParquetRecordBatchReader::try_new(File::open(file.unwrap().path()).unwrap(), 1 << 16).unwrap() {
            let batch = batch.unwrap();
            let [users, items] = ["user", "item"].map(|name| batch[name].as_primitive::<Int64Type>().values().clone());
            events.extend(users.iter().zip(&items).map(|(&user, &item)| (user as u32, item as u32)));
        }
    }
    events
}

fn main() {
    let events = Arc::new(read_events(&std::env::args().nth(1).expect("a folder of Parquet files")));
    let left = Arc::new(AtomicIsize::new(0));
    let counted = left.clone();
    let workers = std::thread::available_parallelism().unwrap().get();
    let started = Instant::now();
    timely::execute(timely::Config::process(workers), move |worker| {
        let counted = counted.clone();
        let mut input = worker.dataflow::<u32, _, _>(|scope| {
            let (input, events) = scope.new_collection::<(u32, u32), isize>();
            let core = events.iterate(|_, mut events| {
                // Once by user and once by item, which leaves each pair as it was.
                for _ in 0..2 {
                    let enough = events.clone().map(|(own, _)| own).threshold(|_, count| isize::from(*count >= CORE));
                    events = events.semijoin(enough).map(|(own, other)| (other, own));
                }
                events.consolidate()
            });
            core.map(drop).consolidate().inspect(move |(_, _, count)| _ = counted.fetch_add(*count, Ordering::Relaxed));
            input
        });
        events.iter().skip(worker.index()).step_by(workers).for_each(|&event| input.insert(event));
    })
    .unwrap();
    println!("{} {}", started.elapsed().as_secs_f64(), left.load(Ordering::Relaxed));
}
