// A device binary for the simulated driver.
#include <openreg.h>

#include <cstring>

/// Its one argument points to a counter for each block.
extern "C" void count_visits(const void* args, orDim3 block, orDim3 grid) {
  char* visits = *static_cast<char* const*>(args);
  ++visits[(block.z * grid.y + block.y) * grid.x + block.x];
}

/// Its arguments are two pointers to text. It makes the module depend on the C library.
extern "C" void copy_text(const void* args, orDim3 /*block*/, orDim3 /*grid*/) {
  const auto* texts = static_cast<char* const*>(args);
  std::memcpy(texts[0], texts[1], std::strlen(texts[1]));
}
