#include "simulator/fit/Sparse.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <ATen/ops/_sparse_compressed_tensor_unsafe.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <c10/util/accumulate.h>

#include <algorithm>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/Layouts.h"
#include "native/minimal/Factory.h"
#include "native/minimal/WindowTensor.h"
#include "simulator/OperatorNames.h"
#include "simulator/fit/Values.h"

namespace openreg::fit {
namespace {

using at::Tensor;
using c10::IValue;

std::vector<Tensor> sparseTensorsIn(c10::ArrayRef<IValue> values) {
  std::vector<Tensor> found;
  for (const IValue& value : values) {
    forEachTensor(value, [&](const Tensor& tensor) {
      if (isSparse(tensor)) {
        found.push_back(tensor);
      }
    });
  }
  return found;
}

/// What torch calls `nnz`.
int64_t storedCount(const Tensor& sparse) {
  return sparse.is_sparse() ? implOf<at::SparseTensorImpl>(sparse).nnz()
                            : implOf<at::SparseCsrTensorImpl>(sparse).nnz();
}

bool isAnyOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool readsNoElement(const c10::FunctionSchema& schema) {
  const std::string_view name = baseName(schema.name());
  const bool builds = name.starts_with("_sparse_") && name.find("_tensor") != name.npos;
  const auto isViewOrNumber = [](const c10::Argument& result) {
    const c10::AliasInfo* const alias = result.alias_info();
    return alias != nullptr ? !alias->isWrite() : result.type()->kind() == c10::TypeKind::IntType;
  };
  return builds || name.starts_with("empty") || name.find("resize") != name.npos ||
      isAnyOf(name, {"_coalesced_", "is_coalesced", "is_same_size", "zero_"}) ||
      (schema.returns().size() == 1 && isViewOrNumber(schema.returns().front()));
}

/// The layout of the result of a conversion or a sum, if its size has a bound that is known here.
std::optional<c10::Layout> boundedLayout(std::string_view name, c10::ArrayRef<IValue> arguments) {
  const Tensor& self = arguments[0].toTensor();
  c10::Layout layout = self.layout();
  if (name == "_to_sparse") {
    const bool namesLayout = arguments.size() == 4 && !arguments[1].isNone();
    layout = namesLayout ? arguments[1].toLayout() : c10::kSparse;
  } else if (name == "_to_sparse_csr") {
    layout = c10::kSparseCsr;
  } else if (name == "_to_sparse_csc") {
    layout = c10::kSparseCsc;
  } else if (!isAnyOf(name, {"_coalesce", "add", "sub"})) {
    return std::nullopt;
  }
  const auto isBlocked = [](c10::Layout each) {
    return each == c10::kSparseBsr || each == c10::kSparseBsc;
  };
  const bool staysCoo = layout == c10::kSparse && (self.is_sparse() || !isSparse(self));
  if (staysCoo || (self.dim() == 2 && !isBlocked(layout) && !isBlocked(self.layout()))) {
    return layout;
  }
  return std::nullopt;
}

Tensor allocateBlank(c10::IntArrayRef sizes, c10::ScalarType dtype) {
  Tensor tensor = native::allocate(sizes, dtype);
  noteSkipped(tensor, guessFor({}, {}, tensor));
  return tensor;
}

} // namespace

bool isSparse(const at::TensorBase& tensor) {
  return tensor.defined() &&
      (tensor.is_sparse() || tensor.key_set().has(c10::DispatchKey::SparseCsr));
}

c10::SmallVector<Tensor, 3> sparseParts(const at::TensorBase& tensor) {
  if (!isSparse(tensor)) {
    return {};
  }
  if (tensor.is_sparse()) {
    const auto& coo = implOf<at::SparseTensorImpl>(Tensor(tensor));
    return {coo.indices(), coo.values()};
  }
  const auto& compressed = implOf<at::SparseCsrTensorImpl>(Tensor(tensor));
  return {compressed.compressed_indices(), compressed.plain_indices(), compressed.values()};
}

SparseCall classifySparse(const c10::OperatorHandle& op, c10::ArrayRef<IValue> arguments) {
  const c10::FunctionSchema& schema = op.schema();
  const std::string_view name = baseName(schema.name());
  if (name.starts_with("_validate_")) {
    return SparseCall::Validation;
  }
  const size_t sparseCount = sparseTensorsIn(arguments).size();
  const bool asksForSparse = schema.argumentIndexWithName("layout") &&
      !arguments[*schema.argumentIndexWithName("layout")].isNone() &&
      arguments[*schema.argumentIndexWithName("layout")].toLayout() != c10::kStrided;
  if (sparseCount == 0 && !asksForSparse && !name.starts_with("_to_sparse")) {
    return SparseCall::None;
  }
  if (readsNoElement(schema)) {
    return SparseCall::Metadata;
  }
  if (!arguments[0].isTensor()) {
    return SparseCall::Other;
  }
  const bool isProduct = isAnyOf(name, {"addmm", "addmm_", "addmv", "baddbmm", "bmm", "mm", "mv"});
  const bool isSum = isAnyOf(name, {"add", "add_", "sub", "sub_"});
  if (name == "_to_dense" || (isProduct && sparseCount == 1) ||
      (isSum && !isSparse(arguments[0].toTensor()))) {
    return SparseCall::DenseResult;
  }
  if (isProduct || name == "_sparse_sparse_matmul") {
    return SparseCall::SparseProduct;
  }
  if (!schema.is_mutable() && boundedLayout(name, arguments)) {
    return SparseCall::BoundedResult;
  }
  return SparseCall::Other;
}

Tensor allocateAtBound(const c10::OperatorHandle& op, c10::ArrayRef<IValue> arguments) {
  const native::BareDispatch bare;
  const std::string_view name = baseName(op.schema().name());
  const Tensor& self = arguments[0].toTensor();
  const c10::Layout layout = boundedLayout(name, arguments).value();
  int64_t sparseDims = self.dim();
  if (self.is_sparse()) {
    sparseDims = implOf<at::SparseTensorImpl>(self).sparse_dim();
  } else if (op.schema().overload_name() == "sparse_dim") {
    sparseDims = arguments[1].toInt();
  }
  const int64_t positions = c10::multiply_integers(self.sizes().slice(0, sparseDims));
  int64_t count = isSparse(self) ? 0 : positions;
  for (const Tensor& each : sparseTensorsIn(arguments)) {
    count += storedCount(each);
  }
  const bool isSum = name == "add" || name == "sub"; // Which only joins its terms' elements.
  if (!isSum) {
    count = std::min(count, positions);
  }

  c10::DimVector valueSizes{count};
  valueSizes.append(self.sizes().begin() + sparseDims, self.sizes().end());
  const Tensor values = allocateBlank(valueSizes, self.scalar_type());
  const at::TensorOptions options = values.options().layout(layout);
  if (layout == c10::kSparse) {
    const Tensor indices = allocateBlank({sparseDims, count}, at::kLong);
    return at::_sparse_coo_tensor_unsafe(indices, values, self.sizes(), options, !isSum);
  }
  const int64_t lines = self.size(layout == c10::kSparseCsr ? 0 : 1);
  return at::_sparse_compressed_tensor_unsafe(
      allocateBlank({lines + 1}, at::kLong), allocateBlank({count}, at::kLong), values,
      self.sizes(), options);
}

bool keepsPattern(c10::ArrayRef<IValue> arguments, c10::ArrayRef<IValue> results) {
  std::vector<Tensor> given = sparseTensorsIn(arguments);
  std::erase_if(given, [&](const Tensor& each) { // An argument that only receives the result.
    return given.size() > 1 && std::ranges::any_of(results, [&](const IValue& result) {
             return result.isTensor() && result.toTensor().is_same(each);
           });
  });
  return std::ranges::all_of(sparseTensorsIn(results), [&](const Tensor& result) {
    return given.size() == 1 && storedCount(result) == storedCount(given.front());
  });
}

} // namespace openreg::fit
