//! The limits that all of a stack's templates share, and that hold while they are read or evaluated once.
//!
//! The first excess ends such a pass, wherever it is met: every later check fails, and whatever the pass made is
//! thrown away. So a check that fails may go on with any placeholder.

use std::cell::RefCell;

use undercroft_memory::ALLOWANCE_MIB;
use undercroft_yaml::Span;

use crate::diagnostic::Problem;

const MAX_VALUE_MIB: usize = 32;
/// Bounds the time that a pass takes, since text that is only searched is not kept.
const MAX_WORK_GIB: u64 = 2;
/// A value is copied into its resource's properties, and again into what is read from those.
const COPIES: usize = 3;

#[derive(Default)]
struct Pass {
    worked: u64,
    excess: Option<Problem>,
}

thread_local! {
    static PASS: RefCell<Option<Pass>> = const { RefCell::new(None) };
}

/// Runs `work` as a pass, and gives the excess that ended it, if one did. Inside a pass, it is a part of that one.
pub(crate) fn pass<T>(taken: usize, work: impl FnOnce() -> T) -> (T, Option<Problem>) {
    struct End;
    impl Drop for End {
        fn drop(&mut self) {
            PASS.set(None);
        }
    }
    if PASS.with_borrow(Option::is_some) {
        return (work(), None);
    }
    PASS.set(Some(Pass::default()));
    let _end = End;
    undercroft_memory::within(taken, || (work(), check(0, Span::NOWHERE).err()))
}

/// Whether a stack's templates may take `bytes` more, for what was written at `at`. A no ends the pass.
pub fn has_room(bytes: usize, at: Span) -> bool {
    check(bytes, at).is_ok()
}

pub(crate) fn check(bytes: usize, at: Span) -> Result<(), Problem> {
    if let Some(excess) = PASS.with_borrow(|pass| pass.as_ref()?.excess.clone()) {
        return Err(excess);
    }
    if undercroft_memory::has_room(bytes) {
        return Ok(());
    }
    let message = format!("the stack's templates and values take more than {ALLOWANCE_MIB} MiB of memory");
    Err(exceed(Problem::new(at, message).help("use smaller counts or smaller values, or several stacks")))
}

/// Before or after making one value of this size.
pub(crate) fn check_value(bytes: usize, at: Span) -> Result<(), Problem> {
    if bytes > MAX_VALUE_MIB << 20 {
        let problem = Problem::new(at, format!("this value takes more than {MAX_VALUE_MIB} MiB to compute"));
        return Err(exceed(problem.help("repeat less in it, or split it")));
    }
    check(COPIES * bytes, at)
}

/// Counts bytes that a function made or searched.
pub(crate) fn work(bytes: usize, at: Span) -> Result<(), Problem> {
    let worked = PASS.with_borrow_mut(|pass| {
        let pass = pass.as_mut()?;
        pass.worked = pass.worked.saturating_add(bytes as u64);
        Some(pass.worked)
    });
    if worked.is_some_and(|worked| worked > MAX_WORK_GIB << 30) {
        let message = format!("the stack's functions make or search more than {MAX_WORK_GIB} GiB of text");
        return Err(exceed(Problem::new(at, message).help("compute it once, in an OS::Heat::Value")));
    }
    Ok(())
}

/// Ends the pass.
pub(crate) fn exceed(problem: Problem) -> Problem {
    PASS.with_borrow_mut(|pass| match pass {
        Some(pass) => pass.excess.get_or_insert(problem).clone(),
        None => problem,
    })
}
