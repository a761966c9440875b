// Asynchronous copies. Each lands as late as it may, when its thread waits for it. Till then its target is undefined.
#include <algorithm>
#include <cstring>
#include <vector>

#include "emulator.h"

namespace {

struct Copy {
  void* to;
  size_t bytes, group;
  char contents[kg::kMaxCopyBytes];
};
struct Queue {
  std::vector<Copy> copies;
  size_t committed = 0;  // groups
};

std::vector<Queue> queues;  // by thread

Queue& own_queue() {
  const size_t thread = kg::now().thread;
  if (thread >= queues.size()) queues.resize(thread + 1);
  return queues[thread];
}

}  // namespace

void kg::forget_copies() { queues.clear(); }

bool kg_is_shared(const void* address) { return kg::is_shared(address); }

void kg_start_copy(void* to, const void* from, size_t bytes, size_t zero_bytes) {
  Queue& queue = own_queue();
  Copy copy{to, bytes, queue.committed, {}};
  memcpy(copy.contents, from, bytes - zero_bytes);
  memset(to, int(kg_undefined), bytes);
  queue.copies.push_back(copy);
}

void kg_commit_copies() { ++own_queue().committed; }

void kg_land_copies(size_t pending_groups) {
  Queue& queue = own_queue();
  auto copy = queue.copies.begin();
  for (; copy != queue.copies.end() && copy->group + pending_groups < queue.committed; ++copy)
    memcpy(copy->to, copy->contents, copy->bytes);
  queue.copies.erase(queue.copies.begin(), copy);
}
