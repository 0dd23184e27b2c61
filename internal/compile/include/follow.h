// Waits for the kernel before this one, which is over unless a graph started this
// one early. A small grid first lets the next kernel start; a large one would
// lose its multiprocessors to it. With no branch, the wait is easy to prove first.
#define __KF_FOLLOW                                          \
  asm volatile("{ .reg .pred small; .reg .u32 blocks, n;"    \
               "mov.u32 blocks, %%nctaid.x;"                 \
               "mov.u32 n, %%nctaid.y;"                      \
               "mul.lo.u32 blocks, blocks, n;"               \
               "mov.u32 n, %%nctaid.z;"                      \
               "mul.lo.u32 blocks, blocks, n;"               \
               "setp.le.u32 small, blocks, %0;"              \
               "@small griddepcontrol.launch_dependents;"    \
               "griddepcontrol.wait; }" ::"n"(528) : "memory");
