/* Gives the hooks to guests that are written in assembly. */
#include <qperf.h>
