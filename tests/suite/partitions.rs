//! `output.partition_by`, and very many files.

use std::process::Command;

use crate::project::{Project, pipeline};
use crate::readers::{ALL_FORMATS, paths, rows_of_all_formats};
use crate::tables::{Table, assert_tidy, ints};

#[test]
fn any_text_stays_one_folder_and_reads_back() {
    let project = Project::new(&pipeline("data/", "", "partition_by: [c]"));
    project.write_words("data/a", 0, "../up a=b% - é ../up");
    project.write_words("data/b", 5, "é only");
    project.run("");
    let folders: Vec<String> = paths(&project.path("out"), "train", "parquet")
        .iter()
        .map(|path| path.split('/').nth(1).unwrap().to_owned())
        .collect();
    assert_eq!(folders, ["c=..%2Fup", "c=__HIVE_DEFAULT_PARTITION__", "c=a%3Db%25", "c=only", "c=é"]);
    assert_eq!(project.train().names(), "row");

    project.remove("data/b");
    project.run("");
    assert_tidy(&project.path("out"), "train");
    assert!(!project.path("out/train/c=only").exists());
    project.put("back.yaml", "inputs: {train: out/train}\noutput: {path: back, key: row, shuffle: false}");
    project.result("run back.yaml");
    assert_eq!(Table::of_split(&project.path("back"), "train").column("c"), "../up a=b% - é ../up");
}

#[test]
fn a_key_orders_each_partition_and_is_unique_across_them() {
    let project = Project::new(&pipeline(
        "data/",
        "",
        &format!("{ALL_FORMATS}, partition_by: c, key: row, shuffle: false, duplicates: ignore"),
    ));
    project.write_words("data/a", 3, "y x y");
    project.write_words("data/b", 0, "x y x x");
    assert_eq!(project.run("")["rows_written"], 6);
    assert_eq!(rows_of_all_formats(&project.path("out"), "train"), [0, 1, 2, 3, 4, 5]);
    assert_eq!(project.train().column("row"), "0 2 4 1 3 5");
}

#[test]
fn thousands_of_files_need_few_descriptors() {
    for output in ["partition_by: part".to_owned(), format!("{ALL_FORMATS}, shards: 300")] {
        let project = Project::new(&pipeline("data/", "", &output));
        for (name, rows) in [("a", 0..1500), ("b", 1500..3000)] {
            project.write(
                &format!("data/{name}"),
                &[("part", ints(rows.clone().map(|row| row % 1500))), ("row", ints(rows))],
            );
        }
        for rows in [3000, 1500] {
            let limited =
                format!("ulimit -n 64 && exec {} run pipeline.yaml -q --workers 4", env!("CARGO_BIN_EXE_shardmill"));
            let done = Command::new("sh").args(["-c", &limited]).current_dir(project.path("")).output().unwrap();
            assert!(done.status.success(), "{done:?}");
            assert!(project.train().sorted("row").into_iter().eq(0..rows));
            _ = std::fs::remove_file(project.path("data/b.parquet"));
        }
    }
}
