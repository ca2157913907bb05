//! The profile in AWS's `config` and `credentials` files, which gives what the environment variables do not.

use std::collections::BTreeMap;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};

use crate::error::{Error, Result};
use crate::text::decode;

/// A profile with one of these gets its keys from a service or a program.
const OTHER_SOURCES: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "credential_process"];
const EXPORT: &str = "set its keys with `eval \"$(aws configure export-credentials --format env)\"`";

type Settings = BTreeMap<String, String>;

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Without `AWS_PROFILE`, a default profile that cannot be used is passed over, since the machine's role may do.
pub(super) fn with_profile(builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
    match variable("AWS_PROFILE") {
        Some(name) => apply(builder, &name).map_err(|error| error.within(format!("`AWS_PROFILE` is `{name}`"))),
        None => Ok(apply(builder.clone(), "default").unwrap_or(builder)),
    }
}

fn apply(mut builder: AmazonS3Builder, name: &str) -> Result<AmazonS3Builder> {
    use AmazonS3ConfigKey::{
        AccessKeyId, DefaultRegion, Endpoint, Region, SecretAccessKey, Token, WebIdentityTokenFile,
    };

    let profile = read_profile(name)?;
    let is_set = |key| builder.get_config_value(&key).is_some_and(|value| !value.is_empty());
    let mut wanted = Vec::new();
    if !is_set(Region) && !is_set(DefaultRegion) {
        wanted.push((Region, "region"));
    }
    if !is_set(Endpoint) {
        wanted.push((Endpoint, "endpoint_url"));
    }
    if !is_set(AccessKeyId) && !is_set(WebIdentityTokenFile) {
        check_keys(&profile)?;
        wanted.push((AccessKeyId, "aws_access_key_id"));
        wanted.push((SecretAccessKey, "aws_secret_access_key"));
        wanted.push((Token, "aws_session_token"));
    }
    for (key, setting) in wanted {
        if let Some(value) = profile.get(setting) {
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

fn check_keys(profile: &Settings) -> Result<()> {
    if let Some(source) = OTHER_SOURCES.into_iter().find(|&source| profile.contains_key(source)) {
        return Err(Error::usage(format!("that profile has `{source}`, which is not supported")).with_remedy(EXPORT));
    }
    if profile.keys().any(|key| key.starts_with("export ")) {
        return Err(
            Error::usage("that profile has lines that are meant for a shell").with_remedy("take `export` off them")
        );
    }
    if profile.contains_key("aws_access_key_id") != profile.contains_key("aws_secret_access_key") {
        return Err(Error::usage("that profile has only one of `aws_access_key_id` and `aws_secret_access_key`")
            .with_remedy("give it both"));
    }
    Ok(())
}

/// Where both files have a setting, that of `credentials` holds.
fn read_profile(name: &str) -> Result<Settings> {
    let config_path = path_of("AWS_CONFIG_FILE", "config");
    let credentials_path = path_of("AWS_SHARED_CREDENTIALS_FILE", "credentials");
    let mut config = read_sections(&config_path)?;
    let in_config = config.remove(&format!("profile {name}")).or_else(|| config.remove(name));
    let in_credentials = read_sections(&credentials_path)?.remove(name);
    if in_config.is_none() && in_credentials.is_none() {
        let [config, credentials] = [&config_path, &credentials_path].map(|path| path.display());
        return Err(Error::usage(format!("neither {config} nor {credentials} has that profile"))
            .with_remedy("check its name, or make it with `aws configure --profile`"));
    }
    let mut profile: Settings = in_config.into_iter().chain(in_credentials).flatten().collect();

    // The settings for S3 alone are indented lines, in a section that the profile names or in the profile itself.
    let services = profile.get("services").and_then(|name| config.get(&format!("services {name}")));
    let for_s3 = services.unwrap_or(&profile).get("s3").map_or("", String::as_str);
    let for_s3 = sections(for_s3, &config_path)?;
    profile.extend(for_s3.into_values().flatten().filter(|(key, _)| key == "endpoint_url"));
    Ok(profile)
}

fn path_of(variable_name: &str, file: &str) -> PathBuf {
    let home = variable("HOME").or_else(|| variable("USERPROFILE")).map_or_else(|| "~".into(), PathBuf::from);
    match variable(variable_name).map(PathBuf::from) {
        Some(given) => given.strip_prefix("~").map_or(given.clone(), |rest| home.join(rest)),
        None => home.join(".aws").join(file),
    }
}

fn read_sections(path: &Path) -> Result<BTreeMap<String, Settings>> {
    match std::fs::read(path) {
        Ok(bytes) => sections(&decode(&bytes), path),
        Err(cause) if cause.kind() == NotFound => Ok(BTreeMap::new()),
        Err(cause) => Err(Error::io("read", path, &cause)),
    }
}

fn sections(text: &str, path: &Path) -> Result<BTreeMap<String, Settings>> {
    let mut ini = Ini::new_cs();
    ini.set_multiline(true);
    // The parser's message has a line's number and none of its text, so it shows no secret.
    let parsed = ini.read(text.to_owned());
    let parsed = parsed.map_err(|problem| Error::usage(problem).with_remedy("mend it").in_file(path.display()))?;
    let setting =
        |(key, value): (String, Option<String>)| Some((key.to_lowercase(), value.filter(|own| !own.is_empty())?));
    let spaced = |name: &str| name.split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(parsed.into_iter().map(|(name, own)| (spaced(&name), own.into_iter().filter_map(setting).collect())).collect())
}
