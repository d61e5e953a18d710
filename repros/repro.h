// What every repro needs: --name=value options, and an exit code.
// 0 is a pass, 1 a wrong result or an error, and 77 means that this machine cannot run it.
#pragma once

#include <cstdint>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace repro {

struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const std::string& otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

/// Also fails if the error is NaN.
inline void require_small(double error, double tolerance, const std::string& what) {
  require(error <= tolerance, what + " is off its reference by " + std::to_string(error));
}

class Options {
 public:
  using Defaults = std::map<std::string, std::string>;

  Options(const std::vector<std::string>& arguments, Defaults defaults) : values_(std::move(defaults)) {
    std::string usage;
    for (const auto& [name, value] : values_) usage.append(" --").append(name).append("=").append(value);
    for (const auto& argument : arguments) {
      const auto equals = argument.find('=');
      const bool well_formed = argument.find_first_not_of('-') == 2 && equals != std::string::npos;
      const auto option = well_formed ? values_.find(argument.substr(2, equals - 2)) : values_.end();
      require(option != values_.end(),
              std::string("unknown option ").append(argument).append("; try").append(usage));
      option->second = argument.substr(equals + 1);
    }
  }

  [[nodiscard]] std::int64_t number(const std::string& name, std::int64_t least = 1) const {
    std::istringstream text(values_.at(name));
    std::int64_t value = 0;
    require(text >> value && text.eof() && value >= least,
            "--" + name + " must be a whole number of at least " + std::to_string(least));
    return value;
  }

  /// For an option with two values: whether it is the first.
  [[nodiscard]] bool is(const std::string& name, const std::string& first, const std::string& second) const {
    const std::string& value = values_.at(name);
    require(value == first || value == second, "--" + name + " must be " + first + " or " + second);
    return value == first;
  }

 private:
  Defaults values_;
};

inline int run(int argc, char** argv, void (*workload)(const Options&), const Options::Defaults& defaults) {
  try {
    workload(Options({argv + 1, argv + argc}, defaults));
    return 0;
  } catch (const Skip& reason) {
    std::cerr << "skipped: " << reason.what() << '\n';
    return 77;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace repro
