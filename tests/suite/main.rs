//! The integration tests, in one binary so that they link once.

mod categorify;
mod crashes;
mod edits;
mod finding;
mod histories;
mod mistakes;
mod numeric;
mod output;
mod project;
mod retraction;
mod state;
mod status;
mod tables;
mod transform;
mod watch;
