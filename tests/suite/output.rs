//! Shards, and the files that describe them.

use serde_json::json;

use crate::project::{CATEGORIFY, Project, pipeline};
use crate::tables::{assert_tidy, floats, ints, lists, published, text};

fn rows(output: &str, workers: usize) -> Project {
    let project = Project::new(&pipeline("data/", "categorify: {columns: [c, l]}, normalize: {columns: x}", output));
    for (file, rows) in [(2, 0..400), (10, 400..1003)] {
        let words = |modulus: i64| rows.clone().map(|row| format!("v{},w ", row * row % modulus)).collect::<String>();
        let x = floats(rows.clone().map(|row| (row as f64).sqrt()));
        let columns = [("row", ints(rows.clone())), ("c", text(&words(97))), ("l", lists(&words(7))), ("x", x)];
        project.write(&format!("data/day_{file}"), &[&columns[..], &[("note", text(&words(13)))]].concat());
    }
    project.run(&format!("--workers {workers}"));
    project
}

#[test]
fn the_number_of_workers_changes_no_byte() {
    let [one, three] = [1, 3].map(|workers| published(&rows("shards: 4", workers).path("out")));
    assert!(one == three);
}

#[test]
fn shards_are_even_and_mix_all_files() {
    let project = rows("shards: 4", 2);
    let shards = project.json("manifest")["splits"]["train"]["shards"].clone();
    assert_eq!([0, 1, 2, 3].map(|shard| shards[shard]["rows"].as_u64().unwrap()), [251, 251, 250, 251]);
    assert!(project.train().sorted("row").into_iter().eq(0..1003));
    for shard in project.train().ints("row").chunks(251) {
        assert!((70..130).contains(&shard.iter().filter(|&&row| row < 400).count()));
    }
    assert_tidy(&project.path("out"), "train");
}

#[test]
fn the_seed_decides_the_order() {
    let order = |output| rows(output, 2).train().ints("row");
    assert_eq!(order("shuffle: true"), order("shuffle: {seed: 0}, shards: 3, compression: zstd"));
    assert_ne!(order("shuffle: true"), order("shuffle: {seed: 1}"));
    assert!(order("shuffle: false, shard_size: 4KiB").into_iter().eq(0..1003));
}

#[test]
fn there_are_never_more_shards_than_rows() {
    let project = Project::new(&pipeline("data/", CATEGORIFY, "shards: 8"));
    project.write_words("data/a", 0, "a b c");
    assert_eq!(project.run("")["shards_written"], 3);
}

#[test]
fn merlin_finds_roles_and_cardinalities() {
    let project = rows("labels: [row], columns: [x, row, c, l]", 1);
    assert_eq!(project.train().names(), "x row c l");
    let summary = project.json("train/_metadata");
    assert_eq!(summary["labels"], json!([{"col_name": "row", "index": 1}]));
    assert_eq!(summary["conts"], json!([{"col_name": "x", "index": 0}]));
    let features = &project.json("train/.merlin/schema")["feature"];
    assert_eq!(features[2]["intDomain"], json!({"name": "c", "max": "51", "isCategorical": true}));
    assert_eq!(features[3]["annotation"]["extraMetadata"][0]["is_list"], true);
}

#[test]
fn a_column_name_stays_inside_its_file_name() {
    let project = Project::with_steps("categorify: {columns: '*'}");
    project.write("data/a", &[("../../up", text("a"))]);
    project.run("");
    assert_eq!(project.table("out/categories/unique...%2F..%2Fup").column("../../up"), "a");
}

#[test]
fn a_first_run_points_out_other_parquet_among_its_shards() {
    let project = Project::with_steps("");
    project.write_words("data/a", 0, "a");
    project.write_words("out/train/part_0", 0, "old");
    project.warns(&["part_0.parquet", "not a shard"]);
}
