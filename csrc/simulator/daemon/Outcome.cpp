#include "simulator/daemon/Outcome.h"

#include <array>
#include <stdexcept>
#include <variant>

namespace openreg::daemon {
namespace {

struct ErrorType {
  bool (*matches)(const std::exception&);
  void (*raise)(const std::string&);
};

template <typename Error>
constexpr ErrorType errorType() {
  return {
      [](const std::exception& error) { return dynamic_cast<const Error*>(&error) != nullptr; },
      [](const std::string& message) {
        if constexpr (std::is_base_of_v<c10::Error, Error>) {
          throw Error({"replayOutcome", __FILE__, __LINE__}, message);
        } else {
          throw Error(message);
        }
      }};
}

/// The types that torch's bindings tell apart. The last stands for all others.
constexpr std::array kErrorTypes{
    errorType<c10::IndexError>(),
    errorType<c10::ValueError>(),
    errorType<c10::TypeError>(),
    errorType<c10::LinAlgError>(),
    errorType<c10::NotImplementedError>(),
    errorType<c10::OutOfMemoryError>(),
    errorType<std::out_of_range>(),
    errorType<std::invalid_argument>(),
    errorType<c10::Error>()};
constexpr size_t kNoError = kErrorTypes.size();

struct WarningRecorder final : c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    ++count;
    recorded.put(std::holds_alternative<c10::DeprecationWarning>(warning.type()));
    recorded.putText(warning.msg());
  }

  size_t count = 0;
  Writer recorded;
};

} // namespace

void recordOutcome(Writer& reply, c10::function_ref<void()> work) {
  WarningRecorder warnings;
  size_t type = kNoError;
  std::string message;
  try {
    const c10::WarningUtils::WarningHandlerGuard guard(&warnings);
    work();
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const c10::Error*>(&error);
    message = ours != nullptr ? ours->what_without_backtrace() : error.what();
    type = 0; // The last type takes any error that matches no other.
    while (type + 1 < kNoError && !kErrorTypes[type].matches(error)) {
      ++type;
    }
  }
  reply.put(warnings.count);
  reply.append(warnings.recorded);
  reply.put(type);
  reply.putText(message);
}

void replayOutcome(Reader& reply) {
  for (auto count = reply.get<size_t>(); count > 0; --count) {
    if (reply.get<bool>()) {
      TORCH_WARN_DEPRECATION(reply.getText());
    } else {
      TORCH_WARN(reply.getText());
    }
  }
  const auto type = reply.get<size_t>();
  const std::string_view message = reply.getText();
  if (type != kNoError) {
    kErrorTypes.at(type).raise(std::string(message));
  }
}

} // namespace openreg::daemon
