//! How a function's calls end.

use qperf_binary::Exits;
use qperf_ci::Target::{self, Aarch64, Arm, CortexM, I386, X86_64};
use qperf_format::timing::Reentry;

use crate::assemble::{START, assemble};

/// Assembly for two functions, `f` and `g`, with these bodies.
fn source([f, g]: [&str; 2]) -> String {
    format!(
        ".type f, %function \n f: {f} \n .size f, . - f \n .type g, %function \n g: {g} \n .size g, . - g"
    )
}

fn exits(target: Target, bodies: [&str; 2]) -> Exits {
    let binary = &assemble(target, &source(bodies), &[]).binary;
    Exits::of(binary, &binary.symbols(), START)
}

#[test]
fn returns_are_followed_through_tail_calls_and_into_what_comes_next() {
    for (bodies, returns, reentry) in [
        (["cbz x0, g; ret", "nop; ret"], vec![4, 12], Reentry::Never),
        (["1: cbnz x0, 1b; ret", "ret"], vec![4], Reentry::Loop),
        (["b g", "cbz x0, f; ret"], vec![8], Reentry::TailCall),
        (["br x1", "ret"], vec![], Reentry::TailCall),
        (["nop", "ret"], vec![4], Reentry::Never),
        (["bl g; nop", "ret"], vec![], Reentry::Never),
    ] {
        let exits = exits(Aarch64, bodies);
        let found = Vec::from_iter(exits.returns.iter().map(|it| it.address - START));
        assert_eq!(
            (found, exits.reentry, exits.has_unknown_exit),
            (returns, reentry, bodies[0] == "br x1"),
            "{bodies:?}"
        );
    }
}

#[test]
fn a_return_has_what_it_pops_and_its_condition() {
    const ZERO: u64 = 1 << 30;
    for (target, body, pops, if_zero) in [
        (X86_64, "ret", 8, None),
        (I386, "ret 4", 8, None),
        (CortexM, "cbz r0, 1f \n pop {r4, pc} \n 1: b 1b", 8, None),
        (CortexM, "it eq \n bxeq lr \n 1: b 1b", 0, Some(true)),
        (
            CortexM,
            "itte eq \n moveq r0, 1 \n moveq r1, 1 \n popne {r7, pc} \n 1: b 1b",
            8,
            Some(false),
        ),
        (Arm, "popne {r4, r5, pc} \n 1: b 1b", 12, Some(false)),
    ] {
        let exits = exits(target, [body, "nop"]);
        let [exit] = &exits.returns[..] else { panic!("{body} has no one return") };
        let outcomes = exit.condition.map(|it| [it.holds(ZERO), it.holds(0)]);
        assert_eq!((exit.pops, outcomes), (pops, if_zero.map(|it| [it, !it])), "{body}");
    }
}
