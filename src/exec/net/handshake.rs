//! Both ends of a connection prove that they hold the key, which is never sent, and say who they are.
//!
//! After a greeting in clear comes Noise's handshake with a shared key. The hellos are the first that it encrypts.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use snow::{Builder, HandshakeState, StatelessTransportState};

use super::connection::Connection;

const GREETING: &[u8; 12] = b"shardmill/2\n";
const UNENCRYPTED_GREETING: &[u8; 12] = b"shardmill/1\n";
const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// Both messages of the handshake are a public key and a tag.
const MESSAGE: usize = 48;
const PATIENCE: Duration = Duration::from_secs(5);

/// It travels as JSON, so that any version can tell another what it is.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Hello {
    pub version: String,
    pub command: String,
    /// A signature of the pipeline file.
    pub pipeline: String,
    pub processes: usize,
    pub process: usize,
    pub workers: usize,
    /// Which start of the workers the connection is for. The leader's line is 0.
    pub round: u64,
}

impl Hello {
    /// What keeps the other from working with this one, if anything does.
    pub fn objection_to(&self, other: &Self) -> Option<String> {
        let differences = [
            (
                self.version != other.version,
                format!("is shardmill {}, and this is {}; install the same version", other.version, self.version),
            ),
            (
                self.processes != other.processes,
                format!("has {} hosts, and this one {}; give all the same `--hosts`", other.processes, self.processes),
            ),
            (
                self.command != other.command,
                "was started with another command or other flags; start all alike".to_owned(),
            ),
            (
                self.pipeline != other.pipeline,
                "has another pipeline file, and so another plan; give all the same".to_owned(),
            ),
        ];
        differences.into_iter().find_map(|(differs, objection)| differs.then_some(objection))
    }
}

pub(crate) enum Refusal {
    /// It does not speak this protocol, or went away.
    Stranger(io::Error),
    WrongKey,
    /// It is a release that does not encrypt.
    Unencrypted,
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Stranger(error)
    }
}

impl From<snow::Error> for Refusal {
    fn from(error: snow::Error) -> Self {
        Self::Stranger(io::Error::other(error.to_string()))
    }
}

fn read_array<const N: usize>(mut stream: impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn send_message(mut stream: &TcpStream, noise: &mut HandshakeState) -> Result<(), Refusal> {
    let mut message = [0; MESSAGE];
    noise.write_message(&[], &mut message)?;
    Ok(stream.write_all(&[&GREETING[..], &message].concat())?)
}

fn receive_message(stream: &TcpStream, noise: &mut HandshakeState) -> Result<(), Refusal> {
    match &read_array(stream)? {
        GREETING => {}
        UNENCRYPTED_GREETING => return Err(Refusal::Unencrypted),
        _ => return Err(io::Error::other("it is not shardmill that answers there").into()),
    }
    noise.read_message(&read_array::<MESSAGE>(stream)?, &mut []).map_err(|_| Refusal::WrongKey)?;
    Ok(())
}

fn agree_on_keys(mut stream: &TcpStream, key: &[u8], has_called: bool) -> Result<StatelessTransportState, Refusal> {
    // Noise takes a key of exactly 32 bytes.
    let key: [u8; 32] = Sha256::digest(key).into();
    let builder = Builder::new(PROTOCOL.parse()?).prologue(GREETING)?.psk(0, &key)?;
    let mut noise = if has_called { builder.build_initiator()? } else { builder.build_responder()? };
    if has_called {
        send_message(stream, &mut noise)?;
    }
    let received = receive_message(stream, &mut noise);
    match received {
        _ if has_called => {}
        Ok(()) => send_message(stream, &mut noise)?,
        // An answer that proves nothing tells the caller that its key is wrong.
        Err(Refusal::WrongKey) => stream.write_all(&[&GREETING[..], &[0; MESSAGE]].concat())?,
        Err(_) => {}
    }
    received?;
    Ok(noise.into_stateless_transport_mode()?)
}

fn send_hello(connection: &mut Connection, hello: &Hello) -> io::Result<()> {
    let hello = serde_json::to_vec(hello)?;
    connection.write_all(&[&(hello.len() as u16).to_le_bytes()[..], &hello].concat())
}

fn receive_hello(connection: &mut Connection) -> io::Result<Hello> {
    let mut hello = vec![0; u16::from_le_bytes(read_array(&mut *connection)?).into()];
    connection.read_exact(&mut hello)?;
    Ok(serde_json::from_slice(&hello)?)
}

/// The other end's hello. The caller speaks first each time: anybody can play its first message again, but not its hello.
pub(crate) fn shake(
    stream: TcpStream,
    key: &[u8],
    own: &Hello,
    has_called: bool,
) -> Result<(Hello, Connection), Refusal> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let keys = agree_on_keys(&stream, key, has_called)?;
    let mut connection = Connection::new(stream, keys)?;
    if has_called {
        send_hello(&mut connection, own)?;
    }
    let other = receive_hello(&mut connection)?;
    if !has_called {
        send_hello(&mut connection, own)?;
    }
    connection.socket().set_read_timeout(None)?;
    connection.socket().set_write_timeout(None)?;
    Ok((other, connection))
}
