//! What lies beside the data: one rule, tried on a disk and in a bucket.

use crate::project::{CATEGORIFY, Project, assert_mentions, pipeline};
use crate::stores::{Moto, use_bucket};

/// A project whose folder `data` is on its disk or in a bucket.
struct Lake<'a> {
    project: Project,
    bucket: Option<(&'a Moto, String)>,
}

impl<'a> Lake<'a> {
    fn both(moto: &'a Moto, bucket: &str) -> [Self; 2] {
        moto.send("PUT", bucket, b"");
        let mut remote = Project::new("");
        use_bucket(&mut remote, &moto.address);
        [
            Self { project: Project::new(""), bucket: None },
            Self { project: remote, bucket: Some((moto, bucket.into())) },
        ]
    }

    /// A CSV file with one row.
    fn put(&self, name: &str, row: usize) {
        let text = format!("row,c\n{row},a\n");
        match &self.bucket {
            Some((moto, bucket)) => {
                moto.send("PUT", &format!("{bucket}/{}", name.replace('#', "%23")), text.as_bytes())
            }
            None => self.project.put(name, text),
        }
    }

    fn path(&self, name: &str) -> String {
        self.bucket.as_ref().map_or(name.to_owned(), |(_, bucket)| format!("s3://{bucket}/{name}"))
    }

    fn read(&self, paths: &[&str], more: &str) {
        let paths: Vec<String> = paths.iter().map(|name| format!("'{}'", self.path(name))).collect();
        self.project.edit(&pipeline(&format!("[{}], {more}", paths.join(", ")), CATEGORIFY, "shuffle: false"));
    }
}

#[test]
fn disks_and_buckets_follow_one_rule() {
    let moto = Moto::start();
    Lake::both(&moto, "leftovers").iter().for_each(leftovers_are_skipped_with_a_word);
    Lake::both(&moto, "tables").iter().for_each(a_table_with_a_log_is_refused);
    Lake::both(&moto, "paths").iter().for_each(markers_and_misspelt_paths_are_seen);
}

fn leftovers_are_skipped_with_a_word(lake: &Lake) {
    let data = ["0.part", "_source=web/a.csv", "a.csv", "old.bak/a.csv", "site=x.tmp/a.csv"];
    let hidden = ["_temporary/0/a.csv", ".a.csv.swp", "a.csv.tmp", "__MACOSX/a.csv"];
    let leftovers = ["a.csv~", "a.csv.bak", "#a.csv#", "~$a.csv", "b.csv._COPYING_", "b.csv.crdownload", "Thumbs.db"];
    for (row, name) in data.iter().chain(&hidden).chain(&leftovers).chain(&["next.tmp/a.csv"]).enumerate() {
        lake.put(&format!("data/{name}"), row);
    }
    lake.read(&["data/"], "");
    let said = lake.project.expect("run pipeline.yaml", 0).1;
    assert_mentions(&said, &[&leftovers[..], &["next.tmp/"]].concat());
    assert!(!said.contains("_temporary"), "{said}");
    assert_eq!(lake.project.train().column("row"), "0 1 2 3 4");
    assert_mentions(&lake.project.expect(&format!("inspect {}", lake.path("data")), 0).1, &["a.csv.bak"]);

    lake.read(&["data/", "data/a.csv~", "data/*.bak", "data/next.tmp"], "on_missing: keep");
    let said = lake.project.expect("run pipeline.yaml", 0).1;
    assert!(!said.contains("a.csv~") && !said.contains("next.tmp"), "{said}");
    assert_eq!(lake.project.train().column("row"), "0 1 2 3 4 10 9 16");

    // The ledger now has files that the rule skips, as that of an older dataset may.
    lake.read(&["data/"], "on_missing: keep");
    lake.project.warns(&["keeps the 3 rows", "a.csv.bak"]);
    lake.project.run("--drop-missing");
    assert_eq!(lake.project.train().len(), 8);
    lake.read(&["data/"], "");
    lake.project.warns(&["loses the 3 rows", "a.csv.bak"]);
    assert_eq!([lake.project.train().column("row"), lake.project.vocabulary("c")], ["0 1 2 3 4", "a:5"]);
}

