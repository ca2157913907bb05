//! The integration tests, in one binary so that they link once.

mod categorify;
mod columnar;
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
mod stores;
mod tables;
mod text;
mod tools;
mod transform;
mod vocabularies;
mod watch;
