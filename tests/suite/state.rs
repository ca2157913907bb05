//! An output folder that is not as it was left.

use std::fs;

use crate::project::{CATEGORIFY, Project, pipeline};
use crate::tables::tree;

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
        [|bytes| bytes.truncate(20), |bytes| bytes.iter_mut().skip(70).for_each(|byte| *byte ^= 1)];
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
    project.put("out/_state/commit-1", record.replacen("\"format_version\":1", "\"format_version\":99", 1));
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
        tree(&project.path("out/_state")).len()
    };
    let files: Vec<usize> = (0..24).map(files_after).collect();
    assert!(files[12..].iter().max() <= files[..12].iter().max(), "{files:?}");
}
