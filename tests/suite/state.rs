//! An output folder that is not as it was left.

use std::fs;
use std::process::Command;

use serde_json::json;
use shardmill::{Encoder, ErrorKind, Value};

use crate::project::{CATEGORIFY, Project, pipeline};
use crate::tables::{ints, text, tree};

fn committed() -> Project {
    let project = Project::with_steps(CATEGORIFY);
    project.write_words("data/a", 0, "a b b");
    project.write_words("data/b", 3, "c");
    project.run("--workers 1");
    project
}

#[test]
fn every_damaged_state_file_is_named() {
    let names: Vec<String> = tree(&committed().path("out/_state")).into_keys().filter(|name| name != "lock").collect();
    assert_eq!(names.len(), 4);
    let damages: [fn(&mut Vec<u8>); 2] =
        [|bytes| bytes.truncate(20), |bytes| bytes.iter_mut().skip(20).for_each(|byte| *byte ^= 1)];
    for (name, damage) in names.iter().flat_map(|name| damages.map(|damage| (name, damage))) {
        let project = committed();
        let path = project.path(&format!("out/_state/{name}"));
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, bytes).unwrap();
        project.remove("data/a");
        project.refuses("", 1, &[name, "restore it"]);
        if name.starts_with("packs") {
            project.run(if name.contains("ids") { "--rebuild" } else { "--reshuffle" });
            assert_eq!(project.train().column("row"), "3");
        }
    }
}

#[test]
fn a_newer_format_is_refused() {
    let project = committed();
    let record = fs::read_to_string(project.path("out/_state/commit-1")).unwrap();
    project.put("out/_state/commit-1", record.replacen("\"format_version\":2", "\"format_version\":99", 1));
    project.refuses("", 1, &["commit-1", "format 99", "upgrade"]);
}

#[test]
fn a_state_that_is_missing_or_behind_is_refused() {
    let project = committed();
    let old = tree(&project.path("out/_state"));
    project.write_words("data/c", 4, "d");
    project.run("");
    fs::remove_dir_all(project.path("out/_state")).unwrap();
    project.refuses("", 1, &["_state", "is missing", "backup"]);
    old.iter().for_each(|(name, bytes)| project.put(&format!("out/_state/{name}"), bytes));
    project.refuses("", 1, &["_state", "ends at version 1"]);
}

/// Commits a file, and leaves the record as a release that drew no marks would have written it.
fn commit_without_marks(project: &Project, name: &str, words: &str) {
    project.write_words(name, 9, words);
    let version = project.run("")["version"].as_u64().unwrap();
    let path = format!("out/_state/commit-{version}");
    let record = fs::read_to_string(project.path(&path)).unwrap();
    let mut body: serde_json::Value = serde_json::from_str(record.split_once('\n').unwrap().1).unwrap();
    // A record of format 1 is followed by a checkpoint, so each of these has the whole state.
    body["state"].as_object_mut().unwrap().remove("marks").unwrap();
    let body = body.to_string();
    let checksum = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(body.as_bytes()));
    project.put(&path, format!("{}\n{body}", json!({"format_version": 1, "checksum": checksum})));
}

#[test]
fn encoders_tell_histories_apart_that_have_no_marks() {
    let project = Project::with_steps(CATEGORIFY);
    let open = || Encoder::open(project.path("out"), None).unwrap();
    commit_without_marks(&project, "data/a", "a");
    let backup = tree(&project.path("out"));
    let from_before = open();
    commit_without_marks(&project, "data/b", "abandoned");
    let abandoned = open();

    fs::remove_dir_all(project.path("out")).unwrap();
    backup.iter().for_each(|(name, bytes)| project.put(&format!("out/{name}"), bytes));
    commit_without_marks(&project, "data/b", "b");
    assert_eq!(abandoned.refresh().unwrap_err().kind(), ErrorKind::Generation);
    // Now nothing is left of version 2 to compare but its ids.
    commit_without_marks(&project, "data/c", "c");
    assert_eq!(abandoned.refresh().unwrap_err().kind(), ErrorKind::Generation);
    assert!(from_before.refresh().unwrap() && !from_before.refresh().unwrap());

    project.write_words("data/d", 9, "d");
    project.run("");
    assert!(from_before.refresh().unwrap());
    let id_of = |word: &str| from_before.current().encode([("c", Value::from(word))]).unwrap().remove(1);
    assert_eq!(["a", "b", "c", "d"].map(id_of), [3, 4, 5, 6].map(Value::Int));
}

#[test]
fn other_peoples_files_are_left_alone() {
    for name in ["manifest.json", "categories/unique.c.parquet", "train/_metadata", "train/part-00001-00000.parquet"] {
        let project = Project::with_steps(CATEGORIFY);
        project.write_words("data/a", 0, "a");
        project.put(&format!("out/{name}"), "theirs");
        project.refuses("", 1, &[name, "will not be overwritten"]);
    }
    let project = committed();
    project.put("out/train/theirs.parquet", "theirs");
    project.warns(&["theirs.parquet"]);
    project.run("--rebuild");
    assert_eq!(fs::read(project.path("out/train/theirs.parquet")).unwrap(), b"theirs");
}

