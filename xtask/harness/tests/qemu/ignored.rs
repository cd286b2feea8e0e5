//! `--ignore`: waiting is left out, and exact totals stay exact.
