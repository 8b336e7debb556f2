// Device memory for `torch.multiprocessing`.
#include "integrations/sharing/Sharing.h"

#include "python/Bindings.h"

namespace openreg {
namespace {

void bindSharing(py::module_& m) {
  def(m, "lend", [](const c10::Storage& storage) {
    const orIpcMemHandle handle = sharing::lend(storage);
    return std::tuple(handle.file, handle.offset, handle.size, storage.device().index());
  });
  def(m, "borrow", [](int file, size_t offset, size_t size, c10::DeviceIndex device) {
    return sharing::borrow({file, offset, size}, device);
  });
  def(m, "collect", sharing::collect);
  def(m, "is_ours",
      [](const c10::Storage& storage) { return storage.device().is_privateuseone(); });
}

const bool sharingIsBound = addSubmodule("sharing", bindSharing);

} // namespace
} // namespace openreg
