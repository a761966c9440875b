// Device memory. Each buffer lies between guard bands, far from all else, in an arena that is otherwise unmapped.
// A band's page is opened when a kernel first touches it, so a near miss is recorded and a far one faults.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "emulator.h"

namespace kg {
namespace {

constexpr size_t kKiB = 1024, kMiB = 1024 * kKiB, kGiB = 1024 * kMiB;
constexpr size_t kArenaBytes = 256 * kGiB;
constexpr size_t kMarginBytes = 32 * kGiB;  // no 32-bit index reaches past this, into the process's own memory
constexpr size_t kGapBytes = 21 * kMiB;
constexpr size_t kGlobalBandBytes = 4 * kMiB, kSharedBandBytes = 64 * kKiB;
// Strays within this distance, or within half the buffer, are a tile's overhang: they don't grow with the problem.
constexpr size_t kNearBytes = 16 * kKiB;
constexpr size_t kGpuBandBytes = 2 * kMiB;  // as in devices/cuda.py
constexpr size_t kMaxReleased = 512, kMaxOpenPages = 8192;

const size_t page_bytes = sysconf(_SC_PAGESIZE);

struct Buffer {
  char* pages;
  size_t page_total;  // in bytes
  bool dry_run;
  char* data = nullptr;  // null while the buffer is spare
  size_t bytes = 0;
  Space space = Space::kGlobal;
  unsigned serial = 0;

  // A NaN in every float type. It differs between buffers, so a stray copy from one band to another shows.
  // A dry run has no other poison, but an index that is read from a band leads far astray on a GPU too.
  uint32_t pattern() const { return conditions.poison || conditions.dry_run ? 0xFFFFFF81u + serial % 126 : 0; }

