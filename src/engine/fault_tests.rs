//! Fails each storage operation of a commit in turn.

#[path = "../../tests/suite/readers.rs"]
pub(super) mod readers;
#[path = "../../tests/suite/tables.rs"]
pub(super) mod tables;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use self::readers::{ALL_FORMATS, rows_of_all_formats};
use self::tables::{Table, assert_tidy, floats, ints, parquet, published, put, text, tree};
use super::leader::{Leader, Mode};
use crate::exec::executor::Executor;
use crate::store::{Disk, Storage};
use crate::{ErrorKind, Options, Pipeline, Rewrite};

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// The disk is full for one operation.
    Full,
    /// One operation takes effect, and still reports an error.
    Late,
    /// Nothing works from then on, not even clearing up.
    Gone,
}

#[derive(Clone)]
struct Failing {
    fault: Fault,
    at: usize,
    operations: Arc<AtomicUsize>,
}

impl Failing {
    fn attempt<T>(&self, operation: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let turn = self.operations.fetch_add(1, Ordering::SeqCst);
        match self.fault {
            Fault::Full if turn == self.at => Err(io::ErrorKind::StorageFull.into()),
            Fault::Late if turn == self.at => operation().and(Err(io::ErrorKind::TimedOut.into())),
            Fault::Gone if turn >= self.at => Err(io::ErrorKind::NotConnected.into()),
            _ => operation(),
        }
    }
}

struct FailingFile(Failing, Box<dyn Write + Send>);

