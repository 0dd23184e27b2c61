#define KF_CHUNK {{.Chunk}}
#define KF_LEVELS 48

// The length of a part is a power of two. Geometry.Grid counts the same parts.
KF_FUNCTION int kf_part_shift(int64_t n, int shift) {
  while ((n - 1) >> shift >= {{.Partials}}) shift++;
  return shift;
}

KF_FUNCTION void kf_locate(int* x, int* y, int* z, int ix, int iy, int iz) { *x = ix, *y = iy, *z = iz; }

{{/*
A reduction on a processor is one binary tree over the chunks, in which each
node covers an aligned range. A part is a node of it, whatever its length.
*/ -}}
{{range .Reducers}}{{$T := .Type}}
// Combines a chunk's first count values. Pairing its halves suits vectors.
KF_FUNCTION {{$T}} {{.Name}}_fold({{$T}}* x, int count) {
  for (int j = count; j < KF_CHUNK; j++) x[j] = {{.Name}}_identity();
#define KF_QUARTER(width) \
  for (int j = 0; j < width; j++) \
    x[j] = {{.Name}}({{.Name}}(x[j], x[j + 2 * width]), {{.Name}}(x[j + width], x[j + 3 * width]));
  KF_QUARTER(64) KF_QUARTER(16) KF_QUARTER(4) KF_QUARTER(1)
#undef KF_QUARTER
  return x[0];
}

// Adds a leaf to a tree of count leaves, which keeps a node for each bit of count.
KF_FUNCTION void {{.Name}}_push({{$T}}* tree, int64_t count, {{$T}} x) {
  for (; count & 1; count >>= 1) x = {{.Name}}(*tree++, x);
  *tree = x;
}

KF_FUNCTION {{$T}} {{.Name}}_root(const {{$T}}* tree, int64_t count) {
  {{$T}} x = {{.Name}}_identity();
  for (; count > 0; count >>= 1, tree++) {
    if (count & 1) x = {{.Name}}(*tree, x);
  }
  return x;
}

KF_FUNCTION {{$T}} {{.Name}}_finish(KF_GLOBAL const {{$T}}* partials, int count) {
  {{$T}} tree[KF_LEVELS];
  for (int j = 0; j < count; j++) {{.Name}}_push(tree, j, partials[j]);
  return {{.Name}}_root(tree, count);
}
{{end}}
