//! Uses the operators in a timely dataflow of its own: `cargo run --release --example dataflow`.
//!
//! Two workers each read a line an epoch. Words get ids by frequency, and a later epoch never moves one.

use shardmill_operators::{Categorify, Encoded, Epochs, HashKeys, KeyBatch, Tag, VocabularySpec};
use timely::dataflow::operators::{Input, Probe};

const LINES: [[&str; 2]; 2] = [["the mill turns", "the grain falls"], ["flour flour flour", "the flour falls"]];

fn main() -> Result<(), String> {
    let workers = timely::execute(timely::Config::process(2), |worker| {
        let (mut input, probe) = worker.dataflow::<usize, _, _>(|scope| {
            let (input, batches) = scope.new_input::<Vec<KeyBatch>>();
            let (encoded, _) = batches.hash_keys().categorify(vec![VocabularySpec::default()], None);
            let printed = encoded.with_epoch::<()>("Print", |&epoch, line: Encoded, _| {
                println!("epoch {epoch}: {:?} is {:?}", LINES[epoch][line.tag().batch as usize], line.ids());
            });
            (input, printed.probe().0)
        });
        for (epoch, lines) in LINES.iter().enumerate() {
            let tag = Tag { batch: worker.index() as u64, column: 0 };
            input.send(KeyBatch::new(tag, 0, lines[worker.index()].split(' ').map(Some).collect()));
            input.advance_to(epoch + 1);
            worker.step_or_park_while(None, || probe.less_than(input.time()));
        }
    })?;
    workers.join().into_iter().collect()
}
