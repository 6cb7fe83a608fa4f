//! Reads and builds small pieces of an expression's tree.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

use super::parse::MAX_DEPTH;

pub fn number(number: usize) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int((number as i64).into())) }
}

/// The levels of stack that a constant path takes. A run of plain fields takes none of its own.
pub fn lookups(node: &IdedExpr) -> usize {
    match &node.expr {
        Expr::Call(call) => 1 + call.args.first().map_or(0, lookups),
        Expr::Select(select) => match lookups(&select.operand) {
            0 => 0,
            below => 1 + below,
        },
        _ => 0,
    }
}

/// `a.b`, `a.?b` and `a["b"]` are all `[a, b]`.
pub fn constant_path(node: &IdedExpr) -> Option<Vec<String>> {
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

pub fn literal(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
