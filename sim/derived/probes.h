// What the bench does besides for the probed reference core. It shares a file of 64-bit numbers with reference.py.
}  // namespace
#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>

#include "Vtop___024root.h"
namespace {
#define HTMTWIN_PROBES

class Probes {
  static constexpr size_t kCount = sizeof(Vtop::watch) / sizeof(QData);
  struct Seen {
    int64_t lowest, highest, nearest, carries, first_set, last_set, set_at_reset;
  };
  struct Shared {
    int64_t start, end, fault, keep, bias, watched_count, watched[kCount];
    Seen seen[kCount];
  };

 public:
  // Gives whether the model was put back into a saved state. A flat module's root holds only plain numbers.
  bool begin(Vtop& top) {
    const bool restores = shared_.start >= 0;
    if (restores) std::memcpy(static_cast<void*>(top.rootp), saved_.at(shared_.start).data(), sizeof *top.rootp);
    top.fault = shared_.fault, top.keep = shared_.keep, top.bias = shared_.bias;
    for (size_t i = 0; i < kCount; ++i) previous_[i] = top.watch[i];
    return restores;
  }

  // A value counts when it changes, since one that an earlier burst left says nothing of this one.
  void sample(const Vtop& top, int64_t cycle) {
    for (int64_t at = 0; at < shared_.watched_count; ++at) {
      const int64_t probe = shared_.watched[at], value = top.watch[probe], before = previous_[probe];
      Seen& seen = shared_.seen[probe];
      if (top.rst) seen.set_at_reset |= value;
      if (value == before) continue;
      if (!before) seen.first_set = std::min(seen.first_set, cycle);
      if (!value) seen.last_set = cycle - 1;
      if (value == before + 1) seen.carries |= value & ~before;
      seen.lowest = std::min(seen.lowest, value), seen.highest = std::max(seen.highest, value);
      seen.nearest = std::min(seen.nearest, std::abs(value));
      previous_[probe] = value;
    }
  }

  void end(const Vtop& top) {
    if (shared_.end >= 0) saved_[shared_.end].assign(reinterpret_cast<const char*>(top.rootp), sizeof *top.rootp);
  }

 private:
  Shared& shared_ = *static_cast<Shared*>(
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, open(std::getenv("HTMTWIN_PROBES"), O_RDWR), 0));
  std::vector<int64_t> previous_ = std::vector<int64_t>(kCount);
  std::map<int64_t, std::string> saved_;
};
