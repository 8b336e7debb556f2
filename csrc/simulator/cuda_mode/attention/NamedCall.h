/// A boxed call whose arguments are read by name, since releases of torch add to these schemas.
#pragma once

#include <torch/library.h>

#include "aten/fallback/Arguments.h"
#include "aten/rules/Vocabulary.h"

namespace openreg::attention {

class NamedCall {
 public:
  NamedCall(const c10::OperatorHandle& op, c10::Stack& stack) : op_(op), stack_(stack) {}

  /// None, if this release has no such argument.
  const c10::IValue& operator[](std::string_view name) const {
    static const c10::IValue absent;
    const c10::IValue* const value = findArgument(op_, stack_, name);
    return value != nullptr ? *value : absent;
  }

  const at::Tensor& tensor(std::string_view name) const {
    return rules::tensorOf((*this)[name]);
  }

 private:
  const c10::OperatorHandle& op_;
  c10::Stack& stack_;
};

using NamedKernel = c10::Stack (*)(const NamedCall& call);

template <NamedKernel kernel>
void callNamed(const c10::OperatorHandle& op, c10::Stack* stack) {
  c10::Stack results = kernel(NamedCall(op, *stack));
  torch::jit::drop(*stack, op.schema().arguments().size());
  std::ranges::move(results, std::back_inserter(*stack));
}

/// Does nothing if this release lacks the operator.
template <NamedKernel kernel>
void implement(torch::Library& library, const char* name) {
  if (c10::Dispatcher::singleton().findSchema({std::string("aten::") + name, ""})) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<callNamed<kernel>>());
  }
}

} // namespace openreg::attention
