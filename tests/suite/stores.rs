//! Inputs at URLs.

mod servers;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use self::servers::{Moto, flaky_relay, web_server};
use crate::project::{CATEGORIFY, Project, assert_mentions, pipeline};
use crate::tables::{ints, parquet, text, tree};
use crate::watch::Watch;

const SECRET: &str = "open-sesame-1234";

fn assert_no_secret_is_stored(project: &Project) {
    let holds = |bytes: &Vec<u8>| bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes());
    assert!(!tree(&project.path("out")).values().any(holds));
}

#[test]
fn a_bucket_of_many_objects_behind_a_flaky_network() {
    let (moto, dropped) = (Moto::start(), Arc::new(AtomicUsize::new(0)));
    let file = |row: i64| parquet(&[("row", ints([row])), ("c", text("a"))]);
    moto.send("PUT", "clicks", b"");
    (0..1010).for_each(|row| moto.send("PUT", &format!("clicks/raw/day={}/{row}.parquet", row / 500), &file(row)));
    ["raw/_SUCCESS", "raw/day=0/", "raw2/other.parquet"]
        .into_iter()
        .for_each(|key| moto.send("PUT", &format!("clicks/{key}"), b""));

    let mut project = Project::new(&pipeline("'s3://clicks/raw', ready: _SUCCESS", CATEGORIFY, "shuffle: false"));
    let endpoint = format!("http://{}", flaky_relay(moto.address.clone(), dropped.clone()));
    for (name, value) in [
        ("ENDPOINT_URL", endpoint.as_str()),
        ("ACCESS_KEY_ID", "test"),
        ("SECRET_ACCESS_KEY", SECRET),
        ("REGION", "us-east-1"),
    ] {
        project.set_variable(&format!("AWS_{name}"), value);
    }
    assert_eq!(project.run("")["files_added"], 1010);
    assert!(project.train().ints("row").into_iter().eq(0..1010) && project.train().ints("day")[1009] == 2);
    assert!(dropped.load(Ordering::SeqCst) > 10);

    moto.send("PUT", "clicks/raw/day=0/0.parquet", &file(0));
    assert_eq!(project.run("")["version"], 1);
    let watch = Watch::start(&project, "");
    watch.message_with("watching");
    moto.send("PUT", "clicks/raw/day=3/late.csv", b"row,c\n1010,b\n");
    assert_eq!(watch.commit()["rows_read"], 1);
    watch.end("TERM");
    moto.send("DELETE", "clicks/raw/day=1/500.parquet", b"");
    project.run("");
    assert_eq!(project.vocabulary("c"), "a:1009 b:1");
    assert_no_secret_is_stored(&project);

    assert_eq!(project.result("inspect s3://clicks/raw/day=?/10*.parquet")["rows"], 21);
    assert_mentions(&project.expect("inspect s3://nothing/", 1).1, &["s3://nothing", "NoSuchBucket"]);
}

#[test]
fn a_web_server_sends_only_the_columns_that_are_needed() {
    for sends_ranges in [true, false] {
        let (project, sent) = (Project::new(""), Arc::new(AtomicUsize::new(0)));
        project.write("site/a", &[("c", ints((0..90_000).map(|row| row % 2))), ("wide", ints(0..90_000))]);
        let address = web_server(project.path("site"), SECRET, sends_ranges, sent.clone());
        let edit = |url: String| project.edit(&pipeline(&format!("'{url}'"), CATEGORIFY, "columns: c"));
        edit(format!("http://{address}/a.parquet?token={SECRET}"));
        project.run("");
        assert_eq!(project.vocabulary("c"), "0:45000 1:45000");
        assert_eq!(sent.load(Ordering::SeqCst) < 150_000, sends_ranges);
        assert_no_secret_is_stored(&project);

        edit(format!("http://{address}/a.parquet?renewed=1&token={SECRET}"));
        assert_eq!(project.run("")["version"], 1);
        edit(format!("http://me:wrong-word@{address}/a.parquet?token=wrong-word"));
        let said = project.expect("run pipeline.yaml", 1).1;
        assert!(said.contains("403") && said.contains("a.parquet") && !said.contains("wrong-word"), "{said}");
    }
}
