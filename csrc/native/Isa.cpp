#include "native/Isa.h"

#include <ATen/Version.h>

namespace openreg::native {

Isa hostIsa() {
  static const Isa isa = [] {
    const std::string name = at::get_cpu_capability();
    return name == "AVX2" || name == "AVX512" ? Isa::Avx2 : Isa::Default;
  }();
  return isa;
}

} // namespace openreg::native
