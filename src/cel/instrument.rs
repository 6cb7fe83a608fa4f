//! Rewrites an expression to pay for its work.
//!
//! The CEL crate has no cost limit, so every value that an operator, a function or a loop
//! consumes is routed through [`run::CHARGE`]. A function that does more than linear work pays
//! the rest itself, and every turn of a loop passes a charge whose failure ends the loop.

use std::mem;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use super::compile::{LOCAL, LOOP_RESULT};
use super::parse::is_binding;
use super::run;

/// The tree must have passed the checks in `compile`, which bound its depth.
pub fn instrument(node: &mut IdedExpr) {
    match &mut node.expr {
        Expr::Call(call) => instrument_call(call),
        Expr::Select(select) => look_into(&mut select.operand),
        Expr::List(list) => list.elements.iter_mut().for_each(consume),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    consume(&mut entry.key);
                    consume(&mut entry.value);
                }
            }
        }
        Expr::Comprehension(binding) if is_binding(binding) => {
            consume(&mut binding.accu_init);
            consume(&mut binding.result);
        }
        Expr::Comprehension(each) => {
            consume(&mut each.iter_range);
            instrument(&mut each.loop_step);
            // `all` and `exists` carry on past a step that fails, but not past their condition.
            // The other loops stop at a failure, and `map` and `filter` append without copying
            // only while their condition is a literal.
            if !matches!(each.loop_cond.expr, Expr::Literal(_)) {
                charge(&mut each.loop_cond);
            }
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}

fn instrument_call(call: &mut CallExpr) {
    match (&*call.func_name, &mut call.args[..]) {
        (run::VARIABLE, _) => {}
        (run::CALL, [_function, operands @ ..]) => operands.iter_mut().for_each(consume),
        (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [container, key]) => {
            look_into(container);
            consume(key);
        }
        (operators::EQUALS | operators::NOT_EQUALS, [value, other]) if is_null(other) => {
            look_into(value);
        }
        (operators::CONDITIONAL, [condition, then, otherwise]) if is_loop_result(otherwise) => {
            consume(condition);
            instrument(then);
        }
        // A loop's own result grows only by what was already charged.
        (_, [result, next]) if is_loop_result(result) => match next.expr {
            Expr::List(_) => instrument(next),
            _ => consume(next),
        },
        (operators::LOGICAL_AND | operators::LOGICAL_OR, operands) => {
            operands.iter_mut().for_each(attempt);
        }
        (_, args) => call.target.as_deref_mut().into_iter().chain(args).for_each(consume),
    }
}

/// Looking into an input or a variable copies nothing, so reading one label does not pay for them all.
fn look_into(container: &mut IdedExpr) {
    let mut root = &*container;
    while let Expr::Select(select) = &root.expr {
        root = &select.operand;
    }
    let is_borrowed = match &root.expr {
        Expr::Ident(name) => !name.starts_with(LOCAL) && name != LOOP_RESULT,
        Expr::Call(call) => call.func_name == run::VARIABLE,
        _ => false,
    };
    if !is_borrowed {
        consume(container);
    }
}

fn consume(node: &mut IdedExpr) {
    instrument(node);
    charge(node);
}

/// `&&` and `||` carry on past an operand that fails, so they pay for it in advance.
fn attempt(node: &mut IdedExpr) {
    consume(node);
    if let Expr::Call(charge) = &mut node.expr {
        let step = CallExpr { func_name: run::STEP.into(), target: None, args: Vec::new() };
        charge.args.insert(0, IdedExpr { id: 0, expr: Expr::Call(step) });
    }
}

fn charge(node: &mut IdedExpr) {
    let args = vec![mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: run::CHARGE.into(), target: None, args });
}

fn is_null(node: &IdedExpr) -> bool {
    matches!(node.expr, Expr::Literal(LiteralValue::Null))
}

fn is_loop_result(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == LOOP_RESULT)
}
