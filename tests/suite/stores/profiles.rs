//! AWS's profiles.

use std::sync::{Arc, Mutex};

use super::{SECRET, reply, scripted};
use crate::project::{Project, assert_mentions};

/// The head of the last request that a server on loopback has got, with these files and variables. `URL` stands for that server.
fn request_with(config: &str, credentials: &str, variables: &[(&str, &str)]) -> String {
    let seen = Arc::new(Mutex::new(String::new()));
    let last = seen.clone();
    let url = scripted(move |request| {
        last.lock().unwrap().clone_from(&request.head);
        reply("403 Forbidden", "", b"")
    });
    let mut project = Project::new("");
    project.put("home/.aws/config", config.replace("URL", &url));
    project.put("home/.aws/credentials", credentials);
    project.set_variable("HOME", "home");
    // A fault in reading the files must not send the request to AWS.
    project.set_variable("AWS_PROXY_URL", "http://127.0.0.1:1");
    project.set_variable("AWS_PROXY_EXCLUDES", "127.0.0.1");
    variables.iter().for_each(|(name, value)| project.set_variable(name, &value.replace("URL", &url)));
    let said = project.expect("inspect s3://lake/raw/", 1).1;
    assert!(said.contains("403") && !said.contains(SECRET), "{said}");
    seen.lock().unwrap().clone()
}

fn keys(profile: &str, key: &str) -> String {
    format!("[{profile}]\naws_access_key_id = {key}\naws_secret_access_key = {SECRET}\n")
}

#[test]
fn a_profile_gives_what_no_variable_does() {
    let config =
        "[default]\nregion = eu-west-1\nendpoint_url = URL\n[profile Lake]\nregion = eu-north-1\nendpoint_url = URL\n";
    let credentials = keys("default", "USUAL") + &keys("Lake", "NAMED") + "aws_session_token = brief\n";
    let request = |variables: &[(&str, &str)]| request_with(config, &credentials, variables);
    assert_mentions(&request(&[]), &["Credential=USUAL/", "/eu-west-1/"]);
    let named = ("AWS_PROFILE", "Lake");
    assert_mentions(&request(&[named]), &["Credential=NAMED/", "/eu-north-1/", "x-amz-security-token: brief"]);
    let own =
        [named, ("AWS_ACCESS_KEY_ID", "OWN"), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_DEFAULT_REGION", "us-west-2")];
    let head = request(&own);
    assert!(head.contains("Credential=OWN/") && head.contains("/us-west-2/") && !head.contains("brief"), "{head}");
}

#[test]
fn the_files_are_read_as_people_save_them() {
    let credentials =
        format!("\u{feff}; Ours\r\n[ lake ]\r\n\r\nAWS_ACCESS_KEY_ID=NAMED\r\nAWS_SECRET_ACCESS_KEY: {SECRET} \r\n");
    for config in [
        "[profile  lake]\nendpoint_url=URL # local\n",
        "[profile lake]\nservices = local\n[services local]\ns3 =\n  endpoint_url = URL\n",
        "[profile lake]\ns3 =\n\tmax_concurrent_requests = 9\n\tendpoint_url = URL\noutput = json",
    ] {
        assert_mentions(&request_with(config, &credentials, &[("AWS_PROFILE", "lake")]), &["Credential=NAMED/"]);
    }
}

#[test]
fn a_default_profile_that_cannot_be_used_is_passed_over() {
    let head = request_with("[default]\nrole_arn = r\n", &keys("default", "USUAL"), &[("AWS_ENDPOINT_URL", "URL")]);
    assert!(head.contains("lake") && !head.contains("USUAL"), "{head}");
}

#[test]
fn a_named_profile_that_cannot_be_used_is_refused_with_the_cause() {
    let mut project = Project::new("");
    for (name, value) in
        [("AWS_PROFILE", "lake"), ("AWS_CONFIG_FILE", "aws"), ("AWS_ENDPOINT_URL", "http://127.0.0.1:1")]
    {
        project.set_variable(name, value);
    }
    for (config, cause) in [
        (keys("profile sea", "OTHER"), "has that profile"),
        ("[profile lake]\nsso_session = work".to_owned(), "export-credentials"),
        (format!("[profile lake]\naws_secret_access_key = {SECRET}"), "only one of"),
        (format!("[profile lake]\n[{SECRET}"), "line 2"),
    ] {
        project.put("aws", config);
        let said = project.expect("inspect s3://lake/raw/", 2).1;
        assert_mentions(&said, &["s3://lake", "`AWS_PROFILE` is `lake`", cause]);
        assert!(!said.contains(SECRET), "{said}");
    }
}
