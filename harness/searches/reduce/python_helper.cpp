#include "searches/reduce/python_helper.h"

#include "cases/shipped.h"
#include "model/notebook.h"
#include "model/serial.h"
#include "os/command.h"
#include "os/files.h"
#include "os/scratch.h"
#include "prepare/launch.h"
#include "searches/search.h"

namespace crashrate {

const Launch& first_launch(const Campaign& campaign) {
  int arm = 0;
  while (!campaign.is_prepared(arm)) ++arm;
  return campaign.launch_of(arm);
}

nlohmann::json ask_parser(const Campaign& campaign, const std::string& function,
                          const nlohmann::json& arguments) {
  const Launch& launch = first_launch(campaign);
  const os::ScratchFolder folder;
  os::write_file(folder.path() / "request", to_text(nlohmann::json::array({function, arguments})));
  Variables variables = launch.environment;
  variables.erase("LD_PRELOAD");
  variables.erase("PYTHONPATH");
  const auto result =
      os::run_command({{launch.command.front(), "-S", shipped_root() / "harness/python/reduce_script.py",
                        folder.path() / "request"},
                       variables,
                       Seconds(600)});
  if (!result.succeeded())
    throw Inconclusive("the script could not be read: {}",
                       concat({{result.failure}, split(result.err, "\n")}).back());
  return nlohmann::json::parse(result.out);
}

std::string written_out(const Campaign& campaign, const Case& spec, const Words& path) {
  const Variables values = placeholders_of(spec);
  Workload work = spec.work;
  for (const auto& [name, value] : work.params) add_to(work.arguments, "--{}={}", name, value);
  edit_texts(work, [&](std::string& text) { text = expand(text, values); });
  const bool has_cells = is_notebook(work.source);
  return ask_parser(
      campaign, "written_out",
      {{"file", work.source},
       {"cells", has_cells ? nlohmann::json(code_cells(os::read_file(work.source))) : nlohmann::json()},
       {"settings",
        {{"env", has_cells ? Variables{} : work.env},
         {"arguments", work.arguments},
         {"preload", work.preload},
         {"imports", work.imports},
         {"path", path}}}});
}

Case case_for_written(Case spec, const std::filesystem::path& file) {
  Workload& work = spec.work;
  // A kernel cannot start itself again with other variables.
  if (!is_notebook(work.source)) work.env.clear();
  work.source = file;
  work.arguments = work.imports = work.preload = {};
  work.params.clear();
  return spec;
}

}  // namespace crashrate
