//! Checksums, and `verify`.

use std::fs;

use shardmill::{Encoder, Value};

use crate::project::{CATEGORIFY, Project, assert_mentions, pipeline};
use crate::readers::ALL_FORMATS;
use crate::tables::{ints, tree};

fn committed(output: &str) -> Project {
    let project = Project::new(&pipeline("data/", CATEGORIFY, output));
    project.write_words("data/a", 0, "a b b");
    project.write_words("data/b", 3, "c");
    project.run("--workers 1");
    project
}

/// The file keeps its length.
fn flip(project: &Project, name: &str) {
    let mut bytes = fs::read(project.path(name)).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(project.path(name), bytes).unwrap();
}

#[test]
fn the_manifest_has_the_checksum_of_every_shard() {
    let project = committed(ALL_FORMATS);
    let checksum = |path: &serde_json::Value| {
        let bytes = fs::read(project.path("out").join(path.as_str().unwrap())).unwrap();
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&bytes))
    };
    let manifest = project.json("manifest");
    let shards = manifest["splits"]["train"]["shards"].as_array().unwrap();
    assert!(shards.iter().any(|shard| shard["files"].is_object()));
    for shard in shards {
        assert_eq!(shard["checksum"], checksum(&shard["path"]));
        for (part, path) in shard["files"].as_object().into_iter().flatten() {
            assert_eq!(shard["checksums"][part], checksum(path));
        }
    }
}

#[test]
fn each_damaged_file_is_named_with_a_remedy_that_works() {
    let is_checked = |name: &String| ["part-", "unique.", "packs/", "manifest"].iter().any(|part| name.contains(part));
    let names: Vec<String> = tree(&committed("").path("out")).into_keys().filter(is_checked).collect();
    assert_eq!(names.len(), 6);
    for name in &names {
        let project = committed("");
        assert_eq!(project.result("verify out")["files"], 6);
        flip(&project, &format!("out/{name}"));
        let (printed, said) = project.expect("verify out --json", 1);
        let found: serde_json::Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(found["damaged"][0]["file"], format!("out/{name}"));
        let remedy = ["--reshuffle", "--rebuild"].into_iter().find(|flag| said.contains(flag));
        if remedy.is_none() {
            assert_mentions(&said, &["delete it"]);
            fs::remove_file(project.path("out").join(name)).unwrap();
        }
        project.run(remedy.unwrap_or_default());
        project.expect("verify out", 0);
    }

    let project = committed("");
    names.iter().for_each(|name| flip(&project, &format!("out/{name}")));
    assert_mentions(&project.expect("verify out", 1).1, &names.iter().map(String::as_str).collect::<Vec<_>>());
    flip(&project, "out/_state/commit-1");
    assert_mentions(&project.expect("verify out", 1).1, &["commit-1", "backup"]);
}

#[test]
fn damage_is_not_copied_into_a_new_shard_or_a_whole_copy() {
    let project = committed("");
    flip(&project, "out/train/part-00001-00000.parquet");
    project.remove("data/b");
    project.refuses("", 1, &["part-00001-00000", "--reshuffle"]);

    let project = committed(ALL_FORMATS);
    let manifest = project.json("manifest");
    let shard = manifest["splits"]["train"]["shards"].as_array().unwrap().iter().find(|own| own["format"] == "dlrm");
    let path = shard.unwrap()["path"].as_str().unwrap();
    flip(&project, &format!("out/{path}"));
    project.write_words("data/c", 4, "d");
    project.refuses("", 1, &[path, "--reshuffle"]);
}

#[test]
fn damage_is_not_merged_into_a_new_run_or_served() {
    let project = Project::with_steps(CATEGORIFY);
    let write = |day: i64| project.write(&format!("data/{day}"), &[("c", ints(day * 500..(day + 1) * 500))]);
    for day in 0..3 {
        write(day);
        project.run("--workers 1");
    }
    let encoder = Encoder::open(project.path("out"), None).unwrap();
    flip(&project, "out/_state/packs/1-ids-0");
    project.write("data/9", &[("c", ints([1200]))]);
    project.refuses("", 1, &["1-ids-0", "damaged"]);
    assert_mentions(&Encoder::open(project.path("out"), None).unwrap_err().to_string(), &["1-ids-0", "damaged"]);
    assert_eq!(encoder.current().encode([("c", Value::Int(7))]).unwrap(), [Value::Int(10)]);
}
