// Lost updates. Threads take turns here, so a plain `+=` would be as good as an atomic one. In a forced order, an update
// that nothing orders after the previous one therefore starts from the value that the previous one started from.
#include <cstring>
#include <unordered_map>

#include "emulator.h"

unsigned long long kg_fences;

namespace kg {
namespace {

constexpr size_t kMaxWatched = 1 << 16;  // addresses in one launch: one lost update is enough

struct Update {
  Moment moment;
  unsigned long long fences, before, after;
};

std::unordered_map<void*, Update> last_updates;

unsigned long long read(const void* address, size_t bytes) {
  unsigned long long bits = 0;
  memcpy(&bits, address, bytes);
  return bits;
}

}  // namespace

bool unordered(const Moment& then, unsigned long long fences_then, const void* address) {
  const Moment here = now();
  if (fences_then != kg_fences) return false;  // perhaps a lock, or a block that waits for the others
  if (then.block != here.block) return !is_shared(address);
  if (then.thread == here.thread || then.barriers != here.barriers) return false;
  return then.thread / warpSize != here.thread / warpSize || then.meetings == here.meetings;
}

void forget_updates() {
  if (!last_updates.empty()) last_updates = {};
}

}  // namespace kg

using namespace kg;

unsigned long long kg_begin_update(void* address, size_t bytes) {
  const auto last = last_updates.find(address);
  if (last != last_updates.end() && last->second.after == read(address, bytes) &&
      unordered(last->second.moment, last->second.fences, address))
    memcpy(address, &last->second.before, bytes);
  return read(address, bytes);
}

void kg_end_update(void* address, size_t bytes, unsigned long long before) {
  if (conditions.order == 0 || conditions.dry_run) return;
  if (last_updates.size() < kMaxWatched || last_updates.count(address))
    last_updates[address] = {now(), kg_fences, before, read(address, bytes)};
}
