{{/*
A reduction on a GPU. Each thread takes its elements, block combines a block's
threads into a partial result in thread 0, and in a later kernel gather and
finish give every thread the combination of those.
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
template <int N> KF_FUNCTION {{$T}} {{.Name}}_tree(const {{$T}}* values, int first, int step, int count) {
  if constexpr (N == 1) {
    return first < count ? values[first] : {{.Name}}_identity();
  } else {
    return {{.Name}}({{.Name}}_tree<N / 2>(values, first, step, count),
                     {{.Name}}_tree<N / 2>(values, first + N / 2 * step, step, count));
  }
}

KF_FUNCTION {{$T}} {{.Name}}_gather(const {{$T}}* partials, int count) {
  return {{.Name}}_tree<{{$.Partials}} / 32>(partials, threadIdx.x % 32, 32, count);
}

KF_FUNCTION {{$T}} {{.Name}}_finish({{$T}} x, uint64_t*) {
#pragma unroll
  for (int mask = 16; mask > 0; mask /= 2) x = {{.Name}}(x, __shfl_xor_sync(~0u, x, mask));
  return x;
}

KF_FUNCTION {{$T}} {{.Name}}_block({{$T}} total, {{$T}} lost, uint64_t* shared) {
  {{$T}}* warps = ({{$T}}*)shared;
  total = {{.Name}}_finish({{.Name}}_total(total, lost), shared);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x == 0) {
    total = {{.Name}}_tree<8>(warps, 0, 1, 8);
    if (blockDim.x > 256) total = {{.Name}}(total, {{.Name}}_tree<8>(warps + 8, 0, 1, 8));
  }
  return total;
}
{{else}}
KF_FUNCTION {{$T}} {{.Name}}_gather(__global const {{$T}}* partials, int count) {
  {{$T}} total = {{.Name}}_identity(), lost = 0;
  for (int j = kf_thread(); j < count; j += {{$.Threads}}) {{.Name}}_take(&total, &lost, partials[j]);
  return {{.Name}}_total(total, lost);
}

KF_FUNCTION {{$T}} {{.Name}}_finish({{$T}} x, __local uint64_t* shared) {
  __local {{$T}}* values = (__local {{$T}}*)shared;
  const uint me = kf_thread();
  values[me] = x;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint width = {{$.Threads}} / 2; width > 0; width /= 2) {
    if (me < width) values[me] = {{.Name}}(values[me], values[me + width]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  x = values[0];
  barrier(CLK_LOCAL_MEM_FENCE);
  return x;
}

KF_FUNCTION {{$T}} {{.Name}}_block({{$T}} total, {{$T}} lost, __local uint64_t* shared) {
  return {{.Name}}_finish({{.Name}}_total(total, lost), shared);
}
{{end}}
{{end}}
