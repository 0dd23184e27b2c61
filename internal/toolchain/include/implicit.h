// What nvcc gives a file that includes nothing, and NVRTC does not.
#pragma once

#include <limits.h>
#include <math.h>
#include <stddef.h>

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
