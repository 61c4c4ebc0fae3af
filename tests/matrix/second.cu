// A second module, so that one program can hold code for different architectures.
__global__ void keep(int* value) { *value |= 2; }

cudaError_t launch_second(int* value) {
  keep<<<1, 1>>>(value);
  return cudaGetLastError();
}
