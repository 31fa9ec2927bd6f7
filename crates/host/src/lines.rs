//! Reads a child's output line by line in bounded memory, whatever it holds.

use std::borrow::Cow;
use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// The longest line that [`Lines::new`] keeps whole.
pub const MAX_LINE: usize = 32 << 20;

/// One line, without its `\n` or `\r\n`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Line {
    /// The line, or its start if it was over the limit.
    pub bytes: Vec<u8>,
    /// How many bytes past the limit were dropped.
    pub dropped: u64,
}

impl Line {
    /// The line as text; invalid UTF-8 becomes U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

/// A stream of lines.
#[derive(Debug)]
pub struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    partial: Line,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// Reads lines of up to [`MAX_LINE`] bytes.
    pub fn new(reader: R) -> Self {
        Self::with_limit(reader, MAX_LINE)
    }

    /// Reads lines, keeping the first `limit` bytes of each.
    pub fn with_limit(reader: R, limit: usize) -> Self {
        Self { reader: BufReader::with_capacity(16 << 10, reader), limit, partial: Line::default() }
    }

    /// The next line, or `None` at the end. Safe to use in `select!`: a cancelled call loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            let chunk = self.reader.fill_buf().await?;
            if chunk.is_empty() {
                let last = std::mem::take(&mut self.partial);
                return Ok((last != Line::default()).then_some(last));
            }
            let newline = chunk.iter().position(|&byte| byte == b'\n');
            let length = newline.unwrap_or(chunk.len());
            let kept = length.min(self.limit - self.partial.bytes.len());
            self.partial.bytes.extend_from_slice(&chunk[..kept]);
            self.partial.dropped += (length - kept) as u64;
            self.reader.consume(length + usize::from(newline.is_some()));
            if newline.is_some() {
                self.partial.bytes.pop_if(|last| *last == b'\r');
                return Ok(Some(std::mem::take(&mut self.partial)));
            }
        }
    }
}
