/// Values.h, for all the tensors of a launch.
#pragma once

#include <algorithm>

#include "runtime/Launch.h"
#include "simulator/fit/Values.h"

namespace openreg::fit {

inline Contents worstInput(const Launch& what) {
  Contents worst = Contents::Real;
  for (const at::TensorBase* tensor : what.reads) {
    worst = std::max(worst, contentsOf(*tensor));
  }
  return worst;
}

inline bool canWriteOutputs(const Launch& what, Source source) {
  return std::ranges::all_of(
      what.writes, [&](const at::TensorBase* each) { return isWritable(*each, source); });
}

inline bool isAmong(const at::TensorBase& tensor, c10::ArrayRef<const at::TensorBase*> tensors) {
  return std::ranges::any_of(
      tensors, [&](const at::TensorBase* each) { return each->is_same(tensor); });
}

inline void noteOutputsComputed(const Launch& what, Contents inputs) {
  for (const at::TensorBase* tensor : what.writes) {
    noteComputed(*tensor, inputs);
  }
}

/// A tensor that would only have been updated keeps its values.
inline void noteOutputsSkipped(const Launch& what) {
  // GradScaler's flags are only ever raised, which is as good as an update.
  const bool raisesFlags = what.op.starts_with("aten::_amp_");
  for (const at::TensorBase* tensor : what.writes) {
    if (raisesFlags || isAmong(*tensor, what.reads)) {
      noteSkipped(*tensor, std::nullopt);
    } else {
      noteSkipped(*tensor, guessFor(what.op, what.reads, *tensor));
    }
  }
}

} // namespace openreg::fit