/// From paths that the system refuses at once, to those that it would refuse only once they were retired.
#[test]
fn a_path_that_is_too_long_is_refused_before_the_commit_is_recorded() {
    let names: Vec<String> = (0..16).map(|index| format!("p{index:02}")).collect();
    let partitioned = pipeline("data/", "", &format!("partition_by: [{}]", names.join(", ")));
    for spare in [-20, 10] {
        let project = Project::with_steps("");
        let taken = project.path("out/train/part-00002-00000.parquet").as_os_str().len() + 16 * "p00=/".len();
        let length = (4095 - spare - taken as i64) as usize;
        let mut columns = vec![("row", ints(0..1))];
        for (index, name) in names.iter().enumerate() {
            columns.push((name, text(&"v".repeat((length + index) / 16))));
        }
        project.write("data/a", &columns);
        project.run("");
        project.edit(&partitioned);
        project.refuses("", 1, &["cannot hold this path", "partition_by"]);
        let mut left = project.path("out/train").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert!(!left.any(|name| name.to_string_lossy().starts_with("p00=")));
        project.edit(&pipeline("data/", "", "shuffle: false"));
        assert_eq!(project.run("")["version"], 1);
    }
}

#[test]
fn a_run_that_is_short_of_descriptors_says_so() {
    let mut refusals = 0;
    for most in 5..13 {
        let project = Project::with_steps(CATEGORIFY);
        project.write_words("data/a", 0, "a");
        let script = format!("ulimit -n {most} && exec \"$0\" run pipeline.yaml --workers 1");
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_shardmill")]).current_dir(project.path(""));
        let output = command.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() || said.contains("Too many open files"), "with {most}: {said}");
        refusals += usize::from(!output.status.success());
    }
    assert!(refusals > 0);
}

#[test]
fn lost_files_come_back() {
    let project = committed();
    project.remove("out/categories/unique.c");
    project.put("out/manifest.json", "junk");
    assert_eq!(project.run("")["version"], 1);
    assert_eq!(project.vocabulary("c"), "b:2 a:1 c:1");
    project.remove("out/train/part-00001-00000");
    project.refuses("--dry-run", 1, &["part-00001-00000", "--reshuffle"]);
    assert!(project.expect("status out", 0).0.contains("part-00001-00000"));
    project.run("--reshuffle");
    assert_eq!(project.train().column("c"), "4 3 3 5");
}

#[test]
fn the_state_of_a_window_does_not_grow() {
    let project = Project::new(&pipeline("data/, window: {last: 2}", CATEGORIFY, "retain: 0s"));
    let files_after = |day: i64| {
        project.write_words(&format!("data/{day}"), day, "a b c d");
        project.run("--workers 2");
        // How many records follow a checkpoint goes by its size, which grows until it has all the commits that `status` shows.
        let (records, others): (Vec<_>, Vec<_>) =
            tree(&project.path("out/_state")).into_iter().partition(|(path, _)| path.starts_with("commit-"));
        let sizes = records.iter().map(|(_, bytes)| bytes.len());
        assert!(sizes.clone().sum::<usize>() < 3 * sizes.max().unwrap());
        others.len()
    };
    let files: Vec<usize> = (0..24).map(files_after).collect();
    assert!(files[1..].iter().all(|&count| count == files[1]), "{files:?}");
}

#[test]
fn a_record_has_only_what_its_commit_changes_and_old_versions_open() {
    let project = Project::with_steps(CATEGORIFY);
    (0..150).for_each(|file| project.write_words(&format!("data/old{file}"), file, "a"));
    project.run("");
    let size = |version: i64| fs::metadata(project.path(&format!("out/_state/commit-{version}"))).map(|own| own.len());
    let first = size(1).unwrap();
    let mut version = 1;
    while size(1).is_ok() {
        assert!(version == 1 || size(version).unwrap() < first / 8);
        version += 1;
        project.write_words(&format!("data/new{version}"), version, &format!("v{version}"));
        project.run("");
    }
    assert!(version > 8 && size(version).unwrap() > first);
    for old in 1..=version {
        let encoding = Encoder::open(project.path("out"), Some(old as u64)).unwrap().current();
        assert_eq!(encoding.embedding_sizes()[0].1, 3 + old as u64);
    }
}

#[test]
fn a_record_that_is_missing_from_a_chain_is_named() {
    let project = committed();
    project.write_words("data/c", 4, "d");
    project.run("");
    fs::remove_file(project.path("out/_state/commit-1")).unwrap();
    project.refuses("", 1, &["commit-1", "missing", "backup"]);
}
