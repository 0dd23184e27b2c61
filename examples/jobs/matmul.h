// c = a * b, for n by n matrices of any size. A block of BX by BY threads computes BM
// rows and BN columns of c, and each thread keeps TM by TN of those in registers.
#define BM (BY * TM)
#define BN (BX * TN)
#define THREADS (BX * BY)

// A thread's rows and columns come in runs of up to four, which it reads as vectors.
#define RUN(tile) ((tile) < 4 ? (tile) : 4)
#define PLACE(i, tile, thread, threads) (((i) / RUN(tile) * (threads) + (thread)) * RUN(tile) + (i) % RUN(tile))

KERNEL void matmul(int n, GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* c) {
    // The tile of a is transposed, and padded so that storing it spreads over the banks.
    SHARED float as[BK][BM + 4];
    SHARED float bs[BK][BN];
    const unsigned tx = THREAD_X, ty = THREAD_Y, thread = ty * BX + tx;
    const int top = BLOCK_Y * BM, left = BLOCK_X * BN;
    float total[TM][TN] = {{0}};

    for (int depth = 0; depth < n; depth += BK) {
#pragma unroll
        for (unsigned first = 0; first < BM * BK; first += THREADS) {
            const int m = (first + thread) / BK, k = (first + thread) % BK;
            if (BM * BK % THREADS == 0 || m < BM)
                as[k][m] = top + m < n && depth + k < n ? a[(top + m) * n + depth + k] : 0;
        }
#pragma unroll
        for (unsigned first = 0; first < BK * BN; first += THREADS) {
            const int k = (first + thread) / BN, j = (first + thread) % BN;
            if (BK * BN % THREADS == 0 || k < BK)
                bs[k][j] = depth + k < n && left + j < n ? b[(depth + k) * n + left + j] : 0;
        }
        BARRIER();
#pragma unroll
        for (int k = 0; k < BK; k++) {
            float x[TM], y[TN];
#pragma unroll
            for (int i = 0; i < TM; i++) x[i] = as[k][PLACE(i, TM, ty, BY)];
#pragma unroll
            for (int j = 0; j < TN; j++) y[j] = bs[k][PLACE(j, TN, tx, BX)];
#pragma unroll
            for (int i = 0; i < TM; i++)
#pragma unroll
                for (int j = 0; j < TN; j++) total[i][j] = fma(x[i], y[j], total[i][j]);
        }
        BARRIER();
    }
#pragma unroll
    for (int i = 0; i < TM; i++)
#pragma unroll
        for (int j = 0; j < TN; j++) {
            const int row = top + PLACE(i, TM, ty, BY), column = left + PLACE(j, TN, tx, BX);
            if (row < n && column < n) c[row * n + column] = total[i][j];
        }
}
