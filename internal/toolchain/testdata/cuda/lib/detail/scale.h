#ifndef SCALE_H
#define SCALE_H
const int factor = 3;
class Limits {
 public:
  static constexpr int most = 9;
};
constexpr int scale() { return factor % Limits::most; }
#endif
