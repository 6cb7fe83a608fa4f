//! Turns source text into a tree, within limits that protect the stack.

use std::sync::{Arc, LazyLock};

use cel::{Env, IdedExpr};

use crate::cluster::text;

const MAX_LENGTH: usize = 4096;
/// Evaluation recurses twice for each level, at 38 KiB a time in a debug build, and must fit the
/// 2 MiB stack of a worker thread.
pub const MAX_DEPTH: usize = 16;

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    // This fails only on a name clash, and a test calls these functions.
    let _ = env.add_extension(cel::extensions::strings);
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
