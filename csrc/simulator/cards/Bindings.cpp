// What `openreg/_simulator/cards/` needs from C++.
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/cards/Card.h"
#include "simulator/cards/Workspaces.h"

namespace openreg {
namespace {

void bindCards(py::module_& m) {
  m.def(
      "define",
      [](std::string key, std::string name, std::vector<std::string> aliases, int capability,
         size_t memory, int multiprocessors, int threads) {
        cards::define(
            {std::move(key), std::move(name), std::move(aliases), capability, memory,
             multiprocessors, threads});
      });
  def(m, "cublas_workspace_size", cards::cublasWorkspaceSize);
  def(m, "set_cublas_workspace_size", cards::setCublasWorkspaceSize);
  def(m, "clear_workspaces", cards::clearCublasWorkspaces);
  m.def("chosen", [] {
    const cards::Card* const card = cards::chosen();
    return card != nullptr ? std::optional(card->key) : std::nullopt;
  });
}

const bool cardsAreBound = addSubmodule("cards", bindCards);

} // namespace
} // namespace openreg
