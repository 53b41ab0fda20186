// The compiled model with no bench: pixels in from memory, nothing recorded, nothing checked.
// Usage: model PIXELS BYTES_PER_BEAT BEATS_PER_FRAME TRAINING_FRAMES. Prints the seconds that the frames took.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <vector>

#include "Vtop.h"

int main(int, char** argv) {
  std::ifstream file(argv[1], std::ios::binary);
  const std::vector<char> pixels{std::istreambuf_iterator<char>(file), {}};
  const size_t beat_bytes = std::atol(argv[2]), frame_beats = std::atol(argv[3]), training = std::atol(argv[4]);
  const size_t frames = pixels.size() / beat_bytes / frame_beats;
  Vtop top;
  top.s_axis_tvalid = top.s_ctrl_tvalid = 0;
  top.m_axis_tready = top.m_ctrl_tready = top.rst = 1;
  for (int edge = 0; edge < 4; ++edge) top.clk = edge % 2, top.eval();
  top.rst = 0;

  const auto start = std::chrono::steady_clock::now();
  const char* next = pixels.data();
  for (size_t frame = 0, beat = 0, results = 0; results < frames;) {
    top.s_axis_tvalid = frame < frames;
    if (top.s_axis_tvalid) std::memcpy(&top.s_axis_tdata, next, beat_bytes);
    top.s_axis_tlast = beat == frame_beats - 1;
    top.s_axis_tuser = frame < training;
    top.clk = 0, top.eval();
    if (top.s_axis_tvalid && top.s_axis_tready) {
      next += beat_bytes;
      if (++beat == frame_beats) beat = 0, ++frame;
    }
    results += top.m_axis_tvalid && top.m_axis_tlast;
    top.clk = 1, top.eval();
  }
  std::printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
