// cuDNN has one engine for any graph, which needs no workspace, and lays out a recurrent layer's
// weights in the order in which torch asks for them.
#include <cudnn.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "Idle.h"

struct cudnnTensorStruct {
  cudnnDataType_t dtype = CUDNN_DATA_FLOAT;
  std::vector<int> sizes;
};

struct cudnnRNNStruct {
  cudnnDataType_t dtype;
  int gates;
  int directions;
  int layers;
  int inputs;
  int hidden;
  int outputs; ///< Fewer than `hidden`, if an LSTM projects its state.

  int inputsOf(int cell) const {
    return cell < directions ? inputs : outputs * directions;
  }

  /// The matrices of a cell are those for the input, those for the state, and the projection.
  std::vector<int> matrixShape(int cell, int matrix) const {
    if (matrix == 2 * gates) {
      return {1, outputs, hidden};
    }
    return {1, hidden, matrix < gates ? inputsOf(cell) : outputs};
  }

  /// In elements. All the matrices come first, cell by cell, and then all the biases.
  size_t matrixOffset(int cell, int matrix) const {
    const int matricesPerCell = 2 * gates + (outputs < hidden ? 1 : 0);
    size_t offset = 0;
    for (int earlier = 0; earlier < cell * matricesPerCell + matrix; ++earlier) {
      const std::vector<int> shape =
          matrixShape(earlier / matricesPerCell, earlier % matricesPerCell);
      offset += static_cast<size_t>(shape[1]) * shape[2];
    }
    return offset;
  }

  size_t biasOffset(int cell, int matrix) const {
    return matrixOffset(layers * directions, 0) +
        (static_cast<size_t>(cell * 2 * gates + matrix) * hidden);
  }

  size_t elementSize() const {
    if (dtype == CUDNN_DATA_DOUBLE) {
      return 8;
    }
    return dtype == CUDNN_DATA_FLOAT ? 4 : 2;
  }
};

namespace {

cudnnStatus_t accepted() {
  idleNoteLibraryCall();
  return CUDNN_STATUS_SUCCESS;
}

} // namespace

extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  idle::newHandle(handle);
  return accepted();
}

// The graph API, which convolutions and attention use.

cudnnStatus_t cudnnBackendCreateDescriptor(
    cudnnBackendDescriptorType_t /*type*/, cudnnBackendDescriptor_t* descriptor) {
  idle::newHandle(descriptor);
  return accepted();
}

cudnnStatus_t cudnnBackendGetAttribute(
    cudnnBackendDescriptor_t /*descriptor*/,
    cudnnBackendAttributeName_t name,
    cudnnBackendAttributeType_t type,
    int64_t wanted,
    int64_t* found,
    void* values) {
  const bool isInteger = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_INT32;
  const bool hasOne =
      isInteger || name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE;
  if (found != nullptr) {
    *found = hasOne ? 1 : 0;
  }
  if (isInteger && wanted > 0 && values != nullptr) {
    const int64_t value = name == CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT ? 1 : 0;
    std::memcpy(values, &value, type == CUDNN_TYPE_INT64 ? sizeof(int64_t) : sizeof(int32_t));
  }
  return accepted();
}

// Recurrent layers.

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* descriptor) {
  *descriptor = new cudnnTensorStruct();
  return accepted();
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t descriptor) {
  delete descriptor;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetTensorNdDescriptor(
    cudnnTensorDescriptor_t descriptor,
    int /*wanted*/,
    cudnnDataType_t* dtype,
    int* rank,
    int* sizes,
    int* strides) {
  *dtype = descriptor->dtype;
  *rank = static_cast<int>(descriptor->sizes.size());
  int stride = 1;
  for (int dimension = *rank - 1; dimension >= 0; --dimension) {
    sizes[dimension] = descriptor->sizes[dimension];
    strides[dimension] = stride;
    stride *= sizes[dimension];
  }
  return accepted();
}

cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t* descriptor) {
  *descriptor = new cudnnRNNStruct();
  return accepted();
}

cudnnStatus_t cudnnDestroyRNNDescriptor(cudnnRNNDescriptor_t descriptor) {
  delete descriptor;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(
    cudnnRNNDescriptor_t descriptor,
    cudnnRNNAlgo_t /*algorithm*/,
    cudnnRNNMode_t cell,
    cudnnRNNBiasMode_t /*biases*/,
    cudnnDirectionMode_t direction,
    cudnnRNNInputMode_t /*input*/,
    cudnnDataType_t dtype,
    cudnnDataType_t /*precision*/,
    cudnnMathType_t /*math*/,
    int32_t inputs,
    int32_t hidden,
    int32_t projected,
    int32_t layers,
    cudnnDropoutDescriptor_t /*dropout*/,
    uint32_t /*flags*/) {
  int gates = 1;
  if (cell == CUDNN_LSTM) {
    gates = 4;
  } else if (cell == CUDNN_GRU) {
    gates = 3;
  }
  *descriptor = {
      .dtype = dtype,
      .gates = gates,
      .directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1,
      .layers = layers,
      .inputs = inputs,
      .hidden = hidden,
      .outputs = projected > 0 ? projected : hidden};
  return accepted();
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(
    cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t layer, size_t* size) {
  *size = layer->biasOffset(layer->layers * layer->directions, 0) * layer->elementSize();
  return accepted();
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(
    cudnnHandle_t /*handle*/,
    cudnnRNNDescriptor_t /*layer*/,
    cudnnForwardMode_t /*mode*/,
    cudnnRNNDataDescriptor_t /*input*/,
    size_t* workspace,
    size_t* reserve) {
  ++idleUnknownSizes;
  for (size_t* size : {workspace, reserve}) {
    if (size != nullptr) {
      *size = 0;
    }
  }
  return accepted();
}

cudnnStatus_t cudnnGetRNNWeightParams(
    cudnnHandle_t /*handle*/,
    cudnnRNNDescriptor_t layer,
    int32_t cell,
    size_t /*size*/,
    const void* weights,
    int32_t matrix,
    cudnnTensorDescriptor_t matrixDescriptor,
    void** matrixAddress,
    cudnnTensorDescriptor_t biasDescriptor,
    void** biasAddress) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
  char* const start = const_cast<char*>(static_cast<const char*>(weights));
  if (matrixDescriptor != nullptr) {
    *matrixDescriptor = {layer->dtype, layer->matrixShape(cell, matrix)};
    *matrixAddress = start + (layer->matrixOffset(cell, matrix) * layer->elementSize());
  }
  if (biasDescriptor != nullptr) {
    *biasDescriptor = {layer->dtype, {1, layer->hidden, 1}};
    *biasAddress = start + (layer->biasOffset(cell, matrix) * layer->elementSize());
  }
  return accepted();
}

} // extern "C"
