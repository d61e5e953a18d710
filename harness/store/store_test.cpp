#include "store/store.h"

#include <linux/gfs2_ondisk.h>
#include <linux/magic.h>

#include "model/serial.h"
#include "testing/sandbox.h"

namespace crashrate {
namespace {

using StoreFile = Sandbox;

TEST_F(StoreFile, GivesBackATrialByteForByte) {
  const fs::path odd = folder() / "100%?#'store";
  const TrialRecord trial{
      .request = {1, 0, 1, 42},
      .duration = Seconds(1.5),
      .ending = {.outcome = Outcome::failed, .exit_code = 3, .message = "'); DROP TABLE runs; --"},
      .texts_seen = {"ready"},
      .output = {std::string("a\0\xff", 3), 7, "z"}};
  {
    Store store = Store::open_or_create(odd);
    store.add_trial(store.add_run({.id = "r1", .arms = {Arm{}}}), trial, Role::other);
  }
  const Store store = Store::open(odd);
  EXPECT_EQ(to_wire(store.load_trial(store.find_run("r"), 0, 1).value_or(TrialRecord{})), to_wire(trial));
}

TEST_F(StoreFile, FindsARunByTheStartOfItsIdOrTheLatest) {
  Store store = Store::open_or_create(folder());
  const RunKey later = store.add_run({.id = "ab", .started = Seconds(2)});
  const RunKey earlier = store.add_run({.id = "ac", .started = Seconds(1)});
  EXPECT_EQ(store.find_run(""), later);
  EXPECT_EQ(store.find_run("ac"), earlier);
  EXPECT_THAT(error_from([&] { std::ignore = store.find_run("a"); }), HasSubstr("several runs"));
  EXPECT_THAT(error_from([&] { std::ignore = store.find_run("%"); }), HasSubstr("there is no run %"));
}

TEST_F(StoreFile, LeavesUntouchedWhatItCannotRead) {
  const fs::path file = folder() / "store.db";
  const auto expect_refusal = [&](const std::string& cause) {
    const std::string before = os::read_file(file);
    EXPECT_THAT(error_from([&] { Store::open_or_create(folder()); }), HasSubstr(cause));
    EXPECT_EQ(os::read_file(file), before);
    fs::remove(file);
  };
  Store::open_or_create(folder());
  sqlite::Database(file, sqlite::Database::Access::read_write).script("PRAGMA user_version = 99");
  expect_refusal("has format 99");
  sqlite::Database(file, sqlite::Database::Access::read_write).script("CREATE TABLE theirs (x)");
  expect_refusal("belongs to another program");
  os::write_file(file, std::string(5000, 'x'));
  expect_refusal("it is damaged");
}

TEST_F(StoreFile, IsSharedByHarnessesThatStartTogether) {
  std::vector<Running> harnesses;
  harnesses.reserve(4);
  for (int i = 0; i < 4; ++i) harnesses.push_back(start({"run", "-n", "50", "--json", "-", "--", "true"}));
  for (auto& harness : harnesses) {
    const Reply reply = harness.finish();
    ASSERT_EQ(reply.code, 0) << reply.err;
    EXPECT_EQ(crashrate({"show", reply.json()["run"], "--json", "-"}).result()["trials"], 50);
  }
}

TEST(StoreJournal, KnowsTheFileSystemsOfClusters) {
  for (const std::uint32_t type : {NFS_SUPER_MAGIC, GFS2_MAGIC, OCFS2_SUPER_MAGIC, AFS_FS_MAGIC})
    EXPECT_TRUE(os::is_network_file_system(type)) << type;
  EXPECT_FALSE(os::is_network_file_system(EXT4_SUPER_MAGIC));
}

}  // namespace
}  // namespace crashrate
