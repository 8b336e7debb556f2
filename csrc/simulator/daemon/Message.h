/// The bytes of a request or a reply.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/Exception.h>

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace openreg::daemon {

template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>;

class Writer {
 public:
  template <Plain... T>
  void put(const T&... values) {
    (bytes_.append(reinterpret_cast<const char*>(&values), sizeof(T)), ...);
  }

  void putText(std::string_view text) {
    put(text.size());
    bytes_.append(text);
  }

  template <Plain T>
  void putArray(c10::ArrayRef<T> values) {
    putText({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }

  void append(const Writer& other) {
    bytes_.append(other.bytes_);
  }

  const std::string& bytes() const {
    return bytes_;
  }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string bytes) : bytes_(std::move(bytes)) {}

  template <Plain T>
  T get() {
    T value{};
    std::memcpy(static_cast<void*>(&value), take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  /// Valid until this reader is moved or destroyed.
  std::string_view getText() {
    return take(get<size_t>());
  }

  template <Plain T>
  std::vector<T> getArray() {
    std::vector<T> values(get<size_t>() / sizeof(T));
    for (T& value : values) {
      value = get<T>();
    }
    return values;
  }

  bool atEnd() const {
    return position_ == bytes_.size();
  }

 private:
  std::string_view take(size_t size) {
    TORCH_INTERNAL_ASSERT(size <= bytes_.size() - position_, "a message ends early");
    position_ += size;
    return std::string_view(bytes_).substr(position_ - size, size);
  }

  std::string bytes_;
  size_t position_ = 0;
};

} // namespace openreg::daemon
