#pragma once

// Loads a square part of a matrix, one element for each work item of the group.
void load_tile(local T tile[SIDE][SIDE], global const T* matrix, int rows, int columns, int top, int left) {
  int x = get_local_id(0), y = get_local_id(1);
  int row = top + y, column = left + x;
  tile[y][x] = row < rows && column < columns ? matrix[row * columns + column] : 0;
}
