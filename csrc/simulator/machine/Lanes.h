/// The vector code of Note [The machine]. See also Note [Instruction sets].
#pragma once

#include <span>

#include "native/Isa.h"
#include "simulator/machine/Program.h"

namespace openreg::machine {

/// Lanewise code takes this many lanes at a time. Registers are padded, so no loop has a tail.
constexpr int32_t kChunk = 32;

/// An operand's lanes. A uniform one has a single chunk, which is read again and again.
struct Chunks {
  const char* data;
  int64_t step; ///< In bytes, from one chunk to the next.
};

/// One lane's bits. Those of a narrow lane have their sign extended.
using Word = int64_t;

using BlockFunction = void (*)(char* result, const Chunks* operands, int32_t lanes);
using WordFunction = Word (*)(Word, Word, Word);
using FoldFunction = void (*)(char* result, const char* operand, int32_t lanes, const Reduction&);

/// A lanewise operation for one type.
struct Function {
  WordFunction onWords = nullptr;
  BlockFunction onBlocks = nullptr; ///< Null if it has no vector code.
  FoldFunction fold = nullptr; ///< For those that a `Reduce` takes.
};

/// Has no `onWords` if there is none, or if it is left to `findInLibdevice`.
template <native::Isa>
Function findFunction(Op op, Type type);

Function findInLibdevice(Op op, Type type);

/// Gives a mask of the lanes in which the true result does not fit in 32 bits.
template <native::Isa>
Function findOverflowTest(Op op, Type type);

/// Makes `rows` rows of `columns` lanes each. See `Ramp`.
template <native::Isa>
void writeRamp(char* to, int64_t width, Word first, Axis rows, Axis columns);

template <native::Isa>
void copyLanes(char* to, const char* from, int64_t width, std::span<const Axis> axes);

template <native::Isa>
void multiplyBlocks(
    char* result, const std::array<const char*, 3>& operands, Type type, int32_t lanes, Product);

template <native::Isa>
bool hasLaneThatIs(bool truth, const int32_t* mask, int32_t lanes);

/// Neighbouring elements in memory, and the lanes that they belong to.
struct Run {
  int64_t pointer;
  char* data; ///< Where the host finds the first.
  int32_t count;
  int32_t lane; ///< Of the first.
  int32_t laneStep;

  int32_t laneOf(int64_t element) const {
    return lane + (static_cast<int32_t>(element) * laneStep);
  }
};

/// Runs of one length, evenly spaced. Most loads and stores are a single tile.
struct Tile {
  Run first;
  int32_t runs = 1;
  int32_t lanesApart = 0;
  int64_t bytesApart = 0;

  Run run(int32_t index) const {
    const int64_t bytes = index * bytesApart;
    return {
        first.pointer + bytes, first.data == nullptr ? nullptr : first.data + bytes, first.count,
        first.lane + (index * lanesApart), first.laneStep};
  }
  int64_t lowestPointer() const {
    return first.pointer + (bytesApart < 0 ? (runs - 1) * bytesApart : 0);
  }
  /// From the lowest pointer to the end of the highest element.
  int64_t extent(int64_t size) const {
    return ((runs - 1) * (bytesApart < 0 ? -bytesApart : bytesApart)) + (first.count * size);
  }
};

/// No two runs of a tile, and no two lanes of a ramp, are further apart. So no extent overflows.
constexpr int64_t kLongestStep = int64_t{1} << 38U;

/// Appends the tiles of the lanes that are not masked. `mask` may be null. Sets no `data`.
template <native::Isa>
void findTiles(
    std::span<const int64_t> pointers, const int32_t* mask, int64_t size, std::vector<Tile>& tiles);

template <native::Isa>
void loadTiles(std::span<const Tile> tiles, int64_t size, char* lanes);

template <native::Isa>
void storeTiles(std::span<const Tile> tiles, int64_t size, const char* lanes);

} // namespace openreg::machine
