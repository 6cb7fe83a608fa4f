//! Evaluates one expression, and each variable when the expression first reads it.
//!
//! A variable is evaluated in place if the stack has room. Otherwise the run stops, evaluates the
//! variable on an empty stack, and starts again. The repeated work is charged.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cel::common::types::{CelInt, CelNull, CelOptional, DYN_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{Context, ExecutionError, FunctionContext, IdedExpr, Value};

use super::compile::Program;
use super::copy::copy;
use super::failure::MAX_MESSAGE;
use super::library::{Call, FUNCTIONS, Outcome};
use super::meter::{Meter, stop, weight};
use super::parse::{ENV, MAX_DEPTH};
use super::pattern::Pattern;
use super::{Budget, Failure, Inputs};
use crate::cluster::text;

// No author can write a name that starts with `@`.
/// `@charge(value)` pays for a value and returns it. `@charge(@step(), value)` pays the same, one
/// step of it in advance.
pub const CHARGE: &str = "@charge";
pub const STEP: &str = "@step";
/// `@call(function's index, operands...)`.
pub const CALL: &str = "@call";
/// `@variable(index, depth of the call)`.
pub const VARIABLE: &str = "@variable";
const RUN: &str = "@run";

const NO_PENDING_VARIABLE: usize = usize::MAX;

/// What a tree refers to by index.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub variables: Vec<Arc<Variable>>,
    pub patterns: Vec<Arc<Pattern>>,
}

#[derive(Debug)]
pub struct Variable {
    pub name: String,
    pub program: Program,
}

#[derive(Debug)]
struct Run {
    tables: Arc<Tables>,
    meter: Arc<Meter>,
    /// By the variable's index.
    outcomes: Vec<OnceLock<Outcome>>,
    /// The levels of stack in use by the expressions that wait for the current variable.
    depth: AtomicUsize,
    /// The variable that did not fit the stack.
    wanted: AtomicUsize,
}

pub fn evaluate(
    tree: &IdedExpr,
    tables: &Arc<Tables>,
    inputs: &Inputs,
    budget: &Budget,
) -> Result<Box<dyn Val>, Failure> {
    let run = Arc::new(Run {
        tables: tables.clone(),
        meter: budget.0.clone(),
        outcomes: tables.variables.iter().map(|_| OnceLock::new()).collect(),
        depth: AtomicUsize::new(0),
        wanted: AtomicUsize::new(NO_PENDING_VARIABLE),
    });
    let mut context = inputs.0.new_inner_scope();
    context.add_variable_as_val(RUN, Box::new(Handle(run.clone())));
    let mut pending = Vec::new();
    // `||` can swallow the error that stopped a loop, so only the meter says if the budget held.
    while !run.meter.is_spent() {
        if let Some(&index) = pending.last() {
            if run.compute(index, &context).is_some() {
                pending.pop();
            }
        } else {
            let result = Value::resolve_val(tree, &context);
            if !run.is_stopped() {
                return Ok(result?.into_owned());
            }
        }
        let wanted = run.wanted.swap(NO_PENDING_VARIABLE, Relaxed);
        pending.extend((wanted != NO_PENDING_VARIABLE).then_some(wanted));
    }
    Err(Failure::TooCostly(run.meter.limit))
}

impl Run {
    fn is_stopped(&self) -> bool {
        self.meter.is_spent() || self.wanted.load(Relaxed) != NO_PENDING_VARIABLE
    }

    fn charge(&self, value: &dyn Val, paid: usize) -> Result<(), ExecutionError> {
        // Weighing is work too, so none is done once the run has stopped.
        if self.is_stopped() {
            Err(stop())
        } else {
            self.meter.spend(weight(value).saturating_sub(paid))
        }
    }

    /// `None` if the run stopped first.
    fn compute(&self, index: usize, context: &Context) -> Option<&Outcome> {
        let tree = &self.tables.variables.get(index)?.program.tree;
        let outcome = Value::resolve_val(tree, context).and_then(|value| {
            self.charge(value.as_ref(), 0)?;
            Ok(copy(value.as_ref()))
        });
        (!self.is_stopped()).then_some(())?;
        Some(self.outcomes.get(index)?.get_or_init(|| outcome.map_err(shortened)))
    }

