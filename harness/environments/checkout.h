#pragma once

#include "environments/environment_cache.h"
#include "model/case.h"

namespace crashrate {

/// Where the commit is or would be checked out.
fs::path checkout_folder(const Checkout& checkout);

/// Where the output of its build is kept if that fails.
fs::path build_log(const Checkout& checkout);

/// Checks the commit out and builds it, unless that has been done. The repository is only read.
/// Throws Unavailable if it does not build.
HeldEnvironment hold_checkout(const Checkout& checkout, const Variables& variables, const Notify& notify);

/// The case, with the checkout's paths in place of the repository's and of {}. Any other case stays as it is.
Case in_checkout(Case spec);

}  // namespace crashrate
