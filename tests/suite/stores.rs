//! Inputs and outputs at URLs.

mod output;
mod profiles;
mod servers;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use self::servers::{Moto, Request, reply, scripted};
use self::servers::{flaky_relay, web_server};
use crate::project::{CATEGORIFY, Project, assert_mentions, pipeline};
use crate::tables::{ints, parquet, text, tree};
use crate::watch::Watch;

pub const SECRET: &str = "open-sesame-1234";

pub fn assert_no_secret_is_stored(project: &Project) {
    let holds = |bytes: &Vec<u8>| bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes());
    assert!(!tree(&project.path("out")).values().any(holds));
}

/// Sends the project's requests for S3 to a server on loopback.
pub fn use_bucket(project: &mut Project, address: &str) {
    let endpoint = format!("http://{}", address.trim_start_matches("http://"));
    for (name, value) in [
        ("ENDPOINT_URL", endpoint.as_str()),
        ("ACCESS_KEY_ID", "test"),
        ("SECRET_ACCESS_KEY", SECRET),
        ("REGION", "us-east-1"),
    ] {
        project.set_variable(&format!("AWS_{name}"), value);
    }
}

#[test]
fn a_bucket_of_many_objects_behind_a_flaky_network() {
    let moto = Moto::start();
    let dropped = Arc::new(AtomicUsize::new(0));
    let file = |row: i64| parquet(&[("row", ints([row])), ("c", text("a"))]);
    moto.send("PUT", "clicks", b"");
    (0..1010).for_each(|row| moto.send("PUT", &format!("clicks/raw/day={}/{row}.parquet", row / 500), &file(row)));
    ["raw/_SUCCESS", "raw/day=0/", "raw2/other.parquet"]
        .into_iter()
        .for_each(|key| moto.send("PUT", &format!("clicks/{key}"), b""));

    let mut project = Project::new(&pipeline("'s3://clicks/raw', ready: _SUCCESS", CATEGORIFY, "shuffle: false"));
    use_bucket(&mut project, &flaky_relay(moto.address.clone(), dropped.clone()));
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
        let project = Project::new("");
        let sent = Arc::new(AtomicUsize::new(0));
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

#[test]
fn folders_in_a_bucket_are_only_names() {
    let moto = Moto::start();
    moto.send("PUT", "lake", b"");
    for key in ["raw/events.parquet/", "raw/none.parquet/", "raw/events.parquet_$folder$"] {
        moto.send("PUT", &format!("lake/{key}"), b"");
    }
    moto.send("PUT", "lake/raw/events.parquet/part-0.parquet", &parquet(&[("row", ints([1]))]));
    moto.send("PUT", "lake/late/a.csv", b"row\n2\n");
    let mut project = Project::new(&pipeline("[s3://lake/raw/, s3://lake/late/]", "", "shuffle: false"));
    use_bucket(&mut project, &moto.address);
    assert_eq!(project.run("")["files_added"], 2);

    moto.send("DELETE", "lake/late/a.csv", b"");
    for _ in 0..2 {
        project.warns(&["s3://lake/late/", "has no files"]);
        assert_eq!(project.train().column("row"), "1");
    }
    moto.send("PUT", "lake/raw/empty.parquet", b"");
    project.refuses("", 1, &["empty.parquet", "is empty"]);
    moto.send("PUT", "lake/raw/day//a.csv", b"row\n3\n");
    project.refuses("", 1, &["raw/day//a.csv", "`//`", "rename"]);
}

#[test]
fn a_bucket_is_waited_for_and_need_not_show_more_than_the_input() {
    let turn = AtomicUsize::new(0);
    let endpoint = scripted(move |request| {
        let about =
            "ETag: \"1\"\r\nLast-Modified: Tue, 05 Mar 2024 10:00:30 GMT\r\nContent-Disposition: inline; filename=é";
        match (turn.fetch_add(1, Ordering::SeqCst), request.range) {
            (0, _) => reply("503 Slow Down", "Retry-After: 1", b""),
            _ if request.target.ends_with("busy.csv") => reply("503 Slow Down", "Retry-After: 3600", b""),
            _ if request.target != "/lake/raw/a.csv" => reply("403 Forbidden", "Server: strict", b""),
            (_, Some(_)) => {
                reply("206 Partial Content", &format!("{about}\r\nContent-Range: bytes 0-5/6"), b"row\n1\n")
            }
            (_, None) => reply("200 OK", about, b"row\n1\n"),
        }
    });
    let mut project = Project::new(&pipeline("s3://lake/raw/a.csv", "", ""));
    use_bucket(&mut project, &endpoint);
    assert_eq!(project.run("")["rows_written"], 1);
    assert_mentions(&project.expect("inspect s3://lake/busy.csv", 1).1, &["busy.csv", "503", "Retry-After"]);
}