fn a_table_with_a_log_is_refused(lake: &Lake) {
    let logs = [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-4f2a.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("_spark_metadata", "_spark_metadata/0"),
    ];
    for (place, (name, log)) in logs.into_iter().enumerate() {
        lake.put(&format!("{place}/table/{log}"), 0);
        lake.put(&format!("{place}/table/data/day=1/a.csv"), 1);
        // The folder of a Delta table itself is read by its log.
        for way in ["", "table", "table/data/day=1", "*/*/*/*.csv"]
            .into_iter()
            .filter(|way| (name, *way) != ("Delta", "table"))
        {
            lake.read(&[&format!("{place}/{way}")], "on_bad_file: skip");
            lake.project.refuses("", 1, &[name, "log"]);
        }
    }
    lake.put("0/plain/metadata/2024.metadata.json", 0);
    lake.put("0/plain/a.csv", 2);
    lake.read(&["0/p*/*.csv", "0/table/data/day=1/a.csv"], "");
    lake.project.warns(&["Delta", "read whole"]);
    assert_eq!(lake.project.train().column("row"), "2 1");

    let table = lake.path("0/table/data");
    for command in ["init", "inspect", "validate", "regenerate -o even", "transform -o encoded out"] {
        assert_mentions(&lake.project.expect(&format!("{command} {table}"), 1).1, &["Delta"]);
    }
    let join = format!("join_external: {{path: '{table}', on: row}}");
    lake.project.edit(&pipeline(&lake.path("0/plain/a.csv"), &join, ""));
    lake.project.refuses("", 1, &["Delta"]);
}

fn markers_and_misspelt_paths_are_seen(lake: &Lake) {
    lake.put("table/day=1/a.csv", 1);
    lake.read(&["table/day=1/", "tabel/"], "");
    lake.project.refuses("", 1, &["tabel", "does not exist"]);
    lake.read(&["table/day=1/", "table/dya=*"], "ready: _SUCCESS");
    lake.project.warns(&["dya=*", "has no files"]);
    assert!(!lake.project.path("out/manifest.json").exists());
    lake.put("table/_SUCCESS", 0);
    assert_eq!(lake.project.run("")["rows_written"], 1);
}

#[test]
fn the_descriptions_and_caches_of_a_saved_dataset_are_no_data() {
    let project = Project::with_steps("");
    let batch = arrow_array::RecordBatch::try_from_iter([("row", crate::tables::ints([1]))]).unwrap();
    let mut stream = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    stream.write(&batch).unwrap();
    let bytes = stream.into_inner().unwrap();
    for name in ["train/data-00000-of-00001.arrow", "train/cache-1f.arrow"] {
        project.put(&format!("data/{name}"), &bytes);
    }
    for name in ["train/dataset_info.json", "train/state.json", "dataset_dict.json"] {
        project.put(&format!("data/{name}"), "{\n  \"a\": 1\n}");
    }
    project.put("data/us/state.json", "{\"row\": 2}\n");
    project.warns(&["cache-1f.arrow"]);
    assert_eq!(project.train().column("row"), "1 2");
}

#[cfg(target_os = "linux")]
#[test]
fn odd_names_and_closed_folders_lose_no_file() {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::DirBuilderExt;

    let project = Project::new(&pipeline("[data/*.csv, data/]", "", "shuffle: false"));
    project.put("data/a.csv", "row\n1\n");
    std::fs::write(project.path("data").join(std::ffi::OsStr::from_bytes(b"caf\xe9.csv")), "row\n2\n").unwrap();
    std::fs::DirBuilder::new().mode(0o000).create(project.path("data/lost+found")).unwrap();
    project.run("");
    std::fs::remove_dir(project.path("data/lost+found")).unwrap();
    project.edit(&pipeline("data/*.csv", "", "shuffle: false"));
    project.run("");
    assert_eq!(project.train().column("row"), "1 2");
    project.put("data/caf\\xe9.csv", "row\n3\n");
    project.refuses("", 1, &["caf\\xe9.csv", "UTF-8"]);
}
