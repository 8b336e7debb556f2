// The device's part of a `torch.profiler` trace: a plugin for Kineto. See Note [Profiling].

// Torch is built with these two, and its installed headers do not say so.
#define FMT_HEADER_ONLY
#define USE_KINETO

#include <libkineto.h>
#include <output_base.h>
#include <torch/csrc/profiler/standalone/privateuse1_profiler.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "integrations/profiler/Tracer.h"

namespace openreg::profiler {
namespace {

using libkineto::ActivityType;
using libkineto::GenericTraceActivity;

/// A device is a process in the trace, and a stream is one of its threads.
libkineto::DeviceInfo deviceInfo(int64_t device) {
  return {
      device, libkineto::kExceedMaxPid + device, "openreg", "openreg:" + std::to_string(device)};
}

class Session final : public libkineto::IActivityProfilerSession {
 public:
  explicit Session(std::set<ActivityType> wanted) : wanted_(std::move(wanted)) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  ~Session() override {
    stop();
  }

  void start() override {
    status_ = libkineto::TraceStatus::RECORDING;
    startTracing();
  }

  void stop() override {
    if (status_ == libkineto::TraceStatus::RECORDING) {
      status_ = libkineto::TraceStatus::PROCESSING;
      records_ = stopTracing();
    }
  }

  void pushCorrelationId(uint64_t id) override {
    openScopes().operators.push_back(id);
  }

  void popCorrelationId() override {
    pop(openScopes().operators);
  }

  void pushUserCorrelationId(uint64_t id) override {
    openScopes().annotations.push_back(id);
  }

  void popUserCorrelationId() override {
    pop(openScopes().annotations);
  }

  void processTrace(libkineto::ActivityLogger& logger) override {
    processTrace(logger, [](int32_t /*id*/) { return nullptr; }, 0, 0);
  }

  void processTrace(
      libkineto::ActivityLogger& logger,
      libkineto::getLinkedActivityCallback hostActivity,
      int64_t startTime,
      int64_t /*endTime*/) override {
    std::map<std::tuple<uint64_t, int, int64_t>, GenericTraceActivity*> annotations;
    const auto find = [&](uint64_t id) {
      return id == 0 ? nullptr : hostActivity(static_cast<int32_t>(id));
    };
    for (const auto& record : records_) {
      if (record->end == 0) {
        continue; // As on CUDA, work that is still pending is left out.
      }
      const libkineto::ITraceActivity* const block = find(record->annotationId);
      const GenericTraceActivity& work =
          addLaunch(*record, record->operatorId != 0 ? find(record->operatorId) : block);
      streams_.emplace(record->device, record->stream);
      if (block != nullptr) {
        auto*& span = annotations[{record->annotationId, record->device, record->stream}];
        if (span == nullptr) {
          span = &addOnStream(ActivityType::GPU_USER_ANNOTATION, block->name(), *record);
          span->id = static_cast<int32_t>(record->annotationId);
        }
        span->endTime = std::max(span->endTime, work.endTime);
      }
    }
    for (const auto& activity : buffer_->activities) {
      if (wanted_.contains(activity->type())) {
        activity->log(logger);
      }
    }
    // Kineto asks `getDeviceInfo` for the first device, and never for the others.
    std::set<int64_t> described;
    for (const auto& [device, stream] : streams_) {
      if (!described.empty() && !described.contains(device)) {
        logger.handleDeviceInfo(deviceInfo(device), startTime);
      }
      described.insert(device);
    }
  }

  std::unique_ptr<libkineto::DeviceInfo> getDeviceInfo() override {
    if (streams_.empty()) {
      return nullptr;
    }
    return std::make_unique<libkineto::DeviceInfo>(deviceInfo(streams_.begin()->first));
  }

  std::vector<libkineto::ResourceInfo> getResourceInfos() override {
    std::vector<libkineto::ResourceInfo> infos;
    infos.reserve(streams_.size());
    for (const auto& [device, stream] : streams_) {
      infos.push_back(
          {.id = stream,
           .sortIndex = stream,
           .deviceId = device,
           .name = "stream " + std::to_string(stream)});
    }
    return infos;
  }

