#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>
#include <c10/util/flat_hash_map.h>

#include "aten/fallback/Staging.h"

namespace openreg {

/// Pairs of a device object and its CPU counterpart, searchable from either side.
template <typename T>
class Pairs {
 public:
  struct Pair {
    T device;
    T host;
    size_t loadedSize = 0; ///< For storages, the size before the kernel ran.
  };

  /// Valid until the next `add`.
  const Pair* find(const T& either) const {
    const void* key = keyOf(either);
    if (pairs_.size() > kFew) {
      const auto found = index_->find(key);
      return found == index_->end() ? nullptr : &pairs_[found->second];
    }
    for (const Pair& pair : pairs_) {
      if (keyOf(pair.device) == key || keyOf(pair.host) == key) {
        return &pair;
      }
    }
    return nullptr;
  }

  const Pair& add(Pair pair) {
    pairs_.push_back(std::move(pair));
    if (pairs_.size() > kFew) {
      if (!index_) {
        index_ = std::make_unique<ska::flat_hash_map<const void*, size_t>>();
      }
      for (; indexed_ < pairs_.size(); ++indexed_) {
        index_->emplace(keyOf(pairs_[indexed_].device), indexed_);
        index_->emplace(keyOf(pairs_[indexed_].host), indexed_);
      }
    }
    return pairs_.back();
  }

  c10::ArrayRef<Pair> all() const {
    return pairs_;
  }

 private:
  /// Most calls have a few tensors, for which a scan is fastest. `cat` may have thousands.
  static constexpr size_t kFew = 8;

  static const void* keyOf(const at::Tensor& tensor) {
    return tensor.unsafeGetTensorImpl();
  }
  static const void* keyOf(const c10::Storage& storage) {
    return storage.unsafeGetStorageImpl();
  }

  c10::SmallVector<Pair, kFew> pairs_;
  std::unique_ptr<ska::flat_hash_map<const void*, size_t>> index_;
  size_t indexed_ = 0;
};

/// The CPU tensors that stand in for device tensors during one call.
///
/// A tensor or a storage has one stand-in however often it is passed, so the CPU kernel's checks
/// for identity and overlap see what they would see on the CPU.
class StandIns {
 public:
  explicit StandIns(const Staging& staging) : staging_(staging) {}

  // Before the kernel.

  at::Tensor toHost(const at::Tensor& device);
  c10::Storage toHost(const c10::Storage& device);

  // After the kernel, in this order.

  void followResizes();

  /// Gives `device` the shape and the values that the kernel left in its stand-in.
  void writeBack(const at::Tensor& device);

  /// A result, on the current device. A stand-in gives its argument, and a view of one gives a
  /// view of that. Pass the only reference, and the memory may be taken over without a copy.
  at::Tensor toDevice(const at::Tensor& host);

  /// The bytes that copying has moved so far, or would have.
  size_t traffic() const {
    return traffic_;
  }

 private:
  const Pairs<c10::Storage>::Pair& pairStorage(const c10::Storage& device);
  c10::Storage loadStorageOf(const at::Tensor& device, bool whole);
  at::Tensor makeStandIn(const at::Tensor& device, bool whole);
  at::Tensor makeResult(const at::Tensor& host, bool sole);
  c10::Storage storageOnDevice(const at::Tensor& host, bool sole);
  void writeBack(const at::Tensor& device, const at::Tensor& host);
  void store(const at::Tensor& host, const at::Tensor& device);

  const Staging& staging_;
  Pairs<at::Tensor> tensors_;
  Pairs<c10::Storage> storages_;
  size_t argumentStorages_ = 0; ///< The rest of `storages_` belong to results.
  size_t traffic_ = 0;
};

} // namespace openreg
