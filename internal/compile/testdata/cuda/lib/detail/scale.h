#ifndef SCALE_H
#define SCALE_H
const int factors[] = {3, 5};
const int factor = 3;
constexpr int scale() { return factor; }
#endif
