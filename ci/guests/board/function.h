/* Typed, sized functions in assembly. None has CFI, as is usual in kernels. */
/* clang-format off */
.macro function name
    .global \name
#ifndef WITHOUT_SIZES
    .type \name, %function
#endif
\name:
.endm

.macro end name
#ifndef WITHOUT_SIZES
    .size \name, . - \name
#endif
.endm
