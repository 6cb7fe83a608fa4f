//! As much of HTTP/1.1 as a stand-in needs.

use std::io::{self, BufReader, Read, Write};

use crate::listener::read_head;
use crate::{Call, Reply};

/// Answers requests until the client leaves, or until `answer` gives none, which closes the
/// connection. A body that is a string is sent as it is.
pub fn serve(stream: impl Read + Write, answer: &dyn Fn(Call) -> Option<Reply>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head = read_head(&mut stream);
        let mut words = head.first().into_iter().flat_map(|line| line.split(' '));
        let Some((method, path)) = words.next().zip(words.next()) else { return Ok(()) };
        let header = |name: &str| {
            let mut headers = head.iter().filter_map(|line| line.split_once(": "));
            headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
        };
        let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
        stream.read_exact(&mut body)?;
        let call = Call {
            method: method.into(),
            path: path.into(),
            token: header("authorization").trim_start_matches("Bearer ").into(),
            body: serde_json::from_slice(&body).ok(),
        };
        let Some(Reply { code, body, .. }) = answer(call) else { return Ok(()) };
        let body = body.as_str().map_or_else(|| body.to_string(), String::from);
        let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
        stream
            .get_mut()
            .write_all(format!("HTTP/1.1 {code} \r\n{headers}\r\n\r\n{body}").as_bytes())?;
    }
}
