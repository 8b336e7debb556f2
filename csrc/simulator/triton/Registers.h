#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#include "simulator/triton/Program.h"

namespace openreg::triton {

/// The memory that a program has to itself. It starts unwritten.
class Registers {
 public:
  explicit Registers(int64_t size)
      : bytes_(static_cast<char*>(::operator new(size, kAlignment)), [](char* bytes) {
          ::operator delete(bytes, kAlignment);
        }) {}

  template <typename T>
  T* lanes(const Register& which) const {
    return reinterpret_cast<T*>(bytes_.get() + which.offset);
  }

  /// A lane of either width, as a signed integer.
  int64_t integer(const Register& which, int64_t lane) const {
    return which.width == sizeof(int32_t) ? lanes<int32_t>(which)[lane]
                                          : lanes<int64_t>(which)[lane];
  }

  Call callOf(const Instruction& instruction) const {
    Call call{lanes<char>(*instruction.result), {}, instruction.count, instruction.details.data()};
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      call.operands[i] = lanes<char>(instruction.operands[i]);
    }
    return call;
  }

 private:
  static constexpr std::align_val_t kAlignment{64};

  std::unique_ptr<char, void (*)(char*)> bytes_;
};

} // namespace openreg::triton