  void fill(char* from, char* to) const {
    const uint32_t word = pattern();
    for (; from < to && uintptr_t(from) % 4; ++from) *from = ((const char*)&word)[uintptr_t(from) % 4];
    std::fill((uint32_t*)from, (uint32_t*)to, word);
  }
  bool holds_pattern(const char* from, const char* to) const {
    const uint32_t word = pattern();
    for (; from < to && uintptr_t(from) % 4; ++from)
      if (*from != ((const char*)&word)[uintptr_t(from) % 4]) return false;
    return std::all_of((const uint32_t*)from, (const uint32_t*)to, [&](uint32_t held) { return held == word; });
  }
  void fill_slack() const { fill(pages, data), fill(data + bytes, pages + page_total); }
  bool slack_intact() const { return holds_pattern(pages, data) && holds_pattern(data + bytes, pages + page_total); }
};

std::map<char*, Buffer> buffers;  // by first page
std::multimap<std::pair<size_t, bool>, Buffer*> spare;
std::vector<Buffer*> released;
unsigned allocations = 0;

// A fixed array, since the fault handler must not allocate.
struct { char* page; const Buffer* buffer; } open_pages[kMaxOpenPages];
size_t open_count = 0;

char* reserve(size_t bytes, bool dry_run) {
  static char* next = nullptr;
  static char* end = nullptr;
  // An index that wraps strays by about its buffer's size, and must not land in a neighbour.
  const size_t apart = dry_run ? std::min(kMarginBytes, 2 * bytes) : 0;
  if (size_t(end - next) < bytes + kGapBytes + 2 * apart) {
    void* arena = mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena == MAP_FAILED) return nullptr;
    next = (char*)arena + kMarginBytes;
    end = (char*)arena + kArenaBytes - kMarginBytes;
  }
  next += apart;
  // A shared mapping doesn't count towards the worker's limit on memory.
  const int kind = MAP_FIXED | MAP_ANONYMOUS | MAP_NORESERVE | (dry_run ? MAP_SHARED : MAP_PRIVATE);
  if (size_t(end - next) < bytes || mmap(next, bytes, PROT_READ | PROT_WRITE, kind, -1, 0) == MAP_FAILED) return nullptr;
  char* pages = next;
  next = std::min(end, next + bytes + kGapBytes + apart);
  return pages;
}

// The buffer in use, if any, whose first band starts nearest below the address.
const Buffer* last_before(const char* address) {
  const auto after = buffers.upper_bound((char*)address + kGlobalBandBytes);
  return after == buffers.begin() || !std::prev(after)->second.data ? nullptr : &std::prev(after)->second;
}

void close_bands() {
  for (size_t i = 0; i < open_count; ++i) {
    const auto [page, buffer] = open_pages[i];
    if (!buffer->holds_pattern(page, page + page_bytes)) report.stray_writes = 1;
    mmap(page, page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  }
  open_count = 0;
}

}  // namespace

void* allocate(size_t bytes, Space space, size_t alignment) {
  if (bytes > kArenaBytes) return nullptr;
  if (released.size() > kMaxReleased && streams_idle()) recycle();
  const size_t page_total = (bytes + page_bytes) / page_bytes * page_bytes;
  const bool dry_run = conditions.dry_run && space == Space::kGlobal;
  Buffer* buffer;
  if (const auto found = spare.find({page_total, dry_run}); found != spare.end()) {
    buffer = found->second;
    spare.erase(found);
  } else if (char* pages = reserve(page_total, dry_run)) {
    buffer = &buffers.emplace(pages, Buffer{pages, page_total, dry_run}).first->second;
  } else {
    return nullptr;
  }
  // Shared memory ends where its page does: on a GPU, even a load of one element too many faults.
  buffer->data = buffer->pages + (space == Space::kShared ? (page_total - bytes) / alignment * alignment : 0);
  buffer->bytes = bytes;
  buffer->space = space;
  buffer->serial = allocations++;
  buffer->fill_slack();
  if (!dry_run) memset(buffer->data, conditions.poison ? 0xFF : 0, bytes);
  return buffer->data;
}

// The memory stays readable until `recycle`, as a freed tensor's does under PyTorch's caching allocator.
bool release(void* data) {
  const auto after = buffers.upper_bound((char*)data);
  if (after == buffers.begin()) return false;
  Buffer* buffer = &std::prev(after)->second;
  if (buffer->data != data || std::count(released.begin(), released.end(), buffer)) return false;
  released.push_back(buffer);
  return true;
}

void recycle() {
  close_bands();
  for (Buffer* buffer : released) {
    if (!buffer->slack_intact()) report.stray_writes = 1;
    buffer->data = nullptr;
    if (buffer->dry_run || buffer->page_total > kGlobalBandBytes)
      madvise(buffer->pages, buffer->page_total, buffer->dry_run ? MADV_REMOVE : MADV_DONTNEED);
    spare.emplace(std::pair(buffer->page_total, buffer->dry_run), buffer);
  }
  released.clear();
}

void reset_bands() {
  recycle();
  allocations = 0;
  for (auto& [pages, buffer] : buffers)
    if (buffer.data) buffer.serial = allocations++, buffer.fill_slack();
}

void inspect_bands() {
  close_bands();
  for (const auto& [pages, buffer] : buffers)
    if (buffer.data && !buffer.slack_intact()) report.stray_writes = 1;
}

Extent buffer_near(const char* address) {
  const Buffer* buffer = last_before(address);
  if (!buffer || address >= buffer->data + buffer->bytes + kGlobalBandBytes) return {};
  return {buffer->data, buffer->bytes, buffer->space == Space::kShared};
}

bool open_band(char* address) {
  if (!last_before(address) || open_count == kMaxOpenPages) return false;
  const Buffer& buffer = *last_before(address);
  const bool shared = buffer.space == Space::kShared;
  const size_t distance = address < buffer.data ? buffer.data - address : address - (buffer.data + buffer.bytes);
  if (distance >= (shared ? kSharedBandBytes : kGlobalBandBytes)) return false;
  if (shared || distance > std::clamp(buffer.bytes / 2, kNearBytes, kGpuBandBytes)) report.unsafe = 1;
  char* page = address - uintptr_t(address) % page_bytes;
  if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) return false;
  buffer.fill(page, page + page_bytes);
  open_pages[open_count++] = {page, &buffer};
  return true;
}

}  // namespace kg
