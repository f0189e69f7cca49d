// Reads a cubin: its instructions from nvdisasm's listing, and its resources from the ELF sections.
#include "warp.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <elf.h>
#include <sstream>
#include <sys/mman.h>
#include <unistd.h>

using std::string;

void give_up(const string &why) {
  fprintf(stderr, "gpu-estimate: %s\n", why.c_str());
  _exit(1);
}

namespace {

// ---- Text ----

bool take_prefix(string &text, const string &prefix) {
  if (text.compare(0, prefix.size(), prefix))
    return false;
  text.erase(0, prefix.size());
  return true;
}

std::vector<string> split(const string &text, const char *separators) {
  std::vector<string> parts;
  size_t start = text.find_first_not_of(separators);
  while (start != string::npos) {
    const size_t end = text.find_first_of(separators, start);
    parts.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return parts;
}

// ---- Operands ----

// R7, RZ, UR7 or URZ.
bool parse_register(string text, int &index) {
  const int first = take_prefix(text, "U") ? FIRST_UNIFORM : 0;
  if (!take_prefix(text, "R") || !(isdigit(text[0]) || text[0] == 'Z'))
    return false;
  index = text[0] == 'Z' ? RZ : first + stoi(text);
  return true;
}

// P3, !PT or UP0.
bool parse_predicate(string text, predicate &p) {
  p.inverted = take_prefix(text, "!");
  const int first = take_prefix(text, "U") ? FIRST_UNIFORM_PREDICATE : 0;
  if (!take_prefix(text, "P") || !(isdigit(text[0]) || text == "T"))
    return false;
  p.index = text == "T" ? PT : first + stoi(text);
  return true;
}

// The last brackets, as in desc[UR4][R2.64+0x10] or [R3+UR4].
void parse_address(const string &text, operand &o) {
  for (const string &term : split(text.substr(text.rfind('[')), "[+]|")) {
    int index;
    if (!parse_register(term, index)) {
      o.number = stoll(term, nullptr, 16);
    } else if (term[0] == 'U') {
      o.uniform = index;
    } else {
      o.index = index;
      o.is_pair = term.find(".64") != string::npos;
    }
  }
}

// The listing rounds floating-point immediates and hides a NaN's bits, so they come from the encoding.
operand parse_operand(string text, uint32_t encoded_immediate) {
  operand o;
  if (take_prefix(text, "`(")) {
    o.name = text.substr(0, text.find(')'));
    return o;
  }
  const string whole = text;
  o.negated = take_prefix(text, "-");
  o.inverted = take_prefix(text, "~");
  o.absolute = take_prefix(text, "|");
  if (parse_register(text, o.index)) {
    o.kind = form::in_register;
    const size_t suffix = text.find(".B");
    o.byte = suffix == string::npos ? 0 : text[suffix + 2] - '0';
  } else if (take_prefix(text, "c[")) {
    o.kind = form::constant;
    o.bank = stoi(text, nullptr, 16);
    parse_address(text, o);
  } else if (text.back() == ']') {
    o.kind = form::address;
    parse_address(text, o);
  } else if (take_prefix(text, "0x")) {
    o = {.kind = form::immediate, .number = stoll(whole, nullptr, 16)};
  } else if (isdigit(text[0]) || text[0] == '+' || o.negated) {
    o = {.kind = form::immediate, .number = encoded_immediate};
  } else {
    o.name = text;
  }
  return o;
}

// ---- Instructions ----

template <class value> void look_up(const std::map<string, value> &table, const string &key, value &found) {
  if (table.count(key))
    found = table.at(key);
}

void parse_suffix(const string &suffix, instruction &in) {
#define ENTRY(name) {#name, 1ull << int(modifier::name)},
  static const std::map<string, uint64_t> modifiers = {MODIFIERS(ENTRY)};
  static const std::map<string, int> comparisons = {{"LT", LESS},
                                                    {"EQ", EQUAL},
                                                    {"GT", GREATER},
                                                    {"LE", LESS | EQUAL},
                                                    {"GE", GREATER | EQUAL},
                                                    {"NE", LESS | GREATER},
                                                    {"NUM", LESS | EQUAL | GREATER},
                                                    {"NAN", UNORDERED}};
  static const std::map<string, int> sizes = {{"U8", 1},  {"S8", 1}, {"U16", 2}, {"S16", 2},
                                              {"S64", 8}, {"64", 8}, {"128", 16}};
  static const std::map<string, float> scales = {{"D8", 0.125}, {"D4", 0.25}, {"D2", 0.5},
                                                 {"M2", 2},     {"M4", 4},    {"M8", 8}};
  if (modifiers.count(suffix))
    in.modifiers |= modifiers.at(suffix);
  look_up(comparisons, suffix, in.comparison);
  look_up(sizes, suffix, in.bytes);
  look_up(scales, suffix, in.scale);
  const string ordered = suffix.substr(0, suffix.size() - 1);
  if (suffix.back() == 'U' && comparisons.count(ordered))
    in.comparison = comparisons.at(ordered) | UNORDERED;
}

// As in `@!P0 LEA.HI.X R3, R2, UR5, R4, 0x2, P1`. A uniform opcode is an ordinary one after a U.
instruction parse_instruction(const string &text, uint32_t encoded_immediate) {
  instruction in;
  in.text = text;
  const std::vector<string> words = split(text, " ,");
  auto word = words.begin();
  if (text[0] == '@')
    parse_predicate((word++)->substr(1), in.guard);
  const std::vector<string> parts = split(*word++, ".");
  in.opcode = parts[0];
  in.is_uniform = take_prefix(in.opcode, "U");
  in.run = find_operation(in.opcode);
  for (size_t k = 1; k < parts.size(); k++)
    parse_suffix(parts[k], in);
  for (; word != words.end(); ++word) {
    predicate p;
    if (parse_predicate(*word, p)) {
      in.tests.push_back(p);
      continue;
    }
    in.operands.push_back(parse_operand(*word, encoded_immediate));
    in.sets.insert(in.sets.end(), in.tests.begin(), in.tests.end());
    in.tests.clear();
  }
  return in;
}

// `listing` is that of one section: labels, directives, and lines like `/*00a0*/ EXIT ;`.
std::vector<instruction> parse_code(const std::vector<string> &listing, const string &encoded) {
  std::vector<instruction> code;
  std::map<string, int64_t> labels;
  for (const string &line : listing) {
    if (line.back() == ':')
      labels[line.substr(0, line.size() - 1)] = code.size();
    const size_t address_end = line.find("*/");
    if (address_end == string::npos)
      continue;
    const size_t start = line.find_first_not_of(' ', address_end + 2);
    const size_t end = std::min(line.find("(*"), line.find(';'));
    uint32_t immediate;
    memcpy(&immediate, &encoded.at(code.size() * INSTRUCTION_BYTES + sizeof immediate), sizeof immediate);
    code.push_back(parse_instruction(line.substr(start, end - start), immediate));
  }
  for (instruction &in : code)
    for (operand &o : in.operands)
      look_up(labels, o.name, o.number);
  return code;
}

// ---- The file ----

// The lines of each section of code, by its name.
std::map<string, std::vector<string>> list_code(const char *cubin, size_t size) {
  const int file = memfd_create("cubin", 0);
  if (write(file, cubin, size) != ssize_t(size))
    give_up("there is no memory for a cubin");
  const string program = NVDISASM;
  const string command = "'" + program + "' --print-code --no-dataflow /dev/fd/" + std::to_string(file);
  FILE *output = popen(command.c_str(), "r");
  string text;
  char buffer[BUFSIZ];
  while (output && fgets(buffer, sizeof buffer, output))
    text += buffer;
  if (!output || pclose(output))
    give_up(program + " failed");
  close(file);
  std::map<string, std::vector<string>> listings;
  string name;
  for (string &line : split(text, "\n")) {
    if (take_prefix(line, "\t.section\t"))
      name = line.substr(0, line.find(','));
    listings[name].push_back(line);
  }
  return listings;
}

struct section {
  Elf64_Shdr header;
  string bytes;
};

std::map<string, section> sections_of(const char *cubin) {
  const auto *file = reinterpret_cast<const Elf64_Ehdr *>(cubin);
  const auto *headers = reinterpret_cast<const Elf64_Shdr *>(cubin + file->e_shoff);
  const char *names = cubin + headers[file->e_shstrndx].sh_offset;
  std::map<string, section> sections;
  for (const Elf64_Shdr *h = headers; h < headers + file->e_shnum; h++)
    sections[names + h->sh_name] = {*h,
                                    string(cubin + h->sh_offset, h->sh_type == SHT_NOBITS ? 0 : h->sh_size)};
  return sections;
}

size_t size_of(const char *cubin) {
  const auto *file = reinterpret_cast<const Elf64_Ehdr *>(cubin);
  return std::max(file->e_shoff + file->e_shnum * file->e_shentsize,
                  file->e_phoff + file->e_phnum * file->e_phentsize);
}

// The section .nv.info is a list of attributes of symbols.
int count_registers(const string &info, uint32_t symbol) {
  constexpr int REGISTER_COUNT = 0x2f;
  struct {
    uint8_t format, kind;
    uint16_t size;
    uint32_t symbol, value;
  } attribute;
  for (size_t at = 0; at + sizeof attribute <= info.size(); at += sizeof attribute) {
    memcpy(&attribute, &info[at], sizeof attribute);
    if (attribute.kind == REGISTER_COUNT && attribute.symbol == symbol)
      return attribute.value;
  }
  give_up("a cubin does not give a kernel's registers");
}

// _Z9add_parts12partial_sums is add_parts.
string plain_name(string symbol) {
  if (!take_prefix(symbol, "_Z"))
    return symbol;
  size_t digits;
  const int length = stoi(symbol, &digits);
  return symbol.substr(digits, length);
}

} // namespace

void disassemble(const void *cubin, kernel_set &kernels) {
  const char *bytes = static_cast<const char *>(cubin);
  std::map<string, section> sections = sections_of(bytes);
  for (const auto &[section_name, listing] : list_code(bytes, size_of(bytes))) {
    string symbol = section_name;
    if (!take_prefix(symbol, ".text."))
      continue;
    kernel &k = kernels[plain_name(symbol)];
    k.name = plain_name(symbol);
    k.code = parse_code(listing, sections[section_name].bytes);
    k.registers = count_registers(sections[".nv.info"].bytes, sections[section_name].header.sh_info);
    k.shared_bytes = sections[".nv.shared." + symbol].header.sh_size;
    k.constants = {sections[".nv.constant0." + symbol].bytes, "", sections[".nv.constant2." + symbol].bytes,
                   sections[".nv.constant3"].bytes, ""};
    for (const instruction &in : k.code)
      if (in.opcode == "STL")
        k.spilled_bytes += in.bytes;
  }
}
