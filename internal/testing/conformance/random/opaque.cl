kernel void mirror(uint a, global const uint* x, global uint* y, int count) {
    int i = get_global_id(0);
    if (i < count) y[i] = 5 * y[i] + a + x[count - 1 - i];
}
