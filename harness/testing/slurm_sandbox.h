#pragma once

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "os/child.h"
#include "os/machine.h"
#include "testing/sandbox.h"

namespace crashrate {

/// A real Slurm of the test's own, on loopback, with the nodes `good` and `bad` of one processor each.
class SlurmSandbox : public Sandbox {
 protected:
  void SetUp() override {
    Variables variables = os::current_variables();
    os::prepend(variables, "PATH", "/usr/sbin");
    if (!os::find_program("slurmctld", variables)) GTEST_SKIP() << "Slurm is not installed";
    // The daemons listen on the address of the host's name.
    const hostent* host = gethostbyname(os::host_name().c_str());
    if (host == nullptr || host->h_addr[0] != 127)
      GTEST_SKIP() << "this host's name is not a loopback address";

    const std::string home = home_.path();
    fs::permissions(home, fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
    os::write_file(home + "/key", sha256(home) + sha256(std::to_string(unix_now().count())));
    fs::permissions(home + "/key", fs::perms::owner_read);
    os::write_file(home + "/slurm.conf", configuration(home));
    // No cgroup is used, but slurmd will not start if it has to find out their version and cannot.
    os::write_file(home + "/cgroup.conf", "CgroupPlugin=cgroup/v1\n");
    set_variable("SLURM_CONF", variables["SLURM_CONF"] = home + "/slurm.conf");
    const auto start_daemon = [&](const Strings& command) {
      daemons_.emplace_back(os::Spawn{command, variables, home, &log_, &log_});
    };
    start_daemon({"munged", "--foreground", "--force", "--key-file=key", "--socket=" + home + "/munge",
                  "--pid-file=munge.pid", "--seed-file=seed"});
    wait_until([&] { return fs::exists(home + "/munge"); });
    start_daemon({"slurmctld", "-D"});
    for (const char* node : {"good", "bad"}) start_daemon({"slurmd", "-D", "-N", node});
    wait_until([&] {
      if (daemons_.remove_if(
              [](const os::Child& daemon) { return os::poll_child(daemon.pid()).has_value(); }) > 0)
        throw std::runtime_error("Slurm did not start:\n" + os::read_file(home + "/log"));
      return execute({"sinfo", "--noheader", "--format=%t %D"}).out == "idle 2\n";
    });
  }

  void TearDown() override {
    if (!daemons_.empty()) {
      execute({"scancel", "--partition=all"});
      wait_until([&] { return queue().empty(); });
    }
    for (const auto& daemon : daemons_) {
      kill(daemon.pid(), SIGKILL);
      os::wait_for_exit(daemon.pid(), Seconds(30));
    }
  }

  [[nodiscard]] Strings queue() const {
    return split(execute({"squeue", "--noheader", "--format=%j"}).out, "\n");
  }

 private:
  static int free_port() {
    const os::Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0)
      os::throw_errno("find a port");
    return ntohs(address.sin_port);
  }

  static std::string configuration(const std::string& home) {
    return fmt::format(R"(ClusterName=sandbox
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={}
SlurmUser={user}
SlurmdUser={user}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={home}/munge,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=good NodeHostname={host} NodeAddr=127.0.0.1 Port={}
NodeName=bad NodeHostname={host} NodeAddr=127.0.0.1 Port={}
PartitionName=all Nodes=ALL Default=YES
)",
                       free_port(), free_port(), free_port(), fmt::arg("home", home),
                       fmt::arg("user", os::user_name()),
                       fmt::arg("host", split(os::host_name(), ".").at(0)));
  }

  os::TemporaryFolder home_;
  os::Fd log_{open((home_.path() / "log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
              "make a log"};
  std::list<os::Child> daemons_;
};

}  // namespace crashrate
