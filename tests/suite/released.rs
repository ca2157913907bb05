//! What a release has stored goes on as that release would have gone on with it. `tests/fixtures/make.py` says what the
//! archive holds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use shardmill::Encoder;

use crate::project::{Project, assert_mentions};
use crate::tables::{Table, json, published, put, tree};

const PROJECTS: [&str; 5] = ["steps", "formats", "text", "readings", "units"];
/// In each project, of the file that has not been added yet.
const LATER_ROWS: usize = 12;

fn unpacked(name: &str) -> Project {
    let project = Project::new("");
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/0.1.0.tar.gz"));
    tar.arg("-C").arg(project.path("")).args(["--strip-components=1", name]);
    assert!(tar.status().unwrap().success());
    project
}

fn copy(project: &Project, from: &str, to: &str) {
    for (name, bytes) in tree(&project.path(from)) {
        put(&project.path(to).join(name), bytes);
    }
}

fn day_file(project: &Project, day: &str) -> PathBuf {
    let mut names = tree(&project.path("data")).into_keys().map(|name| project.path("data").join(name));
    names.find(|path| path.file_name().unwrap().to_string_lossy().starts_with(day)).unwrap()
}

/// Parquet is compared by its rows, since a newer library may write other bytes.
#[track_caller]
fn assert_published_as(project: &Project, expected: &str) {
    let out = project.path("out");
    let expected = project.path(expected);
    let found_files = published(&out);
    let expected_files = published(&expected);
    assert_eq!(found_files.keys().collect::<Vec<_>>(), expected_files.keys().collect::<Vec<_>>());
    for (name, bytes) in &expected_files {
        if name.ends_with(".parquet") {
            assert_eq!(Table::read([out.join(name)]), Table::read([expected.join(name)]), "{name}");
        } else if name != "manifest.json" && !name.ends_with("/_metadata") {
            assert!(found_files[name] == *bytes, "{name} differs");
        }
    }
    let found = json(&out.join("manifest.json"));
    let expected = json(&expected.join("manifest.json"));
    for key in ["generation", "version", "columns"] {
        assert_eq!(found[key], expected[key]);
    }
}

#[test]
fn a_stored_dataset_takes_files_and_edits_as_its_release_did() {
    for name in PROJECTS {
        let project = unpacked(name);
        let before = published(&project.path("out"));
        let idle = project.run("");
        assert!(idle["committed"] == false && idle["rows_read"] == 0, "{name}: {idle}");
        assert!(before == published(&project.path("out")), "{name}");
        project.expect("status out", 0);

        copy(&project, "later", "data");
        // The release took the row of units for one of the file's rows.
        assert_eq!(project.run("")["rows_read"], LATER_ROWS + usize::from(name == "units"), "{name}");
        assert_published_as(&project, "expected/added");

        fs::remove_file(day_file(&project, "2.")).unwrap();
        assert_eq!(project.run("")["rows_read"], 0, "{name}");
        assert_published_as(&project, "expected/removed");

        let pipeline = fs::read_to_string(project.path("pipeline.yaml")).unwrap();
        project.edit(&format!("# A comment.\n{pipeline}"));
        assert_eq!(project.run("")["rows_read"], 0, "{name}");

        project.edit(&fs::read_to_string(project.path("edited.yaml")).unwrap());
        project.run("");
        assert_published_as(&project, "expected/edited");
    }
}

#[test]
fn a_stored_dataset_and_its_export_serve_what_their_release_did() {
    for name in PROJECTS {
        let project = unpacked(name);
        project.expect("transform out later -o served", 0);
        assert_eq!(project.table("served/part-00000"), project.table("expected/served/part-00000"), "{name}");
    }
    for name in ["steps", "formats", "readings"] {
        let project = unpacked(name);
        let raw = project.table("later/5");
        let expected = project.table("expected/served/part-00000");
        let encoders = ["out", "export"].map(|folder| Encoder::open(project.path(folder), None).unwrap());
        for encoder in &encoders {
            let served = encoder.current().transform(&raw.0[0]).unwrap();
            assert_eq!(served.columns(), expected.0[0].columns(), "{name}");
        }
        copy(&project, "later", "data");
        project.run("");
        project.expect("export out -o export", 0);
        for encoder in &encoders {
            assert!(encoder.refresh().unwrap());
            assert_eq!(encoder.current().version(), 5);
        }
    }
}

