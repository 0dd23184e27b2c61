{{/*
A reduction on a GPU. Each thread takes its elements, block combines a block's
threads into a partial result in thread 0, and in a later kernel finish
combines those.
*/ -}}
{{range .Reducers}}{{$T := .Type}}
KF_FUNCTION void {{.Name}}_take({{$T}}* total, {{$T}}* lost, {{$T}} x) {
  const {{$T}} sum = {{.Name}}(*total, x);
{{- if .Compensated}}
  // Knuth's TwoSum gives the exact error of that addition.
  const {{$T}} taken = sum - *total;
  *lost += (*total - (sum - taken)) + (x - taken);
{{- end}}
  *total = sum;
}

KF_FUNCTION {{$T}} {{.Name}}_total({{$T}} total, {{$T}} lost) {
  return {{if .Compensated}}isfinite(lost) ? total + lost : {{end}}total;
}

{{if $.Is "CUDA"}}
template <int N> KF_FUNCTION {{$T}} {{.Name}}_tree(const {{$T}}* values) {
  if constexpr (N == 1) return *values;
  else return {{.Name}}({{.Name}}_tree<N / 2>(values), {{.Name}}_tree<N / 2>(values + N / 2));
}

KF_FUNCTION {{$T}} {{.Name}}_warp({{$T}} x) {
#pragma unroll
  for (int mask = 16; mask > 0; mask /= 2) x = {{.Name}}(x, __shfl_xor_sync(~0u, x, mask));
  return x;
}

// One warp runs this. Every place for a partial result exists, so the loads need no test.
KF_FUNCTION void {{.Name}}_finish(const {{$T}}* partials, int count, {{$T}}* result) {
  constexpr int each = {{$.Partials}} / 32;
  const int lane = threadIdx.x % 32;
  {{$T}} values[each];
#pragma unroll
  for (int j = 0; j < each; j++) values[j] = (partials + lane)[32 * j];
#pragma unroll
  for (int j = 0; j < each; j++) values[j] = lane + 32 * j < count ? values[j] : {{.Name}}_identity();
  const {{$T}} x = {{.Name}}_warp({{.Name}}_tree<each>(values));
  if (lane == 0) *result = x;
}

KF_FUNCTION {{$T}} {{.Name}}_block({{$T}} total, {{$T}} lost, uint64_t* shared) {
  {{$T}}* warps = ({{$T}}*)shared;
  total = {{.Name}}_warp({{.Name}}_total(total, lost));
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x == 0) {
    total = {{.Name}}_tree<8>(warps);
    if (blockDim.x > 256) total = {{.Name}}(total, {{.Name}}_tree<8>(warps + 8));
  }
  return total;
}
{{else}}
KF_FUNCTION {{$T}} {{.Name}}_block({{$T}} x, {{$T}} lost, __local uint64_t* shared) {
  __local {{$T}}* values = (__local {{$T}}*)shared;
  const uint me = kf_thread();
  values[me] = {{.Name}}_total(x, lost);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint width = {{$.Threads}} / 2; width > 0; width /= 2) {
    if (me < width) values[me] = {{.Name}}(values[me], values[me + width]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  x = values[0];
  barrier(CLK_LOCAL_MEM_FENCE);
  return x;
}

KF_FUNCTION {{$T}} {{.Name}}_finish(__global const {{$T}}* partials, int count, __local uint64_t* shared) {
  {{$T}} total = {{.Name}}_identity(), lost = 0;
  for (int j = kf_thread(); j < count; j += {{$.Threads}}) {{.Name}}_take(&total, &lost, partials[j]);
  return {{.Name}}_block(total, lost, shared);
}
{{end}}
{{end}}
