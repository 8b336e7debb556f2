// Metadata of a backend's own on a tensor, such as the name of a tiled format, which `torch.save`
// keeps. `torch._utils.set_tensor_metadata` sets it. A checkpoint has room for named booleans only.
#include <torch/csrc/jit/serialization/pickler.h>

namespace openreg {
namespace {

using Flags = std::unordered_map<std::string, bool>;

/// It never changes, so a tensor's shallow copies may share it.
struct FlagsMeta final : c10::BackendMeta {
  explicit FlagsMeta(Flags flags) : flags(std::move(flags)) {}

  // NOLINTNEXTLINE(modernize-use-override): only newer versions of torch declare it.
  c10::intrusive_ptr<BackendMeta> clone_for_fake(
      const c10::intrusive_ptr<BackendMeta>& self) const {
    return self;
  }

  Flags flags;
};

void getFlags(const at::Tensor& tensor, Flags& flags) {
  if (const auto* meta =
          dynamic_cast<FlagsMeta*>(tensor.unsafeGetTensorImpl()->get_backend_meta())) {
    flags.insert(meta->flags.begin(), meta->flags.end());
  }
}

void setFlags(const at::Tensor& tensor, Flags& flags) {
  tensor.unsafeGetTensorImpl()->set_backend_meta(c10::make_intrusive<FlagsMeta>(flags));
}

[[maybe_unused]] const bool flagsAreRegistered = [] {
  torch::jit::TensorBackendMetaRegistry(c10::kPrivateUse1, getFlags, setFlags);
  return true;
}();

} // namespace
} // namespace openreg
