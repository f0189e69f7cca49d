/* Machine code only knows channels in the lanes. What else a formula needs is done here, in a workspace. */
#include "cpu/formulas.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { STAGED_ROWS = 8 * EDGE_BLOCK };

/* With one channel, a block of rows acts as one row of EDGE_BLOCK channels. What is not blocked is staged. */
static int lay_out_blocks(kernel_layout *native, int *staged) {
  int size = 0;
  native->channels = EDGE_BLOCK;
  for (int k = 0; k < native->n_operands; k++) {
    operand_layout *o = &native->at[k];
    if (o->rows == ROWS_UNIFORM && k < native->n_in)
      continue;
    if (o->rows != ROWS_BLOCKED) {
      staged[k] = size;
      size += o->dim * STAGED_ROWS;
      o->stride = o->dim, o->add = false;
    }
    o->rows = ROWS_DIRECT, o->stride *= EDGE_BLOCK, o->spacing = EDGE_BLOCK, o->per_channel = true;
  }
  return size;
}

/* A sum over channels stays a vector until `lanes` rows have one; these are then added up together. */
static int lay_out_sums(kernel_layout *native, int *staged, int lanes) {
  int size = 0;
  for (int k = native->n_in; k < native->n_operands; k++) {
    operand_layout *o = &native->at[k];
    if (o->per_channel)
      continue;
    staged[k] = size;
    o->rows = ROWS_DIRECT, o->stride = (o->dim | 1) * lanes,
    o->spacing = lanes; /* odd, to use all cache sets */
    size += o->stride * lanes;
  }
  return size;
}

void compile_formula(formula_code *code, const instruction_set *const *sets, const kernel_layout *layout,
                     compiled_formula *f) {
  *f = (compiled_formula){.layout = *layout};
  memset(f->staged, -1, sizeof f->staged);
  for (const instruction_set *const *set = sets; *set && sets[0]->lanes * sizeof(real) >= 32 && !f->simd;
       set++)
    if (layout->channels == 1 || (layout->channels % (*set)->lanes == 0 && (*set)->lanes >= 4))
      f->simd = *set;
  if (!f->simd) {
    code->n_interpreted++;
    code->workspace = MAX(code->workspace, (size_t)layout->formula->n_terms * INTERPRETER_LANES);
    return;
  }
  kernel_layout native = *layout;
  f->spills = layout->loop == LOOP_SCALARS ? lay_out_blocks(&native, f->staged)
                                           : lay_out_sums(&native, f->staged, f->simd->lanes);
  f->code = code->as.size;
  code->as.avx512 = sets[0]->lanes * sizeof(real) == 64;
  code->as.vector_bytes = f->simd->lanes * (int)sizeof(real);
  size_t size = f->spills + jit_compile(&code->as, &native) / sizeof(real);
  code->workspace = MAX(code->workspace, size);
}

void make_executable(formula_code *code) {
  if (!code->as.size)
    return;
  void *memory = mmap(NULL, code->as.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory != MAP_FAILED)
    code->executable = memcpy(memory, code->as.bytes, code->as.size);
  if (memory == MAP_FAILED || mprotect(memory, code->as.size, PROT_READ | PROT_EXEC))
    fail(code->as.arena, MLIP_NO_MEMORY,
         "cannot get memory for machine code: %s; MLIP_SIMD=portable needs none, but is slow",
         strerror(errno));
}

void free_executable(formula_code *code) {
  if (code->executable)
    munmap(code->executable, code->as.size);
}

/* Between `count` rows of an operand, from `first` on, and blocks. Spare lanes repeat the last row. */
static void gather_rows(const operand_layout *o, operand from, int first, int count, real *blocks) {
  for (int k = 0; k < ROUND_UP(count, EDGE_BLOCK); k++) {
    const real *row = row_of(o, from, first + MIN(k, count - 1));
    real *lane = blocks + blocked_offset(k, o->dim);
    for (int m = 0; m < o->dim; m++)
      lane[m * EDGE_BLOCK] = row[m];
  }
}

static void scatter_rows(const operand_layout *o, operand to, int first, int count, const real *blocks) {
  for (int k = 0; k < count; k++) {
    real *row = row_of(o, to, first + k);
    const real *lane = blocks + blocked_offset(k, o->dim);
    for (int m = 0; m < o->dim; m++)
      row[m] = (o->add ? row[m] : 0) + lane[m * EDGE_BLOCK];
  }
}

/* The base at which row `first` of an array would lie at `workspace`. */
static real *base_for(real *workspace, int first, int stride) {
  return (real *)((uintptr_t)workspace - sizeof(real) * first * stride);
}

static void run_in_batches(machine_code run, const compiled_formula *f, const kernel_call *call,
                           real *workspace) {
  const kernel_layout *layout = &f->layout;
  const bool blocks = layout->loop == LOOP_SCALARS;
  const int lanes = f->simd->lanes, batch = blocks ? STAGED_ROWS : lanes, unit = blocks ? EDGE_BLOCK : 1;
  operand operands[2 * MAX_OPERANDS];
  memcpy(operands, call->at, layout->n_operands * sizeof(operand));
  for (int first = 0; first < call->rows; first += batch) {
    int count = MIN(batch, call->rows - first);
    for (int k = blocks ? 0 : layout->n_in; k < layout->n_operands; k++) {
      if (f->staged[k] < 0)
        continue;
      const operand_layout *o = &layout->at[k];
      operands[k].base = base_for(workspace + f->staged[k], first, blocks ? o->dim : (o->dim | 1) * lanes);
      if (k < layout->n_in)
        gather_rows(o, call->at[k], first, count, workspace + f->staged[k]);
    }
    run(operands, workspace + f->spills, first / unit, (first + count + unit - 1) / unit, 0);
    for (int k = layout->n_in; k < layout->n_operands; k++)
      if (f->staged[k] >= 0)
        (blocks ? scatter_rows : f->simd->store_totals)(&layout->at[k], call->at[k], first, count,
                                                        workspace + f->staged[k]);
  }
}

void run_formula(const formula_code *code, const compiled_formula *f, const kernel_call *call,
                 real *workspace) {
  if (!f->simd) {
    interpret(&f->layout, call, workspace);
    return;
  }
  machine_code run = (machine_code)((char *)code->executable + f->code);
  if (f->layout.loop == LOOP_CENTRES)
    for (int i = 0; i < call->n_centres; i++)
      run(call->at, workspace, call->first_edge[i], call->first_edge[i + 1], i);
  else if (f->spills)
    run_in_batches(run, f, call, workspace);
  else
    run(call->at, workspace, 0,
        f->layout.loop == LOOP_SCALARS ? (call->rows + EDGE_BLOCK - 1) / EDGE_BLOCK : call->rows, 0);
}
