//! Vocabularies, groups and joined tables that do not fit in memory.

use std::collections::BTreeMap;

use shardmill::{Encoder, Value};

use crate::project::{Project, assert_mentions, pipeline};
use crate::tables::{Table, floats, ints, lists, published, text, tree};

const TIGHT: &str = "--memory-limit 1MiB";

fn words(rows: std::ops::Range<i64>, word: impl Fn(i64) -> String) -> String {
    rows.map(word).collect::<Vec<_>>().join(" ")
}

/// Days overlap in their keys, some of which are too long to be held inline.
fn write_day(project: &Project, day: i64) {
    let rows = day * 6000..(day + 1) * 6000;
    let key = |row: i64| match row * row % 9973 {
        0 => "-".to_owned(),
        number if number % 5 == 0 => format!("a-rather-long-key-{number}"),
        number => format!("k{number}"),
    };
    let x = floats(rows.clone().map(|row| (row * 7919 % 10_007) as f64 / 4.0));
    project.write(&format!("data/{day}"), &[("row", ints(rows.clone())), ("c", text(&words(rows, key))), ("x", x)]);
}

#[test]
fn no_limit_and_no_number_of_workers_changes_any_commit() {
    let steps = "copy: {columns: x, postfix: _q}, bucketize: {columns: x_q, quantiles: 7}, \
                 target_encode: {columns: c, target: x}, join_groupby: {columns: c, cont_cols: x, stats: [max, std]}, \
                 fill_median: {columns: x}, categorify: {columns: c, freq_threshold: 2, num_buckets: 3}, \
                 categorify: {columns: row, max_size: 15000}";
    let input = "{path: data/, split: {key: row, fractions: {train: 0.9, test: 0.1}}}";
    let history = |limit: &str, workers: [usize; 7]| {
        let project = Project::new(&format!("inputs: {{all: {input}}}\nsteps: [{steps}]\noutput: {{path: out}}"));
        let mut outputs = Vec::new();
        for (turn, workers) in workers.into_iter().enumerate() {
            match turn {
                0..4 => write_day(&project, turn as i64),
                4 => project.remove("data/0"),
                _ => {}
            }
            let rewrite = ["", "--reshuffle", "--rebuild"][turn.saturating_sub(4)];
            project.run(&format!("{limit} --workers {workers} {rewrite}"));
            outputs.push(published(&project.path("out")));
        }
        outputs
    };
    for (turn, (tight, free)) in history(TIGHT, [3, 1, 2, 3, 2, 1, 2]).iter().zip(history("", [2; 7])).enumerate() {
        assert!(*tight == free, "commit {turn}");
    }
}

/// More values than one page of the file has, so that a commit copies some pages, and adds to the last.
#[test]
fn a_patched_vocabulary_has_the_bytes_of_one_that_is_written_afresh() {
    let project = Project::new(&pipeline("data/", "categorify: {columns: c}", ""));
    let path = project.path("out/categories/unique.c.parquet");
    project.write("data/a", &[("c", ints(0..131_000))]);
    project.run("");
    project.write("data/b", &[("c", ints((130_900..131_200).chain([5, 5])))]);
    project.run("");
    project.write("data/c", &[("c", ints([5, 131_100, -1]))]);
    project.run("--workers 3");
    let patched = std::fs::read(&path).unwrap();
    let table = project.table("out/categories/unique.c");
    assert_eq!((table.ints("c"), table.ints("c_size")[5]), ((0..131_200).chain([-1]).collect(), 4));
    std::fs::remove_file(&path).unwrap();
    project.run("");
    assert!(std::fs::read(&path).unwrap() == patched);

    // A file that has been changed is not built upon.
    let mut damaged = patched;
    damaged[1000] ^= 1;
    std::fs::write(&path, damaged).unwrap();
    project.remove("data/c");
    project.run("");
    assert_eq!(project.table("out/categories/unique.c").ints("c"), table.ints("c"));

    let encoding = Encoder::open(project.path("out"), None).unwrap().current();
    let ids = [3, 131_002, 131_003, 131_203];
    assert_eq!(encoding.decode("c", &ids).unwrap(), [0, 130_999, 131_000, -1].map(Value::Int));
}

fn with_items(step: &str) -> Project {
    let project = Project::with_steps(&format!(
        "join_external: {{path: items.parquet, on: item, {step}}}, categorify: {{columns: tags}}"
    ));
    write_items(&project, ints((0..5000).map(|row| (row % 100 > 0).then_some(row * 3))));
    project.write("data/a", &[("item", ints((0..3000).map(|row| (row % 7 > 0).then_some(row * 5))))]);
    project
}

fn write_items(project: &Project, keys: arrow_array::ArrayRef) {
    let names = text(&words(0..5000, |row| if row % 11 == 0 { "-".to_owned() } else { format!("secret-{row}") }));
    let tags = lists(&words(0..5000, |row| format!("t{},t{}", row % 3, row % 50)));
    project.write("items", &[("item", keys), ("name", names), ("tags", tags)]);
}

fn has_index(project: &Project) -> bool {
    tree(&project.path("out/_state/packs")).into_keys().any(|name| name.contains("index"))
}