    fn variable(&self, index: usize, depth: usize, context: &Context) -> Option<&Outcome> {
        self.meter.spend(1).ok().filter(|()| !self.is_stopped())?;
        if let Some(outcome) = self.outcomes.get(index)?.get() {
            return Some(outcome);
        }
        let outer = self.depth.load(Relaxed);
        let in_use = outer + depth + 1;
        if in_use + self.tables.variables.get(index)?.program.depth > MAX_DEPTH {
            self.wanted.store(index, Relaxed);
            return None;
        }
        self.depth.store(in_use, Relaxed);
        let outcome = self.compute(index, context);
        self.depth.store(outer, Relaxed);
        outcome
    }
}

/// Each read of a failed variable copies its error.
fn shortened(mut error: ExecutionError) -> ExecutionError {
    if let ExecutionError::FunctionError { message, .. } = &mut error {
        *message = text::shorten(message, MAX_MESSAGE).into();
    }
    error
}

/// The crate's form for a function that takes its arguments without copying them.
type Function = Box<
    dyn for<'a, 'b> Fn(&mut FunctionContext<'a, 'b>) -> Result<CowVal<'a, 'b>, ExecutionError>
        + Send
        + Sync,
>;

/// Its functions hold no state, so all the expressions of a review share it.
pub fn root_context() -> Context<'static, 'static> {
    let mut context = Context::with_env(ENV.clone());
    let functions: [(_, Function); _] = [
        (CHARGE, Box::new(charge)),
        (STEP, Box::new(step)),
        (CALL, Box::new(call_library)),
        (VARIABLE, Box::new(variable)),
    ];
    for (name, function) in functions {
        // This fails only on a name clash, and every test calls these functions.
        let _ = context.add_function(name, function);
    }
    context
}

fn charge<'a, 'b>(call: &mut FunctionContext<'a, 'b>) -> Result<CowVal<'a, 'b>, ExecutionError> {
    let value = call.args.pop().ok_or_else(stop)?;
    current(call.ptx)?.charge(value.as_ref(), call.args.len()).map(|()| value)
}

fn step<'a, 'b>(call: &mut FunctionContext<'a, 'b>) -> Result<CowVal<'a, 'b>, ExecutionError> {
    current(call.ptx)?.charge(&CelNull, 0).map(|()| CowVal::Borrowed(&CelNull))
}

fn call_library<'a, 'b>(
    call: &mut FunctionContext<'a, 'b>,
) -> Result<CowVal<'a, 'b>, ExecutionError> {
    let run = current(call.ptx)?;
    let function = FUNCTIONS.get(number(call, 0)?).ok_or_else(stop)?;
    let operands: Vec<_> = call.args.iter().skip(1).map(|it| it.as_ref() as &dyn Val).collect();
    let (meter, patterns) = (&run.meter, &run.tables.patterns);
    Ok(CowVal::Owned((function.run)(&Call { function, operands: &operands, meter, patterns })?))
}

fn variable<'a, 'b>(call: &mut FunctionContext<'a, 'b>) -> Result<CowVal<'a, 'b>, ExecutionError> {
    let run = current(call.ptx)?;
    let outcome = run.variable(number(call, 0)?, number(call, 1)?, call.ptx).ok_or_else(stop)?;
    let value = outcome.as_ref().map_err(Clone::clone)?.as_ref();
    // Looking into a variable is free, but looking into an optional copies what is found.
    if value.downcast_ref::<CelOptional>().is_some() {
        run.charge(value, 0)?;
    }
    Ok(CowVal::Borrowed(value))
}

fn number(call: &FunctionContext, position: usize) -> Result<usize, ExecutionError> {
    let number = call.args.get(position).and_then(|it| it.downcast_ref::<CelInt>());
    number.and_then(|it| usize::try_from(*it.inner()).ok()).ok_or_else(stop)
}

fn current<'a>(context: &'a Context) -> Result<&'a Run, ExecutionError> {
    let Some(CowVal::Borrowed(handle)) = context.get_variable(RUN) else { return Err(stop()) };
    handle.downcast_ref::<Handle>().map(|handle| &*handle.0).ok_or_else(stop)
}

/// Functions can reach only the context's values, so the run poses as one.
#[derive(Clone, Debug)]
struct Handle(Arc<Run>);

impl StaticVal for Handle {}

impl Val for Handle {
    fn get_type(&self) -> &Type {
        &DYN_TYPE
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