impl Write for FailingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.attempt(|| self.1.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

impl Storage for Failing {
    fn create(&self, path: &Path) -> io::Result<Box<dyn Write + Send>> {
        Ok(Box::new(FailingFile(self.clone(), self.attempt(|| Disk.create(path))?)))
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn Write + Send>> {
        Ok(Box::new(FailingFile(self.clone(), self.attempt(|| Disk.append(path))?)))
    }

    fn join(&self, parts: &[std::path::PathBuf], path: &Path) -> io::Result<()> {
        self.attempt(|| Disk.join(parts, path))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.attempt(|| Disk.create_folder(path))
    }

    /// No power is lost here, so a real sync would only take time.
    fn sync(&self, _: &Path) -> io::Result<()> {
        self.attempt(|| Ok(()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.attempt(|| Disk.rename(from, to))
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.attempt(|| Disk.rename_new(from, to))
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        self.attempt(|| Disk.remove_tree(path))
    }
}

fn write_pipeline(folder: &Path, output: &str) {
    let steps = "[categorify: {columns: c}, normalize: {columns: x}]";
    let text = format!("inputs: {{train: data/}}\nsteps: {steps}\noutput: {{path: out, retain: 0s, {output}}}");
    put(&folder.join("pipeline.yaml"), text);
}

fn write(folder: &Path, name: &str, first: i64, words: &str) {
    let rows = first..first + 4;
    let words = text(words);
    let columns = [("row", ints(rows.clone())), ("c", words), ("x", floats(rows.map(|row| row as f64)))];
    put(&folder.join("data").join(name), parquet(&columns));
}

/// Returns how it went, and how many operations it took.
fn commit(folder: &Path, options: &Options, fault: Fault, at: usize) -> (crate::Result<()>, usize) {
    let pipeline = Pipeline::load(folder.join("pipeline.yaml")).unwrap();
    let operations = Arc::new(AtomicUsize::new(0));
    let storage = Arc::new(Failing { fault, at, operations: operations.clone() });
    let outcome = Leader::open(&pipeline, options, Executor::default(), Mode::Run, storage)
        .and_then(|mut leader| leader.update(true));
    (outcome.map(drop), operations.load(Ordering::SeqCst))
}

fn every_fault(_: usize) -> Vec<Fault> {
    vec![Fault::Full, Fault::Late, Fault::Gone]
}

/// Each operation meets one of the faults, to keep the tests quick. With `EVERY_FAULT` set, it meets all.
fn fail_each_operation(output: &str, prepare: fn(&Path), options: Options) -> Vec<String> {
    let in_turn = |at: usize| vec![every_fault(at)[at % 3]];
    let faults = if std::env::var_os("EVERY_FAULT").is_some() { every_fault } else { in_turn };
    fail_each_operation_by(faults, output, prepare, options)
}

/// Returns the names of the segments that the commit leaves.
fn fail_each_operation_by(
    faults: fn(usize) -> Vec<Fault>,
    output: &str,
    prepare: fn(&Path),
    options: Options,
) -> Vec<String> {
    let options = options.workers(2);
    let start = tempfile::tempdir().unwrap();
    write_pipeline(start.path(), output);
    prepare(start.path());
    let copy = || {
        let folder = tempfile::tempdir().unwrap();
        tree(start.path()).iter().for_each(|(name, bytes)| put(&folder.path().join(name), bytes));
        folder
    };
    let read = |out: &Path| {
        if output.contains(ALL_FORMATS) {
            rows_of_all_formats(out, "train")
        } else {
            Table::of_split(out, "train").ints("row")
        }
    };
    let rows = |out: &Path| out.join("manifest.json").exists().then(|| read(out));
    let before = published(&start.path().join("out"));
    let rows_before = rows(&start.path().join("out"));
    let model = copy();
    let (outcome, operations) = commit(model.path(), &options, Fault::Full, usize::MAX);
    outcome.unwrap();
    let after = published(&model.path().join("out"));
    let rows_after = rows(&model.path().join("out"));
    assert!(operations > 40);

    for (at, fault) in (0..operations).flat_map(|at| faults(at).into_iter().map(move |fault| (at, fault))) {
        let folder = copy();
        let out = folder.path().join("out");
        let mut is_recorded = true;
        if let (Err(error), _) = commit(folder.path(), &options, fault, at) {
            assert_eq!(error.kind(), ErrorKind::Io, "{fault:?} at {at}: {error}");
            assert!(!matches!(fault, Fault::Full) || error.to_string().contains("free some space"), "{error}");
            is_recorded = error.to_string().contains("the commit is recorded");
            assert!(is_recorded || published(&out) == before, "{fault:?} at {at} changed the output: {error}");
        }
        assert!([&rows_before, &rows_after].contains(&&rows(&out)), "{fault:?} at {at} left a part of a commit");
        let again = if is_recorded { Options::default().workers(3) } else { options.clone() };
        commit(folder.path(), &again, Fault::Full, usize::MAX).0.unwrap();
        assert!(published(&out) == after, "{fault:?} at {at} was not finished");
        assert_tidy(&out, "train");
        assert!(crate::commands::verify(&out, &options).unwrap().damaged.is_empty(), "{fault:?} at {at}");
    }
    tree(&model.path().join("out/_state/packs")).into_keys().collect()
}

fn first_files(folder: &Path) {
    write(folder, "a", 0, "a a b -");
    write(folder, "b", 10, "c d b b");
}

fn a_commit_and_changes(folder: &Path) {
    first_files(folder);
    commit(folder, &Options::default(), Fault::Full, usize::MAX).0.unwrap();
    write(folder, "a", 20, "e e e a");
    write(folder, "c", 30, "f - c c");
}

#[test]
fn the_first_commit() {
    fail_each_operation("shards: 2", first_files, Options::default());
}

#[test]
fn a_commit_that_adds_and_retracts() {
    fail_each_operation_by(every_fault, "shards: 2", a_commit_and_changes, Options::default());
}

#[test]
fn the_same_in_every_format() {
    let output = format!("shards: 2, key: row, shuffle: false, {ALL_FORMATS}");
    fail_each_operation(&output, a_commit_and_changes, Options::default());
}

#[test]
fn an_erasure_that_also_gives_recycled_ids_out() {
    fn prepare(folder: &Path) {
        let input = "{path: data/, exclude: {column: c, path: erased/}}";
        let text = format!(
            "inputs: {{train: {input}}}\nsteps: [categorify: {{columns: c, recycle_after: 1}}]\noutput: {{path: out, retain: 0s}}"
        );
        put(&folder.join("pipeline.yaml"), text);
        put(&folder.join("erased/none.csv"), "c\n");
        a_commit_and_changes(folder);
        commit(folder, &Options::default(), Fault::Full, usize::MAX).0.unwrap();
        std::fs::remove_file(folder.join("data/c")).unwrap();
        commit(folder, &Options::default(), Fault::Full, usize::MAX).0.unwrap();
        write(folder, "d", 40, "g h b e");
        put(&folder.join("erased/some.csv"), "c\nb\n");
    }
    let segments = fail_each_operation("", prepare, Options::default());
    assert!(
        ["held", "ids-log", "excluded0"].iter().all(|kind| segments.contains(&format!("4-{kind}"))),
        "{segments:?}"
    );
}

#[test]
fn a_rebuild() {
    fail_each_operation("shards: 2", a_commit_and_changes, Options::default().rewrite(Rewrite::Rebuild));
}

#[test]
fn a_commit_that_changes_a_history() {
    fn prepare(folder: &Path) {
        let steps = "[history: {key: c, time: row, features: {seen: {stat: count}}}]";
        put(
            &folder.join("pipeline.yaml"),
            format!("inputs: {{train: data/}}\nsteps: {steps}\noutput: {{path: out, retain: 0s}}"),
        );
        a_commit_and_changes(folder);
    }
    let after = fail_each_operation("", prepare, Options::default());
    assert!(["2-events-", "2-tails-"].iter().all(|kind| after.iter().any(|name| name.starts_with(kind))), "{after:?}");
}

#[test]
fn a_commit_that_changes_sequences() {
    fn prepare(folder: &Path) {
        let steps = "[sequence: {key: c, time: row, core: {x: 1}}, derive: {row: 'row[-1]'}]";
        let output = "{path: out, retain: 0s, columns: row}";
        put(&folder.join("pipeline.yaml"), format!("inputs: {{train: data/}}\nsteps: {steps}\noutput: {output}"));
        a_commit_and_changes(folder);
    }
    let after = fail_each_operation("", prepare, Options::default());
    assert!(after.iter().any(|name| name.starts_with("2-origins-kept-")), "{after:?}");
}

/// Three commits leave three runs, which the next one merges.
#[test]
fn a_commit_that_merges_runs() {
    fn prepare(folder: &Path) {
        for (day, words) in (0..).zip(["a a b -", "c d b b", "e a a f"]) {
            write(folder, &format!("day{day}"), 10 * day, words);
            commit(folder, &Options::default(), Fault::Full, usize::MAX).0.unwrap();
        }
        write(folder, "last", 50, "g a c c");
    }
    let after = fail_each_operation("shards: 1", prepare, Options::default());
    assert!(after.iter().filter(|name| name.contains("-ids-")).all(|name| name.starts_with("4-")), "{after:?}");
}

#[test]
fn the_migration_of_format_1() {
    fn prepare(folder: &Path) {
        let mut tar = std::process::Command::new("tar");
        tar.arg("-xzf").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/0.1.0.tar.gz"));
        tar.arg("-C").arg(folder).args(["--strip-components=1", "--exclude=expected", "--exclude=export", "text"]);
        assert!(tar.status().unwrap().success());
        tree(&folder.join("later")).iter().for_each(|(name, bytes)| put(&folder.join("data").join(name), bytes));
    }
    let after = fail_each_operation("", prepare, Options::default());
    assert!(after.iter().filter(|name| name.contains("-ids")).all(|name| name.contains("-ids-")), "{after:?}");
}

#[test]
fn of_two_writers_one_fails_and_the_other_keeps_its_commit() {
    /// Lets another writer's record appear at the last moment.
    struct Raced;
    impl Storage for Raced {
        fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
            std::fs::write(to, "theirs").and_then(|()| Disk.rename_new(from, to))
        }
        fn create(&self, path: &Path) -> io::Result<Box<dyn Write + Send>> {
            Disk.create(path)
        }
        fn append(&self, path: &Path) -> io::Result<Box<dyn Write + Send>> {
            Disk.append(path)
        }
        fn join(&self, parts: &[std::path::PathBuf], path: &Path) -> io::Result<()> {
            Disk.join(parts, path)
        }
        fn create_folder(&self, path: &Path) -> io::Result<()> {
            Disk.create_folder(path)
        }
        fn sync(&self, _: &Path) -> io::Result<()> {
            Ok(())
        }
        fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
            Disk.rename(from, to)
        }
        fn remove_tree(&self, path: &Path) -> io::Result<()> {
            Disk.remove_tree(path)
        }
    }
    let folder = tempfile::tempdir().unwrap();
    write_pipeline(folder.path(), "");
    first_files(folder.path());
    let pipeline = Pipeline::load(folder.path().join("pipeline.yaml")).unwrap();
    let mut leader =
        Leader::open(&pipeline, &Options::default(), Executor::default(), Mode::Run, Arc::new(Raced)).unwrap();
    assert_eq!(leader.update(true).unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(std::fs::read(folder.path().join("out/_state/commit-1")).unwrap(), b"theirs");
    assert!(published(&folder.path().join("out")).is_empty());
}
