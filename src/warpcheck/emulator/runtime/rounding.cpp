// Conversions to and from the 16-bit floats.
#include <algorithm>

#include "warpcheck/half.h"

namespace warpcheck {
namespace {

template <int kFraction, int kBias>
uint16_t round_to(double value) {
  constexpr int kInfinity = (2 * kBias + 1) << kFraction;
  if (value != value) return 0x7FFF;
  const uint64_t bits = same_bits<uint64_t>(value);
  const int exponent = std::clamp(int(bits >> 52 & 0x7FF) - 1023, 1 - kBias, kBias + 1);
  // In units of the last place. A carry out of the fraction raises the exponent, as it should.
  const double units = fabs(value) * same_bits<double>(uint64_t(1023 + kFraction - exponent) << 52);
  const int whole = int(std::min(units, 4.0 * (1 << kFraction)) + 0x1p52 - 0x1p52);
  return uint16_t(bits >> 63 << 15 | std::min(((exponent + kBias - 1) << kFraction) + whole, kInfinity));
}

}  // namespace

uint16_t round_to_half(double value) { return round_to<10, 15>(value); }

uint16_t round_to_bfloat16(double value) { return round_to<7, 127>(value); }

float widen_half(uint16_t bits) {
  const uint32_t sign = uint32_t(bits >> 15) << 31, magnitude = bits & 0x7FFF;
  if (magnitude < 0x400) return same_bits<float>(sign | same_bits<uint32_t>(float(magnitude) * 0x1p-24f));
  const uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  return same_bits<float>(sign | ((magnitude << 13) + (rebias << 23)));
}

}  // namespace warpcheck
