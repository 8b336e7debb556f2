#include "simulator/sanitizer/Shadow.h"

#include <algorithm>

namespace openreg::sanitizer {
namespace {

/// Calls `visit(offset)`, in bytes, for each element of `tensor` broadcast to `shape`.
template <typename Visit>
void forEachElement(
    const at::TensorBase& tensor, c10::IntArrayRef shape, int64_t offset, const Visit& visit) {
  if (shape.empty()) {
    visit(offset * tensor.element_size());
    return;
  }
  const int64_t dim = tensor.dim() - static_cast<int64_t>(shape.size());
  const int64_t stride = dim < 0 || tensor.size(dim) == 1 ? 0 : tensor.stride(dim);
  for (int64_t index = 0; index < shape.front(); ++index) {
    forEachElement(tensor, shape.slice(1), offset + (index * stride), visit);
  }
}

} // namespace

Shadow::Blocks::iterator Shadow::blockHolding(char* address) {
  auto block = blocks_.upper_bound(address);
  if (block == blocks_.begin()) {
    return blocks_.end();
  }
  --block;
  return address - block->first < block->second.written.size() ? block : blocks_.end();
}

void Shadow::locate(Operand& operand) {
  auto found = blockHolding(operand.base);
  if (found == blocks_.end()) {
    found = blocks_.try_emplace(operand.base, operand.size, /*isWritten=*/true).first;
  }
  operand.block = &found->second;
  operand.lead = operand.base - found->first;
  operand.access.region.moveBy(operand.lead);
  operand.base = found->first;
  operand.size = found->second.written.size();
}

std::pair<char*, Block*> Shadow::find(char* address) {
  const auto found = blockHolding(address);
  return found == blocks_.end() ? std::pair<char*, Block*>()
                                : std::pair(found->first, &found->second);
}

int64_t Shadow::sizeOf(char* base) const {
  const auto found = blocks_.find(base);
  return found == blocks_.end() ? 0 : found->second.written.size();
}

void Shadow::assumeWritten(char* address) {
  if (const auto found = blockHolding(address); found != blocks_.end()) {
    found->second.written.set(0, found->second.written.size(), true);
  }
}

void Shadow::allocate(char* base, int64_t size, std::string_view callSite, const Clock& host) {
  // A storage inside an allocation that was never seen leaves a block that no free removes.
  auto next = blocks_.lower_bound(base);
  while (next != blocks_.end() && next->first < base + size) {
    next = blocks_.erase(next);
  }
  Block& block = blocks_.try_emplace(next, base, size, /*isWritten=*/false, callSite)->second;
  freed_.forEach(base, base + size, [&](const Access& access) {
    if (!host.covers(access.work->tick)) {
      keepLatest(block.inherited, access);
    }
  });
}

void Shadow::free(char* base, Clocks& clocks, c10::ArrayRef<Stream> recorded) {
  const auto node = blocks_.extract(base);
  if (node.empty()) {
    return;
  }
  Accesses pending = node.mapped().history.latest();
  // Memory that was not used still has its previous owner's accesses. The cache of pinned memory
  // waits for every copy by itself.
  if (pending.empty() || pending.front().device.is_cpu()) {
    return;
  }
  Clock awaited = clocks.host;
  for (const Stream& stream : recorded) {
    awaited.merge(clocks.of(stream));
  }
  const auto isAwaited = [&](const Access& access) { return awaited.covers(access.work->tick); };
  pending.erase(std::ranges::remove_if(pending, isAwaited).begin(), pending.end());
  freed_.assign(base, base + node.mapped().written.size(), std::move(pending));
}

std::optional<Finding> Shadow::checkOrder(const Operand& operand, const Clock& clock) {
  Block& block = *operand.block;
  if (const Access* earlier = block.history.findRace(operand.access, clock)) {
    return streamRace(*earlier, operand.access);
  }
  if (operand.access.writes) {
    const auto* const earlier = std::ranges::find_if(
        block.inherited, [&](const Access& access) { return !clock.covers(access.work->tick); });
    if (earlier != block.inherited.end()) {
      // Once: the program has no way to make amends for a tensor that is gone.
      Finding finding = useAfterFree(*earlier, operand.access);
      block.inherited.clear();
      freed_.assign(operand.base, operand.base + operand.size, {});
      return finding;
    }
  }
  return std::nullopt;
}

std::optional<Finding> Shadow::checkWritten(const Operand& operand) {
  const Block& block = *operand.block;
  if (operand.tensor == nullptr || block.written.all(operand.access.region)) {
    return std::nullopt;
  }
  return uninitializedRead(operand.access, block.callSite, block.remark);
}

void Shadow::record(const Operand& operand, const Clock& host) {
  operand.block->history.add(operand.access, host);
}

void Shadow::copyWritten(const Operand& to, const Operand& from) {
  const WrittenBytes& source = written(from);
  WrittenBytes& target = written(to);
  if (source.none() || source.all(from.access.region)) {
    target.set(to.access.region, !source.none());
    return;
  }
  copyElements(to, to.tensor->sizes(), to.tensor->storage_offset(), from);
}

void Shadow::concatenateWritten(const Operand& to, c10::ArrayRef<Operand> parts) {
  written(to).set(to.access.region, true);
  // The joined dimension is the one in which a part is shorter than the whole.
  const c10::IntArrayRef whole = to.tensor->sizes();
  const auto shorter = std::ranges::mismatch(whole, parts.front().tensor->sizes()).in1;
  const int64_t dim = shorter == whole.end() ? 0 : shorter - whole.begin();
  int64_t offset = to.tensor->storage_offset();
  for (const Operand& part : parts) {
    if (!written(part).all(part.access.region)) {
      copyElements(to, part.tensor->sizes(), offset, part);
    }
    offset += part.tensor->size(dim) * to.tensor->stride(dim);
  }
}

void Shadow::copyElements(
    const Operand& to, c10::IntArrayRef shape, int64_t start, const Operand& from) {
  const WrittenBytes& source = written(from);
  WrittenBytes& target = written(to);
  std::vector<bool> flags;
  forEachElement(*from.tensor, shape, from.tensor->storage_offset(), [&](int64_t offset) {
    offset += from.lead;
    flags.push_back(source.all(offset, offset + from.tensor->element_size()));
  });
  auto flag = flags.begin();
  forEachElement(*to.tensor, shape, start, [&](int64_t offset) {
    offset += to.lead;
    target.set(offset, offset + to.tensor->element_size(), *flag++);
  });
}

} // namespace openreg::sanitizer
