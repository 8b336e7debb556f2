// Values. CodecLayouts.cpp has the tensors.
#include "simulator/daemon/Codec.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include <algorithm>

namespace openreg::daemon {
namespace {

using c10::IValue;

enum class Tag : std::uint8_t {
  None,
  Bool,
  Int,
  Unsigned,
  Double,
  Complex,
  String,
  Cpu,
  List,
  Tensor,
  Storage,
  Generator,
};

std::optional<Tag> tagOf(const IValue& value) {
  static constexpr auto kTests = std::to_array<std::pair<bool (IValue::*)() const, Tag>>({
      {&IValue::isTensor, Tag::Tensor},
      {&IValue::isInt, Tag::Int},
      {&IValue::isNone, Tag::None},
      {&IValue::isBool, Tag::Bool},
      {&IValue::isDouble, Tag::Double},
      {&IValue::isList, Tag::List},
      {&IValue::isUnsigned, Tag::Unsigned},
      {&IValue::isComplexDouble, Tag::Complex},
      {&IValue::isString, Tag::String},
      {&IValue::isStorage, Tag::Storage},
      {&IValue::isGenerator, Tag::Generator},
  });
  for (const auto& [test, tag] : kTests) {
    if ((value.*test)()) {
      return tag;
    }
  }
  return value.isDevice() && value.toDevice().is_cpu() ? std::optional(Tag::Cpu) : std::nullopt;
}

} // namespace

bool Codec::canWrite(const IValue& value) {
  if (value.isList()) {
    return std::ranges::all_of(value.toListRef(), canWrite);
  }
  if (value.isTensor() && value.toTensor().defined()) {
    return value.toTensor().is_cpu() && !value.toTensor().is_mkldnn();
  }
  return tagOf(value).has_value();
}

void Codec::write(Writer& out, const IValue& value) {
  const std::optional<Tag> tag = tagOf(value);
  TORCH_CHECK_NOT_IMPLEMENTED(tag, "The device process cannot return a ", value.tagKind(), ".");
  out.put(*tag);
  switch (*tag) {
    case Tag::None:
    case Tag::Cpu:
      return;
    case Tag::Bool:
      return out.put(value.toBool());
    case Tag::Int:
      return out.put(value.toInt());
    case Tag::Unsigned:
      return out.put(value.toUInt());
    case Tag::Double:
      return out.put(value.toDouble());
    case Tag::Complex:
      return out.put(value.toComplexDouble());
    case Tag::String:
      return out.putText(value.toStringView());
    case Tag::List:
      out.put(value.toListRef().size());
      for (const IValue& element : value.toListRef()) {
        write(out, element);
      }
      return;
    case Tag::Tensor:
      return writeTensor(out, value.toTensor());
    case Tag::Storage:
      return out.put(addStorage(value.toStorage()));
    case Tag::Generator:
      return out.put(addGenerator(value.toGenerator()));
  }
}

IValue Codec::read(Reader& in, const c10::TypePtr& type) {
  switch (in.get<Tag>()) {
    case Tag::None:
      break;
    case Tag::Cpu:
      return c10::Device(c10::kCPU);
    case Tag::Bool:
      return in.get<bool>();
    case Tag::Int:
      return in.get<int64_t>();
    case Tag::Unsigned:
      return in.get<uint64_t>();
    case Tag::Double:
      return in.get<double>();
    case Tag::Complex:
      return in.get<c10::complex<double>>();
    case Tag::String:
      return std::string(in.getText());
    case Tag::List: {
      const bool isOptional = type->kind() == c10::TypeKind::OptionalType;
      const c10::TypePtr element = (isOptional ? type->containedType(0) : type)->containedType(0);
      c10::impl::GenericList list(element);
      for (auto count = in.get<size_t>(); count > 0; --count) {
        list.push_back(read(in, element));
      }
      return list;
    }
    case Tag::Tensor:
      return readTensor(in);
    case Tag::Storage:
      return storages().at(in.get<size_t>());
    case Tag::Generator: {
      const auto number = in.get<size_t>();
      if (number == generators_.all().size()) {
        addGenerator(at::detail::createCPUGenerator());
      }
      return generators_.all().at(number);
    }
  }
  return {};
}

size_t Codec::addStorage(const c10::Storage& storage) {
  return storages_.add(storage.unsafeGetStorageImpl(), storage).first;
}

size_t Codec::addGenerator(const at::Generator& generator) {
  return generators_.add(generator.unsafeGetGeneratorImpl(), generator).first;
}

void Codec::writeGenerators(Writer& out) const {
  for (const at::Generator& generator : generators_.all()) {
    const at::Tensor state = generator.get_state();
    out.putText({static_cast<const char*>(state.const_data_ptr()), state.nbytes()});
  }
}

void Codec::readGenerators(Reader& in) const {
  for (at::Generator generator : generators_.all()) {
    const std::string_view bytes = in.getText();
    const at::Tensor state = at::detail::empty_cpu({std::ssize(bytes)}, at::kByte);
    std::memcpy(state.mutable_data_ptr(), bytes.data(), bytes.size());
    generator.set_state(state);
  }
}

} // namespace openreg::daemon
