// The calls that move bytes. Most are made of Gloo's sends and receives, which unlike its own
// collectives take uneven sizes and need no second copy of the data.
#include <c10/util/accumulate.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "integrations/distributed/Arguments.h"
#include "integrations/distributed/Calls.h"

namespace openreg::distributed {
namespace {

using c10d::OpType;

std::string dtypeOf(const at::Tensor& tensor) {
  return c10::toString(tensor.scalar_type());
}

/// How many elements of `tensor` belong to each rank, given its rows for each, or none if equal.
std::vector<int64_t> splitRows(
    std::string_view op, const at::Tensor& tensor, std::vector<int64_t> rows, int ranks) {
  TORCH_CHECK_VALUE(tensor.dim() > 0, op, " cannot split a tensor that has no dimensions");
  if (rows.empty()) {
    TORCH_CHECK(
        tensor.size(0) % ranks == 0,
        "Tensor's dim 0 does not divide equally across group size: ", op, " got ", describe(tensor),
        " for ", ranks, " ranks");
    rows.assign(ranks, tensor.size(0) / ranks);
  }
  const auto fits = [&](int64_t count) { return count >= 0 && count <= tensor.size(0); };
  TORCH_CHECK(
      std::ssize(rows) == ranks && std::ranges::all_of(rows, fits) &&
          std::reduce(rows.begin(), rows.end()) == tensor.size(0),
      op, " cannot split ", describe(tensor), " into ", c10::IntArrayRef(rows), " rows for ", ranks,
      " ranks");
  for (int64_t& count : rows) {
    count *= c10::multiply_integers(tensor.sizes().slice(1));
  }
  return rows;
}

/// NCCL sends any tensor that is one run of memory, such as a transposed one.
void checkMessage(std::string_view op, const at::Tensor& tensor) {
  checkOnDevice(op, tensor);
  TORCH_CHECK_VALUE(
      tensor.is_non_overlapping_and_dense(),
      "Tensors for P2P must be non-overlapping and dense, but ", op, " got the non-contiguous ",
      describe(tensor), " with strides ", tensor.strides());
}

} // namespace

Call Calls::broadcast(const at::Tensor& tensor, int64_t root) const {
  constexpr std::string_view kOp = "occl::broadcast";
  checkContiguous(kOp, tensor);
  const int from = checkRank(kOp, root, size);
  Call call = begin(kOp, OpType::BROADCAST, tensor, describe(tensor), c10::str(", src=", from));
  (rank == from ? call.reads : call.writes) = call.results = {tensor};
  call.signature.sends = call.signature.receives = withAll(tensor);
  call.algorithm = [from](const Step& step) {
    const at::Tensor& buffer = step.writes.empty() ? step.reads[0] : step.writes[0];
    step.transport.broadcast(flat(buffer), from, step.timeout);
  };
  return call;
}

Call Calls::allGather(const Tensors& out, const at::Tensor& in) const {
  constexpr std::string_view kOp = "occl::all_gather";
  checkContiguous(kOp, in);
  checkList(kOp, out, in, size);
  checkElements(kOp, "the input", in, out[rank].numel());
  Call call = begin(kOp, OpType::ALLGATHER, in, describe(out));
  call.reads = {in};
  call.writes = call.results = out;
  call.signature.details = describe(out);
  call.signature.sends = withAll(in);
  call.signature.receives = withEach(out);
  call.algorithm = [](const Step& step) {
    const Tensors copies(step.transport.size(), step.reads[0].contiguous());
    step.transport.exchange(eachRank(copies), eachRank(step.writes), step.timeout);
  };
  return call;
}

Call Calls::allGather(const at::Tensor& out, const at::Tensor& in) const {
  constexpr std::string_view kOp = "occl::all_gather_single";
  checkContiguous(kOp, in);
  checkContiguous(kOp, out);
  checkLike(kOp, out, in);
  checkElements(kOp, "the output", out, in.numel() * size);
  Call call = begin(kOp, OpType::_ALLGATHER_BASE, in, describe(in));
  call.reads = {in};
  call.writes = call.results = {out};
  call.signature.sends = call.signature.receives = withAll(in);
  call.algorithm = [](const Step& step) {
    const int ranks = step.transport.size();
    step.transport.exchange(
        eachRank(Tensors(ranks, flat(step.reads[0]))), eachRank(parts(step.writes[0], ranks)),
        step.timeout);
  };
  return call;
}

Call Calls::gather(const Tensors& out, const at::Tensor& in, int64_t root) const {
  constexpr std::string_view kOp = "occl::gather";
  checkContiguous(kOp, in);
  const int to = checkRank(kOp, root, size);
  Call call = begin(kOp, OpType::GATHER, in, describe(in), c10::str(", dst=", to));
  call.reads = {in};
  call.signature.sends = withOne(in, to);
  if (rank == to) {
    checkList(kOp, out, in, size);
    for (const at::Tensor& each : out) {
      checkElements(kOp, "each output", each, in.numel());
    }
    call.writes = call.results = out;
    call.signature.receives = withAll(in);
  }
  call.algorithm = [to](const Step& step) {
    step.transport.exchange({{to, step.reads[0]}}, eachRank(step.writes), step.timeout);
  };
  return call;
}

Call Calls::gather(const at::Tensor& out, const at::Tensor& in, int64_t root) const {
  constexpr std::string_view kOp = "occl::gather_single";
  checkContiguous(kOp, in);
  const int to = checkRank(kOp, root, size);
  Call call = begin(kOp, OpType::GATHER, in, describe(in), c10::str(", dst=", to));
  call.reads = {in};
  call.signature.sends = withOne(in, to);
  if (rank == to) {
    checkContiguous(kOp, out);
    checkLike(kOp, out, in);
    checkElements(kOp, "the output", out, in.numel() * size);
    call.writes = call.results = {out};
    call.signature.receives = withAll(in);
  }
  call.algorithm = [to](const Step& step) {
    const Tensors targets =
        step.writes.empty() ? Tensors() : parts(step.writes[0], step.transport.size());
    step.transport.exchange({{to, flat(step.reads[0])}}, eachRank(targets), step.timeout);
  };
  return call;
}

Call Calls::scatter(const at::Tensor& out, const Tensors& in, int64_t root) const {
  constexpr std::string_view kOp = "occl::scatter";
  checkContiguous(kOp, out);
  const int from = checkRank(kOp, root, size);
  Call call = begin(kOp, OpType::SCATTER, out, describe(out), c10::str(", src=", from));
  call.writes = call.results = {out};
  call.signature.receives = withOne(out, from);
  if (rank == from) {
    checkList(kOp, in, out, size);
    for (const at::Tensor& each : in) {
      checkElements(kOp, "each input", each, out.numel());
    }
    call.reads = in;
    call.signature.sends = withAll(out);
  }
  call.algorithm = [from](const Step& step) {
    step.transport.exchange(eachRank(step.reads), {{from, step.writes[0]}}, step.timeout);
  };
  return call;
}

Call Calls::allToAll(const Tensors& out, const Tensors& in) const {
  constexpr std::string_view kOp = "occl::all_to_all";
  TORCH_CHECK_VALUE(!in.empty(), kOp, " got no tensors");
  for (const Tensors* list : {&in, &out}) {
    checkList(kOp, *list, in.front(), size);
    for (const at::Tensor& each : *list) {
      checkContiguous(kOp, each);
    }
  }
  Call call = begin(kOp, OpType::ALLTOALL, in.front(), describe(out) + ", " + describe(in));
  call.reads = in;
  call.writes = call.results = out;
  call.signature.details = dtypeOf(in.front());
  call.signature.sends = withEach(in);
  call.signature.receives = withEach(out);
  call.algorithm = [](const Step& step) {
    step.transport.exchange(eachRank(step.reads), eachRank(step.writes), step.timeout);
  };
  return call;
}

Call Calls::allToAll(
    const at::Tensor& out,
    const at::Tensor& in,
    const std::vector<int64_t>& outRows,
    const std::vector<int64_t>& inRows) const {
  constexpr std::string_view kOp = "occl::all_to_all_single";
  checkContiguous(kOp, in);
  checkContiguous(kOp, out);
  checkLike(kOp, out, in);
  const std::vector<int64_t> outCounts = splitRows(kOp, out, outRows, size);
  const std::vector<int64_t> inCounts = splitRows(kOp, in, inRows, size);
  Call call = begin(
      kOp, OpType::ALLTOALL_BASE, in,
      c10::str(
          describe(out), ", ", describe(in), ", ", c10::IntArrayRef(outRows), ", ",
          c10::IntArrayRef(inRows)));
  call.reads = {in};
  call.writes = call.results = {out};
  call.signature.details = dtypeOf(in);
  for (int peer = 0; peer < size; ++peer) {
    call.signature.sends.push_back(inCounts[peer] * in.element_size());
    call.signature.receives.push_back(outCounts[peer] * in.element_size());
  }
  call.algorithm = [outCounts, inCounts](const Step& step) {
    step.transport.exchange(
        eachRank(flat(step.reads[0]).split_with_sizes(inCounts)),
        eachRank(flat(step.writes[0]).split_with_sizes(outCounts)), step.timeout);
  };
  return call;
}

Call Calls::send(const at::Tensor& tensor, int64_t peer) const {
  constexpr std::string_view kOp = "occl::send";
  checkMessage(kOp, tensor);
  const int to = checkRank(kOp, peer, size);
  Call call = begin(kOp, OpType::SEND, tensor, describe(tensor), c10::str(", dst=", to));
  call.route = {Route::Kind::Send, to};
  call.reads = call.results = {tensor};
  call.signature.essentials.clear(); // The channel tells what the call is.
  call.signature.sends = withOne(tensor, to);
  call.algorithm = [to](const Step& step) {
    step.transport.exchange({{to, flat(step.reads[0]), Channel::Messages}}, {}, step.timeout);
  };
  return call;
}

Call Calls::receive(const at::Tensor& tensor, int64_t peer) const {
  constexpr std::string_view kOp = "occl::recv";
  checkMessage(kOp, tensor);
  const int from = checkRank(kOp, peer, size);
  Call call = begin(kOp, OpType::RECV, tensor, describe(tensor), c10::str(", src=", from));
  call.route = {Route::Kind::Receive, from};
  call.writes = call.results = {tensor};
  call.signature.essentials.clear();
  call.signature.receives = withOne(tensor, from);
  call.algorithm = [from](const Step& step) {
    step.transport.exchange({}, {{from, flat(step.writes[0]), Channel::Messages}}, step.timeout);
  };
  return call;
}

Call Calls::barrier(c10::DeviceIndex device) {
  return {
      .op = "occl::barrier",
      .type = OpType::BARRIER,
      .device = device,
      .signature = {.text = "barrier()", .essentials = "barrier"},
      .algorithm = [](const Step& /*step*/) {}}; // The ranks have met by then.
}

void Calls::pairOwnMessages(std::vector<Call>& batch) const {
  const Route toSelf{Route::Kind::Send, rank};
  const Route fromSelf{Route::Kind::Receive, rank};
  TORCH_CHECK_VALUE(
      std::ranges::count(batch, toSelf, &Call::route) ==
          std::ranges::count(batch, fromSelf, &Call::route),
      "Rank ", rank, " can send to itself only in a batch_isend_irecv that also receives it");
  std::deque<at::Tensor> sent;
  for (const Call& call : batch) {
    if (call.route == toSelf) {
      sent.push_back(call.reads[0]);
    }
  }
  std::erase_if(batch, [&](const Call& call) { return call.route == toSelf; });
  for (Call& call : batch) {
    if (call.route == fromSelf) {
      checkLike(call.op, sent.front(), call.writes[0]);
      checkElements(call.op, "a message to itself", sent.front(), call.writes[0].numel());
      call.route.kind = Route::Kind::Local;
      call.reads = {sent.front()};
      sent.pop_front();
      call.algorithm = [](const Step& step) { flat(step.writes[0]).copy_(flat(step.reads[0])); };
    }
  }
}

} // namespace openreg::distributed
