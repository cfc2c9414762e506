//! How a file spells its text, and the way to and from UTF-8 with LF or CRLF endings.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, Read, Seek},
};

use edgeward_common::text::printable;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memchr;

use super::HEAD;
use crate::{documents, tools::ToolError};

/// What the caller says that a file is in. None is UTF-8.
pub type Named = Option<&'static Encoding>;

/// From a tool's `encoding`.
pub fn named(label: Option<&str>) -> Result<Named, ToolError> {
    let known = |label: &str| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            ToolError::Failed(format!(
                "`{}` is no known `encoding`. Leave it out for UTF-8, or give a WHATWG label, such as windows-1252, latin1, gbk, big5, shift_jis, euc-kr or utf-16le.",
                printable(label, 40)
            ))
        })
    };
    Ok(label
        .map(known)
        .transpose()?
        .filter(|known| *known != UTF_8))
}

#[derive(Clone, Copy)]
pub struct Format {
    encoding: &'static Encoding,
    /// Its length.
    pub bom: usize,
    /// It has no LF, so each CR ends a line. Decoded, they are LFs.
    pub has_cr_lines: bool,
}

/// A character that the file's encoding lacks.
#[derive(Debug)]
pub struct Unwritable(char, &'static Encoding);

impl From<Unwritable> for ToolError {
    fn from(Unwritable(c, encoding): Unwritable) -> Self {
        Self::Failed(format!(
            "Nothing was changed: {} has no {c:?}. Write it another way, or ask the user to convert the file to UTF-8.",
            encoding.name()
        ))
    }
}

fn is_utf16(encoding: &Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

impl Format {
    pub const PLAIN: Self = Self {
        encoding: &encoding_rs::UTF_8_INIT,
        bom: 0,
        has_cr_lines: false,
    };

    pub fn of_new_file(named: Named) -> Self {
        let encoding = named.unwrap_or(UTF_8);
        Self {
            encoding,
            bom: if is_utf16(encoding) { 2 } else { 0 },
            has_cr_lines: false,
        }
    }

    /// By a file's first bytes, where a BOM outranks the name. `None` if it is binary.
    pub fn of_head(head: &[u8], named: Named) -> Option<Self> {
        let start = &head[..head.len().min(HEAD)];
        let has_nul = memchr(0, start).is_some();
        // Any line in UTF-16 has a NUL. Other text would turn into signs that no mask knows.
        let named = named.filter(|named| has_nul || !is_utf16(named));
        let (encoding, bom) = Encoding::for_bom(head).unwrap_or((named.unwrap_or(UTF_8), 0));
        let mut format = Self {
            encoding,
            bom,
            has_cr_lines: false,
        };
        let (is_binary, text) = if is_utf16(encoding) {
            let text = format.decode_part(head).into_bytes();
            (
                start.chunks_exact(2).any(|unit| unit == [0, 0]),
                Cow::Owned(text),
            )
        } else {
            (
                has_nul || documents::Kind::of(start).is_some(),
                Cow::Borrowed(head),
            )
        };
        format.has_cr_lines = memchr(b'\n', &text).is_none() && memchr(b'\r', &text).is_some();
        (!is_binary).then_some(format)
    }

    /// If the head had only CRs, looks for an LF in the rest, and then rewinds.
    pub fn confirmed(mut self, mut source: impl Read + Seek) -> io::Result<Self> {
        if std::mem::take(&mut self.has_cr_lines) {
            source.rewind()?;
            let mut text = self.decoding(BufReader::with_capacity(128 << 10, &mut source))?;
            let mut has_lf = false;
            while !has_lf && let chunk @ [_, ..] = text.fill_buf()? {
                has_lf = memchr(b'\n', chunk).is_some();
                let length = chunk.len();
                text.consume(length);
            }
            drop(text);
            self.has_cr_lines = !has_lf;
            source.rewind()?;
        }
        Ok(self)
    }

    pub fn name(self) -> &'static str {
        if self.bom > 0 && self.is_utf8() {
            "UTF-8 with a BOM"
        } else {
            self.encoding.name()
        }
    }

    pub fn is_utf8(self) -> bool {
        self.encoding == UTF_8
    }

    /// Whether these first bytes are in some encoding that nobody has named.
    pub fn is_unknown(self, head: &[u8]) -> bool {
        self.is_utf8()
            && self.bom == 0
            && str::from_utf8(head).is_err_and(|fault| fault.error_len().is_some())
    }

    /// The text of a file that stands at its start. UTF-8 is passed on as it is, valid or not.
    pub fn decoding<'a>(self, mut source: impl BufRead + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
        source.read_exact(&mut [0; 3][..self.bom])?;
        let mut text: Box<dyn BufRead + 'a> = Box::new(source);
        if !self.is_utf8() {
            let mut builder = DecodeReaderBytesBuilder::new();
            builder.encoding(Some(self.encoding)).bom_sniffing(false);
            text = Box::new(BufReader::new(builder.build(text)));
        }
        if self.has_cr_lines {
            text = Box::new(BufReader::new(CrAsLf(text)));
        }
        Ok(text)
    }

    /// The same for any part of a file past its BOM.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let mut text = Cow::Borrowed(bytes);
        if !self.is_utf8() {
            let decoded = self.encoding.decode_without_bom_handling(bytes).0;
            text = Cow::Owned(decoded.into_owned().into_bytes());
        }
        if self.has_cr_lines {
            swap(text.to_mut(), b'\r', b'\n');
        }
        text
    }

    /// A part of the file, as far as it is valid.
    pub fn decode_part(self, bytes: &[u8]) -> String {
        let text = self.decode(bytes);
        let text = String::from_utf8_lossy(&text);
        text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned()
    }

    /// A caller's text, with the line endings that decoded text has.
    pub fn as_decoded(self, typed: &str) -> Cow<'_, str> {
        if self.has_cr_lines {
            Cow::Owned(typed.replace("\r\n", "\n").replace('\r', "\n"))
        } else {
            Cow::Borrowed(typed)
        }
    }

    /// A whole file.
    pub fn encode(self, text: Vec<u8>) -> Result<Vec<u8>, Unwritable> {
        if self.bom == 0 {
            return self.encode_part(text);
        }
        self.encode_part(["\u{feff}".as_bytes(), &text].concat())
    }

    pub fn encode_part(self, mut text: Vec<u8>) -> Result<Vec<u8>, Unwritable> {
        if self.has_cr_lines {
            swap(&mut text, b'\n', b'\r');
        }
        if self.is_utf8() {
            return Ok(text);
        }
        let (text, encoding) = (String::from_utf8_lossy(&text), self.encoding);
        // encoding_rs decodes UTF-16, but does not encode it.
        if is_utf16(encoding) {
            let unit = if encoding == UTF_16BE {
                u16::to_be_bytes
            } else {
                u16::to_le_bytes
            };
            return Ok(text.encode_utf16().flat_map(unit).collect());
        }
        // What it can't encode it writes as `&#…;`, or as a character that looks alike.
        let bytes = encoding.encode(&text).0;
        let written = encoding.decode_without_bom_handling(&bytes).0;
        match (text.chars().zip(written.chars())).find(|(wanted, got)| wanted != got) {
            Some((wanted, _)) => Err(Unwritable(wanted, encoding)),
            None => Ok(bytes.to_vec()),
        }
    }

    /// Content for a whole file, less a BOM that the format adds anyway.
    pub fn without_own_bom(self, content: &str) -> &str {
        content
            .strip_prefix('\u{feff}')
            .filter(|_| self.bom > 0)
            .unwrap_or(content)
    }
}

