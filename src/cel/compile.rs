//! Checks an expression when the policy loads, and notes what it reads.

use std::mem;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use super::instrument::instrument;
use super::meter::{self, Pattern};
use super::view;
use crate::cluster::text;

const MAX_LENGTH: usize = 4096;
/// Evaluation recurses twice for each level, at 38 KiB a time in a debug build, and must fit the
/// 2 MiB stack of a worker thread.
const MAX_DEPTH: usize = 16;
/// `replace` and `join` multiply their input by the length of this argument.
const MAX_INSERTED: usize = 16;

const FUNCTIONS: &[&str] = &[
    "bool",
    "charAt",
    "contains",
    "double",
    "dyn",
    "endsWith",
    "hasValue",
    "int",
    "join",
    "lowerAscii",
    "matches",
    "or",
    "orValue",
    "replace",
    "size",
    "split",
    "startsWith",
    "string",
    "substring",
    "trim",
    "uint",
    "upperAscii",
    "value",
];

pub struct Output {
    pub program: IdedExpr,
    pub patterns: Vec<Pattern>,
    pub reads: Vec<Vec<String>>,
}

pub fn compile(source: &str) -> Result<Output, String> {
    if source.len() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} bytes; split it into several rules"));
    }
    // The generated parser needs far more stack than the tree that it returns.
    let parse = || {
        let parser = meter::ENV.parser().max_recursion_depth(2 * MAX_DEPTH as u16);
        parser.parse(source).map_err(|failure| match failure.errors.first() {
            Some(error) if error.msg.contains("Recursion limit") => too_deep(),
            Some(error) => format!("at column {}: {}", error.pos.1, text::shorten(&error.msg, 120)),
            None => "it is not CEL".into(),
        })
    };
    let parsed = std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, parse);
        parser.ok().and_then(|parser| parser.join().ok())
    });
    let mut program = parsed.ok_or("it is not CEL")??;
    let mut walk = Walk { sample: view::sample(), ..Walk::default() };
    walk.visit(&mut program, 0)?;
    instrument(&mut program);
    Ok(Output { program, patterns: walk.patterns, reads: walk.reads })
}

#[derive(Default)]
struct Walk {
    sample: serde_json::Value,
    /// The variables of the enclosing loops.
    locals: Vec<String>,
    patterns: Vec<Pattern>,
    reads: Vec<Vec<String>>,
}

