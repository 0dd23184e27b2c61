#include "sibling.h"
#define BASE (SIBLING + 2)
