// Replaces each RGB pixel by the mean of the square around it, repeating the edges.
__global__ void blur(const unsigned char* in, unsigned char* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int area = (2 * RADIUS + 1) * (2 * RADIUS + 1);
    int total[3] = {};
    for (int dy = -RADIUS; dy <= RADIUS; dy++)
        for (int dx = -RADIUS; dx <= RADIUS; dx++) {
            int pixel = min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1);
            for (int c = 0; c < 3; c++) total[c] += in[3 * pixel + c];
        }
    for (int c = 0; c < 3; c++) out[3 * (y * width + x) + c] = (total[c] + area / 2) / area;
}
