#include "simulator/sanitizer/Report.h"

#include <c10/util/StringUtil.h>

#include "simulator/sanitizer/OpTraits.h"

#include "runtime/Error.h"

namespace openreg::sanitizer {
namespace {

std::string tensorOf(const Access& access) {
  if (access.isThroughPointer) {
    return c10::str("a buffer of ", access.shape.front(), " bytes on ", nameOf(access.device));
  }
  return c10::str(
      "a ", c10::getDtypeNames(access.dtype).first, " tensor of shape ",
      c10::IntArrayRef(access.shape),
      access.device.is_cpu() ? " in pinned memory" : " on " + nameOf(access.device));
}

/// `openreg:0's stream 3`, by the `stream_id` that Python shows.
std::string streamOf(const Access& access) {
  const c10::Stream& stream = access.work->stream;
  return stream.id() == 0 ? c10::str(nameOf(stream.device()), "'s default stream")
                          : c10::str(nameOf(stream.device()), "'s stream ", stream.id());
}

std::string variableFor(const Access& access) {
  const c10::Stream& stream = access.work->stream;
  return stream.id() == 0 ? c10::str(
                                "torch.", nameOf(c10::kPrivateUse1), ".default_stream(",
                                static_cast<int>(stream.device_index()), ")")
                          : c10::str("stream_", stream.id());
}

std::string line(const char* label, const Access& access, const char* verb) {
  return c10::str(
      "\n  ", label, access.work->op, " ", verb, " it on ", streamOf(access), ", at ",
      access.work->callSite);
}

std::string earlierLine(const Access& access) {
  return line("earlier: ", access, access.writes ? "wrote" : "read");
}

std::string nowLine(const Access& access) {
  return line("now:     ", access, access.writes ? "writes" : "reads");
}

std::string waitCall(const Access& earlier, const Access& now) {
  if (earlier.work->isCollective) {
    return "wait() on the Work of " + earlier.work->op;
  }
  return c10::str(variableFor(now), ".wait_stream(", variableFor(earlier), ")");
}

/// A CUDA kernel is most often on the default stream because its launch names none.
std::string launchAdvice(const Access& earlier, const Access& now) {
  for (const Access* access : {&now, &earlier}) {
    if (access->isThroughPointer && access->work->stream.id() == 0) {
      return c10::str(
          "launch ", access->work->op,
          " on at::cuda::getCurrentCUDAStream(), if it names no stream;\n           or ");
    }
  }
  return "";
}

template <typename... Parts>
Finding finding(const char* kind, const Access& offender, const Parts&... parts) {
  return {kind, c10::str(kind, ": ", parts...), offender.work->op, {offender.work->callSite}};
}

} // namespace

Finding streamRace(const Access& earlier, const Access& now) {
  const Access& described = now.isThroughPointer ? earlier : now;
  return finding(
      "stream-race", now, "two streams use " + tensorOf(described) + " in no order.",
      earlierLine(earlier), nowLine(now), "\n  fix:     " + launchAdvice(earlier, now),
      "call " + waitCall(earlier, now) + " between the two");
}

Finding useAfterFree(const Access& earlier, const Access& now) {
  return finding(
      "use-after-free", now,
      "the memory of " + tensorOf(earlier) + " was freed while in use, and went to " +
          tensorOf(now) + ".",
      earlierLine(earlier), nowLine(now),
      "\n  fix:     if the first tensor was made on another stream than used it, call",
      "\n           tensor.record_stream(" + variableFor(earlier) + ") before freeing it;",
      "\n           or call " + waitCall(earlier, now) + " between the two");
}

Finding uninitializedRead(
    const Access& now, std::string_view allocationSite, const std::string& remark) {
  return finding(
      "uninitialized-read", now, tensorOf(now) + " has elements that nothing wrote.",
      "\n  earlier: its memory was allocated at ", allocationSite,
      remark.empty() ? "" : "\n  then:    " + remark, nowLine(now),
      "\n  fix:     call tensor.zero_() first, or use torch.zeros instead of torch.empty");
}

Finding hostRace(const Access& copy, const std::string& hostSite) {
  return finding(
      "host-race", copy,
      "the host uses " + tensorOf(copy) + " while a non-blocking copy is pending.",
      line("earlier: ", copy, copy.writes ? "began to write" : "began to read"),
      copy.writes ? "\n  now:     the host reads or writes it, at "
                  : "\n  now:     the host writes it, at ",
      hostSite, "\n  fix:     call " + variableFor(copy) + ".synchronize() between the two");
}

} // namespace openreg::sanitizer
