//! `tag` and `rollback`.

use serde_json::json;

use crate::project::{CATEGORIFY, Project, assert_mentions, pipeline};
use crate::readers::{ALL_FORMATS, assert_indexes_are_current, rows_of_all_formats};
use crate::tables::{assert_tidy, floats, ints, published, text, tree};
use crate::watch::Watch;

#[test]
fn a_tag_is_made_beside_a_watch_and_keeps_its_version_until_it_is_deleted() {
    let project = Project::new(&pipeline("data/", CATEGORIFY, "retain: 0s"));
    project.write_words("data/a", 0, "a b");
    let watch = Watch::start(&project, "");
    watch.commit();
    assert_eq!(project.result("tag out shipped"), json!({"name": "shipped", "version": 1}));
    for first in [10, 20] {
        project.write_words("data/a", first, "z");
        watch.commit();
    }
    watch.end("TERM");
    assert_eq!(
        project.result("status out --version shipped")["files"],
        json!([{"input": "train", "path": "data/a.parquet", "rows": 2}])
    );
    project.result("transform out data/a.parquet --version 1 -o old");
    assert_eq!(project.table("old/part-00000").ints("c"), [2]);
    for (command, status, words) in [
        ("status out --version 2", 1, "has expired"),
        ("tag out late --version 2", 1, "has expired"),
        ("rollback out --to 2", 1, "has expired"),
        ("rollback out --to 9", 1, "no version 9"),
        ("tag out shipped", 1, "at version 1 already"),
        ("tag out 7", 2, "cannot name a tag"),
        ("tag out ../x", 2, "cannot name a tag"),
        ("status out --version ../lock", 2, "neither"),
        ("tag out shiped --delete", 1, "did you mean `shipped`"),
        ("rollback nowhere --to 1", 1, "nothing has been published"),
    ] {
        assert_mentions(&project.expect(command, status).1, &[words]);
    }
    assert!(!project.path("nowhere").exists());
    project.result("export out --version shipped -o encoder");
    for command in
        ["status encoder", "verify encoder", "tag encoder a", "rollback encoder --to 1", "transform encoder data -o x"]
    {
        assert_mentions(&project.expect(command, 1).1, &["this is an export"]);
    }
    project.result("tag out shipped --delete");
    project.run("");
    assert_mentions(&project.expect("status out --version 1", 1).1, &["has expired"]);
    assert!(tree(&project.path("out/_state")).keys().all(|path| !path.starts_with("tag")));
}

#[test]
fn verify_reads_what_a_tag_keeps_and_a_damaged_tag_keeps_everything() {
    let project = Project::new(&pipeline("data/", CATEGORIFY, "retain: 0s"));
    project.write_words("data/a", 0, "a b");
    project.run("");
    project.result("tag out shipped");
    project.run("--rebuild");
    project.expect("verify out", 0);
    project.put("out/_state/tagged/train/part-00001-00000.parquet", "other");
    assert_mentions(&project.expect("verify out", 1).1, &["part-00001-00000.parquet", "`shipped`"]);
    project.put("out/_state/tags/shipped", "other");
    assert_mentions(&project.expect("run pipeline.yaml --reshuffle", 0).1, &["this tag is damaged"]);
    assert_eq!(project.result("status out --version 2")["version"], 2);
    project.result("tag out shipped --delete");
    assert_eq!(project.expect("run pipeline.yaml", 0).1, "");
}

#[test]
fn a_rollback_publishes_every_format_as_it_was_and_no_name_is_used_twice() {
    let steps = "categorify: {columns: c}, normalize: {columns: x}";
    let project = Project::new(&pipeline("data/", steps, &format!("shards: 2, key: row, {ALL_FORMATS}")));
    let write = |name: &str, first: i64, words: &str| {
        let columns = [("row", ints(first..first + 2)), ("c", text(words)), ("x", floats([first as f64, 1.0]))];
        project.write(&format!("data/{name}"), &columns);
    };
    let out = project.path("out");
    let without_versions =
        || published(&out).into_iter().filter(|(path, _)| !["manifest.json", "stats.json"].contains(&path.as_str()));
    for (name, first) in [("a", 0), ("b", 10)] {
        write(name, first, "a b");
        project.run("");
    }
    let good: Vec<_> = without_versions().collect();
    let stats = project.json("stats")["splits"].clone();
    write("c", 20, "x y");
    project.run("");
    let abandoned = published(&out);
    project.run("--refit");

    assert_eq!(project.result("rollback out --to 2")["version"], 5);
    assert!(without_versions().eq(good) && project.json("stats")["splits"] == stats);
    project.expect("verify out", 0);
    assert_eq!(project.result("rollback out --to 5")["committed"], false);
    write("c", 30, "z z");
    assert_eq!(project.run("")["rows_read"], 2);
    assert_eq!(project.vocabulary("c"), "a:2 b:2 z:2");
    assert_eq!(rows_of_all_formats(&out, "train").len(), 6);
    assert_indexes_are_current(&out, "train");
    assert_tidy(&out, "train");
    let shards = published(&out).into_iter().filter(|(path, _)| path.contains("tfrecord-") || path.contains("/part-"));
    assert!(shards.into_iter().all(|(path, bytes)| abandoned.get(&path).is_none_or(|old| *old == bytes)));
}

#[test]
fn a_rollback_brings_its_own_table_and_events_back() {
    let history = "history: {key: c, time: row, features: {seen: {stat: count}}}";
    let project = Project::with_steps(&format!("join_external: {{path: sizes.csv, on: c}}, {history}"));
    project.put("sizes.csv", "c,size\na,1\n");
    project.write_words("data/a", 0, "a a");
    project.run("");
    project.put("sizes.csv", "c,size\na,22\n");
    assert_eq!(project.run("")["version"], 2);
    project.write_words("data/b", 5, "a a a");
    project.run("");
    project.result("rollback out --to 1");
    project.result("transform out data/b.parquet -o old");
    assert_eq!(
        [project.table("old/part-00000").ints("size"), project.table("old/part-00000").ints("seen")],
        [[1; 3], [2; 3]]
    );
    project.write_words("data/b", 5, "a");
    project.run("");
    assert_eq!([project.train().ints("size"), project.train().ints("seen")], [[1, 1, 22], [0, 1, 2]]);
}
