//! Real processes on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use crate::memory::{busy_project, write_day};
use crate::project::{CATEGORIFY, Project, assert_mentions, pipeline};
use crate::readers::ALL_FORMATS;
use crate::relay::Relay;
use crate::tables::{assert_tidy, published};
use crate::watch::Watch;

struct Cluster {
    project: Project,
    hosts: Vec<String>,
}

/// Below the ports that the system hands out, so that no connection takes one before its process does.
pub fn free_address() -> String {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next = || {
        format!("127.0.0.1:{}", 20_000 + (std::process::id() % 100 * 100) as u16 + TAKEN.fetch_add(1, Ordering::SeqCst))
    };
    std::iter::repeat_with(next).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

#[track_caller]
fn ends(process: Child, status: i32, words: &[&str]) {
    let done = process.wait_with_output().unwrap();
    let said = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
    assert_eq!(done.status.code(), Some(status), "{said}");
    assert!(!said.contains("panicked") && !said.contains("internal error"), "{said}");
    assert_mentions(&said, words);
}

impl Cluster {
    fn new(processes: usize, output: &str) -> Self {
        let mut project = busy_project(output, 300);
        project.set_variable("SHARDMILL_CLUSTER_KEY", "a secret");
        Self { project, hosts: (0..processes).map(|_| free_address()).collect() }
    }

    fn flags(&self, process: usize) -> String {
        format!("--hosts {} --process {process}", self.hosts.join(","))
    }

    fn command(&self, process: usize, command: &str) -> Command {
        let mut command = self.project.command(&format!("{command} {}", self.flags(process)));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn start(&self, process: usize, command: &str) -> Child {
        self.command(process, command).spawn().unwrap()
    }

    #[track_caller]
    fn all(&self, command: &str, status: i32, words: &[&str]) {
        let started: Vec<Child> = (0..self.hosts.len()).rev().map(|process| self.start(process, command)).collect();
        started.into_iter().for_each(|process| ends(process, status, words));
    }

    /// An assertion that a run finishes the work, with each row of so many days once.
    #[track_caller]
    fn assert_a_run_finishes(&self, days: i64) {
        self.all("run pipeline.yaml", 0, &[]);
        let mut rows = [self.project.train().ints("row"), self.project.split("test").ints("row")].concat();
        rows.sort_unstable();
        assert!(rows.into_iter().eq(0..300 * days));
        assert_tidy(&self.project.path("out"), "train");
    }
}

#[test]
fn any_number_of_processes_gives_the_output_of_one() {
    for output in ["shards: 3".to_owned(), format!("key: row, partition_by: part, {ALL_FORMATS}")] {
        let mut cluster = Cluster::new(3, &output);
        let alone = busy_project(&output, 300);
        let hosts = cluster.hosts.clone();
        let turns = [
            (2, "fit", ""),
            (3, "run", "--workers 1"),
            (2, "run", "--memory-limit 1MiB --workers 2"),
            (1, "run", ""),
            (3, "run", "--rebuild"),
        ];
        for (day, (processes, command, flags)) in (3..).zip(turns) {
            for project in [&cluster.project, &alone] {
                write_day(project, day, 300);
                project.remove(&format!("data/{}", day - 3));
            }
            cluster.hosts = hosts[..processes].to_vec();
            cluster.all(&format!("{command} pipeline.yaml {flags}"), 0, &[&format!("version {}", day - 2)]);
            alone.result(&format!("{command} pipeline.yaml {}", if flags == "--rebuild" { flags } else { "" }));
            assert!(published(&cluster.project.path("out")) == published(&alone.path("out")), "{output}, day {day}");
        }
    }
}

#[test]
fn followers_survey_text_files_as_the_leader_would() {
    let mut cluster = Cluster::new(3, "");
    let pipeline = pipeline("data/, on_bad_file: skip", CATEGORIFY, "");
    cluster.project = Project::new(&pipeline);
    cluster.project.set_variable("SHARDMILL_CLUSTER_KEY", "a secret");
    let alone = Project::new(&pipeline);
    // The largest files are dealt first, so the bad one goes to a follower.
    let files = [
        ("0.csv", "row,c\n0,a\n".to_owned()),
        ("1.csv", format!("row,c\n{}", "1,a\n".repeat(40))),
        ("2.csv", format!("row,c\n{}2,\"open\n", "2,b\n".repeat(30))),
        ("3.csv", format!("Clicks of Monday\n\nrow;c\n{}", "3;007\n".repeat(10))),
        ("4.jsonl", "{\"row\": 4, \"c\": \"b\"}\n".to_owned()),
    ];
    for (name, text) in &files {
        [&cluster.project, &alone].iter().for_each(|project| project.put(&format!("data/{name}"), text));
    }
    let followers = [1, 2].map(|process| cluster.start(process, "run pipeline.yaml"));
    let warnings = ["skipped", "2.csv", "3.csv: passed over"];
    let surveyed = ["surveyed text files process=1 files=0", "surveyed text files process=2 files=2"];
    ends(cluster.start(0, "run pipeline.yaml -v"), 0, &[&warnings[..], &surveyed].concat());
    followers.into_iter().for_each(|process| ends(process, 0, &[]));
    alone.warns(&warnings);
    assert!(published(&cluster.project.path("out")) == published(&alone.path("out")));
}

#[test]
fn hosts_come_from_a_file_or_the_environment_and_workers_may_differ() {
    let cluster = Cluster::new(2, "");
    cluster.project.put("hosts", format!("\u{feff}# Ours\r\n{}\r\n\r\n", cluster.hosts.join("  # first\r\n")));
    let mut commands = ["pipeline.yaml --hostfile hosts --process 0 --workers 3", "../pipeline.yaml --workers 2"]
        .map(|rest| cluster.project.command(&format!("run {rest} -q")));
    commands[1]
        .current_dir(cluster.project.path("data"))
        .env("SHARDMILL_HOSTS", cluster.hosts.join(","))
        .env("SLURM_PROCID", "1");
    commands.map(|mut command| command.spawn().unwrap()).into_iter().for_each(|process| ends(process, 0, &[]));
    assert_eq!(cluster.project.json("manifest")["version"], 1);
}

#[test]
fn strays_and_a_wrong_key_are_turned_away() {
    let cluster = Cluster::new(2, "");
    let leader = cluster.start(0, "run pipeline.yaml");
    let connect = || std::iter::repeat_with(|| TcpStream::connect(&cluster.hosts[0])).flatten().next().unwrap();
    let _silent = connect();
    connect().write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let mut earlier_release = connect();
    earlier_release.write_all(b"shardmill/1\n").unwrap();
    let mut answer = Vec::new();
    earlier_release.read_to_end(&mut answer).unwrap();
    assert!(answer.is_empty());
    connect().write_all(&[b"shardmill/2\n".as_slice(), &[0xff; 100]].concat()).unwrap();
    let other = cluster.command(1, "run pipeline.yaml").env("SHARDMILL_CLUSTER_KEY", "another").spawn().unwrap();
    ends(other, 1, &[&cluster.hosts[0], "SHARDMILL_CLUSTER_KEY"]);
    assert!(!cluster.project.path("out").exists());
    ends(cluster.start(1, "run pipeline.yaml"), 0, &[]);
    ends(leader, 0, &["another key", "does not encrypt"]);
    cluster.assert_a_run_finishes(3);
}

#[test]
fn a_peer_that_differs_or_never_comes_is_named() {
    let cluster = Cluster::new(2, "");
    cluster.project.put(
        "other.yaml",
        std::fs::read_to_string(cluster.project.path("pipeline.yaml"))
            .unwrap()
            .replace("0.8, test: 0.2", "0.5, test: 0.5"),
    );
    for (command, word) in [("run other.yaml", "another pipeline file"), ("fit pipeline.yaml", "another command")] {
        let leader = cluster.start(0, "run pipeline.yaml");
        let follower = cluster.start(1, command);
        ends(leader, 1, &[&cluster.hosts[1], word]);
        ends(follower, 1, &[&cluster.hosts[0], word]);
    }
    for process in [0, 1] {
        ends(
            cluster.start(process, "run pipeline.yaml --peer-timeout 0.3"),
            1,
            &[&cluster.hosts[1 - process], "did not come"],
        );
    }
    cluster.assert_a_run_finishes(3);
}

#[test]
fn a_bad_file_ends_all_alike_or_is_skipped() {
    let cluster = Cluster::new(2, "key: row");
    std::fs::copy(cluster.project.path("data/0.parquet"), cluster.project.path("data/again.parquet")).unwrap();
    cluster.all("run pipeline.yaml", 1, &["again.parquet", "duplicate"]);
    let text = std::fs::read_to_string(cluster.project.path("pipeline.yaml")).unwrap();
    cluster.project.edit(&text.replace("path: data/,", "path: data/, on_bad_file: skip,"));
    cluster.assert_a_run_finishes(3);
}

#[test]
fn a_watch_waits_for_a_killed_or_frozen_peer_and_forms_again() {
    for (victim, signal) in [(2, "KILL"), (1, "STOP"), (0, "KILL"), (0, "STOP")] {
        let cluster = Cluster::new(3, "");
        let start = |process| Watch::start(&cluster.project, &format!("--peer-timeout 5s {}", cluster.flags(process)));
        let mut processes: Vec<Watch> = (0..3).map(start).collect();
        processes[0].commit();
        let before = published(&cluster.project.path("out"));
        processes[victim].signal(signal);
        // A frozen peer is then missed in the middle of a commit.
        write_day(&cluster.project, 3, 300);
        for other in (0..3).filter(|&process| process != victim) {
            let said = processes[other].message_with("form again");
            assert_mentions(&said, &[&format!("process {victim} ({}) has", cluster.hosts[victim])]);
        }
        assert!(published(&cluster.project.path("out")) == before);
        match (victim, signal) {
            (1, _) => processes[victim].signal("CONT"),
            _ => {
                drop(processes.remove(victim));
                processes.insert(victim, start(victim));
            }
        }
        assert_eq!(processes[0].commit()["rows_read"], 300);
        processes.remove(0).end("TERM");
        processes.into_iter().for_each(|process| process.ends_with(0));
        cluster.assert_a_run_finishes(4);
    }
}

#[test]
fn a_watch_that_waits_for_a_peer_can_be_stopped() {
    for victim in [0, 1] {
        let cluster = Cluster::new(2, "");
        let start = |process| Watch::start(&cluster.project, &format!("--peer-timeout 3s {}", cluster.flags(process)));
        let mut processes: Vec<Watch> = (0..2).map(start).collect();
        processes[0].commit();
        drop(processes.remove(victim));
        processes[0].message_with("did not come");
        processes.remove(0).end("TERM");
    }
}

/// A run of two processes, of which the second reaches the first through the relay.
fn run_through(relay: impl FnOnce(&str) -> Relay) -> (Project, Relay, [Child; 2]) {
    let mut project = Project::with_steps(CATEGORIFY);
    project.set_variable("SHARDMILL_CLUSTER_KEY", "a secret");
    for file in 0..4 {
        let words: Vec<String> = (0..2000).map(|word| format!("private{word}")).collect();
        project.write_words(&format!("data/{file}"), file * 2000, &words.join(" "));
    }
    let mut cluster = Cluster { project, hosts: vec![free_address(), free_address()] };
    let relay = relay(&cluster.hosts[0]);
    let leader = cluster.start(0, "run pipeline.yaml");
    cluster.hosts[0] = relay.address.clone();
    let follower = cluster.start(1, "run pipeline.yaml");
    (cluster.project, relay, [leader, follower])
}

#[test]
fn a_relay_sees_no_value() {
    let (project, relay, processes) = run_through(|leader| Relay::start(leader, None));
    processes.into_iter().for_each(|process| ends(process, 0, &[]));
    assert!(project.vocabulary("c").contains("private1999:4"));
    let seen = relay.seen();
    assert!(seen.len() > 2000 * "private".len());
    for word in ["private", "a secret", "parquet", "version"] {
        assert!(!seen.windows(word.len()).any(|bytes| bytes == word.as_bytes()), "{word}");
    }
}

#[test]
fn a_byte_that_a_relay_changes_ends_the_run_with_nothing_committed() {
    // The first connection carries the leader's orders, and the second the workers' data. Their handshakes and hellos are shorter
    // than 300 bytes.
    for change in [(0, false, 400), (1, false, 300), (1, true, 300), (1, false, 5000), (1, true, 5000)] {
        let (project, _relay, [leader, follower]) = run_through(|leader| Relay::start(leader, Some(change)));
        let reader = if change.1 { [leader, follower] } else { [follower, leader] };
        for (process, words) in reader.into_iter().zip([&["was changed on its way"][..], &[]]) {
            ends(process, 1, words);
        }
        assert!(!project.path("out/manifest.json").exists(), "{change:?}");
    }
}

#[test]
fn a_signal_to_any_process_ends_a_watch_cleanly() {
    for first in [0, 1] {
        let cluster = Cluster::new(2, "");
        let mut processes: Vec<Watch> =
            (0..2).map(|process| Watch::start(&cluster.project, &cluster.flags(process))).collect();
        processes[0].commit();
        write_day(&cluster.project, 3, 300);
        assert_eq!(processes[0].commit()["rows_read"], 300);
        processes.remove(first).end("TERM");
        processes.remove(0).ends_with(0);
    }
}

#[test]
fn wrong_flags_are_named() {
    let mut project = busy_project("", 1);
    project.refuses("--hosts 127.0.0.1:1,127.0.0.1:2 --process 0", 2, &["SHARDMILL_CLUSTER_KEY"]);
    project.set_variable("SHARDMILL_CLUSTER_KEY", "a secret");
    for (flags, word) in [
        ("--hosts 127.0.0.1:1,127.0.0.1:2", "--process"),
        ("--hosts 127.0.0.1:1,127.0.0.1:2 --process 2", "from 0 to 1"),
        ("--hosts 127.0.0.1,127.0.0.1:2 --process 0", "HOST:PORT"),
        ("--hosts 127.0.0.1:1,127.0.0.1:1 --process 0", "twice"),
        ("--process 1", "--hosts"),
    ] {
        project.refuses(flags, 2, &[word]);
    }
}
