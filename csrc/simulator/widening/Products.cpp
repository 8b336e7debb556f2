#include "simulator/widening/Products.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <span>

#include "aten/fallback/Layouts.h"
#include "native/HalfProducts.h"
#include "simulator/OperatorNames.h"

namespace openreg::widening {
namespace {

using at::Tensor;

enum class Form : std::uint8_t {
  Batched, ///< bmm and baddbmm
  Summed, ///< addbmm
  Vector, ///< addmv, and with it mv
};

/// `([bias,] a, b, [beta, alpha,] [out])`. Whatever is wrong or unusual is left to the CPU's
/// kernel.
struct Product {
  Form form;
  bool hasBias;
  bool isInPlace;
  bool hasOut;

  /// Empty if the factors do not fit each other.
  c10::DimVector shapeOf(const Tensor& a, const Tensor& b) const {
    if (form == Form::Vector) {
      const bool fit = a.dim() == 2 && b.dim() == 1 && a.size(1) == b.size(0);
      return fit ? c10::DimVector{a.size(0)} : c10::DimVector();
    }
    if (a.dim() != 3 || b.dim() != 3 || a.size(0) != b.size(0) || a.size(2) != b.size(1)) {
      return {};
    }
    return form == Form::Summed ? c10::DimVector{a.size(1), b.size(2)}
                                : c10::DimVector{a.size(0), a.size(1), b.size(2)};
  }

  bool operator()(const c10::OperatorHandle& op, c10::Stack& stack) const {
    const auto arguments = std::span(stack).last(op.schema().arguments().size());
    const Tensor a = arguments[hasBias ? 1 : 0].toTensor();
    const auto isAlike = [&](const c10::IValue& value) {
      return value.isTensor()
          ? isPlain(value.toTensor()) && value.toTensor().dtype() == a.dtype() &&
              !value.toTensor().is_neg() && !value.toTensor()._is_zerotensor()
          : value.isInt() || value.isDouble();
    };
    if (!native::isHalf(a.scalar_type()) || !std::ranges::all_of(arguments, isAlike)) {
      return false;
    }
    const Tensor b = arguments[hasBias ? 2 : 1].toTensor();
    const Tensor bias = hasBias ? arguments[0].toTensor() : Tensor();
    const c10::DimVector shape = shapeOf(a, b);
    if (shape.empty() ||
        (hasBias && !at::is_expandable_to(bias.sizes(), c10::IntArrayRef(shape))) ||
        !native::prefersHalfProduct(a, form == Form::Vector ? b.unsqueeze(1) : b)) {
      return false;
    }
    const float beta = hasBias ? arguments[3].toScalar().toFloat() : 0;
    const float alpha = hasBias ? arguments[4].toScalar().toFloat() : 1;
    Tensor out = isInPlace ? bias : Tensor();
    if (!isInPlace) {
      out = hasOut ? arguments.back().toTensor() : at::empty(shape, a.options());
    }
    if (out.is_alias_of(a) || out.is_alias_of(b) ||
        (hasBias && out.is_alias_of(bias) && !out.is_same(bias))) {
      return false;
    }
    if (out.numel() == 0 && !out.is_same(bias)) {
      out.resize_(shape);
    }
    if (out.sizes() != c10::IntArrayRef(shape) ||
        at::has_internal_overlap(out) == at::MemOverlap::Yes) {
      return false;
    }
    compute(out, bias, a, b, beta, alpha);
    torch::jit::drop(stack, arguments.size());
    stack.emplace_back(std::move(out));
    return true;
  }

  void compute(
      const Tensor& out,
      const Tensor& bias,
      const Tensor& a,
      const Tensor& b,
      float beta,
      float alpha) const {
    switch (form) {
      case Form::Batched:
        native::multiplyHalves(out, bias, a, b, beta, alpha);
        break;
      case Form::Summed: // CUDA too rounds after each product.
        for (int64_t i = 0; i < a.size(0); ++i) {
          native::multiplyHalves(out, i == 0 ? bias : out, a[i], b[i], i == 0 ? beta : 1, alpha);
        }
        break;
      case Form::Vector:
        native::multiplyHalves(out.unsqueeze(0), bias, b.unsqueeze(0), a.t(), beta, alpha);
        break;
    }
  }
};

} // namespace

HostKernel findProduct(const c10::OperatorHandle& op) {
  const auto& [fullName, overload] = op.operator_name();
  const bool isInPlace = fullName.ends_with('_');
  const std::string_view name = fullName.starts_with("aten::") ? rootName(fullName) : "";
  static constexpr auto kForms = std::to_array<std::pair<std::string_view, Form>>(
      {{"addbmm", Form::Summed},
       {"addmv", Form::Vector},
       {"baddbmm", Form::Batched},
       {"bmm", Form::Batched}});
  for (const auto& [known, form] : kForms) {
    if (name == known && (overload.empty() || overload == "out")) {
      return Product{form, name != "bmm", isInPlace, overload == "out"};
    }
  }
  return nullptr;
}

} // namespace openreg::widening
