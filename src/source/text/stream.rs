//! A text file's bytes, unpacked, and in UTF-8 or Windows-1252.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde::{Deserialize, Serialize};

use crate::model::error::{Error, Result};
use crate::source::Found;
use crate::source::location::{Digesting, Hash};

const SAMPLE: u64 = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

type Reader = Box<dyn Read + Send>;

/// What stands between the file's bytes and its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Packing {
    compression: Option<Compression>,
    /// The name of an encoding that has to be converted from the start.
    encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Compression {
    Gzip,
    Zstd,
}

impl Packing {
    pub fn unpack(&self, bytes: impl Read + Send + 'static, found: &Found) -> Result<Reader> {
        let bytes: Reader = match self.compression {
            None => Box::new(bytes),
            Some(Compression::Gzip) => {
                Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(256 << 10, bytes)))
            }
            Some(Compression::Zstd) => {
                let mut decoder = zstd::Decoder::new(bytes).map_err(|error| failed(found, error))?;
                decoder.window_log_max(31).map_err(|error| failed(found, error))?;
                Box::new(decoder)
            }
        };
        Ok(match self.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes())) {
            Some(encoding) => Box::new(
                encoding_rs_io::DecodeReaderBytesBuilder::new()
                    .encoding(Some(encoding))
                    .bom_override(true)
                    .build(bytes),
            ),
            None => bytes,
        })
    }
}

pub(super) fn failed(found: &Found, error: io::Error) -> Error {
    found.failed(error, |cause| {
        format!("its compressed data is cut short or damaged ({cause}); replace it, or move it out of the input")
    })
}

pub(super) struct Stream<'a> {
    pub found: &'a Found,
    pub packing: Packing,
    /// Whether it has said or been told that it is UTF-8.
    pub is_unicode: bool,
    pub hash: Hash,
    pub reader: Reader,
    /// Where `reader` stands in the text.
    pub offset: u64,
}

/// The start of the text.
pub(super) struct Sample {
    pub text: Vec<u8>,
    pub is_whole: bool,
}

impl<'a> Stream<'a> {
    pub fn open(found: &'a Found, given: Option<&'static Encoding>) -> Result<Self> {
        let compression = match &found.read(0..4)?[..] {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Compression::Zstd),
            _ => None,
        };
        let (bytes, mut packing) = (Digesting::new(found.reader()?), Packing { compression, encoding: None });
        let (hash, mut start) = (bytes.1.clone(), Vec::new());
        let mut reader = packing.unpack(bytes, found)?;
        (&mut reader).take(4096).read_to_end(&mut start).map_err(|error| failed(found, error))?;

        let encoding =
            Encoding::for_bom(&start).map(|(encoding, _)| encoding).or(given).or_else(|| utf16_without_mark(&start));
        packing.encoding = encoding.filter(|&encoding| encoding != UTF_8).map(|encoding| encoding.name().to_owned());
        let offset =
            if start.starts_with(BYTE_ORDER_MARK) { start.drain(..BYTE_ORDER_MARK.len()).len() as u64 } else { 0 };
        let reader =
            Packing { compression: None, ..packing.clone() }.unpack(Cursor::new(start).chain(reader), found)?;
        Ok(Self { found, packing, is_unicode: encoding.is_some(), hash, reader, offset })
    }

    /// It is read again with the rest.
    pub fn sample(&mut self) -> Result<Sample> {
        let mut text = Vec::new();
        (&mut self.reader).take(SAMPLE).read_to_end(&mut text).map_err(|error| failed(self.found, error))?;
        if is_binary(&text[..text.len().min(4096)]) {
            return Err(self
                .found
                .bad("this is not Parquet, Arrow or text; move it out of the input, or name the files with a glob"));
        }
        self.reader =
            Box::new(Cursor::new(text.clone()).chain(std::mem::replace(&mut self.reader, Box::new(io::empty()))));
        Ok(Sample { is_whole: (text.len() as u64) < SAMPLE, text })
    }

    pub fn skip(&mut self, bytes: usize) -> Result<()> {
        self.offset += io::copy(&mut (&mut self.reader).take(bytes as u64), &mut io::sink())
            .map_err(|error| failed(self.found, error))?;
        Ok(())
    }
}

/// Latin text in UTF-16 has a zero in every other byte.
fn utf16_without_mark(start: &[u8]) -> Option<&'static Encoding> {
    let zeros = |first: usize| start.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    match (zeros(0), zeros(1)) {
        (even, odd) if odd > start.len() / 4 && even <= odd / 16 => Some(UTF_16LE),
        (even, odd) if even > start.len() / 4 && odd <= even / 16 => Some(UTF_16BE),
        _ => None,
    }
}

/// A piece of the text for a name or a message, before its encoding is known for sure.
pub(super) fn readable(bytes: &[u8]) -> String {
    std::str::from_utf8(bytes)
        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned(), str::to_owned)
}

/// Fixed-width exports pad values with NUL, but have none in their first line, and no other control character.
fn is_binary(start: &[u8]) -> bool {
    let first_line = start.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    start.contains(&0) && (first_line.contains(&0) || start.iter().any(|byte| matches!(byte, 1..=8 | 14..=25)))
}
