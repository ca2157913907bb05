//! Stable ids for values. A batch is hashed, routed to the owners of its values, counted, ranked and encoded.

pub(crate) mod categorify;
mod chunk;
mod divide;
mod earlier;
pub(crate) mod encode;
pub(crate) mod hash;
pub(crate) mod listing;
mod nominate;
pub(crate) mod pages;
pub(crate) mod rank;
mod route;
pub(crate) mod settle;
pub(crate) mod table;
pub(crate) mod usage;
