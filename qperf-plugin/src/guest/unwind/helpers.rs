//! Charges helpers to the functions that use them. A helper is code that a compiler shares
//! between functions to save space, such as `__riscv_save_0` or `OUTLINED_FUNCTION_1`.

use qperf_format::address::{Code, LinkedAddress, Location};

use crate::guest::locate::Locator;

/// Replaces each helper's frame by the instruction that led to it. The stack is leaf first, and
/// `last_jump` is the linked address of the jump to a helper that ran last.
pub fn fold_helpers(locator: &Locator, stack: &mut Vec<Location>, last_jump: u64) {
    let mut depth = 0;
    while let Some(&[frame, caller]) = stack.get(depth..depth + 2) {
        if matches!(frame, Location::Known(it) if locator.map(it.module).thunk_at(it.address.0).is_some())
        {
            stack.remove(depth);
            continue;
        }
        if let (Location::Known(code), Location::Known(call)) = (frame, caller)
            && code.module == call.module
            && let Some(found) =
                locator.map(code.module).helper_use(code.address.0, call.address.0 + 1)
        {
            stack[depth] = Location::Known(Code { address: LinkedAddress(found.site), ..code });
            if found.is_call {
                // The calling instruction may itself be in a helper.
                stack.remove(depth + 1);
                continue;
            }
        }
        depth += 1;
    }
    // A function that jumps to a helper has no frame left on the stack. If it was called through a
    // pointer, only `last_jump` tells which function it was.
    if let [Location::Known(Code { module, address }), _, ..] = &mut stack[..]
        && let map = locator.map(*module)
        && map.helper_jumps.binary_search(&last_jump).is_ok()
        && map.rule_at(address.0).is_some_and(|rule| rule.is_helper)
    {
        *address = LinkedAddress(last_jump);
    }
}
