#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/util/flat_hash_map.h>

#include <set>
#include <vector>

#include "simulator/daemon/Message.h"

namespace openreg::daemon {

/// Objects numbered in order of first appearance.
template <typename T>
class Numbered {
 public:
  /// The number of `object`, and whether it is new. `key` is its identity.
  std::pair<size_t, bool> add(const void* key, const T& object) {
    const auto [entry, isNew] = numbers_.emplace(key, all_.size());
    if (isNew) {
      all_.push_back(object);
    }
    return {entry->second, isNew};
  }

  const std::vector<T>& all() const {
    return all_;
  }

 private:
  ska::flat_hash_map<const void*, size_t> numbers_;
  std::vector<T> all_;
};

/// Describes the arguments and the results of one call, on CPU tensors, without their bytes.
///
/// Each end has one, and the two number tensors, storages and generators alike. So whatever is
/// identical or aliased at one end is at the other. The reader of a description must have been
/// given its storages first.
class Codec {
 public:
  /// False for what exists only in this process, such as a packed weight.
  static bool canWrite(const c10::IValue& value);

  void write(Writer& out, const c10::IValue& value);
  c10::IValue read(Reader& in, const c10::TypePtr& type);

  /// What a tensor is like now, even if it has been written before.
  void describe(Writer& out, const at::Tensor& tensor);
  at::Tensor build(Reader& in);

  /// Gives the other end the state of every generator so far. Neither takes their locks.
  void writeGenerators(Writer& out) const;
  void readGenerators(Reader& in) const;
  size_t addGenerator(const at::Generator& generator);

  size_t addStorage(const c10::Storage& storage);

  /// Of a tensor that has been written.
  size_t numberOf(const at::Tensor& tensor) {
    return tensors_.add(tensor.unsafeGetTensorImpl(), tensor).first;
  }

  const std::vector<c10::Storage>& storages() const {
    return storages_.all();
  }
  const std::vector<at::Tensor>& tensors() const {
    return tensors_.all();
  }
  const std::vector<at::Generator>& generators() const {
    return generators_.all();
  }

  /// The numbers of the storages behind the tensors that this end has described so far.
  const std::set<size_t>& describedStorages() const {
    return described_;
  }

 private:
  void writeTensor(Writer& out, const at::Tensor& tensor);
  at::Tensor readTensor(Reader& in);
  void describeStorage(Writer& out, const at::Tensor& tensor);
  void describeQuantizer(Writer& out, const at::Tensor& tensor);
  at::QuantizerPtr buildQuantizer(Reader& in, c10::ScalarType dtype);

  Numbered<at::Tensor> tensors_;
  Numbered<c10::Storage> storages_;
  Numbered<at::Generator> generators_;
  std::set<size_t> described_;
};

} // namespace openreg::daemon
