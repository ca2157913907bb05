//! Two writers with different inputs, whose requests take turns as a seed says.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex};

use object_store::memory::InMemory;

use super::store::{Client, Fate};
use super::{Draws, Inputs, assert_whole_and_tidy, cases};
use crate::{Encoder, ErrorKind, Options, Value};

const STEPS: &str = "categorify: {columns: c}";

struct Turns {
    turn: Mutex<Turn>,
    changed: Condvar,
}

struct Turn {
    draws: Draws,
    writer: usize,
    requests_left: usize,
    /// Once one has ended, the other waits no more.
    is_over: bool,
}

impl Turns {
    /// Returns when the writer may make a request. A long turn lets it make whole commits while the other is paused.
    fn wait(&self, writer: usize) {
        let mut turn = self.turn.lock().unwrap();
        loop {
            turn = self.changed.wait_while(turn, |turn| !turn.is_over && turn.writer != writer).unwrap();
            if turn.is_over {
                return;
            }
            if turn.requests_left > 0 {
                turn.requests_left -= 1;
                return;
            }
            let longest = [2, 10, 60, 300][turn.draws.below(4)];
            turn.requests_left = 1 + turn.draws.below(longest);
            turn.writer = 1 - writer;
            self.changed.notify_all();
        }
    }

    fn end(&self) {
        self.turn.lock().unwrap().is_over = true;
        self.changed.notify_all();
    }
}

/// The inputs of a writer's commits, each with the word that only it has.
fn inputs_of(writer: usize) -> Vec<(Inputs, String)> {
    let own = |commit: usize| {
        let inputs = Inputs::new(STEPS, "columns: c");
        let word = format!("word{writer}{commit}");
        inputs.write("common", 0, "a a b");
        inputs.write(&word, 10, &word);
        (inputs, word)
    };
    (0..2).map(own).collect()
}

fn id_of(word: &str, encoder: &Encoder) -> Value {
    encoder.current().encode([("c", Value::from(word))]).unwrap().remove(0)
}

/// Returns how many commits gave way.
fn race(seed: u64, start: &InMemory, writers: &[Vec<(Inputs, String)>; 2], last: &Inputs) -> usize {
    let objects = start.fork();
    let mut draws = Draws(seed);
    let commits = [1, 1 + draws.below(2)];
    let turn = Turn { writer: 0, requests_left: draws.below(40), draws, is_over: false };
    let turns = Arc::new(Turns { turn: Mutex::new(turn), changed: Condvar::new() });
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads = [0, 1].map(|writer| {
            let own_turns = turns.clone();
            let client = Client::new(&objects, 1 + writer, move |_| {
                own_turns.wait(writer);
                Fate::Served
            });
            let turns = &turns;
            scope.spawn(move || {
                let own = writers[writer][..commits[writer]].iter();
                let outcomes: Vec<_> =
                    own.map(|(inputs, word)| (word, inputs.run(&client.out, &Options::default()))).collect();
                turns.end();
                outcomes
            })
        });
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });

    let out = Client::sound(&objects).out;
    last.run(&out, &Options::default()).unwrap();
    assert_whole_and_tidy(&objects, &format!("seed {seed}"));
    let latest = Encoder::open(&out, None).unwrap();
    let mut versions = BTreeSet::new();
    let mut gave_way = 0;
    for (word, outcome) in outcomes {
        match outcome {
            Ok(summary) => {
                assert!(summary.committed && versions.insert(summary.version), "seed {seed}: two have one version");
                // The version is this writer's own, and the id that it gave has stayed.
                let id = id_of(word, &Encoder::open(&out, Some(summary.version)).unwrap());
                assert!(id != id_of("unknown", &latest) && id == id_of(word, &latest), "seed {seed}: {word}");
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Busy, "seed {seed}: {error}");
                gave_way += 1;
            }
        }
    }
    assert!(!versions.is_empty(), "seed {seed}: neither has committed");
    gave_way
}

#[test]
fn two_writers_never_both_commit_a_version() {
    let writers = [0, 1].map(inputs_of);
    let common = Inputs::new(STEPS, "columns: c");
    common.write("common", 0, "a a b");
    let starts = [InMemory::new(), InMemory::new()];
    common.run(&Client::sound(&starts[1]).out, &Options::default()).unwrap();
    let races = cases("BUCKET_RACES", 50);
    let gave_way: usize = (0..races).map(|seed| race(seed, &starts[seed as usize % 2], &writers, &common)).sum();
    assert!(gave_way as u64 > races / 3, "only {gave_way} commits met another");
}
