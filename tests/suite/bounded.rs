//! What keeps a dataset within bounds for a long time: windows by date, recycled ids, and limits that can be raised.

use crate::project::{CATEGORIFY, Project, assert_mentions, pipeline};
use crate::tables::{ints, text};
use crate::watch::Watch;

#[test]
fn a_window_of_days_goes_by_the_dates_and_not_by_their_number() {
    let project = Project::new(&pipeline("data/, window: {partition: dt, last: 3d}", "", ""));
    for (row, day) in (0..).zip(["2026-02-25", "2026-02-26", "2026-02-27", "2026-03-01"]) {
        project.write_words(&format!("data/dt={day}/a"), row, "a");
    }
    project.run("");
    assert_eq!(project.train().sorted("row"), [2, 3]);
    project.edit(&pipeline("data/, window: {partition: dt, last: 2 days, skip_last: 48h}", "", ""));
    project.run("");
    assert_eq!(project.train().sorted("row"), [1, 2]);
    project.edit(&pipeline("data/, window: {partition: dt, last: 3d}", "", ""));
    project.write_words("data/dt=2962-03-02/a", 8, "a");
    assert_mentions(&project.expect("run pipeline.yaml", 0).1, &["dt=2962-03-02", "in the future"]);
    project.write_words("data/dt=yesterday/a", 9, "a");
    project.refuses("", 1, &["dt=yesterday", "by date"]);
    for (window, words) in [("last: 3d", "partition: dt"), ("partition: dt, last: 3d, skip_last: 1", "a time such as")]
    {
        project.edit(&pipeline(&format!("data/, window: {{{window}}}"), "", ""));
        project.refuses("", 2, &[words]);
    }
}

#[test]
fn an_optional_column_is_null_until_files_have_it() {
    let project = Project::new(&pipeline(
        "data/, optional_columns: [country]",
        "categorify: {columns: [c, country]}",
        "shuffle: false",
    ));
    project.write_words("data/a", 0, "a");
    project.run("");
    project.write("data/b", &[("row", ints([1])), ("c", text("a")), ("country", text("NO"))]);
    project.run("");
    project.write_words("data/c", 2, "a");
    project.run("");
    assert_eq!(project.train().ints("country"), [1, 3, 1]);
    project.result("transform out data/c.parquet -o new");
    project.write("data/d", &[("row", ints([3])), ("country", text("NO"))]);
    project.refuses("", 1, &["no column `c`", "optional_columns"]);
}

#[test]
fn a_new_feature_needs_no_old_file_to_have_it() {
    let project = Project::with_steps(CATEGORIFY);
    project.write_words("data/a", 0, "a");
    project.run("");
    project.write("data/b", &[("row", ints([1])), ("c", text("b")), ("country", text("NO"))]);
    project.edit(&pipeline(
        "data/, optional_columns: country",
        "categorify: {columns: [c, country]}",
        "shuffle: false",
    ));
    project.run("");
    assert_eq!([project.train().ints("c"), project.train().ints("country")], [[3, 4], [1, 3]]);
}

#[test]
fn a_watch_gives_freed_ids_to_new_values_lowest_first() {
    let project = Project::new(&pipeline(
        "data/, window: {last: 1}",
        "categorify: {columns: c, max_size: 8, recycle_after: 2}",
        "",
    ));
    let watch = Watch::start(&project, "--workers 3");
    for (day, (words, expected)) in [
        ("a b c", "a:1 b:1 c:1"),
        ("c d", "a:0 b:0 c:1 d:1"),
        ("b e f", "a:0 b:1 c:0 d:0 e:1"),
        ("b", "-:0 b:1 c:0 d:0 e:0"),
        ("g h h", "h:2 b:0 g:1 -:0 e:0"),
    ]
    .into_iter()
    .enumerate()
    {
        project.write_words(&format!("data/{day}"), 0, words);
        watch.commit();
        assert_eq!(project.vocabulary("c"), expected);
    }
    watch.end("TERM");
    project.expect("verify out", 0);
    assert_eq!(project.result("status out")["vocabularies"][0]["vacant_ids"], 1);
}

#[test]
fn groups_cannot_go_by_ids_that_are_recycled() {
    let project =
        Project::with_steps("categorify: {columns: c, recycle_after: 2}, target_encode: {columns: c, target: row}");
    project.write_words("data/a", 0, "a");
    project.refuses("", 2, &["recycle_after", "move `target_encode` before"]);
}

#[test]
fn limits_apply_to_later_ids_and_other_edits_are_refused_by_name() {
    let with = |options: &str| {
        pipeline(
            "data/",
            &format!(
                "categorify: {{columns: c, {options}}}, join_groupby: {{columns: c, cont_cols: row, stats: [count]}}"
            ),
            "shuffle: false",
        )
    };
    let project = Project::new(&with("max_size: 4"));
    project.write_words("data/a", 0, "a a b");
    project.run("");
    project.edit(&with("max_size: 6"));
    assert_eq!(project.run("")["committed"], false);
    assert_eq!(project.result("status out")["vocabularies"][0]["full"], false);
    for (name, options, words, expected) in [
        ("b", "max_size: 6, freq_threshold: 2", "b c", "a:2 b:2"),
        ("c", "freq_threshold: 1", "c d e", "a:2 b:2 c:2 d:1 e:1"),
    ] {
        project.edit(&with(options));
        project.write_words(&format!("data/{name}"), 0, words);
        assert_eq!(project.run("")["rows_read"], text(words).len());
        assert_eq!(project.vocabulary("c"), expected);
    }
    project.edit(&with("max_size: 100"));
    project.refuses("", 2, &["`max_size` of `categorify` was not given and is now `100`", "--rebuild=c"]);
    project.edit(&with("num_buckets: 3, freq_threshold: 2"));
    let said = project.expect("run pipeline.yaml", 2).1;
    assert!(said.contains("`num_buckets` of `categorify`") && !said.contains("freq_threshold"), "{said}");
    project.edit(&with("").replace("steps: [", "steps: [fill_missing: {columns: c, value: z}, "));
    assert_mentions(&project.expect("run pipeline.yaml", 2).1, &["the step `fill_missing` is new"]);
    assert_eq!(project.run("--rebuild=c")["generation"], 2);
}

#[test]
fn a_shared_table_keeps_its_sizes() {
    let project = Project::with_steps("categorify: {columns: [c, row], single_table: true, max_size: 9}");
    project.write_words("data/a", 0, "a b");
    project.run("");
    project.edit(&pipeline("data/", "categorify: {columns: [c, row], single_table: true, max_size: 20}", ""));
    project.refuses("", 2, &["`max_size` of `categorify` was `9` and is now `20`"]);
}

#[test]
fn init_proposes_what_it_sees_and_keeps_the_path() {
    let project = Project::new("");
    for day in ["2026-01-30", "2026-02-01"] {
        let columns = [("item", text("a b a")), ("is_new", ints([0, 1, 1])), ("label", ints([0, 1, 0]))];
        project.write(&format!("events/dt={day}/part"), &columns);
        project.put(&format!("events/dt={day}/_SUCCESS"), "");
    }
    let proposed = project.expect("init events/", 0).0;
    assert_mentions(
        &proposed,
        &["path: events/\n", "ready: _SUCCESS", "window: {partition: dt, last: 3d}", "label: 0.20"],
    );
    assert!(!proposed.contains("normalize") && !proposed.contains("derive"), "{proposed}");
    project.edit(&proposed.replace("# window", "window"));
    assert_eq!(project.run("")["rows_written"], 6);
    assert_eq!(project.train().sorted("is_new"), [0, 0, 1, 1, 1, 1]);
}
