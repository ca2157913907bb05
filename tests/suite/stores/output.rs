//! What is said of a store that cannot take an output.

use std::sync::{Arc, Mutex};

use super::{Request, SECRET, reply, scripted, use_bucket};
use crate::project::{Project, assert_mentions};

fn project_for(path: &str) -> Project {
    let project = Project::new(&format!("inputs: {{train: data/}}\noutput: {{path: '{path}'}}"));
    project.write_words("data/a", 0, "a b");
    project
}

/// What a run says of a server that gives every request this answer, and the paths that were asked for.
fn run_against(status: &'static str, body: String) -> (String, Vec<String>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let noted = asked.clone();
    let address = scripted(move |request: &Request| {
        noted.lock().unwrap().push(request.target.clone());
        reply(status, "ETag: \"1\"", body.as_bytes())
    });
    let mut project = project_for("s3://lake/out");
    use_bucket(&mut project, &address);
    let said = project.expect("run pipeline.yaml", 1).1;
    assert!(!said.contains(SECRET), "{said}");
    (said, asked.lock().unwrap().clone())
}

#[test]
fn a_store_that_cannot_create_conditionally_is_refused_before_any_work() {
    for status in ["200 OK", "501 Not Implemented"] {
        let (said, asked) = run_against(status, String::new());
        assert_mentions(&said, &["s3://lake/out", "If-None-Match"]);
        assert!(
            asked.iter().all(|path| ["/lake/out/_state/lock", "/lake?delete"].contains(&path.as_str())),
            "{asked:?}"
        );
    }
}

#[test]
fn a_refusal_names_the_key_and_the_likely_cause() {
    for (status, code, remedy) in [
        ("403 Forbidden", "AccessDenied", "write and delete"),
        ("403 Forbidden", "SignatureDoesNotMatch", "does not accept"),
        ("400 Bad Request", "ExpiredToken", "renew"),
        ("404 Not Found", "NoSuchBucket", "creates no bucket"),
    ] {
        let (said, _) = run_against(status, format!("<Error><Code>{code}</Code><Message>{SECRET}</Message></Error>"));
        assert_mentions(&said, &["s3://lake/out/_state/lock", code, remedy]);
    }
}

#[test]
fn a_url_that_cannot_be_an_output_is_named() {
    for (path, words) in [
        ("https://example.com/out", "web server"),
        ("s4://lake/out", "`s3`"),
        ("s3:///out", "no bucket"),
        ("s3://lake/a/../out", "no valid key"),
        (&format!("az://lake/out?sig={SECRET}"), "AZURE_STORAGE_SAS_TOKEN"),
        (&format!("s3://me:{SECRET}@lake/out"), "environment"),
    ] {
        let said = project_for(path).expect("run pipeline.yaml", 2).1;
        assert_mentions(&said, &["pipeline.yaml", words]);
        assert!(!said.contains(SECRET), "{said}");
    }
}

#[test]
fn a_setting_that_cannot_be_sent_is_named_and_a_line_end_is_passed_over() {
    let address = scripted(|_: &Request| reply("403 Forbidden", "", b"<Error><Code>AccessDenied</Code></Error>"));
    for (variable, value, status, words) in [
        ("AWS_ENDPOINT_URL", "127.0.0.1:9", 2, "http://"),
        ("AWS_ACCESS_KEY_ID", "key\u{200b}", 2, "AWS_ACCESS_KEY_ID"),
        ("AWS_SESSION_TOKEN", &format!("{SECRET}\n  more"), 2, "AWS_SESSION_TOKEN"),
        ("AWS_ACCESS_KEY_ID", "key\r", 1, "AccessDenied"),
        ("AWS_REGION", "eu-west-1\n", 1, "AccessDenied"),
    ] {
        let mut project = project_for("s3://lake/out");
        use_bucket(&mut project, &address);
        project.set_variable(variable, value);
        let said = project.expect("status s3://lake/out", status).1;
        assert!(said.contains(words) && !said.contains(SECRET), "{said}");
    }
}
