// The allocator's state and history, as plain values for `torch.openreg.memory`.
#include <pybind11/native_enum.h>

#include "integrations/memory_history/History.h"
#include "python/Bindings.h"

namespace openreg {
namespace {

/// Tracebacks as lists of frames. Equal frames are one object, which keeps a pickle small.
class FrameLists {
 public:
  /// A list that stays empty until `fill`.
  py::list listFor(const memory::Traceback& stack) {
    if (stack == nullptr) {
      return py::list();
    }
    const auto [entry, added] = indices_.try_emplace(stack.get(), lists_.size());
    if (added) {
      stacks_.push_back(stack.get());
      lists_.emplace_back();
    }
    return lists_[entry->second];
  }

  void fill() {
    const torch::SymbolizedTracebacks symbols = torch::symbolize(stacks_);
    std::vector<py::dict> frames;
    frames.reserve(symbols.all_frames.size());
    for (const auto& frame : symbols.all_frames) {
      frames.emplace_back(
          py::arg("name") = frame.funcname, py::arg("filename") = frame.filename,
          py::arg("line") = frame.lineno);
    }
    for (size_t index = 0; index < lists_.size(); ++index) {
      for (const uint64_t frame : symbols.tracebacks[index]) {
        lists_[index].append(frames[frame]);
      }
    }
  }

 private:
  std::unordered_map<torch::CapturedTraceback*, size_t> indices_;
  std::vector<torch::CapturedTraceback*> stacks_;
  std::vector<py::list> lists_;
};

uintptr_t addressOf(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

py::tuple memorySnapshot(bool withEntries) {
  std::vector<memory::SegmentInfo> states;
  decltype(memory::history()) history;
  {
    const py::gil_scoped_release release;
    states = memory::segments();
    history = memory::history();
  }
  FrameLists frames;
  py::list segments;
  for (const memory::SegmentInfo& segment : states) {
    py::list blocks;
    size_t address = segment.address;
    for (const auto& block : segment.blocks) {
      const char* const active = block.allocated ? "active_allocated" : "active_pending_free";
      auto stack = std::static_pointer_cast<torch::CapturedTraceback>(block.context_when_allocated);
      blocks.append(
          py::make_tuple(
              address, block.size, block.requested_size, block.active ? active : "inactive",
              frames.listFor(stack)));
      address += block.size;
    }
    segments.append(
        py::make_tuple(
            segment.device, addressOf(segment.stream), segment.owner_private_pool_id,
            !segment.is_large, blocks));
  }
  py::list entries;
  if (withEntries) {
    for (const auto& [device, trace] : history) {
      for (const auto& [event, microseconds, stack] : trace) {
        entries.append(
            py::make_tuple(
                device, event.action, addressOf(event.pointer), event.requested, event.stream,
                event.pool, event.available, microseconds, frames.listFor(stack)));
      }
    }
  }
  frames.fill();
  return py::make_tuple(segments, entries);
}

void bindMemoryTools(py::module_& m) {
  using Action = MemoryEvent::Action;
  py::native_enum<Action>(m, "Action", "enum.Enum")
      .value("alloc", Action::ALLOC)
      .value("free_requested", Action::FREE_REQUESTED)
      .value("free_completed", Action::FREE_COMPLETED)
      .value("segment_alloc", Action::SEGMENT_ALLOC)
      .value("segment_free", Action::SEGMENT_FREE)
      .value("oom", Action::OOM)
      .finalize();
  def(m, "start_history", [](size_t maxEntries, uint8_t context, bool cppFrames, uint16_t skipped) {
    memory::startHistory(
        {maxEntries, static_cast<memory::RecordContext>(context), cppFrames, skipped});
  });
  def(m, "stop_history", memory::stopHistory);
  def(m, "clear_history", memory::clearHistory);
  def(m, "recorded_peaks", memory::recordedPeaks);
  m.def("snapshot", torch::wrap_pybind_function(memorySnapshot));
}

const bool memoryToolsAreBound = addSubmodule("memory_history", bindMemoryTools);

} // namespace
} // namespace openreg
