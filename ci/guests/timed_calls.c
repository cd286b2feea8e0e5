/* Calls that end in every way: by a return, through recursion, by tail calls, and not at all. */

#include "exactly.h"

#ifndef SLOW
#define SLOW 5000
#endif
#ifndef CALLS
#define CALLS 1000
#endif
enum { USUAL = 50, SLOWEST = 200000, DEPTH = 9 };

WORKER(serve);
WORKER(work);

/* Each runs one instruction more than `work`. */
void forward(unsigned long rounds);
FUNCTION(forward, JUMP "work\n");
void dispatch(unsigned long rounds, void (*handler)(unsigned long));
FUNCTION(dispatch, JUMP_TO_SECOND);

/* With N rounds left, a call of `ping` runs 4 * N - 1 instructions. */
void ping(unsigned long rounds);
FUNCTION(ping, COUNT_DOWN("1f") RETURN "1:" JUMP "pong\n");
FUNCTION(pong, JUMP "ping\n");

OUT_OF_LINE void descend(unsigned long depth) /* NOLINT(misc-no-recursion) */
{
    work(USUAL);
    if (depth > 0) {
        descend(depth - 1);
    }
    NO_TAIL_CALL();
}

OUT_OF_LINE void request(unsigned long sender, unsigned long kind)
{
    OPAQUE(sender);
    work(100 * (kind + 1));
    NO_TAIL_CALL();
}

OUT_OF_LINE void rarely(unsigned long rounds)
{
    serve(rounds);
    NO_TAIL_CALL();
}

OUT_OF_LINE void maybe_finish(unsigned long is_last)
{
    OPAQUE(is_last);
    if (is_last != 0) {
        power_off();
    }
}

void guest_main(unsigned long cpu)
{
    for (int call = 0; call < 7; call++) {
        serve(USUAL);
    }
    print("GO\n");
    /* Of 1,000, 985 are usual, 14 are slow, and one is the slowest. */
    for (unsigned long call = 0; call < CALLS; call++) {
        OPAQUE(call);
        if (call == CALLS / 2 + 1) {
            print("halfway\n");
            rarely(SLOWEST);
        } else if (call % 64 == 0 && call < 14UL * 64) {
            rarely(SLOW);
        } else {
            serve(USUAL);
        }
    }
    for (unsigned long call = 0; call < 12; call++) {
        forward(USUAL);
        dispatch(USUAL, work);
        request(cpu, call % 4);
    }
    ping(5);
    descend(DEPTH);
    print("END\n");
    maybe_finish(0);
    maybe_finish(1);
    NO_TAIL_CALL();
}
