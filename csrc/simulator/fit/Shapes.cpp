#include "simulator/fit/Shapes.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/accumulate.h>

#include <mutex>
#include <sstream>

#include "aten/fallback/Arguments.h"
#include "aten/fallback/FallbackPlan.h"
#include "native/minimal/WindowTensor.h"
#include "simulator/fit/Sparse.h"
#include "simulator/fit/Values.h"

namespace openreg::fit {
namespace {

using at::Tensor;
using c10::IValue;

Tensor metaTensor(c10::IntArrayRef sizes, c10::ScalarType dtype) {
  return at::detail::empty_meta(sizes, dtype);
}

/// Works out a call's shapes. A size that depends on values is exact if those are real.
class ShapeFinder {
 public:
  ShapeFinder(const c10::OperatorHandle& op, c10::ArrayRef<IValue> given)
      : op_(op), given_(given), shapes_{MetaCall(given, c10::kPrivateUse1)} {}

  Shapes run() {
    const FallbackPlan& plan = planFor(op_);
    if (plan.op == "aten::index.Tensor") {
      replaceMasks();
    }
    if (plan.op == "openreg::_attention_math") { // It saves the generator's state.
      stack_.back() = at::detail::createCPUGenerator();
    }
    if (!sizeByValues(plan.op)) {
      shapes_.call.run(op_);
    }
    return std::move(shapes_);
  }

  /// Whether another call with the same shapes could have other results.
  bool hasLookedAtValues() const {
    return hasLookedAtValues_;
  }

  int64_t chooseDynamicSize(std::optional<int64_t> most) {
    // It keeps some of its boxes, though its meta kernel does not say so.
    if (!most && op_.schema().name() == "torchvision::nms") {
      most = given_[0].toTensor().size(0);
    }
    shapes_.sizes = std::max(shapes_.sizes, most ? Sizes::UpperBound : Sizes::Unbounded);
    return most.value_or(1);
  }

 private:
  Contents lookAt(const Tensor& tensor) {
    hasLookedAtValues_ = true;
    return contentsOf(tensor);
  }

  /// How many elements are not zero.
  int64_t count(const Tensor& mask) {
    if (lookAt(mask) != Contents::Real) {
      shapes_.sizes = Sizes::UpperBound;
      return mask.numel();
    }
    return (mask.is_cpu() ? mask : native::overWindow(mask)).count_nonzero().item<int64_t>();
  }

  void replaceMasks() {
    c10::List<std::optional<Tensor>> indices;
    for (const IValue& entry : given_[1].toListRef()) {
      const Tensor index = entry.isTensor() ? entry.toTensor() : Tensor();
      if (!index.defined()) {
        indices.push_back(std::nullopt);
      } else if (index.scalar_type() == at::kBool || index.scalar_type() == at::kByte) {
        const Tensor positions = metaTensor({count(index)}, at::kLong);
        for (int64_t dim = 0; dim < index.dim(); ++dim) {
          indices.push_back(positions);
        }
      } else {
        indices.push_back(metaTensor(index.sizes(), index.scalar_type()));
      }
    }
    stack_[1] = indices;
  }

  /// Returns whether it has left the results on the stack.
  bool sizeByValues(std::string_view op) {
    if (given_.empty() || !given_[0].isTensor()) {
      return false;
    }
    const Tensor& self = given_[0].toTensor();
    const auto indices = [](int64_t length) { return metaTensor({length}, at::kLong); };
    if (op == "aten::nonzero") {
      stack_ = {metaTensor({self.dim(), count(self)}, at::kLong).t().clone()};
      return true;
    }
    if (op == "aten::masked_select") {
      const Tensor& mask = given_[1].toTensor();
      const int64_t all =
          c10::multiply_integers(at::infer_size_dimvector(self.sizes(), mask.sizes()));
      stack_ = {
          metaTensor({all == 0 ? 0 : count(mask) * (all / mask.numel())}, self.scalar_type())};
      return true;
    }
    if (op == "aten::_to_dense") {
      const auto dtype = given_[1].toOptional<c10::ScalarType>();
      stack_ = {metaTensor(self.sizes(), dtype.value_or(self.scalar_type()))};
      return true;
    }
    if (op == "aten::repeat_interleave.Tensor" && given_[1].isNone()) {
      int64_t length = self.numel();
      if (lookAt(self) == Contents::Real) {
        length = native::overWindow(self).sum().item<int64_t>();
      } else {
        shapes_.sizes = Sizes::Unbounded;
      }
      stack_ = {metaTensor({length}, self.scalar_type())};
      return true;
    }
    if (op == "aten::bincount") { // It has no bound, but a caller who knows one gives it.
      int64_t least = given_[2].toSymInt().expect_int();
      // A few values, such as a detector's classes, are counted as they were guessed.
      if (least == 0 && lookAt(self) == Contents::Guessed) {
        least = std::max<int64_t>(0, native::overWindow(self).max().item<int64_t>()) + 1;
      }
      const auto dtype = given_[1].isNone() ? at::kLong : at::kFloat;
      stack_ = {metaTensor({std::max<int64_t>(least, 1)}, dtype)};
      shapes_.sizes = least > 0 ? Sizes::UpperBound : Sizes::Unbounded;
      return true;
    }
    if (op == "aten::equal") {
      stack_ = {self.sizes() == given_[1].toTensor().sizes()};
    } else if (op == "aten::_unique2" || (op == "aten::unique_consecutive" && given_[3].isNone())) {
      const size_t flags = op == "aten::_unique2" ? 2 : 1;
      stack_ = {
          metaTensor({self.numel()}, self.scalar_type()),
          given_[flags].toBool() ? metaTensor(self.sizes(), at::kLong) : indices(0),
          indices(given_[flags + 1].toBool() ? self.numel() : 0)};
    } else if (op == "aten::unique_dim") {
      const int64_t length = self.size(given_[1].toInt());
      stack_ = {metaTensor(self.sizes(), self.scalar_type()), indices(length), indices(length)};
    } else {
      return false;
    }
    shapes_.sizes = Sizes::UpperBound;
    return true;
  }

