// The instructions that go from registers to registers. NVIDIA names them but does not define them, so the
// estimate checks each run's results against the CPU's.
#include "warp.h"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>

namespace {

using m = modifier;

// ---- Integers ----

// Extended with zeros if the opcode says U32, and otherwise with the sign.
INLINE lanes<int64_t> read_extended(const warp &w, const instruction &in, int position) {
  const auto x = read_integer(w, in.operands[position]);
  if (in.has(m::U32))
    return map_lanes([&](int k) { return int64_t(x[k]); });
  return map_lanes([&](int k) { return int64_t(int32_t(x[k])); });
}

// The trailing predicates are carries into the sum, and the leading ones take those out of it.
template <class function> void write_sum(warp &w, const instruction &in, function terms) {
  lanes<uint64_t> sum = map_lanes(terms);
  for (const predicate p : in.tests) {
    const lane_mask carries = read_predicate(w, p);
    for (int k = 0; k < LANES; k++)
      sum[k] += has_lane(carries, k);
  }
  write(w, in.operands[0], [&](int k) { return uint32_t(sum[k]); });
  write_set(w, in, 0, [&](int k) { return sum[k] >> 32 > 0; });
  write_set(w, in, 1, [&](int k) { return sum[k] >> 32 > 1; });
}

void add(warp &w, const instruction &in) {
  lanes<uint64_t> sum = {};
  for (size_t position = 1; position < in.operands.size(); position++) {
    const auto x = read_word(w, in.operands[position]);
    for (int k = 0; k < LANES; k++)
      sum[k] += term(x[k], in.operands[position]);
  }
  write_sum(w, in, [&](int k) { return sum[k]; });
}

// a b + c in 64 bits. HI keeps the upper half.
void multiply_add_wide(warp &w, const instruction &in) {
  const auto a = read_extended(w, in, 1);
  const auto b = read_extended(w, in, 2);
  const operand &addend = in.operands[3];
  const auto c = read_pair(w, addend);
  const lane_mask carries = read_test(w, in, 0);
  const auto product = map_lanes([&](int k) { return uint64_t(a[k]) * uint64_t(b[k]); });
  const auto sum = map_lanes([&](int k) {
    return product[k] + (addend.negated || addend.inverted ? ~c[k] : c[k]) + addend.negated +
           has_lane(carries, k);
  });
  if (in.has(m::HI))
    write(w, in.operands[0], [&](int k) { return uint32_t(sum[k] >> 32); });
  else
    write(w, in.operands[0], [&](int k) { return sum[k]; });
  write_set(w, in, 0, [&](int k) { return sum[k] < product[k]; });
}

void multiply_add(warp &w, const instruction &in) {
  if (in.has(m::WIDE) || in.has(m::HI))
    return multiply_add_wide(w, in);
  const auto a = read_integer(w, in.operands[1]);
  const auto b = read_integer(w, in.operands[2]);
  const auto c = read_word(w, in.operands[3]);
  write_sum(w, in, [&](int k) { return uint32_t(a[k] * b[k]) + term(c[k], in.operands[3]); });
}

// LEA a, b, n is (a << n) + b. LEA.HI a, b, high, n takes the upper half of high:a << n.
void shift_add(warp &w, const instruction &in) {
  const auto a = read_word(w, in.operands[1]);
  const auto b = read_word(w, in.operands[2]);
  const auto high =
      in.has(m::SX32) ? map_lanes([&](int k) { return -(a[k] >> 31); }) : read_word(w, in.operands[3]);
  const int left = in.operands.back().number;
  const int right = in.has(m::HI) ? 32 : 0;
  write_sum(w, in, [&](int k) {
    const uint32_t shifted = (uint64_t(high[k]) << 32 | a[k]) << left >> right;
    return term(shifted, in.operands[1]) + term(b[k], in.operands[2]);
  });
}

// SHF low, n, high shifts high:low, and keeps one half. W wraps n, which is otherwise clamped.
void funnel_shift(warp &w, const instruction &in) {
  const auto low = read_word(w, in.operands[1]);
  const auto distance = read_word(w, in.operands[2]);
  const auto high = read_word(w, in.operands[3]);
  const uint32_t width = in.has(m::U64) || in.has(m::S64) ? 64 : 32;
  const bool is_signed = in.has(m::S32) || in.has(m::S64);
  write(w, in.operands[0], [&](int k) {
    const uint32_t n = in.has(m::W) ? distance[k] & (width - 1) : std::min({distance[k], width, 63u});
    const uint64_t x = uint64_t(high[k]) << 32 | low[k];
    const uint64_t rightwards = is_signed ? int64_t(x) >> n : x >> n;
    const uint64_t shifted = in.has(m::L) ? x << n : rightwards;
    return uint32_t(in.has(m::HI) ? shifted >> 32 : shifted);
  });
}

// Bit 4a + 2b + c of the table is the result for the bits a, b and c.
uint32_t by_truth_table(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
#pragma GCC unroll 8
  for (int row = 0; row < 8; row++)
    result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
  return result;
}

void logic(warp &w, const instruction &in) {
  const auto a = read_integer(w, in.operands[1]);
  const auto b = read_integer(w, in.operands[2]);
  const auto c = read_integer(w, in.operands[3]);
  const auto result =
      map_lanes([&](int k) { return by_truth_table(a[k], b[k], c[k], in.operands[4].number); });
  const lane_mask also = read_test(w, in, 0);
  write_word(w, in.operands[0], result);
  write_set(w, in, 0, [&](int k) { return (result[k] != 0) | has_lane(also, k); });
}

// Two results, three sources and two tables.
void predicate_logic(warp &w, const instruction &in) {
  const lane_mask a = read_predicate(w, in.sets.at(2));
  const lane_mask b = read_predicate(w, in.sets.at(3));
  const lane_mask c = read_predicate(w, in.sets.at(4));
  for (int k = 0; k < 2; k++)
    write_predicate(w, in.sets[k], by_truth_table(a, b, c, in.operands[k].number));
}

// VIADDMNMX first adds its first two sources. The predicate chooses the lesser.
void integer_extreme(warp &w, const instruction &in) {
  auto a = read_extended(w, in, 1);
  const auto b = read_extended(w, in, in.operands.size() - 1);
  if (in.operands.size() == 4) {
    const auto addend = read_extended(w, in, 2);
    for (int k = 0; k < LANES; k++)
      a[k] = in.has(m::U32) ? int64_t(uint32_t(a[k] + addend[k])) : int32_t(a[k] + addend[k]);
  }
  const lane_mask lesser = read_test(w, in, 0);
  write(w, in.operands[0],
        [&](int k) { return uint32_t((a[k] < b[k]) == has_lane(lesser, k) ? a[k] : b[k]); });
}

// Each digit of the selector picks a byte of high:low, or with 8 added, that byte's sign.
void permute_bytes(warp &w, const instruction &in) {
  const auto low = read_word(w, in.operands[1]);
  const auto selector = read_word(w, in.operands[2]);
  const auto high = read_word(w, in.operands[3]);
  write(w, in.operands[0], [&](int k) {
    uint32_t result = 0;
    for (int place = 0; place < 4; place++) {
      const int digit = selector[k] >> 4 * place & 15;
      const int8_t byte = (uint64_t(high[k]) << 32 | low[k]) >> 8 * (digit & 7);
      result |= uint32_t(uint8_t(digit & 8 ? byte >> 7 : byte)) << 8 * place;
    }
    return result;
  });
}

// Keeps the lowest n bits.
void extend(warp &w, const instruction &in) {
  const auto x = read_word(w, in.operands[1]);
  const auto n = read_word(w, in.operands[2]);
  write(w, in.operands[0], [&](int k) {
    const uint64_t range = 1ull << std::min(n[k], 32u);
    const uint64_t kept = x[k] & (range - 1);
    return uint32_t(!in.has(m::U32) && 2 * kept >= range ? kept - range : kept);
  });
}

void make_mask(warp &w, const instruction &in) {
  const auto first = read_word(w, in.operands[1]);
  const auto n = read_word(w, in.operands[2]);
  write(w, in.operands[0],
        [&](int k) { return uint32_t(((1ull << std::min(n[k], 32u)) - 1) << std::min(first[k], 32u)); });
}

template <uint32_t f(uint32_t, const instruction &)> void unary(warp &w, const instruction &in) {
  const auto x = read_integer(w, in.operands[1]);
  write(w, in.operands[0], [&](int k) { return f(x[k], in); });
}

uint32_t magnitude(uint32_t x, const instruction &) {
  return int32_t(x) < 0 ? -x : x;
}

uint32_t count_ones(uint32_t x, const instruction &) {
  return __builtin_popcount(x);
}

uint32_t leading_one(uint32_t x, const instruction &in) {
  if (!x)
    return ~0u;
  return in.has(m::SH) ? __builtin_clz(x) : 31 - __builtin_clz(x);
}

uint32_t reverse_bits(uint32_t x, const instruction &) {
  uint32_t reversed = 0;
  for (int bit = 0; bit < 32; bit++)
    reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}

// ---- Floating point ----

// A float64 immediate is the upper word.
template <class real> INLINE lanes<real> read_real(const warp &w, const instruction &in, int position) {
  using bits = std::conditional_t<std::is_same_v<real, float>, uint32_t, uint64_t>;
  const operand &o = in.operands[position];
  lanes<bits> x;
  if constexpr (std::is_same_v<real, float>)
    x = read_word(w, o);
  else if (o.kind == form::immediate)
    x.fill(uint64_t(o.number) << 32);
  else
    x = read_pair(w, o);
  const bits sign = bits_as<bits>(real(-0.0));
  const bits least = in.has(m::FTZ) ? bits_as<bits>(std::numeric_limits<real>::min()) : 0;
  const bits kept = o.absolute ? ~sign : ~bits(0);
  const bits flipped = o.negated ? sign : 0;
  return map_lanes([&](int k) {
    const bits flushed = (x[k] & ~sign) < least ? x[k] & sign : x[k];
    return bits_as<real>((flushed & kept) ^ flipped);
  });
}

// Runs an operation in the rounding mode that the opcode names.
template <operation run> void rounded(warp &w, const instruction &in) {
  int mode = FE_TONEAREST;
  if (in.has(m::RM) || in.has(m::FLOOR))
    mode = FE_DOWNWARD;
  if (in.has(m::RP) || in.has(m::CEIL))
    mode = FE_UPWARD;
  if (in.has(m::RZ) || in.has(m::TRUNC))
    mode = FE_TOWARDZERO;
  if (mode == FE_TONEAREST)
    return run(w, in);
  volatile operation opaque = run; // so that no arithmetic moves across the change of mode
  fesetround(mode);
  opaque(w, in);
  fesetround(FE_TONEAREST);
}

template <class function> void write_real(warp &w, const instruction &in, function f) {
  using real = decltype(f(0));
  if (in.has(m::SAT))
    write(w, in.operands[0], [&](int k) { return f(k) > 0 ? std::min<real>(f(k), 1) : 0; });
  else
    write(w, in.operands[0], f);
}

template <class real> void real_add(warp &w, const instruction &in) {
  const auto a = read_real<real>(w, in, 1);
  const auto b = read_real<real>(w, in, 2);
  write_real(w, in, [&](int k) { return a[k] + b[k]; });
}

template <class real> void real_multiply(warp &w, const instruction &in) {
  const auto a = read_real<real>(w, in, 1);
  const auto b = read_real<real>(w, in, 2);
  write_real(w, in, [&](int k) { return in.scale * a[k] * b[k]; });
}

template <class real> void real_multiply_add(warp &w, const instruction &in) {
  const auto a = read_real<real>(w, in, 1);
  const auto b = read_real<real>(w, in, 2);
  const auto c = read_real<real>(w, in, 3);
  write_real(w, in, [&](int k) { return std::fma(a[k], b[k], c[k]); });
}

void real_extreme(warp &w, const instruction &in) {
  const auto a = read_real<float>(w, in, 1);
  const auto b = read_real<float>(w, in, 2);
  const lane_mask lesser = read_test(w, in, 0);
  write_real(w, in, [&](int k) { return has_lane(lesser, k) ? fminf(a[k], b[k]) : fmaxf(a[k], b[k]); });
}

// Sines take turns, and the two for float64 work on its upper word.
float special_function(float x, const instruction &in) {
  if (in.has(m::RCP))
    return 1 / x;
  if (in.has(m::RSQ))
    return 1 / sqrtf(x);
  if (in.has(m::SQRT))
    return sqrtf(x);
  if (in.has(m::EX2))
    return exp2f(x);
  if (in.has(m::LG2))
    return log2f(x);
  if (in.has(m::SIN))
    return sin(2 * M_PI * x);
  if (in.has(m::COS))
    return cos(2 * M_PI * x);
  if (in.has(m::TANH))
    return tanhf(x);
  const double wide = bits_as<double>(uint64_t(bits_as<uint32_t>(x)) << 32);
  const double result = in.has(m::RCP64H) ? 1 / wide : 1 / sqrt(wide);
  return bits_as<float>(uint32_t(bits_as<uint64_t>(result) >> 32));
}

void special(warp &w, const instruction &in) {
  const auto x = read_real<float>(w, in, 1);
  write_real(w, in, [&](int k) { return special_function(x[k], in); });
}

// Whether a division needs its slow path.
void check_division(warp &w, const instruction &in) {
  const auto a = read_real<float>(w, in, 0);
  const auto b = read_real<float>(w, in, 1);
  const auto is_moderate = [](float x) { return fabsf(x) > 0x1p-100f && fabsf(x) < 0x1p100f; };
  write_set(w, in, 0,
            [&](int k) { return !is_moderate(a[k]) || !is_moderate(b[k]) || !is_moderate(a[k] / b[k]); });
}

// ---- Conversions ----

lanes<double> read_widened(const warp &w, const instruction &in, bool is_double) {
  if (is_double)
    return read_real<double>(w, in, 1);
  const auto x = read_real<float>(w, in, 1);
  return map_lanes([&](int k) { return double(x[k]); });
}

template <class number>
void write_narrowed(warp &w, const instruction &in, bool is_double, const lanes<number> &x) {
  if (is_double)
    write_real(w, in, [&](int k) { return double(x[k]); });
  else
    write_real(w, in, [&](int k) { return float(x[k]); });
}

void real_to_real(warp &w, const instruction &in) {
  const bool widens = in.text.find("F64.F32") != std::string::npos;
  write_narrowed(w, in, widens, read_widened(w, in, !widens));
}

void round_to_whole(warp &w, const instruction &in) {
  const auto x = read_widened(w, in, in.has(m::F64));
  write_narrowed(w, in, in.has(m::F64), map_lanes([&](int k) { return nearbyint(x[k]); }));
}

template <class integer> void write_saturated(warp &w, const instruction &in, const lanes<double> &x) {
  using limits = std::numeric_limits<integer>;
  write(w, in.operands[0], [&](int k) {
    const double whole = nearbyint(x[k]);
    if (whole >= double(limits::max()))
      return limits::max();
    return std::isnan(whole) ? integer(0) : integer(std::max<double>(whole, limits::min()));
  });
}

void real_to_integer(warp &w, const instruction &in) {
  const auto x = read_widened(w, in, in.has(m::F64));
  if (in.has(m::S64))
    write_saturated<int64_t>(w, in, x);
  else if (in.has(m::U64))
    write_saturated<uint64_t>(w, in, x);
  else if (in.has(m::U32))
    write_saturated<uint32_t>(w, in, x);
  else
    write_saturated<int32_t>(w, in, x);
}

void integer_to_real(warp &w, const instruction &in) {
  const operand &source = in.operands[1];
  if (in.has(m::U64))
    return write_narrowed(w, in, in.has(m::F64), read_pair(w, source));
  auto x = in.has(m::S64) ? bits_as<lanes<int64_t>>(read_pair(w, source)) : read_extended(w, in, 1);
  if (in.bytes < 4) {
    const int unused = 64 - 8 * in.bytes;
    const bool is_signed = in.has(m::S8) || in.has(m::S16);
    for (int k = 0; k < LANES; k++) {
      const uint64_t top = uint64_t(x[k] >> 8 * source.byte) << unused;
      x[k] = is_signed ? int64_t(top) >> unused : top >> unused;
    }
  }
  write_narrowed(w, in, in.has(m::F64), x);
}

// ---- Comparisons ----

template <class number> lane_mask compare(const lanes<number> &a, const lanes<number> &b, int comparison) {
  return lanes_where([&](int k) {
    const int found = LESS * (a[k] < b[k]) | EQUAL * (a[k] == b[k]) | GREATER * (a[k] > b[k]);
    return ((found ? found : UNORDERED) & comparison) != 0;
  });
}

// A comparison's result is combined with the first trailing predicate.
lane_mask combined(const warp &w, const instruction &in, lane_mask holds) {
  const lane_mask other = read_test(w, in, 0);
  if (in.has(m::AND))
    return holds & other;
  return in.has(m::OR) ? holds | other : holds ^ other;
}

void write_comparison(warp &w, const instruction &in, lane_mask holds) {
  const lane_mask opposite = combined(w, in, ~holds);
  write_predicate(w, in.sets[0], combined(w, in, holds));
  write_predicate(w, in.sets[1], opposite);
}

// EX compares upper words. Where they are equal, the lower words' result decides.
void compare_integers(warp &w, const instruction &in) {
  const auto a = read_extended(w, in, 0);
  const auto b = read_extended(w, in, 1);
  const lane_mask undecided = in.has(m::EX) ? compare(a, b, EQUAL) : 0;
  write_comparison(w, in, (compare(a, b, in.comparison) & ~undecided) | (read_test(w, in, 1) & undecided));
}

template <class real> void compare_reals(warp &w, const instruction &in) {
  write_comparison(w, in, compare(read_real<real>(w, in, 0), read_real<real>(w, in, 1), in.comparison));
}

void compare_to_number(warp &w, const instruction &in) {
  const lane_mask holds =
      combined(w, in, compare(read_real<float>(w, in, 1), read_real<float>(w, in, 2), in.comparison));
  const uint32_t truth = in.has(m::BF) ? bits_as<uint32_t>(1.0f) : ~0u;
  write(w, in.operands[0], [&](int k) { return has_lane(holds, k) ? truth : 0; });
}

// ---- Moves ----

void move(warp &w, const instruction &in) {
  write_word(w, in.operands[0], read_word(w, in.operands[1]));
}

// The compiler uses HFMA2 as 0 × 0 + immediate.
void move_halves(warp &w, const instruction &in) {
  if (in.operands[1].index != RZ || in.operands[3].kind != form::immediate)
    give_up("the interpreter has no float16: " + in.text);
  write_word(w, in.operands[0], read_word(w, in.operands[3]));
}

void select_integer(warp &w, const instruction &in) {
  const auto a = read_word(w, in.operands[1]);
  const auto b = read_word(w, in.operands[2]);
  write_word(w, in.operands[0], choose(read_test(w, in, 0), a, b));
}

void select_real(warp &w, const instruction &in) {
  const auto a = bits_as<lanes<uint32_t>>(read_real<float>(w, in, 1));
  const auto b = bits_as<lanes<uint32_t>>(read_real<float>(w, in, 2));
  write_word(w, in.operands[0], choose(read_test(w, in, 0), a, b));
}

// R2P PR, bits, mask
void unpack_predicates(warp &w, const instruction &in) {
  const auto bits = read_word(w, in.operands[1]);
  for (int p = 0; p < PT; p++)
    if (in.operands[2].number >> p & 1)
      write_predicate(w, {p},
                      lanes_where([&](int k) { return bits[k] >> (8 * in.operands[1].byte + p) & 1; }));
}

// P2R result, PR, other bits, mask
void pack_predicates(warp &w, const instruction &in) {
  const size_t suffix = in.text.find("P2R.B");
  const int first = suffix == std::string::npos ? 0 : 8 * (in.text[suffix + strlen("P2R.B")] - '0');
  auto bits = read_word(w, in.operands[2]);
  for (int p = 0; p < PT; p++)
    if (in.operands[3].number >> p & 1)
      for (int k = 0; k < LANES; k++)
        bits[k] = (bits[k] & ~(1u << (first + p))) | has_lane(w.predicates[p], k) << (first + p);
  write_word(w, in.operands[0], bits);
}

} // namespace

