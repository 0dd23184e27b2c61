// Waits for the kernel before this one, which is over unless this one started early.
#define __KF_FOLLOW asm volatile("griddepcontrol.wait;" ::: "memory");