fn swap(bytes: &mut [u8], from: u8, to: u8) {
    for byte in bytes.iter_mut().filter(|byte| **byte == from) {
        *byte = to;
    }
}

struct CrAsLf<R>(R);

impl<R: Read> Read for CrAsLf<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        swap(&mut buffer[..length], b'\r', b'\n');
        Ok(length)
    }
}

/// A text file in memory, which encodes back to the very bytes that it came from.
pub struct Document<'a> {
    pub format: Format,
    /// UTF-8 without the BOM. A file in an unknown encoding keeps its own bytes here.
    pub text: Cow<'a, [u8]>,
    /// Only ASCII can be added to it without mixing encodings.
    pub has_unknown_encoding: bool,
}

impl<'a> Document<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        Self::decode_as(bytes, Format::of_head(bytes, None)?)
    }

    /// `None` if it is not valid in that format.
    pub fn decode_as(bytes: &'a [u8], format: Format) -> Option<Self> {
        let text = format.decode(&bytes[format.bom..]);
        let is_exact = format.is_utf8()
            || format
                .encode(text.to_vec())
                .is_ok_and(|again| again == bytes);
        is_exact.then(|| Self {
            format,
            has_unknown_encoding: format.bom == 0 && str::from_utf8(&text).is_err(),
            text,
        })
    }
}
