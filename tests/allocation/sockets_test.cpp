// Counts the worker thread's allocations, including Asio's, with real sockets and memcached.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/write.hpp>
#include <filesystem>
#include <thread>

#include "proxy/io/connection.h"
#include "proxy/io/event_loop.h"
#include "proxy/io/listener.h"
#include "tests/allocation/counter.h"
#include "tests/allocation/workload.h"
#include "tests/unit/support/engine_harness.h"

namespace mcsidecar {
namespace {

using Local = asio::local::stream_protocol;

// Three nodes on Unix sockets, in a temporary directory.
class MemcachedCluster {
 public:
  MemcachedCluster() {
    if (mkdtemp(directory_.data()) == nullptr) throw std::runtime_error("mkdtemp failed");
    for (const char* name : {"a", "b", "c"}) start_node(make_path(name));
  }
  ~MemcachedCluster() {
    for (const pid_t pid : pids_) {
      kill(pid, SIGKILL);
      waitpid(pid, nullptr, 0);
    }
    std::filesystem::remove_all(directory_);
  }

  std::string make_path(const std::string& name) const { return directory_ + "/" + name; }
  const std::string& get_node_list() const { return node_list_; }

 private:
  void start_node(const std::string& socket) {
    const pid_t pid = fork();
    if (pid < 0) throw std::runtime_error("fork failed");
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      // memcached needs -u only as root, and ignores it otherwise.
      execlp("memcached", "memcached", "-t1", "-uroot", "-s", socket.c_str(), nullptr);
      _exit(1);
    }
    pids_.push_back(pid);
    node_list_ += "'unix:" + socket + "', ";
    asio::io_context context;
    for (error_code error;;) {
      Local::socket(context).connect(socket, error);
      if (!error) break;
      if (waitpid(pid, nullptr, WNOHANG) != 0) throw std::runtime_error("memcached did not start");
      std::this_thread::sleep_for(5ms);
    }
  }

  std::string directory_ = testing::TempDir() + "mcsidecar-XXXXXX";
  std::string node_list_;
  std::vector<pid_t> pids_;
};

class SocketAllocationTest : public testing::TestWithParam<RouteSettings>, public ClientGroup {
 protected:
  SocketAllocationTest() {
    for (size_t client = 0; client < kClientCount; ++client) {
      sockets_.emplace_back(context_).connect(path_);
    }
  }
  ~SocketAllocationTest() override {
    event_loop_.post([this] { event_loop_.stop(); });
  }

  void send(size_t client, const std::string& bytes) override {
    asio::write(sockets_[client], asio::buffer(bytes));
  }

  std::string receive(size_t client, std::string_view suffix) override {
    std::string replies;
    for (std::array<char, 65536> buffer; !replies.ends_with(suffix);) {
      replies.append(buffer.data(), sockets_[client].read_some(asio::buffer(buffer)));
    }
    return replies;
  }

 private:
  MemcachedCluster cluster_;
  std::string path_ = cluster_.make_path("sidecar");
  SharedState shared_state_{1, kTestWallTime};
  EventLoop event_loop_{shared_state_, 0,
                        compile_config(make_workload_config(cluster_.get_node_list(), GetParam()))};
  Listener listener_{event_loop_.executor(), Local::endpoint(path_), path_,
                     std::bind_front(Connection::accept, std::ref(event_loop_), Address{})};
  std::jthread worker_{[this] {
    set_allocation_counting(true);
    event_loop_.run();
  }};
  asio::io_context context_;
  std::vector<Local::socket> sockets_;
};
INSTANTIATE_TEST_SUITE_P(Allocation, SocketAllocationTest, kRouteSettings);

// Pools grow at each new peak of concurrency, and the scheduler determines when peaks occur. The
// test therefore waits for about 10,000 consecutive requests without an allocation, which is
// impossible if requests allocate.
TEST_P(SocketAllocationTest, DoesNotAllocateAfterWarmUp) {
  constexpr int kRequiredRounds = 20;
  const uint64_t initial_count = get_allocation_count();
  uint64_t current_count = initial_count;
  int allocation_free_rounds = 0;
  for (int round = 0; round < 50 * kRequiredRounds && allocation_free_rounds < kRequiredRounds;
       ++round) {
    ASSERT_NO_FATAL_FAILURE(run_workload_round(*this, round));
    const uint64_t previous_count = std::exchange(current_count, get_allocation_count());
    allocation_free_rounds = current_count == previous_count ? allocation_free_rounds + 1 : 0;
  }
  ASSERT_GT(current_count, initial_count) << "the warm-up recorded no allocation";
  EXPECT_EQ(allocation_free_rounds, kRequiredRounds)
      << current_count - initial_count << " allocations in total";
}

}  // namespace
}  // namespace mcsidecar