  std::unique_ptr<libkineto::CpuTraceBuffer> getTraceBuffer() override {
    return std::move(buffer_);
  }

  std::vector<std::string> errors() override {
    return {};
  }

 private:
  /// A scope may have been opened before the trace began.
  static void pop(std::vector<uint64_t>& scopes) {
    if (!scopes.empty()) {
      scopes.pop_back();
    }
  }

  GenericTraceActivity& add(ActivityType type, const std::string& name) {
    buffer_->emplace_activity(buffer_->span, type, name);
    return *buffer_->activities.back();
  }

  GenericTraceActivity& addOnStream(
      ActivityType type, const std::string& name, const Record& record) {
    GenericTraceActivity& activity = add(type, name);
    activity.device = record.device; // NOLINT(bugprone-signed-char-misuse): it is a number.
    activity.resource = static_cast<int32_t>(record.stream);
    activity.startTime = record.begin;
    activity.endTime = record.end;
    return activity;
  }

  /// The host's call and the device's work, joined by an arrow. Returns the latter.
  GenericTraceActivity& addLaunch(const Record& record, const libkineto::ITraceActivity* caller) {
    GenericTraceActivity& call = add(ActivityType::PRIVATEUSE1_RUNTIME, "openreg launch");
    call.device = libkineto::processId();
    call.resource = call.threadId = record.thread;
    call.startTime = record.callBegin;
    call.endTime = std::max<int64_t>(record.callEnd, record.callBegin);
    call.flow.start = 1;

    GenericTraceActivity& work = addOnStream(
        record.isCopy ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL, record.name,
        record);
    work.addMetadata("device", static_cast<int>(record.device));
    work.addMetadata("stream", record.stream);
    if (record.bytes != 0) {
      work.addMetadata("bytes", record.bytes);
    }

    ++launches_;
    for (GenericTraceActivity* activity : {&call, &work}) {
      activity->id = launches_;
      activity->linked = caller;
      activity->flow.id = launches_;
      activity->flow.type = libkineto::kLinkAsyncCpuGpu;
      activity->addMetadata("correlation", launches_);
    }
    return work;
  }

  std::set<ActivityType> wanted_;
  std::vector<std::shared_ptr<Record>> records_;
  std::unique_ptr<libkineto::CpuTraceBuffer> buffer_ =
      std::make_unique<libkineto::CpuTraceBuffer>();
  std::set<std::pair<int64_t, int64_t>> streams_; ///< The device and id of each that had work.
  int32_t launches_ = 0;
};

// LITERALINCLUDE START: profiler.
class Plugin final : public libkineto::IActivityProfiler {
 public:
  const std::string& name() const override {
    return name_;
  }

  const std::set<ActivityType>& availableActivities() const override {
    return available_;
  }

  std::unique_ptr<libkineto::IActivityProfilerSession> configure(
      const std::set<ActivityType>& wanted, const libkineto::Config& /*config*/) override {
    // Not PRIVATEUSE1_RUNTIME, which a trace of the CPU alone asks for too.
    if (!wanted.contains(ActivityType::CONCURRENT_KERNEL) &&
        !wanted.contains(ActivityType::GPU_MEMCPY)) {
      return nullptr;
    }
    return std::make_unique<Session>(wanted);
  }

  std::unique_ptr<libkineto::IActivityProfilerSession> configure(
      int64_t /*startMs*/,
      int64_t /*durationMs*/,
      const std::set<ActivityType>& wanted,
      const libkineto::Config& config) override {
    return configure(wanted, config);
  }

 private:
  std::string name_ = "openreg";
  std::set<ActivityType> available_{
      ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY, ActivityType::GPU_USER_ANNOTATION,
      ActivityType::PRIVATEUSE1_RUNTIME};
};

REGISTER_PRIVATEUSE1_PROFILER(Plugin);
// LITERALINCLUDE END: profiler.

} // namespace
} // namespace openreg::profiler