const operation_table arithmetic_operations = {
    {"IADD3", add},
    {"VIADD", add},
    {"IMAD", multiply_add},
    {"LEA", shift_add},
    {"SHF", funnel_shift},
    {"LOP3", logic},
    {"PLOP3", predicate_logic},
    {"VIMNMX", integer_extreme},
    {"VIADDMNMX", integer_extreme},
    {"PRMT", permute_bytes},
    {"SGXT", extend},
    {"BMSK", make_mask},
    {"IABS", unary<magnitude>},
    {"POPC", unary<count_ones>},
    {"FLO", unary<leading_one>},
    {"BREV", unary<reverse_bits>},
    {"FADD", rounded<real_add<float>>},
    {"DADD", rounded<real_add<double>>},
    {"FMUL", rounded<real_multiply<float>>},
    {"DMUL", rounded<real_multiply<double>>},
    {"FFMA", rounded<real_multiply_add<float>>},
    {"DFMA", rounded<real_multiply_add<double>>},
    {"FMNMX", real_extreme},
    {"MUFU", special},
    {"FCHK", check_division},
    {"F2F", rounded<real_to_real>},
    {"FRND", rounded<round_to_whole>},
    {"F2I", rounded<real_to_integer>},
    {"I2F", rounded<integer_to_real>},
    {"I2FP", rounded<integer_to_real>},
    {"ISETP", compare_integers},
    {"FSETP", compare_reals<float>},
    {"DSETP", compare_reals<double>},
    {"FSET", compare_to_number},
    {"MOV", move},
    {"HFMA2", move_halves},
    {"SEL", select_integer},
    {"FSEL", select_real},
    {"R2P", unpack_predicates},
    {"P2R", pack_predicates},
};
