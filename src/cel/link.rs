//! Finds the function that a call names, and checks what is known before it runs.

use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr};
use cel::{ExecutionError, IdedExpr};

use super::Budget;
use super::library::{self, Call, FUNCTIONS, Function, Literals};
use super::pattern::Pattern;
use super::run;
use super::tree::{literal, number};
use crate::cluster::text;

/// `replace` and `join` multiply their input by the length of this argument.
const MAX_INSERTED: usize = 16;
const NAMESPACES: [&str; 6] = ["cel", "ip", "lists", "optional", "sets", "strings"];

/// Turns a call of a library function into [`run::CALL`], and adds its pattern to `patterns`.
pub fn link(call: &mut CallExpr, patterns: &mut Vec<Arc<Pattern>>) -> Result<(), String> {
    let written = qualify(call);
    let name = call.func_name.as_str();
    if let ("replace", [_, inserted, ..]) | ("join", [inserted]) = (name, &call.args[..])
        && literal(inserted).is_none_or(|text| text.len() > MAX_INSERTED)
    {
        return Err(format!("{name} may insert only a literal of up to {MAX_INSERTED} bytes"));
    }
    let is_operator = !name.starts_with(|c: char| c.is_ascii_alphabetic());
    if is_operator || library::is_built_in(name) {
        return Ok(());
    }
    let is_method = call.target.is_some();
    let count = call.args.len() + usize::from(is_method);
    let fits = |it: &Function| it.is_method == is_method && it.operands.contains(&count);
    let found = FUNCTIONS.iter().enumerate().find(|(_, it)| it.name == name && fits(it));
    // A stored rule may have this mistake where the trial run does not reach it, and must load.
    if found.is_none() && matches!(name, "replace" | "split") {
        return Ok(());
    }
    let (index, function) = found.ok_or_else(|| refusal(name, &written))?;

    let receiver = call.target.take().map(|receiver| *receiver);
    let mut operands: Vec<_> = receiver.into_iter().chain(call.args.drain(..)).collect();
    check_literals(function, &mut operands, patterns)?;
    operands.insert(0, number(index));
    *call = CallExpr { func_name: run::CALL.into(), target: None, args: operands };
    Ok(())
}

/// The parser reads `sets.contains(...)` as a method of `sets`. Returns the name as it was written.
fn qualify(call: &mut CallExpr) -> String {
    let Some(Expr::Ident(namespace)) = call.target.as_ref().map(|target| &target.expr) else {
        return call.func_name.clone();
    };
    if !NAMESPACES.contains(&namespace.as_str()) {
        return call.func_name.clone();
    }
    let name = format!("{namespace}.{}", call.func_name);
    // A loop's variable may be called `sets`, and a string's `contains` takes only one argument.
    let is_method = call.func_name == "contains" && call.args.len() == 1;
    if !is_method && library::names().any(|known| known == name) {
        (call.func_name, call.target) = (name.clone(), None);
    }
    name
}

fn refusal(name: &str, written: &str) -> String {
    let forms: Vec<_> = FUNCTIONS.iter().filter(|it| it.name == name).map(|it| form(it)).collect();
    if !forms.is_empty() {
        return format!("{name} is written {}", forms.join(" or "));
    }
    if library::MACROS.contains(&name) {
        return format!("{name} has the wrong number of arguments");
    }
    let written = text::shorten(written, 60);
    match text::closest(&written, library::names()) {
        Some(near) => format!("there is no function {written}; did you mean {near}?"),
        None => format!("there is no function {written}; docs/cel-functions.md lists them"),
    }
}

/// Such as `_.find(_)`.
fn form(function: &Function) -> String {
    let receiver = if function.is_method { "_." } else { "" };
    let forms = function.operands.clone().map(|count| {
        let arguments = vec!["_"; count - usize::from(function.is_method)].join(", ");
        format!("{receiver}{}({arguments})", function.name)
    });
    forms.collect::<Vec<_>>().join(" or ")
}

fn check_literals(
    function: &Function,
    operands: &mut [IdedExpr],
    patterns: &mut Vec<Arc<Pattern>>,
) -> Result<(), String> {
    match function.literals {
        Literals::Unchecked => Ok(()),
        Literals::Parsed => try_call(function, operands),
        Literals::At(position, check) => {
            operands.get(position).and_then(literal).map_or(Ok(()), check)
        }
        Literals::Pattern => {
            let refusal = || format!("the pattern of {} must be a literal", function.name);
            let operand = operands.get_mut(1).ok_or_else(refusal)?;
            let pattern = Pattern::new(literal(operand).ok_or_else(refusal)?)?;
            *operand = number(patterns.len());
            patterns.push(Arc::new(pattern));
            Ok(())
        }
    }
}

/// The trial run may never reach the call.
fn try_call(function: &Function, operands: &[IdedExpr]) -> Result<(), String> {
    let values = operands.iter().map(|operand| match &operand.expr {
        Expr::Literal(value) => Some(value.to_val()),
        _ => None,
    });
    let Some(values) = values.collect::<Option<Vec<_>>>() else { return Ok(()) };
    let operands: Vec<_> = values.iter().map(AsRef::as_ref).collect();
    let meter = Budget::new(Budget::DEFAULT).0;
    match (function.run)(&Call { function, operands: &operands, meter: &meter, patterns: &[] }) {
        Ok(_) => Ok(()),
        Err(ExecutionError::FunctionError { message, .. }) => Err(message),
        Err(error) => Err(error.to_string()),
    }
}
