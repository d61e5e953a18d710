#pragma once

#include "environments/environment_cache.h"
#include "model/case.h"

namespace crashrate {

/// Where the commit is or would be checked out.
fs::path checkout_folder(const Checkout& checkout);

/// Checks the commit out and calls `build`, unless that has been done. The repository is only read. Throws
/// Unavailable.
HeldEnvironment hold_checkout(const Checkout& checkout, const Notify& notify,
                              const std::function<void()>& build);

/// Puts one folder in place of another, in every text of a value.
class Relocation final : public TextVisitor {
 public:
  Relocation(std::string from, std::string to) : from_(std::move(from)), to_(std::move(to)) {}

  [[nodiscard]] std::string moved(const std::string& text) const;
  void visit_prose(std::string& text) override { text = moved(text); }
  void visit_code(std::string& text) override { text = moved(text); }
  void visit_value(const std::string& /*name*/, std::string& value) override { value = moved(value); }

 private:
  std::string from_;
  std::string to_;
};

/// The case as it runs where its project is built: with that folder for {} in its variables and, if it is a
/// checkout, for the repository in every path. Doing this twice changes nothing.
Case where_built(Case spec);

}  // namespace crashrate
