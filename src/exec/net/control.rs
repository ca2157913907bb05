//! The control channel between the leader and a follower. Both ends send heartbeats, so silence means that the other is
//! frozen or cut off.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arrow_schema::SchemaRef;
use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use shardmill_base::error::Error;

use super::connection::Connection;
use crate::exec::opening::Opening;
use crate::model::state::Vocabulary;
use crate::source::Survey;

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Beat,
    /// All processes have come.
    Formed,
    Start(Box<Start>),
    Dismiss,
    /// With the leader's summary as JSON.
    End(Result<String, Error>),
    /// From a follower, with the round of its workers.
    Failed(u64, Error),
    /// From a follower that has been asked to stop.
    Stop,
    /// Text files to read for their types, with a number for the answer.
    Survey(u64, Opening),
    /// That answer, in the files' order.
    Surveyed(u64, Vec<Option<Survey>>),
}

/// What a follower needs to build the leader's dataflow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub round: u64,
    pub workers: usize,
    pub state_folder: PathBuf,
    #[serde(with = "crate::model::schema")]
    pub schema: SchemaRef,
    /// Each with its path, its rows as Arrow IPC, and whether it is large.
    pub tables: Vec<(String, ByteBuf, bool)>,
    pub stored: Vec<Option<Vocabulary>>,
    /// Of the leader's plan.
    pub signature: String,
}

pub(crate) struct ControlChannel {
    writer: Arc<Mutex<Connection>>,
    connection: Connection,
    /// It closes when the reader has ended.
    reading: Receiver<()>,
}

fn send(writer: &Mutex<Connection>, message: &Message) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let mut connection = writer.lock().unwrap_or_else(PoisonError::into_inner);
    connection.write_all(&(bytes.len() as u64).to_le_bytes()).and_then(|()| connection.write_all(&bytes))
}

fn receive(connection: &mut Connection) -> io::Result<Message> {
    let mut length = [0; 8];
    let mut bytes = Vec::new();
    connection.read_exact(&mut length)?;
    connection.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

impl ControlChannel {
    /// `hear` gets each message on another thread, and last the error that ends the control channel.
    pub fn open(
        connection: Connection,
        timeout: Duration,
        mut hear: impl FnMut(io::Result<Message>) + Send + 'static,
    ) -> io::Result<Self> {
        connection.socket().set_read_timeout(Some(timeout))?;
        connection.socket().set_write_timeout(Some(timeout))?;
        let mut reader = connection.clone();
        let writer = Arc::new(Mutex::new(connection.clone()));
        let (alive, reading) = bounded::<()>(0);
        std::thread::Builder::new().spawn(move || {
            let _alive = alive;
            loop {
                match receive(&mut reader) {
                    Ok(message) => hear(Ok(message)),
                    Err(error) => return hear(Err(error)),
                }
            }
        })?;
        let beating = writer.clone();
        let ended = reading.clone();
        let pause = (timeout / 8).min(Duration::from_secs(2));
        std::thread::Builder::new().spawn(move || {
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) && send(&beating, &Message::Beat).is_ok()
            {
            }
        })?;
        Ok(Self { writer, connection, reading })
    }

    /// A control channel that is broken says so to its reader.
    pub fn send(&self, message: &Message) {
        _ = send(&self.writer, message);
    }

    /// Closing a socket with data unread would throw away what has been sent, so the other end gets to close first.
    pub fn await_close(&self, deadline: Instant) {
        _ = self.reading.recv_deadline(deadline);
    }
}

impl Drop for ControlChannel {
    fn drop(&mut self) {
        _ = self.connection.socket().shutdown(Shutdown::Both);
    }
}
