/// Note [Instruction sets]
///
/// `at::vec` picks its instructions at compile time, but one build has to run on every host. So
/// each file in kernels/ is compiled once per instruction set, defining its kernels' `<kIsa>`
/// specializations, and `OPENREG_KERNEL` chooses among them at run time. Code in kernels/ must
/// have no static initializers, because those would run on any host.
///
/// The choice is torch's own, `ATEN_CPU_CAPABILITY` included, since the width of a vector decides
/// how results round. Like most of torch's, they stay with AVX2 on a host that has AVX-512.
#pragma once

#include <cstdint>

namespace openreg::native {

enum class Isa : std::uint8_t { Default, Avx2 };

Isa hostIsa();

#ifdef OPENREG_ISA
/// What this file is being compiled for.
constexpr Isa kIsa = Isa::OPENREG_ISA;
#endif

} // namespace openreg::native

/// The specialization of `kernel` for this host.
#ifdef OPENREG_HAVE_AVX
#define OPENREG_KERNEL(kernel) (hostIsa() == Isa::Avx2 ? kernel<Isa::Avx2> : kernel<Isa::Default>)
#else
#define OPENREG_KERNEL(kernel) kernel<Isa::Default>
#endif
