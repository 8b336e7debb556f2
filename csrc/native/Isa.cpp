#include "native/Isa.h"

#include <ATen/Version.h>

namespace openreg::native {

Isa hostIsa() {
  static const Isa isa = [] {
    const std::string name = at::get_cpu_capability();
    if (name == "AVX512") {
      return Isa::Avx512;
    }
    return name == "AVX2" ? Isa::Avx2 : Isa::Default;
  }();
  return isa;
}

} // namespace openreg::native
