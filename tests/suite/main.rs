//! The integration tests, in one binary so that they link once.

mod categorify;
mod crashes;
mod edits;
mod finding;
mod groups;
mod histories;
mod joins;
mod mistakes;
mod numeric;
mod output;
mod project;
mod retraction;
mod shaping;
mod splits;
mod state;
mod status;
mod tables;
mod transform;
mod vocabularies;
mod watch;
