// Runs the package that its argument names, and prints the sum of the result.
#include <ATen/ops/ones.h>
#include <openreg_inductor.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <iostream>

int main(int /*argc*/, char** argv) {
  openregRegister();
  torch::inductor::AOTIModelPackageLoader model(argv[1]);
  const at::Tensor input = at::ones({2, 2, 8, 8}, at::Device("openreg"));
  std::cout << model.run({input})[0].sum().item<double>() << '\n';
}
