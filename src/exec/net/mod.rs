//! The connections between the processes of a cluster.

mod connection;
pub(super) mod control;
mod handshake;
pub(super) mod mesh;
pub(super) mod rendezvous;
