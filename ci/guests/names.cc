/* Templates, operators and lambdas, each with its own share of the work. One more has a name as Zig makes it. */

extern "C" {
#include "board.h"
}

namespace net {
template <class T, int N> struct Queue {
    OUT_OF_LINE void operator<<(T rounds) const { spin(rounds * N); }
};

template <class T> concept Small = sizeof(T) <= sizeof(long);

template <Small T> OUT_OF_LINE void push(T rounds)
{
    spin(rounds);
}

OUT_OF_LINE void poll(unsigned long rounds)
{
    const auto first = [](unsigned long count) OUT_OF_LINE { spin(count); };
    const auto second = [](unsigned long count) OUT_OF_LINE { spin(2 * count); };
    first(rounds);
    second(rounds);
    OPAQUE(rounds);
}
} // namespace net

OUT_OF_LINE void format(unsigned long rounds) __asm__("fmt.format__anon_" SERIAL);

void format(unsigned long rounds)
{
    spin(rounds);
}

void guest_main(unsigned long cpu)
{
    const unsigned long rounds = 1000 + cpu;
    net::Queue<unsigned long, 3>() << rounds;
    net::push(rounds);
    net::push(static_cast<int>(rounds));
    net::poll(rounds);
    format(rounds);
    OPAQUE(cpu);
}
