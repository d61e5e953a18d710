// OpenMP threads allocate, lock and add up.

#include <mutex>
#include <vector>

int main() {
  std::mutex lock;
  long sum = 0;
  for (int round = 0; round < 20; ++round) {
#pragma omp parallel for schedule(dynamic)
    for (int item = 0; item < 100; ++item) {
      const std::vector<int> copies(item + 1, item);
      const std::lock_guard<std::mutex> guard(lock);
      sum += copies.back();
    }
  }
  return sum == 20L * 4950 ? 0 : 1;
}
