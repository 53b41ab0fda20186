// What the bench does besides for a design with planted faults. It shares a file with rewinding.py.
}  // namespace
#include <fcntl.h>
#include <sys/mman.h>

#include <map>

#include "Vtop___024root.h"
namespace {
#define HTMTWIN_PROBES

class Probes {
  static constexpr size_t kChoices = sizeof(Vtop___024root::SIGNAL(chosen));
  struct Orders {
    int64_t save_as, restore;
    uint8_t chosen[kChoices];
  };
  struct Checkpoint {
    std::string model;  // a flat module's root holds only plain numbers
    int64_t cycle;
    std::minstd_rand junk;
  };

 public:
  // Gives whether the simulation was put back to a checkpoint, with other faults on.
  bool begin(Vtop& top) {
    if (!orders_) return false;
    auto& root = *top.rootp;
    top.eval();  // the first of these runs the initial blocks
    if (orders_->save_as >= 0) saved_[orders_->save_as] = {{reinterpret_cast<char*>(&root), sizeof root}, cycle_, junk_};
    if (orders_->restore < 0) return false;
    const Checkpoint& checkpoint = saved_.at(orders_->restore);
    std::memcpy(static_cast<void*>(&root), checkpoint.model.data(), sizeof root);
    cycle_ = checkpoint.cycle, junk_ = checkpoint.junk;
    std::memcpy(&root.SIGNAL(chosen)[0], orders_->chosen, kChoices);
    for (const int level : {1, 0}) root.SIGNAL(choose) = level, top.eval();
    return true;
  }
  void sample(const Vtop&, int64_t) {}
  void end(const Vtop&) {}

 private:
  const char* path_ = std::getenv("HTMTWIN_ORDERS");
  Orders* orders_ =
      path_ ? static_cast<Orders*>(mmap(nullptr, sizeof(Orders), PROT_READ, MAP_SHARED, open(path_, O_RDONLY), 0)) : nullptr;
  std::map<int64_t, Checkpoint> saved_;
};
