//! Checks an expression when the policy loads, and notes what it reads.

use std::mem;
use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};
use serde_json::Value;

use super::instrument::instrument;
use super::parse::{MAX_DEPTH, parse, too_deep};
use super::pattern::Pattern;
use super::run::{self, Tables};
use crate::cluster::text;

/// Starts the name of a loop's variable in the compiled tree, so that it can hide no input from a
/// variable that is evaluated inside the loop.
pub const LOCAL: char = '$';
const VARIABLES: &str = "variables";
/// Maps whose keys are the author's, and so cannot be checked when the policy loads.
const OPEN_MAPS: [&str; 2] = ["labels", "annotations"];
/// No loop's variable ever had these names. A stored rule may use the name of any later input.
const FIRST_INPUTS: [&str; 3] = ["cluster", "previous", "requester"];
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

#[derive(Debug)]
pub struct Program {
    pub tree: IdedExpr,
    pub depth: usize,
    pub reads: Vec<Vec<String>>,
    pub pattern_weight: usize,
}

/// Adds the expression's patterns to `tables`.
pub fn compile(source: &str, sample: &Value, tables: &mut Tables) -> Result<Program, String> {
    let mut tree = parse(source)?;
    let inherited = tables.patterns.len();
    let mut walk = Walk { sample, tables, locals: Vec::new(), found: Found::default() };
    walk.visit(&mut tree, 0)?;
    let Found { depth, reads, roots, loop_variables } = walk.found;
    let hides = |name: &&String| {
        roots.contains(name) || FIRST_INPUTS.contains(&name.as_str()) && sample.get(name).is_some()
    };
    if let Some(name) = loop_variables.iter().find(hides) {
        return Err(format!("a loop's variable may not be called {name}"));
    }
    instrument(&mut tree);
    let pattern_weight = tables.patterns.iter().skip(inherited).map(|it| it.steps_per_byte).sum();
    Ok(Program { tree, depth, reads, pattern_weight })
}

pub fn is_untyped(input: &Value) -> bool {
    input.is_null() || input.as_object().is_some_and(|fields| fields.is_empty())
}

struct Walk<'a> {
    sample: &'a Value,
    tables: &'a mut Tables,
    /// The variables of the enclosing loops.
    locals: Vec<String>,
    found: Found,
}

#[derive(Default)]
struct Found {
    depth: usize,
    reads: Vec<Vec<String>>,
    /// The inputs that the expression itself names, and `variables`.
    roots: Vec<String>,
    loop_variables: Vec<String>,
}

impl Walk<'_> {
    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.found.depth = self.found.depth.max(depth);
        if let Some(path) = self.input_path(node) {
            self.found.depth = self.found.depth.max(depth + lookups(node));
            return self.read(path);
        }
        if let Expr::Select(select) = &node.expr
            && matches!(&select.operand.expr, Expr::Ident(name) if name == VARIABLES)
            && !self.is_local(VARIABLES)
            && !select.test
        {
            node.expr = self.variable(&select.field, depth)?;
            return Ok(());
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
            Expr::Comprehension(each) => self.each(each, depth + 1),
            Expr::Struct(_) => Err("there are no message types to construct".into()),
            Expr::Ident(name) if name.starts_with('@') => Ok(()),
            Expr::Ident(name) if self.is_local(name) => {
                name.insert(0, LOCAL);
                Ok(())
            }
            Expr::Ident(_) => Err("read a variable as variables.<name>".into()),
            Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    fn each(&mut self, each: &mut ComprehensionExpr, depth: usize) -> Result<(), String> {
        self.visit(&mut each.iter_range, depth)?;
        self.found.loop_variables.push(each.iter_var.clone());
        self.locals.extend([each.iter_var.clone(), each.accu_var.clone()]);
        self.visit(&mut each.loop_step, depth)?;
        self.locals.truncate(self.locals.len() - 2);
        each.iter_var.insert(0, LOCAL);
        Ok(())
    }

    fn variable(&mut self, name: &str, depth: usize) -> Result<Expr, String> {
        let declared = self.tables.variables.iter();
        let Some((index, variable)) = declared.clone().enumerate().find(|(_, it)| it.name == name)
        else {
            return Err(match declared.len() {
                0 => format!("there is no variable {name}; declare it before it is read"),
                _ => unknown("variable", name, declared.map(|it| it.name.as_str())),
            });
        };
        self.found.roots.push(VARIABLES.into());
        // A chain of variables would otherwise double the list at each link.
        for path in &variable.program.reads {
            if !self.found.reads.contains(path) {
                self.found.reads.push(path.clone());
            }
        }
        let args = vec![number(index), number(depth)];
        Ok(Expr::Call(CallExpr { func_name: run::VARIABLE.into(), target: None, args }))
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
                if let (Some(key), Some(path)) = (literal(key), self.input_path(map))
                    && path.len() == 2
                    && OPEN_MAPS.contains(&path[1].as_str())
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

    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|local| local == name)
    }

    fn input_path(&self, node: &IdedExpr) -> Option<Vec<String>> {
        constant_path(node).filter(|path| !self.is_local(&path[0]) && path[0] != VARIABLES)
    }

    /// Turns `text.matches("pattern")` into a call that names a compiled pattern by its index.
    fn precompile(&mut self, call: &mut CallExpr) -> Result<(), String> {
        let mut operands: Vec<_> = call.target.take().map(|text| *text).into_iter().collect();
        operands.append(&mut call.args);
        let [text, pattern] = &mut operands[..] else {
            return Err("matches takes a pattern".into());
        };
        let source = literal(pattern).ok_or("the pattern of matches must be a literal")?;
        let index = number(self.tables.patterns.len());
        self.tables.patterns.push(Arc::new(Pattern::new(source)?));
        call.func_name = run::MATCHES.into();
        call.args = vec![mem::take(text), index];
        Ok(())
    }

    fn read(&mut self, path: Vec<String>) -> Result<(), String> {
        let mut known = self.sample;
        for (index, key) in path.iter().enumerate() {
            let Some(fields) = known.as_object() else {
                return Err(format!("{} has no fields", path[..index].join(".")));
            };
            let noun = if index == 0 { "variable" } else { "field" };
            known = fields
                .get(key)
                .ok_or_else(|| unknown(noun, key, fields.keys().map(String::as_str)))?;
            if index == 0 && is_untyped(known) {
                break;
            }
            if OPEN_MAPS.contains(&key.as_str()) {
                if path.len() > index + 2 {
                    return Err(format!("write a key that has dots as {key}[\"a.b\"]"));
                }
                break;
            }
        }
        self.found.roots.push(path[0].clone());
        self.found.reads.push(path);
        Ok(())
    }
}

fn number(number: usize) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int((number as i64).into())) }
}

/// The levels of stack that a constant path takes. A run of plain fields takes none of its own.
fn lookups(node: &IdedExpr) -> usize {
    match &node.expr {
        Expr::Call(call) => 1 + call.args.first().map_or(0, lookups),
        Expr::Select(select) => match lookups(&select.operand) {
            0 => 0,
            below => 1 + below,
        },
        _ => 0,
    }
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
