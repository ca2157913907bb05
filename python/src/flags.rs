//! The keywords of `run` and `fit`, as the library's options.

use std::collections::BTreeMap;
use std::path::PathBuf;

use shardmill::cli::{ClusterFlags, WorkingFolder};
use shardmill::{Device, Error, Options, Result, Rewrite};
use shardmill_base::config::{parse_duration, parse_size};
use shardmill_base::wording::nearest;

/// A keyword that is `True` has no text.
pub type Flags = BTreeMap<String, Option<PathBuf>>;

const SWITCHES: [&str; 6] = ["dry_run", "check", "accept", "drop_missing", "quiet", "json"];
const REWRITES: [(&str, Rewrite); 3] =
    [("reshuffle", Rewrite::Reshuffle), ("refit", Rewrite::Refit), ("rebuild", Rewrite::Rebuild)];
const VALUES: [&str; 9] =
    ["workers", "memory_limit", "scratch", "device", "hosts", "hostfile", "host_file", "process", "peer_timeout"];

/// Only `run` `may_rewrite`.
pub fn options(flags: &Flags, may_rewrite: bool, folder: &WorkingFolder) -> Result<Options> {
    check_names(flags, may_rewrite)?;
    let path = |name: &str| {
        let mut path = flags.get(name).cloned().flatten()?;
        folder.make_absolute(&mut path);
        Some(path)
    };
    let mut options =
        Options::default().dry_run(flags.contains_key("dry_run")).drop_missing(flags.contains_key("drop_missing"));
    options = options.check(flags.contains_key("check")).accept(flags.contains_key("accept"));
    if flags.contains_key("check") && !flags.contains_key("dry_run") {
        return Err(
            Error::usage("`check` is for a dry run, since any other checks anyway").with_remedy("add `dry_run=True`")
        );
    }
    let workers = |text: &str| text.parse().ok().filter(|workers| (1..=256).contains(workers));
    if let Some(workers) = read(flags, "workers", "a number from 1 to 256", workers)? {
        options = options.workers(workers);
    }
    let memory = |text: &str| parse_size(text).ok().filter(|&bytes| bytes >= 1 << 20);
    if let Some(bytes) = read(flags, "memory_limit", "a size of 1MiB or more, such as `2GiB`", memory)? {
        options = options.memory_limit(bytes);
    }
    let device = |text: &str| match text {
        "cpu" => Some(Device::Cpu),
        "cuda" => Some(Device::Cuda),
        _ => None,
    };
    if let Some(device) = read(flags, "device", "`cpu` or `cuda`", device)? {
        options = options.device(device);
    }
    if let Some(scratch) = path("scratch") {
        options = options.scratch(scratch);
    }
    match REWRITES.iter().filter(|(name, _)| flags.contains_key(*name)).collect::<Vec<_>>()[..] {
        [] => {}
        [&(name, rewrite)] => match &flags[name] {
            Some(columns) => options = options.rebuild_columns([columns.to_string_lossy()]),
            None => options = options.rewrite(rewrite),
        },
        _ => return Err(Error::usage("give only one of `reshuffle`, `refit` and `rebuild`")),
    }

    let cluster = ClusterFlags {
        hosts: read(flags, "hosts", "a list of `HOST:PORT`", |text| Some(text.to_owned()))?,
        hostfile: path("hostfile").or(path("host_file")),
        process: read(flags, "process", "a whole number from 0", |text| text.parse().ok())?,
        peer_timeout: read(flags, "peer_timeout", "a time such as `90s`", |text| parse_duration(text).ok())?,
    };
    if cluster.hosts.is_some() && cluster.hostfile.is_some() {
        return Err(Error::usage("give only one of `hosts` and `hostfile`"));
    }
    if let Some(cluster) = cluster.cluster()? {
        options = options.cluster(cluster);
    }
    Ok(options)
}

fn check_names(flags: &Flags, may_rewrite: bool) -> Result<()> {
    let mut switches = SWITCHES.to_vec();
    if may_rewrite {
        switches.extend(REWRITES.map(|(name, _)| name));
    }
    let known = [&switches[..], &VALUES].concat();
    for (name, value) in flags {
        let is_switch = switches.contains(&name.as_str());
        if !known.contains(&name.as_str()) {
            let remedy = match nearest(name, &known) {
                Some(near) => format!("did you mean `{near}`, the flag `--{}`?", near.replace('_', "-")),
                None => format!("the keywords are `{}`", known.join("`, `")),
            };
            return Err(Error::usage(format!("unknown keyword `{name}`")).with_remedy(remedy));
        } else if is_switch && value.is_some() && name != "rebuild" {
            return Err(Error::usage(format!("`{name}` must be `True` or `False`")));
        } else if !is_switch && value.is_none() {
            return Err(Error::usage(format!("`{name}` needs a value, and not `True`")));
        }
    }
    Ok(())
}

fn read<T>(flags: &Flags, name: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(Some(value)) = flags.get(name) else { return Ok(None) };
    let text = value.to_string_lossy();
    parse(&text).map(Some).ok_or_else(|| Error::usage(format!("`{name}` must be {wanted}, but is `{text}`")))
}
