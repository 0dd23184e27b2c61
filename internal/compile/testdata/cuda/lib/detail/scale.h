#ifndef SCALE_H
#define SCALE_H
const int factor = 3;
constexpr int scale() { return factor; }
#endif
