/* The loops for any processor: SSE2 on x86-64, NEON on Arm. */
#include "loops.h"

#define LANES 2
#define NAME "baseline"
#include "table.h"

const Loops *baseline_loops(void) { return &table; }
