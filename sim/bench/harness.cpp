// The compiled bench: the same job as cocotb_bench.py, over the messages of protocol.py, around a Verilated model.
#include <sys/uio.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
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
constexpr int kJunkClocks = 2;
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
// All that a bench carries from one finished burst to the next. A hook may put these back along with the model.
int64_t cycle_ = 0;
std::minstd_rand junk_;

void transfer(std::vector<iovec> pieces, ssize_t (*move)(int, const iovec*, int)) {
  for (size_t next = 0, moved = 0;;) {
    for (; next < pieces.size() && moved >= pieces[next].iov_len; ++next) moved -= pieces[next].iov_len;
    if (next == pieces.size()) return;
    pieces[next] = {static_cast<uint8_t*>(pieces[next].iov_base) + moved, pieces[next].iov_len - moved};
    const ssize_t count = move(link_fd, &pieces[next], pieces.size() - next);
    if (count <= 0) throw std::runtime_error("the scoreboard hung up");
    moved = count;
  }
}

void send(const std::vector<Buffer*>& parts) {
  std::vector<int64_t> header{static_cast<int64_t>(parts.size())};
  for (const Buffer* part : parts) header.push_back(part->used);
  std::vector<iovec> pieces{{header.data(), header.size() * 8}};
  for (Buffer* part : parts) pieces.push_back({part->bytes.data(), part->used});
  transfer(pieces, writev);
}

void receive(const std::vector<Buffer*>& parts) {
  std::vector<int64_t> header(1 + parts.size());
  transfer({{header.data(), header.size() * 8}}, readv);
  std::vector<iovec> pieces;
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i]->used = 0;
    pieces.push_back({parts[i]->extend(header[1 + i]), static_cast<size_t>(header[1 + i])});
  }
  transfer(pieces, readv);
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

  Buffer pauses{}, cycles{}, offers{};
  size_t pause_at = 0, sent = 0;
  int64_t owed = 0, stalls = 0, packet_beats = 0;
  int junk_clocks = 0;
  bool offering = false;
  std::string waiting{};  // the beat that a sink was not ready for
  std::string probed{};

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
  std::string offer() const { return *valid ? beat() : ""; }
  void record(int64_t cycle) {
    cycles.append(&cycle, 8);
    for (Field& field : fields) field.record();
  }
};

#include "channels.h"  // generated: kWidths, kEndlessPacket, tie_inputs(Vtop&) and make_channels(Vtop&)

#ifndef HTMTWIN_PROBES  // see derived/probes.h and mutation/rewinding.h
struct Probes {
  bool begin(Vtop&) { return false; }
  void sample(const Vtop&, int64_t) {}
  void end(const Vtop&) {}
};
#endif

class Bench {
 public:
  explicit Bench(VerilatedContext& context) : context_(context), top_(&context), channels_(make_channels(top_)) {
    for (Channel& channel : channels_) by_kind_[channel.kind].push_back(&channel);
    tie_inputs(top_);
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
    if (probes_.begin(top_))
      for (Channel& channel : channels_) channel.offering = false, channel.waiting.clear(), channel.packet_beats = 0;
    const std::string fault = play(reinterpret_cast<const int64_t*>(header_.bytes.data()));
    probes_.end(top_);

    std::string stalls;
    for (const Channel& channel : channels_) {
      const char* waiting = channel.offering || !channel.waiting.empty() ? ",1]" : ",0]";
      stalls += (stalls.empty() ? "[" : ",[") + std::to_string(channel.stalls) + waiting;
    }
    Buffer summary = text("{\"stalls\":[" + stalls + "],\"fault\":" + fault + ",\"start\":" + std::to_string(start_) +
                          ",\"end\":" + std::to_string(cycle_) + "}");
    std::vector<Buffer*> reply{&summary};
    for (Channel& channel : channels_) {
      reply.push_back(&channel.cycles);
      if (channel.kind == kSource) reply.push_back(&channel.offers);
      else
        for (Field& field : channel.fields) reply.push_back(&field.values);
    }
    send(reply);
  }

 private:
  void evaluate(bool clock) {
    if (clock) probes_.sample(top_, cycle_);
    top_.clk = clock;
    top_.eval();
#if VM_TRACE
    waves_.dump(static_cast<uint64_t>(cycle_ * kClockPs + clock * kClockPs / 2));
#endif
    cycle_ += clock;
  }

  // Gives a sink that was offered a beat although a clock of the reset had passed, or null.
  const Channel* reset(int64_t cycles) {
    top_.rst = 1;
    for (int64_t i = 0; i < cycles; ++i) {
      evaluate(false);
      for (const Channel* sink : by_kind_[kSink])
        if (i > 0 && *sink->valid) return sink;
      evaluate(true);
      for (Channel* source : by_kind_[kSource]) *source->valid = source->offering = false;
    }
    for (Channel* sink : by_kind_[kSink]) sink->waiting.clear(), sink->packet_beats = 0;
    top_.rst = 0;
    return nullptr;
  }

