// Reports whether index is out of range. The first such access fills in the report.
KF_FUNCTION bool kf_outside(KF_GLOBAL int64_t* report, int param, int64_t index, int64_t count) {
  if (index >= 0 && index < count) return false;
  if (kf_atomic_max_int32_t((KF_GLOBAL int32_t*)report, 1) == 0) {
    report[1] = param;
    report[2] = index;
    report[3] = count;
  }
  return true;
}

// How far the body has moved its copy of a pointer.
#define KF_MOVED(p, param) ((int64_t)((uint64_t)p - (uint64_t)kf_arg##param) / (int64_t)sizeof(*p))

// KF_CHECK is index, if that is in range. Otherwise the access never happens.
{{if .Is "CUDA"}}
KF_FUNCTION int64_t kf_check(int64_t* report, int param, int64_t moved, int64_t index, int64_t count) {
  if (kf_outside(report, param, moved + index, count)) asm volatile("exit;" ::: "memory");
  return index;
}
#define KF_CHECK(p, param, index) kf_check(kf_report, param, KF_MOVED(p, param), index, kf_length##param)
{{else}}
#define KF_CHECK(p, param, index) ({ \
  const int64_t kf_index = index; \
  if (kf_outside(kf_report, param, KF_MOVED(p, param) + kf_index, kf_length##param)) goto kf_end; \
  kf_index; })
{{end}}
