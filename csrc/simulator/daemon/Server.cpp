#include "simulator/daemon/Server.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <map>
#include <span>
#include <thread>

#include "aten/fallback/Chain.h"
#include "aten/fallback/FallbackPlan.h"
#include "simulator/daemon/Channel.h"
#include "simulator/daemon/Codec.h"
#include "simulator/daemon/Outcome.h"
#include "simulator/daemon/Protocol.h"
#include "simulator/daemon/TorchState.h"

namespace openreg::daemon {
namespace {

using LoadLibrary = c10::function_ref<void(const std::string&)>;

std::span<char> mapDeviceMemory(int file) {
  const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
  void* base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  TORCH_CHECK(base != MAP_FAILED, "The device process cannot map the device's memory.");
  madvise(base, size, MADV_DONTDUMP); // A core dump would commit every page.
  return {static_cast<char*>(base), size};
}

std::optional<c10::OperatorHandle> readOperator(Reader& in) {
  std::string name(in.getText());
  return c10::Dispatcher::singleton().findSchema({std::move(name), std::string(in.getText())});
}

class Server {
 public:
  Server(const Startup& startup, LoadLibrary loadLibrary)
      : memory_(mapDeviceMemory(startup.memoryFile)), loadLibrary_(loadLibrary) {}

  void obey(Reader& in, Writer& out) {
    switch (in.get<Command>()) {
      case Command::Send: {
        c10::Storage& storage = buffers_[in.get<BufferId>()];
        const std::string_view bytes = in.getText();
        storage = {c10::Storage::use_byte_size_t(), std::ssize(bytes), c10::GetCPUAllocator()};
        std::ranges::copy(bytes, static_cast<char*>(storage.mutable_data()));
        return;
      }
      case Command::Free: {
        const auto first = in.get<BufferId>();
        buffers_.erase(buffers_.lower_bound(first), buffers_.lower_bound(first + in.get<size_t>()));
        return;
      }
      case Command::Receive: {
        const std::span<char> source = buffer(in.get<BufferId>());
        return out.putText({source.data(), source.size()});
      }
      case Command::Store: {
        const std::span<char> source = buffer(in.get<BufferId>());
        std::ranges::copy(source, shared(in.get<uint64_t>(), source.size()).begin());
        return;
      }
      case Command::Find:
        for (auto count = in.get<size_t>(); count > 0; --count) {
          loadLibrary_(std::string(in.getText()));
        }
        return out.put(readOperator(in).has_value());
      case Command::Run:
        return run(in, out);
    }
  }

 private:
  std::span<char> buffer(BufferId id) {
    const auto found = buffers_.find(id);
    TORCH_CHECK_VALUE(found != buffers_.end(), "The device process has no buffer ", id, ".");
    return {static_cast<char*>(found->second.mutable_data()), found->second.nbytes()};
  }

  std::span<char> shared(uint64_t offset, size_t size) const {
    TORCH_CHECK_VALUE(offset + size <= memory_.size(), "The range is outside device memory.");
    return memory_.subspan(offset, size);
  }

  /// A kernel may resize it, which moves it to this process's own memory.
  c10::Storage storageOver(const Memory& memory) {
    char* data =
        (memory.isShared ? shared(memory.place, memory.size) : buffer(memory.place)).data();
    return {
        c10::Storage::use_byte_size_t(), memory.size, c10::DataPtr(data, c10::kCPU),
        c10::GetCPUAllocator(), memory.isResizable};
  }

  /// Takes the operator, its keys, torch's state, the first name for new buffers, the storages,
  /// the arguments, the numbers of the tensors that it may change, and the generators.
  /// Answers with the generators, what the host has to fetch, those tensors and the results.
  void run(Reader& in, Writer& out) {
    const std::optional<c10::OperatorHandle> op = readOperator(in);
    TORCH_INTERNAL_ASSERT(op);
    const c10::DispatchKeySet keys(c10::DispatchKeySet::RAW, in.get<uint64_t>());
    in.get<TorchState>().apply();
    auto nextBuffer = in.get<BufferId>();
    Codec codec;
    std::vector<std::pair<const void*, size_t>> before;
    const auto memories = in.getArray<Memory>();
    for (const Memory& memory : memories) {
      const c10::Storage storage = storageOver(memory);
      codec.addStorage(storage);
      before.emplace_back(storage.data(), storage.nbytes());
    }
    c10::Stack stack;
    for (const c10::Argument& argument : op->schema().arguments()) {
      stack.push_back(codec.read(in, argument.type()));
    }
    const auto changed = in.getArray<size_t>();
    if (in.get<bool>()) {
      codec.addGenerator(at::detail::getDefaultCPUGenerator());
    }
    codec.readGenerators(in);

    runKernelSteps({planFor(*op), *op, keys, stack, /*resultStream=*/nullptr});

    codec.writeGenerators(out);
    Writer described;
    for (const size_t number : changed) {
      codec.describe(described, codec.tensors().at(number));
    }
    const std::set<size_t> written = codec.describedStorages();
    for (const c10::IValue& result : stack) {
      codec.write(described, result);
    }
    std::vector<Fetch> fetches;
    for (size_t i = 0; i < codec.storages().size(); ++i) {
      const c10::Storage& storage = codec.storages()[i];
      if (i >= before.size() || before[i] != std::pair(storage.data(), storage.nbytes())) {
        buffers_[nextBuffer] = storage;
        fetches.push_back({i, nextBuffer++, storage.nbytes(), /*isNew=*/true});
      } else if (written.contains(i) && !memories[i].isShared) {
        fetches.push_back({i, memories[i].place, storage.nbytes(), /*isNew=*/false});
      }
    }
    out.putArray<Fetch>(fetches);
    out.append(described);
  }

  std::span<char> memory_;
  std::map<BufferId, c10::Storage> buffers_;
  LoadLibrary loadLibrary_;
};

} // namespace

void serve(const Startup& startup, LoadLibrary loadLibrary) {
  // On a thread of its own, because a kernel may run for long. A signal at the parent's death
  // would come too early: Linux sends it when the parent's *thread* ends.
  std::thread([host = startup.host] {
    while (getppid() == host) {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
    _exit(0);
  }).detach();

  const c10::impl::ExcludeDispatchKeyGuard belowAutograd(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  Server server(startup, loadLibrary);
  const auto watched = [] { return true; };
  while (std::optional<std::string> message = receiveMessage(startup.socket, watched)) {
    Reader request(std::move(*message));
    Writer answers;
    Writer reply;
    recordOutcome(reply, [&] {
      while (!request.atEnd()) {
        server.obey(request, answers);
      }
    });
    reply.append(answers);
    sendMessage(startup.socket, reply.bytes(), watched);
  }
  _exit(0);
}

} // namespace openreg::daemon
