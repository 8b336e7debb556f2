// What stands behind `torch.accelerator.Graph`. See Note [Graphs].
#include <ATen/core/GraphImplInterface.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <iomanip>
#include <mutex>
#include <optional>

#include "runtime/Device.h"
#include "runtime/Error.h"
#include "runtime/allocator/Caches.h"
#include "runtime/handlers/LaunchHandler.h"
#include "simulator/graph/Captures.h"

namespace openreg::graph {
namespace {

constexpr const char* kReplay = "openreg::replay";

/// As on CUDA, a capture's own pool is `(n, 0)`, and one from `graph_pool_handle` is `(0, n)`.
c10::MempoolId_t newPool() {
  static std::atomic<c10::CaptureId_t> last{0};
  return {++last, 0};
}

class Graph final : public at::GraphImplInterface {
 public:
  /// The nodes are all that a replay needs, so `keep_graph` changes nothing.
  explicit Graph(const at::GraphImplArgs& /*args*/) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  ~Graph() override { // NOLINT(*-exception-escape): only a forked child could throw.
    if (!inBadFork()) {
      clear();
    }
  }

  void capture_begin(c10::MempoolId_t pool, at::GraphCaptureMode mode) override {
    const Stream stream = currentStream();
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK(
        !origin_,
        "This graph already owns a capture. To capture again, call reset() or make a new graph.");
    TORCH_CHECK(
        stream != defaultStream(), deviceAlias(),
        " graphs must be captured on a non-default stream. They can be replayed on any.");
    pool_ = pool == c10::MempoolId_t() ? newPool() : pool;
    caches().with(
        stream.deviceIndex(), [&](BlockCache& cache) { cache.privatePools[pool_].users++; });
    origin_ = stream;
    try {
      capture_ = beginCapture(stream, pool_, mode);
    } catch (...) {
      clear();
      throw;
    }
  }

  void capture_end() override {
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK(capture_ != 0, "Called capture_end() without a preceding capture_begin().");
    TORCH_CHECK(
        currentStream(origin_->deviceIndex()) == *origin_,
        "Capture must end on the same stream it began on.");
    Captured captured = endCapture(std::exchange(capture_, 0));
    if (!captured.failure.empty()) {
      clear();
      TORCH_CHECK(false, "The capture failed due to a previous error: ", captured.failure);
    }
    nodes_ = std::move(captured.nodes);
    if (nodes_.empty()) {
      TORCH_WARN(
          "The ", deviceAlias(), " Graph is empty. Was the work on another device or stream?");
    }
    auto kernels = std::make_shared<Kernels>();
    for (const Node& node : nodes_) {
      kernels->push_back(node.kernel());
    }
    kernels_ = std::move(kernels);
    onHost_ = std::ranges::any_of(nodes_, &Node::onHost);
  }

  void instantiate() override {
    const std::scoped_lock lock(mutex_);
    checkCaptured("instantiate");
  }

  void replay() override {
    RECORD_FUNCTION(kReplay, c10::ArrayRef<const c10::IValue>());
    const std::scoped_lock lock(mutex_);
    checkCaptured("replay");
    const DeviceGuard onDevice(resolveDevice(origin_->deviceIndex()));
    const Stream stream = currentStream();
    refuseCapture("A replay", stream);
    // Replays share their memory, so as on CUDA each follows the last.
    if (previous_ && !isCapturing(*previous_)) {
      stream.wait(*previous_);
    }
    previous_ = stream;
    for (const Node& node : nodes_) {
      node.holdHostMemory(stream);
    }
    if (launchHandlers.any()) {
      for (const Node& node : nodes_) {
        node.replayAlone(stream);
      }
      return;
    }
    auto runAll = [kernels = kernels_] {
      for (const auto& kernel : *kernels) {
        kernel->run();
      }
    };
    submit({{kReplay}, stream, makeKernel(std::move(runAll)), {}, onHost_});
  }

  void reset() override {
    lazyInit();
    const std::scoped_lock lock(mutex_);
    clear();
  }

  c10::MempoolId_t pool() const override {
    const std::scoped_lock lock(mutex_);
    checkCaptured("pool");
    return pool_;
  }

  /// `debug_dump` needs no preparation.
  void enable_debug_mode() override {}

  /// Writes the nodes, in the order of a replay, in Graphviz's format.
  void debug_dump(const std::string& path) override {
    const std::scoped_lock lock(mutex_);
    checkCaptured("debug_dump");
    std::ofstream file(path);
    file << "digraph {\n";
    for (size_t index = 0; index < nodes_.size(); ++index) {
      file << "  " << index << " [label=" << std::quoted(nodes_[index].op()) << "];\n";
      if (index > 0) {
        file << "  " << index - 1 << " -> " << index << ";\n";
      }
    }
    file << "}\n" << std::flush;
    TORCH_CHECK(file, "Cannot write the graph to ", path);
  }

 private:
  using Kernels = std::vector<std::shared_ptr<Kernel>>;

  void checkCaptured(const char* call) const {
    TORCH_CHECK(kernels_, "Called ", call, "() without a preceding successful capture.");
  }

  /// A pending replay has its kernels, and the pool's memory stays until the driver has waited.
  void clear() {
    if (capture_ != 0) {
      endCapture(std::exchange(capture_, 0));
    }
    if (origin_) {
      caches().with(
          origin_->deviceIndex(), [&](BlockCache& cache) { cache.privatePools.at(pool_).users--; });
    }
    origin_.reset();
    previous_.reset();
    nodes_.clear();
    kernels_.reset();
  }

  mutable std::mutex mutex_;
  std::optional<Stream> origin_; ///< Set while the pool is retained.
  c10::MempoolId_t pool_;
  uint64_t capture_ = 0; ///< Nonzero while capturing.
  std::vector<Node> nodes_;
  std::shared_ptr<const Kernels> kernels_; ///< Null until a capture has succeeded.
  bool onHost_ = false;
  std::optional<Stream> previous_; ///< Of the last replay.
};

} // namespace
} // namespace openreg::graph

namespace at {

// The key is the device's name in capitals, which torch looks up after the renaming.
REGISTER_GRAPH_IMPL(OPENREG, openreg::graph::Graph)

} // namespace at
