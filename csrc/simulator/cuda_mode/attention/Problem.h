/// Note [Fused attention]
///
/// CUDA has three families of fused attention: flash, memory-efficient and cuDNN's. Their operators
/// check their arguments and allocate as CUDA's do, and then all describe their work as one
/// `Problem`, which a CPU kernel solves through the fallback. No matrix of scores is ever on the
/// device.
#pragma once

#include <ATen/core/Tensor.h>

namespace openreg::attention {

using at::Tensor;

constexpr int64_t kUnlimited = -1;

/// Dense tensors are (batch, tokens, heads, features), and packed ones (tokens, heads, features).
/// Keys and values may have fewer heads than the queries. Any tensor but those three may be absent.
struct Problem {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor bias; ///< Added to the scores. It broadcasts to (batch, heads, queries, keys).
  Tensor alibiSlopes; ///< (heads) or (batch, heads).

  // For packed sequences, where each one starts, and where the last ends.
  Tensor queryStarts;
  Tensor keyStarts;
  // For a cache of keys and values, by sequence.
  Tensor keyLengths; ///< Where its keys end.
  Tensor keyPaddings; ///< Where they begin.
  Tensor cacheRows; ///< Which row of a dense cache it has.
  Tensor blockTable; ///< Which pages it has, of a cache that is (pages, tokens, heads, features).

  // What dropout draws from: one integer each.
  Tensor seed;
  Tensor offset;

  double scale = 1;
  double softCap = 0; ///< Unless zero, scores become `softCap * tanh(score / softCap)`.
  double dropout = 0;
  // How many keys a query sees before and after its own position. Causal attention has 0 after.
  int64_t keysBefore = kUnlimited;
  int64_t keysAfter = kUnlimited;
  /// Whether the last query is level with the last key, and not the first with the first.
  bool alignsEnds = false;
  double emptyLogSumExp = 0; ///< For a query that sees no key, whose output is zero.
};

/// `logSumExp` is (batch, heads, at least the queries), or for packed queries (heads, tokens).
struct Outputs {
  Tensor output;
  Tensor logSumExp; ///< May be absent.
  /// May be absent. Flash attention's record of dropout: (batch, heads, at least the queries, at
  /// least the keys), negative where a weight is dropped.
  Tensor weights;
};

struct Gradients {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor bias; ///< May be absent. It is (batch, heads, queries, keys).
};

// Each launches one task on the current stream, which writes the last argument's tensors.

void attend(const Problem& problem, const Outputs& outputs);

/// `gradLogSumExp` may be absent.
void differentiate(
    const Problem& problem,
    const Outputs& outputs,
    const Tensor& gradOutput,
    const Tensor& gradLogSumExp,
    const Gradients& gradients);

/// Fills `problem.seed` and `problem.offset` from the device's generator, and advances that by
/// `words`. In a graph, each replay draws anew.
void drawDropoutState(const Problem& problem, int64_t words);

/// `tensor.transpose(1, 2)` without the dispatcher, whose cost shows when one token is decoded.
Tensor swapHeadsAndTokens(const Tensor& tensor);

/// `1 / sqrt(features)` unless a scale is given.
double scaleFor(const Tensor& query, std::optional<double> scale);

/// Throws unless the shapes, dtypes and last strides of the query, key and value go together.
void checkOperands(const Problem& problem);

} // namespace openreg::attention