fn encoded(project: &Project, folder: &str) -> Table {
    let encoder = Encoder::open(project.path(folder), None).unwrap();
    Table(vec![encoder.current().transform(&project.table("data/a").0[0]).unwrap()])
}

#[test]
fn a_table_that_stays_on_disk_joins_as_one_in_memory_does() {
    for step in ["how: left", "how: inner, columns_ext: [tags]"] {
        let history = |limit: &str| -> (Vec<BTreeMap<String, Vec<u8>>>, Vec<Table>) {
            let project = with_items(step);
            project.run(limit);
            assert_eq!(has_index(&project), limit == TIGHT);
            let mut outputs = vec![published(&project.path("out"))];
            write_items(&project, ints((0..5000).map(|row| row * 2)));
            for name in ["data/b", "data/c"] {
                project.write(name, &[("item", ints([2, 3, 4]))]);
                project.run(limit);
                outputs.push(published(&project.path("out")));
                _ = std::fs::remove_file(project.path("items.parquet"));
            }
            project.expect("transform out data/a.parquet -o served", 0);
            project.expect("export out -o export", 0);
            project.expect("verify out", 0);
            let has_names =
                tree(&project.path("export")).values().any(|bytes| bytes.windows(7).any(|own| own == b"secret-"));
            assert_eq!(has_names, step == "how: left");
            (outputs, vec![project.table("served/part-00000"), encoded(&project, "out"), encoded(&project, "export")])
        };
        assert!(history(TIGHT) == history(""), "{step}");
    }
}

#[test]
fn a_repeated_key_in_a_large_table_is_named() {
    for twin in [1, 4999] {
        let project = with_items("how: left");
        write_items(&project, ints((0..5000).map(|row| if row == twin { 0 } else { row })));
        project.refuses(TIGHT, 1, &["items.parquet", "`0`", "repeated"]);
    }
}

#[test]
fn a_changed_table_reaches_encoders_with_a_version_of_its_own() {
    for limit in [TIGHT, ""] {
        let project = with_items("how: left");
        project.run(limit);
        let before = encoded(&project, "out");
        for file in ["items.parquet", "data/a.parquet"] {
            project.put(file, std::fs::read(project.path(file)).unwrap());
        }
        assert_eq!(project.run(limit)["version"], 1);
        assert_eq!(encoded(&project, "out"), before);
        project.write("items", &[("item", ints(0..0)), ("name", text("")), ("tags", lists(""))]);
        assert_eq!(project.run(limit)["version"], 2);
        assert_ne!(encoded(&project, "out"), before);

        let project = Project::with_steps("join_external: {path: items.parquet, on: item}");
        write_items(&project, ints(0..5000));
        project.write("data/a", &[("item", ints([1]))]);
        project.run(limit);
        project.write("items", &[("number", ints([1])), ("name", text("new"))]);
        project.edit(&pipeline("data/", "join_external: {path: items.parquet, on: item, on_ext: number}", ""));
        assert_eq!(project.result(&format!("fit pipeline.yaml {limit}"))["version"], 2);
        assert_eq!(encoded(&project, "out").column("name"), "new");
    }
}

#[test]
fn a_damaged_copy_of_a_table_that_has_gone_is_not_kept_in_silence() {
    let project = with_items("how: left");
    project.run(TIGHT);
    let mut copy = std::fs::read(project.path("out/_state/packs/1-table0")).unwrap();
    copy[20_000] ^= 1;
    project.put("out/_state/packs/1-table0", copy);
    std::fs::rename(project.path("items.parquet"), project.path("aside")).unwrap();
    project.refuses("--reshuffle", 1, &["1-table0", "in its place"]);
    std::fs::rename(project.path("aside"), project.path("items.parquet")).unwrap();
    project.run("--reshuffle");
    project.expect("verify out", 0);
}

#[test]
fn rows_that_a_step_widens_are_cut_and_keep_their_order() {
    let outputs = |limit: &str| {
        let project = Project::new(&pipeline(
            "data/",
            "join_external: {path: pages.parquet, on: page}, categorify: {columns: row}",
            "",
        ));
        let bodies = text(&words(0..3, |page| format!("{page}").repeat(2000)));
        project.write("pages", &[("page", ints(0..3)), ("body", bodies)]);
        project.write("data/a", &[("row", ints(0..6000)), ("page", ints((0..6000).map(|row| row % 4)))]);
        project.run(limit);
        published(&project.path("out"))
    };
    assert!(outputs(TIGHT) == outputs(""));
}

#[test]
fn sparse_records_are_read_in_parts_and_a_mistake_keeps_its_line() {
    let project = Project::with_steps("");
    let lines = |last: &str| {
        (0..3000).map(|row| format!("{{\"id\": {row}, \"k{}\": 1}}\n", row % 90)).collect::<String>() + last
    };
    project.put("data/a.jsonl", lines(""));
    project.run(TIGHT);
    assert_eq!(project.train().ints("id"), Vec::from_iter(0..3000));
    project.put("data/b.jsonl", lines("{\"id\": [1]}\n"));
    assert_mentions(&project.expect(&format!("run pipeline.yaml {TIGHT}"), 1).1, &["b.jsonl", "3001"]);
}
