// Launches one kernel and prints the CUDA error code; 0 means that it ran and gave the right value.
#include <cstdio>

#ifdef SECOND_MODULE
cudaError_t launch_second(int* value);
#endif

__global__ void add(int* value) { *value += 41; }

int main() {
  int host = 1;
  int* value = nullptr;
  cudaError_t status = cudaMalloc(&value, sizeof host);
  if (status == cudaSuccess) {
    status = cudaMemcpy(value, &host, sizeof host, cudaMemcpyHostToDevice);
  }
  if (status == cudaSuccess) {
    add<<<1, 1>>>(value);
    status = cudaGetLastError();
  }
#ifdef SECOND_MODULE
  if (status == cudaSuccess) {
    status = launch_second(value);
  }
#endif
  if (status == cudaSuccess) {
    status = cudaMemcpy(&host, value, sizeof host, cudaMemcpyDeviceToHost);
  }
  std::printf("%d\n", status == cudaSuccess && host != 42 ? -1 : static_cast<int>(status));
}
