/* Kernels in SASS, the machine code of sm_90, as nvdisasm prints it. */
#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <vector>

/* Uniform registers and predicates follow the ordinary ones, and hold the same value in every lane. */
enum { RZ = 255, FIRST_UNIFORM = 256, N_REGISTERS = FIRST_UNIFORM + 64 };
enum { PT = 7, FIRST_UNIFORM_PREDICATE = 8, N_PREDICATES = 16 };
enum { N_BARRIERS = 16, INSTRUCTION_BYTES = 16 };

enum class form { in_register, immediate, constant, address, name };

struct operand {
  form kind = form::name;
  int index = RZ;       /* the register, or the one in an address */
  int uniform = RZ;     /* an address's second register */
  int bank = 0;         /* of a constant */
  int64_t number = 0;   /* an immediate or an offset; for a label, the instruction's index */
  int byte = 0;         /* that R2P reads */
  bool is_pair = false; /* the address's register has 64 bits */
  bool negated = false, inverted = false, absolute = false;
  std::string name; /* of a label, a barrier or a special register */
};

struct predicate {
  int index = PT;
  bool inverted = false;
};

/* The suffixes of an opcode that change its result. Those that only advise the caches are left out. */
// clang-format off
#define MODIFIERS(M) \
  M(X) M(HI) M(WIDE) M(SX32) M(EX) M(L) M(W) M(SH) M(FTZ) M(SAT) M(AND) M(OR) M(XOR) M(ADD) M(MIN) M(MAX) \
  M(SUM) M(EXCH) M(POPC) M(U8) M(S8) M(U16) M(S16) M(U32) M(S32) M(U64) M(S64) M(F32) M(F64) M(RM) M(RP) \
  M(RZ) M(FLOOR) M(CEIL) M(TRUNC) M(RCP) M(RSQ) M(SQRT) M(EX2) M(LG2) M(SIN) M(COS) M(TANH) M(RCP64H) \
  M(RSQ64H) M(ALL) M(IDX) M(UP) M(DOWN) M(DIV) M(BF)
// clang-format on
#define ENUMERATOR(name) name,
enum class modifier { MODIFIERS(ENUMERATOR) };
#undef ENUMERATOR

/* A comparison is the set of outcomes for which it holds. */
enum outcome { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

struct warp;
struct instruction;
using operation = void (*)(warp &, const instruction &);

struct instruction {
  std::string text, opcode;
  operation run = nullptr; /* if the opcode is known */
  bool is_uniform = false;
  uint64_t modifiers = 0;
  int comparison = 0;
  int bytes = 4;   /* that a lane loads or stores */
  float scale = 1; /* of FMUL's product */
  predicate guard;
  std::vector<operand> operands;      /* all but predicates, the result first */
  std::vector<predicate> sets, tests; /* the predicates before the last operand, and after it */

  bool has(modifier m) const {
    return modifiers >> int(m) & 1;
  }
};

struct kernel {
  std::string name;
  std::vector<instruction> code;
  std::vector<std::string> constants; /* by bank; a launch fills in bank 0 */
  int registers = 0;
  int shared_bytes = 0;
  int spilled_bytes = 0; /* of all its stores to local memory */
};

using kernel_set = std::map<std::string, kernel>;
/* Adds the kernels of a cubin, under their plain names. */
void disassemble(const void *cubin, kernel_set &kernels);

[[noreturn]] void give_up(const std::string &why);