  // Gives a sink whose TVALID or beat changes within this clock when every TREADY is turned over, or null.
  // Any such path shows on a beat's first clock, or else as a change while it waits, so only those clocks are tried.
  const Channel* follows_ready() {
    bool new_beat = false;
    for (const Channel* sink : by_kind_[kSink]) new_beat |= *sink->valid && sink->waiting.empty();
    if (!new_beat) return nullptr;
    for (Channel* sink : by_kind_[kSink]) sink->probed = sink->offer();
    turn_ready_over();
    const Channel* changed = nullptr;
    for (const Channel* sink : by_kind_[kSink])
      if (!changed && sink->offer() != sink->probed) changed = sink;
    turn_ready_over();
    return changed;
  }

  void turn_ready_over() {
    for (Channel* sink : by_kind_[kSink]) *sink->ready ^= 1;
    top_.eval();
  }

  // Gives whether the source has a beat, but is paused.
  bool drive(Channel& source) {
    const bool paused = source.paused();
    if (source.offering) return false;
    if (source.owed > 0 && !paused) {
      for (Field& field : source.fields) field.drive(source.sent);
      if (!source.last) source.offers.append(&cycle_, 8);
      source.offering = true;
      source.junk_clocks = source.pauses.used > 1 ? kJunkClocks : 0;
    } else if (source.junk_clocks > 0) {
      --source.junk_clocks;
      const size_t junk = junk_();
      for (Field& field : source.fields) field.drive(junk / 2 % (source.sent + source.owed));
      if (source.last) *source.last = junk % 2;
    }
    *source.valid = source.offering;
    return source.owed > 0 && paused;
  }

  std::string fault(const char* kind, const char* channel = nullptr, const char* detail = "") const {
    return std::string("{\"kind\":\"") + kind + "\",\"cycle\":" + std::to_string(cycle_) + ",\"detail\":\"" + detail +
           "\",\"channel\":" + (channel ? std::string("\"") + channel + "\"}" : "null}");
  }

  std::string play(const int64_t* header) {
    const int64_t timeout = header[1], settle = header[2], cut_at = header[3], sinks_wait = header[4];
    int64_t owed = 0, received = 0, settled = 0, waited = 0;
    bool gave_in = false;  // sinks that wait for TVALID have timed out, and are now ready without it
    for (size_t i = 0; i < channels_.size(); ++i) {
      Channel& channel = channels_[i];
      channel.cycles.used = channel.offers.used = channel.pause_at = channel.sent = 0;
      channel.stalls = channel.junk_clocks = 0;
      channel.owed = channel.kind == kSource ? channel.fields[0].values.used / channel.fields[0].size : header[5 + i];
      owed += channel.owed;
    }
    if (const Channel* sink = header[0] ? reset(header[0]) : nullptr) return fault("reset", sink->name);
    start_ = cycle_;

    while (cut_at ? cycle_ - start_ < cut_at : owed > 0 || settled++ < settle) {
      bool pausing = false;
      for (Channel* source : by_kind_[kSource]) pausing |= drive(*source);
      for (Channel* sink : by_kind_[kSink])
        *sink->ready = !(sink->paused() || (sinks_wait && sink->waiting.empty())) || owed == 0 || gave_in;
      evaluate(false);
      if (const Channel* sink = follows_ready()) return fault("follows", sink->name);

      const int64_t owed_before = owed;
      for (Channel* source : by_kind_[kSource]) {
        if (!source->offering) continue;
        if (*source->ready) {
          source->cycles.append(&cycle_, 8);
          source->offering = false;
          ++source->sent, --source->owed, --owed;
        } else if (source->sent > 0) {
          ++source->stalls;
        }
      }
      for (Channel* sink : by_kind_[kSink]) {
        if (!sink->waiting.empty() && (!*sink->valid || sink->beat() != sink->waiting))
          return fault("handshake", sink->name);
        if (!*sink->valid) continue;
        if (gave_in) return fault("waits", sink->name);
        if (!*sink->ready) {
          if (sink->waiting.empty()) sink->waiting = sink->beat();
          ++sink->stalls, pausing = true;
          continue;
        }
        sink->waiting.clear();
        sink->record(cycle_);
        if (sink->last && !*sink->last) {
          if (++sink->packet_beats == kEndlessPacket) return fault("hang", sink->name);
          continue;
        }
        sink->packet_beats = 0;
        if (sink->owed > 0) --sink->owed, --owed, ++received;
      }
      for (Channel* tap : by_kind_[kTap]) {
        if (*tap->valid || *tap->ready) tap->record(cycle_);
        if (*tap->ready && tap->owed > 0) --tap->owed, --owed;
      }

      waited = owed != owed_before ? 0 : waited + !pausing;
      if (owed > 0 && waited > timeout) {
        if (!sinks_wait || gave_in) return fault("hang");
        gave_in = true, waited = 0;
      }
      evaluate(true);
      if (context_.gotFinish()) {
        std::fflush(stdout);
        --cycle_;
        return fault("stopped", nullptr, "the design called $finish");
      }
      if (cycle_ % kCyclesPerHeartbeatCheck == 0) heartbeat(received);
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
  Probes probes_;
  Buffer header_;
  int64_t start_ = 0;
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
  context.fatalOnError(false);  // so that a $error ends the burst, and its log is not lost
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
