#include "integrations/distributed/Handshake.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace openreg::distributed {
namespace {

/// A signature on the wire, where its size must not depend on the call.
class Card {
 public:
  explicit Card(int ranks) : ranks_(ranks), words_(kSends + (2 * ranks)) {}

  Card(int ranks, const Signature& signature, bool strict) : Card(ranks) {
    words_[kStrict] = static_cast<int64_t>(strict);
    words_[kEssentials] = digest(signature.essentials);
    words_[kDetails] = digest(signature.details);
    const std::string& text = signature.text;
    const std::string shown =
        text.size() < kTextBytes ? text : text.substr(0, kTextBytes - 4) + "...";
    std::memcpy(&words_[kText], shown.c_str(), shown.size() + 1);
    std::ranges::copy(signature.sends, &words_[kSends]);
    std::ranges::copy(signature.receives, &words_[kSends + ranks]);
  }

  at::Tensor tensor() {
    return at::from_blob(words_.data(), {std::ssize(words_)}, at::kLong);
  }

  std::string text() const {
    const auto* text = reinterpret_cast<const char*>(&words_[kText]);
    return {text, strnlen(text, kTextBytes)};
  }
  bool isStrict() const {
    return words_[kStrict] != 0;
  }
  bool matches(const Card& other, bool strict) const {
    return words_[kEssentials] == other.words_[kEssentials] &&
        (!strict || words_[kDetails] == other.words_[kDetails]);
  }
  int64_t bytesTo(int rank) const {
    return words_[kSends + rank];
  }
  int64_t bytesFrom(int rank) const {
    return words_[kSends + ranks_ + rank];
  }

 private:
  static constexpr size_t kTextBytes = 256;
  static constexpr int kStrict = 0;
  static constexpr int kEssentials = 1;
  static constexpr int kDetails = 2;
  static constexpr int kText = 3;
  static constexpr int kSends = kText + (kTextBytes / sizeof(int64_t));

  /// FNV-1a, which unlike `std::hash` is the same on every host.
  static int64_t digest(const std::string& text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const unsigned char each : text) {
      hash = (hash ^ each) * 0x100000001b3;
    }
    return static_cast<int64_t>(hash);
  }

  int ranks_;
  std::vector<int64_t> words_;
};

/// Empty if the ranks agree.
std::string findDispute(const std::map<int, Card>& cards) {
  const bool strict =
      std::ranges::any_of(cards, [](const auto& each) { return each.second.isStrict(); });
  for (const auto& [rank, card] : cards) {
    if (!card.matches(cards.begin()->second, strict)) {
      return "the ranks made different calls.";
    }
  }
  for (const auto& [from, sender] : cards) {
    for (const auto& [to, receiver] : cards) {
      if (sender.bytesTo(to) != receiver.bytesFrom(from)) {
        return c10::str(
            "the ranks made different calls: rank ", from, " has ", sender.bytesTo(to),
            " bytes for rank ", to, ", which expects ", receiver.bytesFrom(from), ".");
      }
    }
  }
  return "";
}

} // namespace

void meet(Transport& transport, Route route, const Signature& own, bool strict, Timeout timeout) {
  using enum Route::Kind;
  if (route.kind == Local) {
    return;
  }
  // A receiver answers on a channel of its own, since it may also be sending to the same peer.
  const auto channel = [&](Route::Kind speaker) {
    return route.kind == Group  ? Channel::Collectives
        : route.kind == speaker ? Channel::Messages
                                : Channel::Receipts;
  };
  const int size = transport.size();
  std::map<int, Card> cards;
  Card& ownCard = cards.try_emplace(transport.rank(), size, own, strict).first->second;
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < size; ++peer) {
    if (route.kind == Group ? peer != transport.rank() : peer == route.peer) {
      Card& card = cards.try_emplace(peer, size).first->second;
      sends.push_back({peer, ownCard.tensor(), channel(Send)});
      receives.push_back({peer, card.tensor(), channel(Receive)});
    }
  }
  transport.exchange(sends, receives, timeout);

  if (std::string dispute = findDispute(cards); !dispute.empty()) {
    for (const auto& [rank, card] : cards) {
      dispute += c10::str("\n  rank ", rank, ": ", card.text());
    }
    throw CallMismatch(dispute);
  }
}

} // namespace openreg::distributed
