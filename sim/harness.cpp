// The compiled bench: the same job as cocotb_bench.py, over the messages of protocol.py, around a Verilated model.
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "Vtop.h"
#include "verilated.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

namespace {

constexpr int64_t kClockPs = 10000;
constexpr int64_t kCyclesPerHeartbeatCheck = 256;
constexpr std::chrono::milliseconds kHeartbeat{200};

// Bytes that keep their memory from burst to burst.
struct Buffer {
  std::vector<uint8_t> bytes;
  size_t used = 0;

  uint8_t* extend(size_t size) {
    if (used + size > bytes.size()) bytes.resize(2 * (used + size));
    used += size;
    return bytes.data() + used - size;
  }
  void append(const void* from, size_t size) { std::memcpy(extend(size), from, size); }
};

int link_fd;

void transfer(void* data, size_t size, bool sending) {
  for (auto* at = static_cast<uint8_t*>(data); size > 0;) {
    const ssize_t moved = sending ? write(link_fd, at, size) : read(link_fd, at, size);
    if (moved <= 0) throw std::runtime_error("the scoreboard hung up");
    at += moved;
    size -= moved;
  }
}

void send(const std::vector<Buffer*>& parts) {
  std::vector<int64_t> header{static_cast<int64_t>(parts.size())};
  for (const Buffer* part : parts) header.push_back(part->used);
  transfer(header.data(), header.size() * 8, true);
  for (Buffer* part : parts) transfer(part->bytes.data(), part->used, true);
}

void receive(const std::vector<Buffer*>& parts) {
  std::vector<int64_t> header(1 + parts.size());
  transfer(header.data(), header.size() * 8, false);
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i]->used = 0;
    transfer(parts[i]->extend(header[1 + i]), header[1 + i], false);
  }
}

Buffer text(const std::string& content) {
  Buffer buffer;
  buffer.append(content.data(), content.size());
  return buffer;
}

struct Field {
  void* port;
  size_t size;
  Buffer values{};

  // Most fields are one byte, for which a call to memcpy would be most of the cost.
  static void copy(void* to, const void* from, size_t size) {
    if (size == 1) *static_cast<uint8_t*>(to) = *static_cast<const uint8_t*>(from);
    else std::memcpy(to, from, size);
  }
  void drive(size_t beat) { copy(port, values.bytes.data() + beat * size, size); }
  void record() { copy(values.extend(size), port, size); }
};

enum Kind { kSource, kSink, kTap };

struct Channel {
  const char* name;
  Kind kind;
  CData* valid;
  CData* ready;  // a tap's `done`
  CData* last;   // null where there is none
  std::vector<Field> fields;

  Buffer pauses{}, cycles{};
  size_t pause_at = 0, sent = 0;
  int64_t owed = 0, stalls = 0;
  bool offering = false;
  std::string waiting{};  // the beat that a sink was not ready for

  bool paused() {
    const bool now = pauses.bytes[pause_at];
    if (++pause_at == pauses.used) pause_at = 0;
    return now;
  }
  std::string beat() const {
    std::string bytes;
    for (const Field& field : fields) bytes.append(static_cast<const char*>(field.port), field.size);
    return bytes;
  }
  void record(int64_t cycle) {
    cycles.append(&cycle, 8);
    for (Field& field : fields) field.record();
  }
};

#include "channels.h"  // generated: kWidths, and make_channels(Vtop&)

class Bench {
 public:
  explicit Bench(VerilatedContext& context) : context_(context), top_(&context), channels_(make_channels(top_)) {
    for (Channel& channel : channels_) by_kind_[channel.kind].push_back(&channel);
#if VM_TRACE
    top_.trace(&waves_, 99);
    waves_.open(std::getenv("HTMTWIN_WAVES"));
#endif
  }

  void serve_one_burst() {
    std::vector<Buffer*> request{&header_};
    for (Channel& channel : channels_) {
      request.push_back(&channel.pauses);
      for (Field& field : channel.fields) {
        field.values.used = 0;
        if (channel.kind == kSource) request.push_back(&field.values);
      }
    }
    receive(request);
    const std::string fault = play(reinterpret_cast<const int64_t*>(header_.bytes.data()));

    std::string stalls;
    for (const Channel& channel : channels_) stalls += (stalls.empty() ? "" : ",") + std::to_string(channel.stalls);
    Buffer summary = text("{\"stalls\":[" + stalls + "],\"fault\":" + fault + "}");
    std::vector<Buffer*> reply{&summary};
    for (Channel& channel : channels_) {
      reply.push_back(&channel.cycles);
      for (Field& field : channel.fields)
        if (channel.kind != kSource) reply.push_back(&field.values);
    }
    send(reply);
  }

 private:
  void evaluate(bool clock) {
    top_.clk = clock;
    top_.eval();
#if VM_TRACE
    waves_.dump(static_cast<uint64_t>(cycle_ * kClockPs + clock * kClockPs / 2));
#endif
    cycle_ += clock;
  }

