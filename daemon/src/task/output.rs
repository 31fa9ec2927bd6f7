//! Cuts a command's output into pieces that can be redacted one by one.

use tokio::io::{AsyncRead, AsyncReadExt};

/// A longer line of a command's output is split between entries.
const LINE: usize = 256 << 10;

/// Reads `pipe` to its end, and passes on whole lines as soon as they have come. A read that ends no line is passed
/// on as empty text: it still shows that the command is not idle.
pub async fn read_lines(pipe: Option<impl AsyncRead + Unpin>, mut emit: impl FnMut(&str)) {
    let Some(mut pipe) = pipe else { return };
    let mut pending = Vec::with_capacity(4 << 10);
    let mut searched = 0;
    while pipe.read_buf(&mut pending).await.is_ok_and(|count| count > 0) {
        let was_full = pending.len() == pending.capacity();
        let end = ready(&pending, searched);
        emit(&String::from_utf8_lossy(&pending[..end]));
        pending.drain(..end);
        searched = pending.len();
        pending.reserve(if was_full { 64 << 10 } else { 1 << 10 });
    }
    if !pending.is_empty() {
        emit(&String::from_utf8_lossy(&pending));
    }
}

/// How much of `bytes` can go without splitting a character or, where that can be helped, a secret.
fn ready(bytes: &[u8], searched: usize) -> usize {
    let line_end = memchr::memrchr2(b'\n', b'\r', &bytes[searched..]).map(|at| searched + at + 1);
    if bytes.len() < LINE {
        let end = line_end.unwrap_or(0);
        // A private key has many lines, and is recognised only with its first.
        let key = memchr::memmem::rfind(&bytes[..end], b"PRIVATE KEY").map(|at| memchr::memrchr(b'-', &bytes[..at]));
        let is_open = |dash: &usize| bytes[*dash..].starts_with(b"-BEGIN") && end - dash < 16 << 10;
        let open = key.flatten().filter(is_open);
        return open.map_or(end, |dash| memchr::memrchr(b'\n', &bytes[..dash]).map_or(0, |at| at + 1));
    }
    let near_end = bytes.len() - (4 << 10);
    let after = |wanted: fn(&u8) -> bool| bytes[near_end..].iter().rposition(wanted).map(|at| near_end + at);
    let between_words = || after(|byte| b" \t\",".contains(byte)).map(|at| at + 1);
    line_end.or_else(between_words).or_else(|| after(|byte| byte & 0xc0 != 0x80)).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn pieces(reads: &[&[u8]]) -> Vec<String> {
        let reads = reads.iter().map(|bytes| std::io::Result::Ok(*bytes));
        let mut pieces = Vec::new();
        let pipe = tokio_util::io::StreamReader::new(futures_util::stream::iter(reads));
        read_lines(Some(pipe), |text| pieces.push(text.to_owned())).await;
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }

    #[tokio::test]
    async fn lines_come_whole_and_bad_bytes_are_marked() {
        let pieces = pieces(&[b"one\ntw", b"o\n\xe4\xb8", b"\xad\xff\0"]).await;
        assert_eq!(pieces, ["one\n", "two\n", "中\u{fffd}\0"]);
    }

    #[tokio::test]
    async fn a_private_key_is_not_split() {
        let reads: [&[u8]; 3] =
            [b"a\n-----BEGIN RSA PRIVATE KEY-----\n", b"body\n", b"-----END RSA PRIVATE KEY-----\n"];
        let key = "-----BEGIN RSA PRIVATE KEY-----\nbody\n-----END RSA PRIVATE KEY-----\n";
        assert_eq!(pieces(&reads).await, ["a\n", key]);
    }

    #[tokio::test]
    async fn a_long_line_is_split_between_characters() {
        let line = "中".repeat(LINE);
        let pieces = pieces(&[line.as_bytes()]).await;
        assert!(pieces.len() > 1 && pieces.iter().all(|piece| piece.len() < 4 * LINE));
        assert!(pieces.concat() == line);
    }
}
