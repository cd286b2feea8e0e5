/* What the suite gets from its board. */

#ifndef BOARD_H
#define BOARD_H

/* Returns whether every benchmark gave the right result. */
int run_suite(void);

void print(const char *text);

#endif
