// The settings of cuBLAS's workspaces.
#include "python/Bindings.h"
#include "simulator/cuda_rules/CudaRules.h"
#include "simulator/cuda_rules/Workspaces.h"

namespace openreg {
namespace {

void bindCudaRules(py::module_& m) {
  rules::noteOwnKernels();
  def(m, "cublas_workspace_size", rules::cublasWorkspaceSize);
  def(m, "set_cublas_workspace_size", rules::setCublasWorkspaceSize);
  def(m, "clear_workspaces", rules::clearCublasWorkspaces);
}

const bool cudaRulesAreBound = addSubmodule("cuda_rules", bindCudaRules);

} // namespace
} // namespace openreg
