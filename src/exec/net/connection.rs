//! An encrypted connection between two processes, with the keys that their handshake agreed on.
//!
//! Each record is two Noise messages: its length, and its bytes. Were the length sent in clear, a change to it would leave the
//! reader waiting for bytes that never come.

use std::io::{self, BufReader, Cursor, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, PoisonError};

use snow::StatelessTransportState;

/// What Noise adds to each message.
const TAG: usize = 16;
const SEALED_LENGTH: usize = 2 + TAG;
const LONGEST_RECORD: usize = u16::MAX as usize - TAG;

/// Clones share the count of messages in each direction, so that no nonce is used twice.
#[derive(Clone)]
pub(crate) struct Connection(Arc<Shared>);

struct Shared {
    socket: TcpStream,
    keys: StatelessTransportState,
    incoming: Mutex<Incoming>,
    outgoing: Mutex<Outgoing>,
}

struct Incoming {
    socket: BufReader<TcpStream>,
    nonce: u64,
    sealed: Vec<u8>,
    record: Cursor<Vec<u8>>,
}

#[derive(Default)]
struct Outgoing {
    nonce: u64,
    sealed: Vec<u8>,
}

impl Connection {
    pub(super) fn new(socket: TcpStream, keys: StatelessTransportState) -> io::Result<Self> {
        let reader = BufReader::new(socket.try_clone()?);
        let incoming = Incoming { socket: reader, nonce: 0, sealed: Vec::new(), record: Cursor::default() };
        Ok(Self(Arc::new(Shared { socket, keys, incoming: Mutex::new(incoming), outgoing: Mutex::default() })))
    }

    /// For its options, and to shut it down.
    pub(super) fn socket(&self) -> &TcpStream {
        &self.0.socket
    }
}

impl Incoming {
    fn open(&mut self, keys: &StatelessTransportState, plain: &mut [u8]) -> io::Result<()> {
        self.sealed.resize(plain.len() + TAG, 0);
        self.socket.read_exact(&mut self.sealed)?;
        keys.read_message(self.nonce, &self.sealed, plain)
            .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "a message was changed on its way"))?;
        self.nonce += 1;
        Ok(())
    }

    fn next_record(&mut self, keys: &StatelessTransportState) -> io::Result<()> {
        // It is taken out, so that after an error there is nothing to read.
        let mut record = std::mem::take(&mut self.record).into_inner();
        let mut length = [0; 2];
        self.open(keys, &mut length)?;
        record.resize(u16::from_le_bytes(length).into(), 0);
        self.open(keys, &mut record)?;
        self.record = Cursor::new(record);
        Ok(())
    }
}

/// The end of the socket is an error, since anybody on the way can bring it about.
impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut incoming = self.0.incoming.lock().unwrap_or_else(PoisonError::into_inner);
        while !buffer.is_empty() && incoming.record.position() == incoming.record.get_ref().len() as u64 {
            incoming.next_record(&self.0.keys)?;
        }
        incoming.record.read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let record = &bytes[..bytes.len().min(LONGEST_RECORD)];
        let Outgoing { nonce, sealed } = &mut *self.0.outgoing.lock().unwrap_or_else(PoisonError::into_inner);
        sealed.resize(SEALED_LENGTH + record.len() + TAG, 0);
        let (sealed_length, sealed_record) = sealed.split_at_mut(SEALED_LENGTH);
        for (plain, into) in [(&(record.len() as u16).to_le_bytes()[..], sealed_length), (record, sealed_record)] {
            self.0.keys.write_message(*nonce, plain, into).map_err(|error| io::Error::other(error.to_string()))?;
            *nonce += 1;
        }
        self.socket().write_all(sealed)?;
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
