/// Note [Rules]
///
/// Where a GPU treats an operator differently from the CPU, `rules.yaml` has a row that says so.
/// Its devices, refusals and waits hold for a native kernel as for the fallback. The other fields
/// describe the CPU's kernel. `tools/codegen/rules.py` turns it into the tables behind this.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <span>

#include "aten/rules/DeviceCheck.h"
#include "runtime/Settings.h"

namespace openreg {

/// How like a GPU the device is. A level adds to the one before.
enum class Level : std::uint8_t { Device, Cuda };

enum class SyncRule : std::uint8_t {
  Never,
  Always,
  Indexing, ///< If an index is a mask, which has to be counted, or has to be copied from the CPU.
  Assigning, ///< The same, unless one mask and one CPU value make it a `masked_fill_`.
  UnlessSized, ///< Unless the last argument gives the size of the result.
  ReadsValue, ///< If the last argument, a fill value, is on a device.
};

/// A field that only the simulator reads, as text. Spaces join a list's items.
struct Fact {
  std::string_view op;
  std::string_view field;
  std::string_view text;
};

/// All that the table says of one operator, apart from refusals and devices. `rules.yaml` explains
/// the fields.
struct Rule {
  std::string_view op;
  SyncRule sync = SyncRule::Never;
  DtypeSet takes;
  std::string_view adapter;
  bool hostResults = false;
  bool updatesStatistics = false;
  std::span<const Fact> facts;

  /// Empty if the operator lacks the field.
  std::string_view fact(std::string_view field) const;
};

Rule ruleFor(const c10::OperatorHandle& op);

/// `op` is spelled as in `aten::add.Tensor`.
DeviceRule deviceRule(std::string_view op, std::string_view argument);

bool syncsOnCuda(SyncRule rule, c10::ArrayRef<c10::IValue> arguments);

/// Kernels that are removed again when this is destroyed. As with any registration, other threads
/// must not be calling operators then, or when they are added.
using Registrations = std::vector<c10::RegistrationHandleRAII>;

/// Puts the refusals of `level` in front of the operators' kernels: native, fallback or any other.
/// `note`, a literal, ends their messages.
Registrations enforce(Level level, std::string_view note = "");

/// Inspects a call's arguments before its kernel runs. May change them, or throw.
using Prologue = std::function<void(std::span<c10::IValue> arguments)>;

/// Registers `prologue` at `key`, to be followed by `next`, or else by the keys after `key`.
c10::RegistrationHandleRAII addPrologue(
    const c10::OperatorHandle& op,
    c10::DispatchKey key,
    Prologue prologue,
    std::optional<c10::SafeKernelFunction> next);

} // namespace openreg