  void reset(int64_t cycles) {
    for (Channel* source : by_kind_[kSource]) *source->valid = source->offering = false;
    for (Channel* sink : by_kind_[kSink]) *sink->ready = 0, sink->waiting.clear();
    top_.rst = 1;
    for (int64_t i = 0; i < cycles; ++i) evaluate(false), evaluate(true);
    top_.rst = 0;
  }

  std::string fault(const char* kind, const char* channel = nullptr, const char* detail = "") const {
    return std::string("{\"kind\":\"") + kind + "\",\"cycle\":" + std::to_string(cycle_) + ",\"detail\":\"" + detail +
           "\",\"channel\":" + (channel ? std::string("\"") + channel + "\"}" : "null}");
  }

  std::string play(const int64_t* header) {
    const int64_t patience = header[1], settle = header[2], cut_after = header[3], sinks_wait = header[4];
    if (header[0]) reset(header[0]);
    int64_t owed = 0, taken = 0, received = 0, settled = 0, last_progress = cycle_;
    for (size_t i = 0; i < channels_.size(); ++i) {
      Channel& channel = channels_[i];
      channel.cycles.used = channel.pause_at = channel.sent = channel.stalls = 0;
      channel.owed = channel.kind == kSource ? channel.fields[0].values.used / channel.fields[0].size : header[5 + i];
      owed += channel.owed;
    }

    while (owed > 0 || settled++ < settle) {
      for (Channel* source : by_kind_[kSource]) {
        const bool paused = source->paused();
        if (!source->offering && source->owed > 0 && !paused) {
          for (Field& field : source->fields) field.drive(source->sent);
          source->offering = true;
        } else if (!source->offering && source->pauses.used > 1 && source->sent > 0) {
          for (Field& field : source->fields) field.drive(junk_() % (source->sent + source->owed));
          if (source->last) *source->last = junk_() % 2;
        }
        *source->valid = source->offering;
      }
      for (Channel* sink : by_kind_[kSink])
        *sink->ready = !(sink->paused() || (sinks_wait && sink->waiting.empty())) || owed == 0;
      evaluate(false);

      const int64_t owed_before = owed;
      for (Channel* source : by_kind_[kSource]) {
        if (!source->offering) continue;
        if (*source->ready) {
          source->cycles.append(&cycle_, 8);
          source->offering = false;
          ++source->sent, ++taken, --source->owed, --owed;
        } else if (source->sent > 0) {
          ++source->stalls;
        }
      }
      for (Channel* sink : by_kind_[kSink]) {
        if (!sink->waiting.empty() && (!*sink->valid || sink->beat() != sink->waiting))
          return fault("handshake", sink->name);
        if (!*sink->valid) continue;
        sink->waiting = *sink->ready ? "" : sink->beat();
        if (!*sink->ready) {
          ++sink->stalls;
          continue;
        }
        sink->record(cycle_);
        if (sink->owed > 0 && (!sink->last || *sink->last)) --sink->owed, --owed, ++received;
      }
      for (Channel* tap : by_kind_[kTap])
        if (*tap->valid || *tap->ready) tap->record(cycle_);

      if (owed != owed_before) last_progress = cycle_;
      if (owed > 0 && cycle_ - last_progress > patience) return fault("hang");
      evaluate(true);
      if (context_.gotFinish()) return fault("stopped", nullptr, "the design called $finish");
      if (cycle_ % kCyclesPerHeartbeatCheck == 0) heartbeat(received);
      if (cut_after && taken >= cut_after) break;
    }
    return "null";
  }

  void heartbeat(int64_t received) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_heartbeat_) return;
    next_heartbeat_ = now + kHeartbeat;
    Buffer count;
    count.append(&received, 8);
    send({&count});
  }

  VerilatedContext& context_;
  Vtop top_;
  std::vector<Channel> channels_;
  std::vector<Channel*> by_kind_[3];
  Buffer header_;
  std::minstd_rand junk_;
  int64_t cycle_ = 0;
  std::chrono::steady_clock::time_point next_heartbeat_;
#if VM_TRACE
  VerilatedVcdC waves_;
#endif
};

}  // namespace

int main(int argc, char** argv) {
  link_fd = std::atoi(std::getenv("HTMTWIN_BENCH_SOCKET"));
  VerilatedContext context;
  context.randReset(2);  // Verilator has no X, so what Icarus would leave unknown starts out random
  context.randSeed(1);
  context.traceEverOn(VM_TRACE);
  context.commandArgs(argc, argv);
  Bench bench(context);
  try {
    Buffer widths = text(kWidths);
    send({&widths});
    for (;;) bench.serve_one_burst();
  } catch (const std::runtime_error&) {
    return 0;
  }
}
