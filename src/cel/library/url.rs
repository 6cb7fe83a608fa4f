//! URLs, read as Kubernetes reads them.
//!
//! The URL crates follow browsers, which rewrite hosts and paths, so a rule would see other values
//! than it does in a ValidatingAdmissionPolicy.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use cel::common::types::{CelMap, CelMapKey};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::call::{self, list, string};
use super::{Call, Function, Literals, Object, Outcome};

pub const FUNCTIONS: &[Function] = &[
    Function::global("url", 1..=1, |call| Object::Url(call.parse(0, parse)?.into()).boxed())
        .with(Literals::Parsed),
    Function::global("isURL", 1..=1, |call| {
        call.accepts(|source| split(source, Form::Request).ok_or_else(String::new))
    }),
    Function::method("getScheme", 1..=1, |call| string(&receiver(call)?.scheme)),
    Function::method("getHost", 1..=1, |call| string(&receiver(call)?.host)),
    Function::method("getHostname", 1..=1, |call| string(receiver(call)?.name_and_port().0)),
    Function::method("getPort", 1..=1, |call| string(receiver(call)?.name_and_port().1)),
    Function::method("getEscapedPath", 1..=1, |call| string(&receiver(call)?.escaped_path)),
    Function::method("getQuery", 1..=1, query),
];

/// Each part may hold these, and letters and digits.
const IN_USER: &str = "-._~!$&'()*+,;=:@%";
const IN_HOST: &str = "-._~!$&'()*+,;=:[]<>\"%";
const IN_PATH: &str = "-._~!$&'()*+,;=:@[]/%";
const ESCAPED_IN_PATH: &AsciiSet = &{
    let (mut set, mut kept) = (NON_ALPHANUMERIC.remove(b'/'), b"-._~$&+,;=:@".as_slice());
    while let [byte, rest @ ..] = kept {
        (set, kept) = (set.remove(*byte), rest);
    }
    set
};

#[derive(Debug, Default, PartialEq)]
pub struct Url {
    scheme: String,
    /// What follows the scheme when that is no path, as in `mailto:a@example.com`.
    opaque: String,
    user: String,
    host: String,
    escaped_path: String,
    query: String,
    fragment: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// As in an HTTP request: there is no fragment, and only a scheme brings a host.
    Request,
    Reference,
}

/// Kubernetes checks the text in one form, and then reads it in the other.
fn parse(source: &str) -> Result<Url, String> {
    let (rest, fragment) = source.split_once('#').unwrap_or((source, ""));
    let url = split(source, Form::Request).and(decode(fragment)).and(split(rest, Form::Reference));
    // A URL can hold a password, so the error does not quote it.
    let url = url.ok_or("the text is not an absolute URL or an absolute path")?;
    Ok(Url { fragment: fragment.into(), ..url })
}

fn split(source: &str, form: Form) -> Option<Url> {
    if source.bytes().any(|byte| byte.is_ascii_control()) {
        return None;
    }
    if source == "*" {
        return Some(Url { escaped_path: source.into(), ..Url::default() });
    }
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(among("+-."))
    };
    let (scheme, rest) =
        source.split_once(':').filter(|it| is_scheme(it.0)).unwrap_or(("", source));
    let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut url = Url { scheme: scheme.to_lowercase(), query: query.into(), ..Url::default() };
    if !path.starts_with('/') {
        return (!scheme.is_empty()).then(|| Url { opaque: path.into(), ..url });
    }
    let may_have_host = !scheme.is_empty() || form == Form::Reference && !path.starts_with("///");
    if let Some(rest) = path.strip_prefix("//").filter(|_| may_have_host) {
        let authority;
        (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        decode(user).filter(|_| user.chars().all(among(IN_USER)))?;
        (url.user, url.host) = (user.into(), read_host(host)?);
    }
    let decoded = decode(path)?;
    url.escaped_path = match path.chars().all(among(IN_PATH)) {
        true => path.into(),
        false => percent_encode(&decoded, ESCAPED_IN_PATH).to_string(),
    };
    Some(url)
}

fn read_host(host: &str) -> Option<String> {
    let (name, port) = match host.strip_prefix('[') {
        Some(rest) => {
            let (inside, after) = rest.rsplit_once(']')?;
            let (address, zone) = inside.split_once("%25").unwrap_or((inside, "none"));
            address.parse::<Ipv6Addr>().ok().filter(|_| !zone.is_empty())?;
            (address, if after.is_empty() { after } else { after.strip_prefix(':')? })
        }
        None if host.contains('[') => return None,
        None => host.rsplit_once(':').unwrap_or((host, "")),
    };
    // An escape may not hide an ASCII character, such as a dot.
    let is_allowed = |escape: &str| escape.starts_with("25") || escape >= "8";
    let is_valid = is_port(port)
        && name.split('%').skip(1).all(is_allowed)
        && host.chars().filter(char::is_ascii).all(among(IN_HOST));
    Some(String::from_utf8_lossy(&decode(host).filter(|_| is_valid)?).into())
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn among(marks: &str) -> impl Fn(char) -> bool {
    move |c| c.is_ascii_alphanumeric() || marks.contains(c)
}

/// `None` if a `%` lacks its two hex digits.
fn decode(text: &str) -> Option<Vec<u8>> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_escape).then(|| percent_decode_str(text).collect())
}

impl Url {
    pub fn size(&self) -> usize {
        let Self { scheme, opaque, user, host, escaped_path, query, fragment } = self;
        [scheme, opaque, user, host, escaped_path, query, fragment].map(String::len).iter().sum()
    }

    fn name_and_port(&self) -> (&str, &str) {
        let parts = self.host.rsplit_once(':').filter(|(_, port)| is_port(port));
        let (name, port) = parts.unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(name), port)
    }
}

fn receiver<'a>(call: &Call<'a>) -> call::Result<&'a Url> {
    match call.object(0)? {
        Object::Url(url) => Ok(url),
        _ => Err(call.wrong_types()),
    }
}

/// A pair that cannot be read is left out.
fn query(call: &Call) -> Outcome {
    let query = &receiver(call)?.query;
    // Two bytes can make a key, a list and a value.
    call.meter.spend(2 * query.len())?;
    let read = |text: &str| Some(String::from_utf8_lossy(&decode(&text.replace('+', " "))?).into());
    let mut values = HashMap::<String, Vec<String>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if let (Some(key), Some(value)) = (read(key), read(value)) {
            values.entry(key).or_default().push(value);
        }
    }
    let entries = values.into_iter().map(|(key, values)| {
        Ok((CelMapKey::String(key.into()), list(values.into_iter().map(string))?))
    });
    Ok(Box::new(CelMap::from(entries.collect::<call::Result<HashMap<_, _>>>()?)))
}
