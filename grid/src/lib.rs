//! `shardmill grid`: one training-ready Zarr store from gridded sources, by a config of mllam-data-prep.
//!
//! It is no API of its own. The crate `shardmill` has the command and its function.

#![forbid(unsafe_code)]

mod boxes;
mod build;
mod calendar;
mod config;
mod derived;
mod digest;
mod kind;
mod op;
mod options;
mod plan;
mod request;
mod source;
mod statistics;
mod store;
mod update;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use shardmill_base::error::{Error, ErrorKind, Result};

use self::config::{Config, text};
pub use self::options::{Event, Options};
pub use self::request::{Dtype, Mode, Request, Summary};
use self::source::{Catalog, may_match};
use self::store::{Place, refused, take_place};
use self::update::Update;

const TICK: Duration = Duration::from_millis(50);

fn open(request: &Request, options: &Options) -> Result<(Config, Box<dyn Place>)> {
    if let Some(format) = request.zarr_format
        && !matches!(format, 2 | 3)
    {
        return Err(Error::usage(format!("there is no Zarr format {format}")).with_remedy("give 2 or 3"));
    }
    if request.redo_from.is_some() && request.mode != Mode::Append {
        return Err(Error::usage("`--redo-from` is for an append").with_remedy("add `--append`"));
    }
    let config = Config::load(&request.config)?;
    let interior = config.cropping.iter().map(|cropping| text(&cropping.interior));
    let own = request.config.to_string_lossy();
    let inputs = config.inputs.iter().flat_map(|input| &input.paths).map(String::as_str);
    if request.output.file_name().is_some()
        && inputs.chain(interior).chain([&*own]).any(|input| may_match(input, &request.output))
    {
        return Err(refused("it holds an input or lies in one, and no input is ever changed", &request.output));
    }
    let place = take_place(&request.output, options)?;
    Ok((config, place))
}

pub fn build(request: &Request, options: &Options) -> Result<Summary> {
    let (config, place) = open(request, options)?;
    Update { request, config: &config, place: &*place, options, is_watching: false }.run(&mut Catalog::default())
}

/// Appends again and again, until it is stopped. Only a mistake in the config or the store ends it sooner, since a
/// source may be caught half-written.
pub fn watch(
    request: &Request,
    options: &Options,
    interval: Duration,
    mut on_round: impl FnMut(&Summary),
) -> Result<()> {
    let (mut config, place) = open(request, options)?;
    let mut request = request.clone();
    let mut catalog = Catalog::default();
    // Each round would otherwise repeat the warnings of the last.
    let said = Mutex::new(BTreeSet::new());
    let outer = options.clone();
    let listener = move |event| match event {
        Event::Warning(warning) if !said.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone()) => {}
        event => outer.tell(event),
    };
    let options = &Options { listener: Arc::new(listener), ..options.clone() };
    loop {
        match (Update { request: &request, config: &config, place: &*place, options, is_watching: true })
            .run(&mut catalog)
        {
            Ok(summary) => {
                // These two ask for something once.
                (request.redo_from, request.statistics_from) = (None, None);
                on_round(&summary);
            }
            Err(error) if matches!(error.kind(), ErrorKind::Input | ErrorKind::Io) => {
                options.warn(format!("will try again: {error}"))
            }
            Err(error) if error.kind() != ErrorKind::Stopped => return Err(error),
            Err(_) => {}
        }
        let started = Instant::now();
        while options.stop.check().is_ok() && started.elapsed() < interval.max(TICK) {
            std::thread::sleep(TICK);
        }
        if options.stop.check().is_err() {
            return Ok(());
        }
        match Config::load(&request.config) {
            Ok(edited) => config = edited,
            Err(error) => options.warn(format!("going on with the config as it was: {error}")),
        }
    }
}