  const c10::OperatorHandle& op_;
  c10::ArrayRef<IValue> given_;
  Shapes shapes_;
  c10::Stack& stack_ = shapes_.call.stack;
  bool hasLookedAtValues_ = false;
};

thread_local ShapeFinder* runningFinder = nullptr;

void describe(std::ostream& out, const IValue& value) {
  if (value.isTensor()) {
    const Tensor& tensor = value.toTensor();
    if (isSparse(tensor)) {
      out << tensor.sizes() << tensor.scalar_type();
    } else if (tensor.defined()) {
      out << tensor.sizes() << tensor.strides() << tensor.scalar_type() << tensor.is_cpu()
          << tensor.unsafeGetTensorImpl()->is_wrapped_number();
    }
  } else if (value.isList()) {
    std::ranges::for_each(value.toListRef(), [&](const IValue& each) { describe(out, each); });
  } else if (value.isDouble()) {
    out << std::hexfloat << value.toDouble() << std::defaultfloat;
  } else if (!value.isGenerator()) {
    out << value;
  }
  out << ';';
}

/// An in-place operator that keeps its shape needs no meta kernel, of which most are slow Python.
std::shared_ptr<const Shapes> shapesIfInPlace(
    const c10::OperatorHandle& op, c10::ArrayRef<IValue> arguments) {
  const c10::FunctionSchema& schema = op.schema();
  const bool returnsSelf = schema.returns().size() == 1 && schema.name().ends_with('_') &&
      arguments[0].isTensor() && arguments[0].toTensor().is_privateuseone();
  const bool hasOut = std::ranges::any_of(schema.arguments(), &c10::Argument::is_out);
  if (hasOut || !(returnsSelf || schema.returns().empty())) {
    return nullptr;
  }
  Shapes shapes{MetaCall(arguments, c10::kPrivateUse1)};
  shapes.call.stack.resize(schema.returns().size()); // That leaves `self`, or nothing.
  return std::make_shared<const Shapes>(std::move(shapes));
}

} // namespace

std::shared_ptr<const Shapes> findShapes(
    const c10::OperatorHandle& op, c10::ArrayRef<IValue> arguments, std::exception_ptr& failure) {
  const native::BareDispatch bare;
  if (auto shapes = shapesIfInPlace(op, arguments)) {
    return shapes;
  }
  // A model's layers repeat, and so do its steps.
  static std::mutex mutex;
  static auto& remembered = *new ska::flat_hash_map<std::string, std::shared_ptr<const Shapes>>();
  std::ostringstream key;
  key << op.operator_name() << c10::get_default_dtype();
  std::ranges::for_each(arguments, [&](const IValue& each) { describe(key, each); });
  std::unique_lock lock(mutex);
  if (const auto found = remembered.find(key.str()); found != remembered.end()) {
    return found->second;
  }
  lock.unlock(); // A meta kernel may need the GIL.
  try {
    ShapeFinder finder(op, arguments);
    ShapeFinder* const outer = std::exchange(runningFinder, &finder);
    const auto done = c10::make_scope_exit([&] { runningFinder = outer; });
    auto shapes = std::make_shared<const Shapes>(finder.run());
    if (!finder.hasLookedAtValues()) {
      lock.lock();
      remembered.emplace(key.str(), shapes);
    }
    return shapes;
  } catch (const std::exception&) {
    failure = std::current_exception();
    return nullptr;
  }
}

std::optional<int64_t> chooseDynamicSize(std::optional<int64_t> most) {
  if (runningFinder == nullptr) {
    return std::nullopt;
  }
  return runningFinder->chooseDynamicSize(most);
}

} // namespace openreg::fit
