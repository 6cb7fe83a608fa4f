//! Checks an expression when the policy loads, and notes what it reads.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, operators};
use serde_json::Value;

use super::instrument::instrument;
use super::link::link;
use super::parse::{MAX_DEPTH, is_binding, parse, too_deep};
use super::run::{self, Tables};
use super::tree::{constant_path, literal, lookups, number};
use super::view::OPEN_MAPS;
use crate::cluster::text;

/// Starts the name of a loop's variable in the compiled tree, so that it can hide no input from a
/// variable that is evaluated inside the loop.
pub const LOCAL: char = '$';
/// What the macros call the result of a loop.
pub const LOOP_RESULT: &str = "@result";
const VARIABLES: &str = "variables";
/// No loop's variable ever had these names. A stored rule may use the name of any later input.
const FIRST_INPUTS: [&str; 3] = ["cluster", "previous", "requester"];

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
        return Err(format!("a local variable may not be called {name}"));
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
            Expr::Comprehension(binding) if is_binding(binding) => self.bind(binding, depth + 1),
            Expr::Comprehension(each) => self.each(each, depth + 1),
            Expr::Struct(_) => Err("there are no message types to construct".into()),
            Expr::Ident(name) if name == LOOP_RESULT => Ok(()),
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

    fn bind(&mut self, binding: &mut ComprehensionExpr, depth: usize) -> Result<(), String> {
        self.visit(&mut binding.accu_init, depth)?;
        self.found.loop_variables.push(binding.accu_var.clone());
        self.locals.push(binding.accu_var.clone());
        self.visit(&mut binding.result, depth)?;
        self.locals.pop();
        binding.accu_var.insert(0, LOCAL);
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
        // Asking for one label reads only that one, so the others can change freely.
        if let (operators::IN, [key, map]) = (&*call.func_name, &call.args[..])
            && let (Some(key), Some(path)) = (literal(key), self.input_path(map))
            && path.len() == 2
            && OPEN_MAPS.contains(&path[1].as_str())
        {
            return self.read([path, vec![key.into()]].concat());
        }
        link(call, &mut self.tables.patterns)?;
        let mut operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        operands.try_for_each(|operand| self.visit(operand, depth))
    }

    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|local| local == name)
    }

    fn input_path(&self, node: &IdedExpr) -> Option<Vec<String>> {
        constant_path(node).filter(|path| !self.is_local(&path[0]) && path[0] != VARIABLES)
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

fn unknown<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match text::closest(name, known.clone()) {
        Some(near) => format!("there is no {noun} {name}; did you mean {near}?"),
        None => {
            format!("there is no {noun} {name}; there are {}", known.collect::<Vec<_>>().join(", "))
        }
    }
}
