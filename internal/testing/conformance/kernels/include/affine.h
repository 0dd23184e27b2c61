#ifndef AFFINE_H
#define AFFINE_H
#include "deep/base.h" // found beside this file

typedef struct {
    float scale;
    int shift;
    double bias;
} Affine;
#endif
