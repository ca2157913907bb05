//! `--memory-limit` and `--scratch`.

use std::collections::BTreeMap;

use crate::project::{CATEGORIFY, Project, assert_mentions};
use crate::readers::ALL_FORMATS;
use crate::tables::{floats, ints, lists, published, text};

/// Every kind of thing that waits: values that are counted or looked up, lists, groups, and two rounds of fitting.
pub fn busy_project(output: &str, rows: i64) -> Project {
    let steps = "join_groupby: {columns: c, cont_cols: x, stats: [mean]}, normalize: {columns: c_x_mean}, \
                 join_external: {path: more.csv, on: c}, categorify: {columns: [c, tags]}";
    let input = "{path: data/, split: {key: row, fractions: {train: 0.8, test: 0.2}}}";
    let project = Project::new(&format!(
        "inputs: {{all: {input}}}\nsteps: [{steps}]\noutput: {{path: out, cats: [c], {output}}}"
    ));
    project.put("more.csv", "c,extra\nv1,5\n");
    (0..3).for_each(|day| write_day(&project, day, rows));
    project
}

pub fn write_day(project: &Project, day: i64, rows: i64) {
    let rows = || day * rows..(day + 1) * rows;
    let words = |word: fn(i64) -> String| rows().map(word).collect::<Vec<_>>().join(" ");
    let columns = [
        ("row", ints(rows())),
        ("c", text(&words(|row| format!("v{}", row * row % 101)))),
        ("tags", lists(&words(|row| format!("t{},t{}", row % 7, row % 31)))),
        ("x", floats(rows().map(|row| row as f64 / 8.0))),
        ("part", text(&words(|row| format!("p{}", row % 3)))),
    ];
    project.write(&format!("data/{day}"), &columns);
}

#[test]
fn the_limit_does_not_change_the_output() {
    for output in ["shards: 3".to_owned(), format!("key: row, partition_by: part, {ALL_FORMATS}")] {
        let outputs = |flags: &str| -> Vec<BTreeMap<String, Vec<u8>>> {
            let project = busy_project(&output, 6_000);
            let commit = || {
                project.run(flags);
                assert_eq!(project.path("spill").read_dir().into_iter().flatten().count(), 0);
                published(&project.path("out"))
            };
            let first = commit();
            project.remove("data/1");
            vec![first, commit()]
        };
        assert!(outputs("--memory-limit 1MiB --workers 3 --scratch spill") == outputs(""), "{output}");
    }
}

#[test]
fn the_need_for_disk_is_told_first() {
    let project = busy_project("", 100);
    for flags in ["--dry-run", ""] {
        let (_, said) = project.expect(&format!("run pipeline.yaml --memory-limit 1MiB --scratch spill {flags}"), 0);
        assert_mentions(&said, &["of disk is needed in spill"]);
    }
    assert_eq!(project.expect("run pipeline.yaml --reshuffle", 0).1, "");
}

#[test]
fn wrong_flags_are_named() {
    let project = Project::with_steps(CATEGORIFY);
    project.write_words("data/a", 0, "a");
    project.refuses("--memory-limit 512", 2, &["unit"]);
    project.refuses("--scratch pipeline.yaml/below", 1, &["pipeline.yaml/below", "--scratch"]);
}
