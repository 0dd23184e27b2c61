// Replaces each RGB pixel by the mean of the square around it, repeating the edges.
kernel void blur(global const uchar* in, global uchar* out, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    int area = (2 * RADIUS + 1) * (2 * RADIUS + 1);
    int3 total = 0;
    for (int dy = -RADIUS; dy <= RADIUS; dy++)
        for (int dx = -RADIUS; dx <= RADIUS; dx++)
            total += convert_int3(vload3(clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1), in));
    vstore3(convert_uchar3((total + area / 2) / area), y * width + x, out);
}