#[test]
fn a_mended_reading_waits_for_a_rebuild() {
    let project = unpacked("readings");
    copy(&project, "later", "data");
    project.warns(&["`user`", "`colour`", "`seen`", "`event`", "--rebuild"]);
    let (_, said) = project.expect("run pipeline.yaml --rebuild", 0);
    assert!(!said.contains("--rebuild"), "{said}");
    assert_eq!(project.table("out/categories/unique.colour").data_type("colour"), "Utf8");
    assert_mentions(&project.table("out/categories/unique.seen").data_type("seen"), &["UTC"]);

    let project = unpacked("units");
    copy(&project, "later", "data");
    project.warns(&["5.csv", "line 2", "--rebuild"]);
    project.run("--rebuild");
    assert_eq!(project.train().data_type("temp"), "Float64");
}

#[test]
fn a_stored_grid_is_appended_to_as_its_release_did() {
    let project = unpacked("grid");
    copy(&project, "later.zarr", "source.zarr");
    project.result("grid config.yaml -o out.zarr --append");
    let found = tree(&project.path("out.zarr"));
    let expected = tree(&project.path("expected.zarr"));
    let chunks: Vec<&String> =
        expected.keys().filter(|name| name.starts_with("state") && !name.contains("/.")).collect();
    assert!(chunks.len() > 8);
    for name in chunks {
        assert!(found[name] == expected[name], "{name} differs");
    }
    assert!(found["state/.shardmill"].starts_with(b"shardmill grid 2"));
    assert_eq!(project.result("grid config.yaml -o out.zarr --append")["committed"], false);
}

#[test]
fn readers_leave_format_1_as_it_is_and_the_first_commit_migrates_it() {
    let project = unpacked("steps");
    let before = tree(&project.path("out"));
    project.expect("status out", 0);
    project.expect("export out -o again", 0);
    project.expect("transform out later -o served", 0);
    assert_mentions(&project.expect("verify out", 0).1, &["only the length"]);
    assert!(before == tree(&project.path("out")));

    copy(&project, "later", "data");
    project.run("--memory-limit 1MiB");
    assert_published_as(&project, "expected/added");
    assert_eq!(project.result("verify out")["without_checksum"], 0);
    // The older part of the log stays, for a vocabulary that the pipeline no longer has.
    let is_log = |name: &String| name.contains("4-ids0") || name.contains("4-groups");
    assert!(before.keys().any(is_log) && !tree(&project.path("out/_state/packs")).keys().any(is_log));
    let raw = project.table("later/5");
    let served =
        |folder: &str, version| Encoder::open(project.path(folder), version).unwrap().current().transform(&raw.0[0]);
    assert_eq!(served("out", Some(4)).unwrap(), served("again", None).unwrap());
}

#[test]
fn format_1_can_be_tagged_erased_from_and_rolled_back_to() {
    let project = unpacked("formats");
    let before = project.vocabulary("c");
    let value = project.table("out/categories/unique.c").words("c").remove(0);
    project.result("tag out released");
    project.put("erased.csv", format!("c\n{value}\n"));
    let pipeline = std::fs::read_to_string(project.path("pipeline.yaml")).unwrap();
    project.edit(&pipeline.replace("data/", "{path: data/, exclude: {column: c, path: erased.csv}}"));
    project.run("");
    assert_eq!(project.vocabulary("c"), format!("-:0 {}", before.split_once(' ').unwrap().1));
    assert_mentions(&project.expect("rollback out --to released", 0).1, &["before an erasure"]);
    assert_eq!(project.vocabulary("c"), before);
    project.expect("verify out", 0);
}
