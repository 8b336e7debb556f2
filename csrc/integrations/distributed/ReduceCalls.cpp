// The calls that combine values.
#include "integrations/distributed/Arguments.h"
#include "integrations/distributed/Calls.h"
#include "integrations/distributed/Reduction.h"

namespace openreg::distributed {
namespace {

/// Sets what a reduction of `inputs` reads. Unlike moved bytes, numbers need an agreed dtype.
void addOperands(Call& call, Tensors inputs, const c10d::ReduceOp& op) {
  call.signature.essentials += c10::toString(inputs.front().scalar_type());
  for (const at::Tensor& factor : Reduction::factorOf(op)) {
    checkOnDevice(call.op, factor);
    checkSameDevice(call.op, factor, inputs.front());
    inputs.push_back(factor);
  }
  call.reads = std::move(inputs);
}

/// Each rank collects the contributions to its own shard, and combines them in the ranks' order.
/// `out` may be part of the inputs.
void reduceShard(
    const Step& step, const Reduction& reduction, const at::Tensor& out, const Tensors& inputs) {
  const at::Tensor total = Reduction::numbers(out);
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < step.transport.size(); ++peer) {
    at::Tensor values = Reduction::numbers(inputs[peer]);
    if (reduction.scalesInput()) {
      values = values.clone();
      reduction.before(values, step.reads);
    }
    sends.push_back({peer, values});
    receives.push_back({peer, at::empty(total.sizes(), total.options())});
  }
  step.transport.exchange(sends, receives, step.timeout);
  total.copy_(receives.front().tensor);
  for (size_t peer = 1; peer < receives.size(); ++peer) {
    reduction.combine(total, receives[peer].tensor);
  }
  reduction.after(total);
}

} // namespace

Call Calls::allReduce(const at::Tensor& tensor, const c10d::ReduceOp& op) const {
  constexpr std::string_view kOp = "occl::all_reduce";
  checkContiguous(kOp, tensor);
  const Reduction reduction(op, tensor.scalar_type(), size);
  Call call =
      begin(kOp, c10d::OpType::ALLREDUCE, tensor, describe(tensor), ", op=" + reduction.name());
  addOperands(call, {tensor}, op);
  call.writes = call.results = {tensor};
  call.signature.sends = call.signature.receives = withAll(tensor);
  call.algorithm = [reduction](const Step& step) {
    const at::Tensor values = Reduction::numbers(flat(step.writes[0]));
    reduction.before(values, step.reads);
    step.transport.allReduce(values, reduction.combiner(), step.timeout);
    reduction.after(values);
  };
  return call;
}

Call Calls::reduce(const at::Tensor& tensor, const c10d::ReduceOp& op, int64_t root) const {
  constexpr std::string_view kOp = "occl::reduce";
  checkContiguous(kOp, tensor);
  const int to = checkRank(kOp, root, size);
  const Reduction reduction(op, tensor.scalar_type(), size);
  Call call = begin(
      kOp, c10d::OpType::REDUCE, tensor, describe(tensor),
      c10::str(", dst=", to, ", op=", reduction.name()));
  addOperands(call, {tensor}, op);
  call.results = {tensor};
  if (rank == to) {
    call.writes = {tensor};
  }
  call.signature.sends = call.signature.receives = withAll(tensor);
  call.algorithm = [reduction, to](const Step& step) {
    const at::Tensor values = Reduction::numbers(
        step.writes.empty() ? flat(step.reads[0]).clone() : flat(step.writes[0]));
    reduction.before(values, step.reads);
    step.transport.reduce(values, reduction.combiner(), to, step.timeout);
    reduction.after(values);
  };
  return call;
}

Call Calls::reduceScatter(
    const at::Tensor& out, const Tensors& in, const c10d::ReduceOp& op) const {
  constexpr std::string_view kOp = "occl::reduce_scatter";
  checkContiguous(kOp, out);
  checkList(kOp, in, out, size);
  checkElements(kOp, "the output", out, in[rank].numel());
  const Reduction reduction(op, out.scalar_type(), size);
  Call call =
      begin(kOp, c10d::OpType::REDUCE_SCATTER, out, describe(in), ", op=" + reduction.name());
  addOperands(call, in, op);
  call.writes = call.results = {out};
  call.signature.details = describe(in);
  call.signature.sends = withEach(in);
  call.signature.receives = withAll(out);
  call.algorithm = [reduction](const Step& step) {
    reduceShard(step, reduction, step.writes[0], step.reads);
  };
  return call;
}

Call Calls::reduceScatter(
    const at::Tensor& out, const at::Tensor& in, const c10d::ReduceOp& op) const {
  constexpr std::string_view kOp = "occl::reduce_scatter_single";
  checkContiguous(kOp, out);
  checkContiguous(kOp, in);
  checkLike(kOp, in, out);
  checkElements(kOp, "the input", in, out.numel() * size);
  const Reduction reduction(op, out.scalar_type(), size);
  Call call =
      begin(kOp, c10d::OpType::_REDUCE_SCATTER_BASE, in, describe(in), ", op=" + reduction.name());
  addOperands(call, {in}, op);
  call.writes = call.results = {out};
  call.signature.sends = call.signature.receives = withAll(out);
  call.algorithm = [reduction](const Step& step) {
    reduceShard(step, reduction, flat(step.writes[0]), parts(step.reads[0], step.transport.size()));
  };
  return call;
}

} // namespace openreg::distributed
