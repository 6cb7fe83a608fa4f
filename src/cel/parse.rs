//! Turns source text into a tree, within limits that protect the stack.

use std::sync::{Arc, LazyLock};

use cel::common::ast::{ComprehensionExpr, Expr, ListExpr, LiteralValue};
use cel::parser::{Macro, MacroExprHelper, ParseError};
use cel::{Env, IdedExpr};

use super::library;
use crate::cluster::text;

const MAX_LENGTH: usize = 4096;
/// Evaluation recurses twice for each level, at 38 KiB a time in a debug build, and must fit the
/// 2 MiB stack of a worker thread.
pub const MAX_DEPTH: usize = 16;

/// The variable of a loop that only binds a name. The crate's `optMap` uses it too.
const UNUSED: &str = "#unused";

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    // These fail only on a name clash, and a test calls these functions.
    let _ = env.add_extension(cel::extensions::strings);
    let _ = env.add_extension(library::add_conversions);
    let _ = env.add_macro(Macro::receiver("bind", 3, expand_bind));
    Arc::new(env)
});

pub fn parse(source: &str) -> Result<IdedExpr, String> {
    if source.len() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} bytes; split it into several rules"));
    }
    // The generated parser needs far more stack than the tree that it returns.
    let parse = || {
        let parser = ENV.parser().max_recursion_depth(2 * MAX_DEPTH as u16);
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
    parsed.ok_or("it is not CEL")?
}

pub fn too_deep() -> String {
    format!("it is more than {MAX_DEPTH} operations deep; split it up")
}

pub fn is_binding(each: &ComprehensionExpr) -> bool {
    each.iter_var == UNUSED
}

/// `cel.bind(name, value, body)` is a loop over nothing, whose result is the body.
#[expect(clippy::ptr_arg, reason = "the CEL crate sets the signature")]
fn expand_bind(
    helper: &mut MacroExprHelper<'_>,
    target: &mut Option<IdedExpr>,
    args: &mut Vec<IdedExpr>,
) -> Result<Option<IdedExpr>, ParseError> {
    let is_cel = matches!(target, Some(IdedExpr { expr: Expr::Ident(it), .. }) if it == "cel");
    let (true, [name, value, body]) = (is_cel, &mut args[..]) else { return Ok(None) };
    let Expr::Ident(variable) = &name.expr else {
        return Err(helper.new_error(name.id, "cel.bind takes a name first"));
    };
    let binding = ComprehensionExpr {
        iter_range: helper.next_expr(Expr::List(ListExpr::default())),
        iter_var: UNUSED.into(),
        iter_var2: None,
        accu_var: variable.clone(),
        accu_init: std::mem::take(value),
        loop_cond: helper.next_expr(Expr::Literal(LiteralValue::Boolean(false.into()))),
        loop_step: helper.next_expr(Expr::Literal(LiteralValue::Null)),
        result: std::mem::take(body),
    };
    Ok(Some(helper.next_expr(Expr::Comprehension(Box::new(binding)))))
}
