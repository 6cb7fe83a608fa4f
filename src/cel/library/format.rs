//! `"%s of %d".format([...])`.
//!
//! The CEL crate's version follows a later specification than Kubernetes does, and has no meter.

use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelMap, CelNull, CelString, CelUInt,
};
use cel::common::value::Val;

use super::call::{items, string};
use super::{Call, Function, Literals, Object, Outcome};
use crate::cel::meter::weight;

pub const FUNCTIONS: &[Function] = &[Function::method("format", 2..=2, format)
    .with(Literals::At(0, |template| parse(template).map(drop)))];

const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;
/// One double can take 500 bytes, and finding its digits is slow.
const STEPS_PER_VALUE: usize = 16;

enum Piece<'a> {
    Text(&'a str),
    Clause { verb: char, precision: usize },
}

fn format(call: &Call) -> Outcome {
    let mut values = call.list(1)?.into_iter();
    call.meter.spend(weight(call.value(1)?).saturating_mul(STEPS_PER_VALUE))?;
    call.meter.spend(call.text(0)?.len())?;
    let mut text = String::new();
    for piece in parse(call.text(0)?).map_err(|message| call.error(message))? {
        match piece {
            Piece::Text(plain) => text += plain,
            Piece::Clause { verb, precision } => {
                let value = values.next().ok_or_else(|| call.error("there are too few values"))?;
                let kind = value.get_type().name();
                let refusal = || call.error(format!("%{verb} cannot show this {kind}"));
                text += &clause(verb, precision, value).ok_or_else(refusal)?;
            }
        }
    }
    if values.next().is_some() {
        Err(call.error("there are too many values"))
    } else {
        string(text)
    }
}

fn parse(template: &str) -> Result<Vec<Piece<'_>>, String> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some((plain, mut clause)) = rest.split_once('%') {
        pieces.push(Piece::Text(plain));
        if let Some(after) = clause.strip_prefix('%') {
            pieces.push(Piece::Text("%"));
            rest = after;
            continue;
        }
        let mut precision = DEFAULT_PRECISION;
        if let Some(after) = clause.strip_prefix('.') {
            clause = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let given = after[..after.len() - clause.len()].parse().ok();
            precision = given
                .filter(|given| *given <= MAX_PRECISION)
                .ok_or_else(|| format!("a precision must be a number up to {MAX_PRECISION}"))?;
        }
        let mut after = clause.chars();
        let verb = after.next().filter(|verb| "sdfboxX".contains(*verb));
        let verb = verb.ok_or("a % must start one of %s, %d, %f, %b, %o, %x, %X and %%")?;
        pieces.push(Piece::Clause { verb, precision });
        rest = after.as_str();
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

fn clause(verb: char, precision: usize, value: &dyn Val) -> Option<String> {
    match (verb, whole(value)) {
        ('s', _) => plain(value),
        ('f', _) => Some(grouped(*value.downcast_ref::<CelDouble>()?.inner(), precision)),
        ('X', _) => clause('x', precision, value).map(|hex| hex.to_uppercase()),
        (_, Some(number)) => {
            let (sign, size) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
            Some(match verb {
                'b' => format!("{sign}{size:b}"),
                'o' => format!("{sign}{size:o}"),
                'x' => format!("{sign}{size:x}"),
                _ => number.to_string(),
            })
        }
        ('b', None) => Some(u8::from(*value.downcast_ref::<CelBool>()?.inner()).to_string()),
        ('x', None) => Some(bytes(value)?.iter().map(|byte| format!("{byte:02x}")).collect()),
        _ => None,
    }
}

fn whole(value: &dyn Val) -> Option<i128> {
    let signed = value.downcast_ref::<CelInt>().map(|it| i128::from(*it.inner()));
    signed.or_else(|| value.downcast_ref::<CelUInt>().map(|it| i128::from(*it.inner())))
}

fn bytes<'a>(value: &'a (dyn Val + 'a)) -> Option<&'a [u8]> {
    let text = value.downcast_ref::<CelString>().map(|it| it.inner().as_bytes());
    text.or_else(|| value.downcast_ref::<CelBytes>().map(|it| it.inner()))
}

/// With a comma between thousands.
fn grouped(number: f64, precision: usize) -> String {
    if number.is_infinite() {
        return if number < 0.0 { "-\u{221e}" } else { "\u{221e}" }.into();
    }
    let mut text = format!("{number:.precision$}");
    let first_digit = usize::from(text.starts_with('-'));
    let mut end = text.find('.').unwrap_or(text.len());
    while end > first_digit + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

/// With an exponent if the number is very large or very small.
fn shortest(number: f64) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e').and_then(|(a, b)| Some((a, b.parse::<i32>().ok()?)));
    match parts {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ if number.is_infinite() => if number < 0.0 { "-Inf" } else { "+Inf" }.into(),
        _ => number.to_string(),
    }
}

/// What `%s` gives.
fn plain(value: &dyn Val) -> Option<String> {
    if let Some(bytes) = bytes(value) {
        String::from_utf8(bytes.into()).ok()
    } else if let Some(number) = value.downcast_ref::<CelDouble>() {
        Some(shortest(*number.inner()))
    } else if let Some(time @ (Object::Timestamp(_) | Object::Duration(_))) = value.downcast_ref() {
        time.text()
    } else {
        let mut text = String::new();
        write_literal(&mut text, value).map(|()| text)
    }
}

/// How a value looks inside a list or a map.
fn write_literal(text: &mut String, value: &dyn Val) -> Option<()> {
    if let Some(items) = items(value) {
        text.push('[');
        for (index, item) in items.into_iter().enumerate() {
            *text += if index == 0 { "" } else { ", " };
            write_literal(text, item)?;
        }
        text.push(']');
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.inner().iter().map(|(key, value)| Some((scalar(key.inner())?, value)));
        let mut entries = entries.collect::<Option<Vec<_>>>()?;
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        text.push('{');
        for (index, (key, value)) in entries.into_iter().enumerate() {
            text.extend([if index == 0 { "" } else { ", " }, &key, ":"]);
            write_literal(text, value.as_ref())?;
        }
        text.push('}');
    } else {
        *text += &scalar(value)?;
    }
    Some(())
}

fn scalar(value: &dyn Val) -> Option<String> {
    if let Some(text) = value.downcast_ref::<CelString>() {
        Some(format!("{:?}", text.inner()))
    } else if value.downcast_ref::<CelBytes>().is_some() {
        Some(format!("b{:?}", plain(value)?))
    } else if let Some(number) = value.downcast_ref::<CelDouble>() {
        Some(format!("{:.DEFAULT_PRECISION$}", number.inner()))
    } else if let Some(truth) = value.downcast_ref::<CelBool>() {
        Some(truth.inner().to_string())
    } else if let Some(time @ (Object::Timestamp(_) | Object::Duration(_))) = value.downcast_ref() {
        Some(format!("{}({:?})", time.get_type().name(), time.text()?))
    } else if value.downcast_ref::<CelNull>().is_some() {
        Some("null".into())
    } else {
        whole(value).map(|number| number.to_string())
    }
}
