// Shows Python the device's profile, and the cards.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "python/Bindings.h"
#include "simulator/cards/Card.h"
#include "simulator/cards/ProfileSource.h"

namespace openreg {
namespace {

std::string_view featureName(Feature feature) {
  return cards::allFeatures()[static_cast<size_t>(feature)].name;
}

bool hasFeatureCalled(const Card& card, std::string_view name) {
  if (std::ranges::count(cards::allFeatures(), name, &cards::FeatureFacts::name) == 0) {
    throw py::value_error(c10::str("There is no feature called '", name, "'"));
  }
  return std::ranges::count(card.features, name, featureName) > 0;
}

void bindCard(py::module_& m) {
  py::class_<Card>(m, "Card")
      .def_readonly("key", &Card::key)
      .def_readonly("name", &Card::name)
      .def_readonly("total_memory", &Card::totalMemory)
      .def_readonly("multi_processor_count", &Card::multiProcessorCount)
      .def_readonly("max_threads_per_multi_processor", &Card::maxThreadsPerMultiProcessor)
      .def_readonly("L2_cache_size", &Card::l2CacheSize)
      .def_readonly("shared_memory_per_multiprocessor", &Card::sharedMemoryPerMultiprocessor)
      .def_readonly("shared_memory_per_block_optin", &Card::sharedMemoryPerBlockOptin)
      .def_readonly("clock_rate", &Card::clockRate)
      .def_readonly("memory_clock_rate", &Card::memoryClockRate)
      .def_readonly("memory_bus_width", &Card::memoryBusWidth)
      .def_property_readonly(
          "capability",
          [](const Card& card) { return std::pair(card.capability.major, card.capability.minor); })
      .def_property_readonly(
          "features",
          [](const Card& card) {
            std::vector<std::string_view> names;
            std::ranges::transform(card.features, std::back_inserter(names), featureName);
            return names;
          })
      .def("has", hasFeatureCalled);
}

void bindProfile(py::module_& m) {
  py::native_enum<Level>(m, "Level", "enum.IntEnum")
      .value("DEVICE", Level::Device)
      .value("CUDA", Level::Cuda)
      .value("CARD", Level::Card)
      .finalize();
  py::native_enum<AllocatorPolicy>(m, "AllocatorPolicy", "enum.Enum")
      .value("SHRINK", AllocatorPolicy::Shrink)
      .value("CUDA", AllocatorPolicy::Cuda)
      .finalize();
  py::native_enum<GeneratorKind>(m, "GeneratorKind", "enum.Enum")
      .value("CPU", GeneratorKind::Cpu)
      .value("PHILOX", GeneratorKind::Philox)
      .finalize();
  py::class_<DeviceProfile>(m, "DeviceProfile")
      .def_readonly("level", &DeviceProfile::level)
      .def_readonly("card", &DeviceProfile::card)
      .def_readonly("allocator", &DeviceProfile::allocator)
      .def_readonly("generator", &DeviceProfile::generator)
      .def_property_readonly("card_or_default", cards::cardOrDefault);
}

void bindCards(py::module_& m) {
  constexpr auto kBorrowed = py::return_value_policy::reference;
  bindCard(m);
  bindProfile(m);
  m.def("all", cards::all, kBorrowed);
  m.def("profile", profile, kBorrowed);
  def(m, "check_choice", cards::checkChoice);
}

const bool cardsAreBound = addSubmodule("cards", bindCards);

} // namespace
} // namespace openreg