impl Walk {
    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if let Some(path) = self.view_path(node) {
            return self.read(path);
        }
        match &mut node.expr {
            Expr::Call(call) => self.call(call, depth + 1),
            Expr::Select(select) => self.visit(&mut select.operand, depth + 1),
            Expr::List(list) => list.elements.iter_mut().try_for_each(|e| self.visit(e, depth + 1)),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.visit(&mut entry.key, depth + 1)?;
                    self.visit(&mut entry.value, depth + 1)
                }
                EntryExpr::StructField(_) => Ok(()),
            }),
            Expr::Comprehension(each) => {
                // The meter takes these names to mean the view.
                if view::VARIABLES.contains(&each.iter_var.as_str()) {
                    return Err(format!("a loop's variable may not be called {}", each.iter_var));
                }
                self.visit(&mut each.iter_range, depth + 1)?;
                self.locals.extend([each.iter_var.clone(), each.accu_var.clone()]);
                self.visit(&mut each.loop_step, depth + 1)?;
                self.locals.truncate(self.locals.len() - 2);
                Ok(())
            }
            Expr::Struct(_) => Err("there are no message types to construct".into()),
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    fn call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), String> {
        let name = call.func_name.clone();
        let is_operator = !name.starts_with(|c: char| c.is_ascii_alphabetic());
        if !is_operator && !FUNCTIONS.contains(&&*name) {
            return Err(unknown("function", &name, FUNCTIONS.iter().copied()));
        }
        match (&*name, &call.args[..]) {
            ("replace", [_, inserted, ..]) | ("join", [inserted])
                if literal(inserted).is_none_or(|text| text.len() > MAX_INSERTED) =>
            {
                return Err(format!(
                    "{name} may insert only a literal of up to {MAX_INSERTED} bytes"
                ));
            }
            // Asking for one label reads only that one, so the others can change freely.
            (operators::IN, [key, map]) => {
                if let (Some(key), Some(path)) = (literal(key), self.view_path(map))
                    && path.len() == 2
                    && view::OPEN_MAPS.contains(&path[1].as_str())
                {
                    return self.read([path, vec![key.into()]].concat());
                }
            }
            ("matches", _) => self.precompile(call)?,
            _ => {}
        }
        let mut operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        operands.try_for_each(|operand| self.visit(operand, depth))
    }

    fn view_path(&self, node: &IdedExpr) -> Option<Vec<String>> {
        constant_path(node).filter(|path| !self.locals.contains(&path[0]))
    }

    /// Turns `text.matches("pattern")` into a call that names a compiled pattern by its index.
    fn precompile(&mut self, call: &mut CallExpr) -> Result<(), String> {
        let mut operands: Vec<_> = call.target.take().map(|text| *text).into_iter().collect();
        operands.append(&mut call.args);
        let [text, pattern] = &mut operands[..] else {
            return Err("matches takes a pattern".into());
        };
        let source = literal(pattern).ok_or("the pattern of matches must be a literal")?;
        let regex = Pattern::new(source).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default();
            format!("the pattern {} is refused: {cause}", text::quoted(source))
        })?;
        let index = Expr::Literal(LiteralValue::Int((self.patterns.len() as i64).into()));
        self.patterns.push(regex);
        call.func_name = meter::MATCHES.into();
        call.args = vec![mem::take(text), IdedExpr { id: 0, expr: index }];
        Ok(())
    }

    fn read(&mut self, path: Vec<String>) -> Result<(), String> {
        let mut known = &self.sample;
        for (index, key) in path.iter().enumerate() {
            let Some(fields) = known.as_object() else {
                return Err(format!("{} has no fields", path[..index].join(".")));
            };
            let noun = if index == 0 { "variable" } else { "field" };
            known = fields
                .get(key)
                .ok_or_else(|| unknown(noun, key, fields.keys().map(String::as_str)))?;
            if view::OPEN_MAPS.contains(&key.as_str()) {
                if path.len() > index + 2 {
                    return Err(format!("write a key that has dots as {key}[\"a.b\"]"));
                }
                break;
            }
        }
        self.reads.push(path);
        Ok(())
    }
}

fn too_deep() -> String {
    format!("it is more than {MAX_DEPTH} operations deep; split it up")
}

fn unknown<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match text::closest(name, known.clone()) {
        Some(near) => format!("there is no {noun} {name}; did you mean {near}?"),
        None => {
            format!("there is no {noun} {name}; there are {}", known.collect::<Vec<_>>().join(", "))
        }
    }
}

/// `a.b`, `a.?b` and `a["b"]` are all `[a, b]`.
fn constant_path(node: &IdedExpr) -> Option<Vec<String>> {
    let lookups = [operators::OPT_SELECT, operators::INDEX, operators::OPT_INDEX];
    let mut node = node;
    let mut path = Vec::new();
    loop {
        match &node.expr {
            Expr::Ident(name) => {
                path.push(name.clone());
                path.reverse();
                return Some(path);
            }
            Expr::Select(select) => {
                path.push(select.field.clone());
                node = &select.operand;
            }
            Expr::Call(call) if lookups.contains(&&*call.func_name) => {
                let [operand, key] = &call.args[..] else { return None };
                path.push(literal(key)?.to_owned());
                node = operand;
            }
            _ => return None,
        }
        if path.len() > MAX_DEPTH {
            return None;
        }
    }
}

fn literal(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
