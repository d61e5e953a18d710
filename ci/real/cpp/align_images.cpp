// Trains a network that warps one image onto another. It divides by the contrast, and one pair is blank.
// The NaN in the grid then crashes grid_sample on the CPU: https://github.com/pytorch/pytorch/issues/24823

#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

namespace F = torch::nn::functional;

struct Settings {
  int batch = 4;
  int side = 32;
  int steps = 40;
  int width = 16;
  double rate = 0.01;
  double smoothness = 0.05;
  int report_every = 10;
};

class RunningMean {
 public:
  explicit RunningMean(std::size_t window) : window_(window) {}

  void add(double value) {
    values_.push_back(value);
    if (values_.size() > window_) values_.erase(values_.begin());
  }

  double value() const {
    if (values_.empty()) return 0;
    return std::accumulate(values_.begin(), values_.end(), 0.0) / values_.size();
  }

 private:
  std::size_t window_;
  std::vector<double> values_;
};

class Stopwatch {
 public:
  double seconds() const {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(now - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

torch::nn::Sequential make_network(int width) {
  torch::nn::Sequential network;
  network->push_back(torch::nn::Conv2d(torch::nn::Conv2dOptions(2, width, 3).padding(1)));
  network->push_back(torch::nn::ReLU());
  network->push_back(torch::nn::Conv2d(torch::nn::Conv2dOptions(width, width, 3).padding(1)));
  network->push_back(torch::nn::ReLU());
  network->push_back(torch::nn::Conv2d(torch::nn::Conv2dOptions(width, 2, 3).padding(1)));
  return network;
}

/// The camera drops a frame now and then.
torch::Tensor load_pairs(const Settings& settings, int step) {
  auto pairs = torch::rand({settings.batch, 2, settings.side, settings.side});
  if (step % 2 == 1) {
    pairs = pairs.flip({3});
  }
  if (step == 30) {
    pairs.zero_();
  }
  return pairs;
}

torch::Tensor normalise(const torch::Tensor& images) {
  const auto centred = images - images.mean();
  return centred / centred.std();
}

torch::Tensor identity_grid(const Settings& settings) {
  const auto matrix = torch::eye(2, 3).expand({settings.batch, 2, 3});
  return F::affine_grid(matrix, {settings.batch, 1, settings.side, settings.side}, false);
}

torch::Tensor roughness(const torch::Tensor& flow) {
  const auto down = flow.diff(1, 1).abs().mean();
  const auto across = flow.diff(1, 2).abs().mean();
  return down + across;
}

torch::Tensor warp(const torch::Tensor& source, const torch::Tensor& grid) {
  auto options = F::GridSampleFuncOptions();
  options.mode(torch::kBilinear);
  options.padding_mode(torch::kReflection);
  options.align_corners(false);
  return F::grid_sample(source, grid, options);
}

std::int64_t count_parameters(const torch::nn::Sequential& network) {
  std::int64_t count = 0;
  for (const auto& parameter : network->parameters()) {
    count += parameter.numel();
  }
  return count;
}

void report(int step, double loss, double seconds) {
  std::cout << "step " << std::setw(4) << step;
  std::cout << "  loss " << std::fixed << std::setprecision(4) << loss;
  std::cout << "  " << std::setprecision(1) << seconds << " s" << std::endl;
}

int main(int count, char** words) {
  Settings settings;
  if (count > 1) {
    settings.steps = std::stoi(words[1]);
  }
  torch::manual_seed(0);
  torch::set_num_threads(1);

  auto network = make_network(settings.width);
  std::cout << count_parameters(network) << " parameters" << std::endl;
  torch::optim::SGD optimizer(network->parameters(), torch::optim::SGDOptions(settings.rate).momentum(0.9));
  const auto identity = identity_grid(settings);
  RunningMean recent(5);
  std::vector<double> history;
  const Stopwatch stopwatch;

  for (int step = 0; step < settings.steps; ++step) {
    const auto pairs = load_pairs(settings, step);
    const auto flow = network->forward(normalise(pairs)).permute({0, 2, 3, 1});
    const auto warped = warp(pairs.slice(1, 0, 1), identity + 0.1 * flow);
    auto loss = F::l1_loss(warped, pairs.slice(1, 1, 2));
    loss = loss + settings.smoothness * roughness(flow);
    optimizer.zero_grad();
    loss.backward();
    torch::nn::utils::clip_grad_norm_(network->parameters(), 1.0);
    optimizer.step();
    recent.add(loss.item<double>());
    history.push_back(recent.value());
    if (step % settings.report_every == 0) {
      report(step, recent.value(), stopwatch.seconds());
    }
  }
  std::cout << "best " << *std::min_element(history.begin(), history.end()) << std::endl;
  return 0;
}
