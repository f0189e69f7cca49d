/* Every op, term and row map, in a tiny model of its own, against finite differences. */
#include "layers/equivariant.h"
#include "support.h"

enum { C = 8 };
static term_kind function_under_test;

static view silu(graph *g, view x) {
  return activated(g, x, SILU);
}

static view parameter(graph *g, int rows, int columns) {
  return graph_parameter(g, NAMED(g, "p%d", g->n_tensors), rows, columns, 0.5, 0.3);
}

/* (1 - r²/cutoff²)³ p[c] on each edge: smooth at the cutoff, and with a parameter for all ops to pass back
 * to. */
static view edge_features(graph *g) {
  view y = graph_tensor(g, ON_EDGES, 1, C);
  formula *f = formula_new(g->arena);
  expr x = times(f, 1 / g->cutoff, length_of(f, 0));
  store(f, 0, 0, mul(f, polynomial(f, mul(f, x, x), (const double[]){1, -3, 3, -1}, 4), load(f, 1, 0)));
  graph_formula(g, f, VIEWS(g->vector, by(parameter(g, 1, C), ROW_FIRST)), VIEWS(y));
  return y;
}

static view summed(graph *g, view edges, row_map onto) {
  view atoms = graph_tensor(g, ON_ATOMS, edges.dim, edges.channels);
  add_into(g, edges, by(atoms, onto));
  return atoms;
}

static view atom_features(graph *g) {
  return summed(g, edge_features(g), ROW_CENTRE);
}
static void finish_atoms(graph *g, view x) {
  add_into(g, silu(g, flattened(x)), g->energy);
}
static void finish_edges(graph *g, view x) {
  finish_atoms(g, summed(g, x, ROW_CENTRE));
}

static void function(graph *g) {
  view x = atom_features(g);
  view y = graph_like(g, x, 1, C);
  formula *f = formula_new(g->arena);
  expr a = load(f, 0, 0);
  expr square = mul(f, a, a);
  /* Functions with a step get it where a factor hides it from finite differences. */
  if (function_under_test == TERM_FRACTION) {
    expr t = apply(f, TERM_FRACTION, times(f, 0.1, square));
    expr bump = sub(f, t, mul(f, t, t));
    store(f, 0, 0, mul(f, bump, mul(f, bump, bump)));
  } else if (function_under_test == TERM_RAMP || function_under_test == TERM_STEP) {
    expr above = sub(f, a, constant(f, 0.7));
    store(f, 0, 0, mul(f, apply(f, function_under_test, above), mul(f, above, mul(f, above, above))));
  } else {
    store(f, 0, 0, apply(f, function_under_test, add(f, constant(f, 0.3), times(f, 0.2, square))));
  }
  graph_formula(g, f, VIEWS(x), VIEWS(y));
  finish_atoms(g, y);
}

static void by_element(graph *g) {
  finish_atoms(g, product(g, atom_features(g), by(parameter(g, N_ELEMENTS, C), ROW_ELEMENT)));
}
static void by_neighbour_element(graph *g) {
  finish_edges(g, product(g, edge_features(g), by(parameter(g, N_ELEMENTS, C), ROW_NEIGHBOUR_ELEMENT)));
}
static void by_pair(graph *g) {
  finish_edges(g, product(g, edge_features(g), by(parameter(g, N_ELEMENTS * N_ELEMENTS, 1), ROW_PAIR)));
}
static void edge_to_centre_to_edge(graph *g) {
  view edges = edge_features(g);
  finish_edges(g, product(g, edges, by(silu(g, summed(g, edges, ROW_CENTRE)), ROW_CENTRE)));
}
static void gather_then_gate(graph *g) {
  view edges = edge_features(g);
  finish_edges(g, silu(g, product(g, edges, by(summed(g, edges, ROW_CENTRE), ROW_NEIGHBOUR))));
}
static void sum_onto_neighbours(graph *g) {
  finish_atoms(g, summed(g, product(g, edge_features(g), by(atom_features(g), ROW_CENTRE)), ROW_NEIGHBOUR));
}
static void linear_on_atoms(graph *g) {
  finish_atoms(g, dense(g, "w", atom_features(g), 24));
}
static void linear_on_edges(graph *g) {
  finish_edges(g, dense(g, "w", silu(g, edge_features(g)), 16));
}
static void linear_on_parameters(graph *g) {
  view table = dense(g, "w", silu(g, parameter(g, N_ELEMENTS, 5)), C);
  finish_atoms(g, product(g, atom_features(g), by(table, ROW_ELEMENT)));
}
static void total(graph *g) {
  view x = atom_features(g);
  finish_atoms(
      g,
      product(g, x, graph_total(g, product(g, x, by(graph_parameter(g, "q", 1, C, 0.1, 0.02), ROW_FIRST)))));
}
static void linear_by_element(graph *g) {
  view x = atom_features(g);
  view y = graph_like(g, x, 1, 24);
  dense_by_element(g, "w", x, y, 1);
  finish_atoms(g, y);
}
/* Nothing on near edges or atoms is needed before the sum over far ones, so the first stage is empty. */
static void far_edges_first(graph *g) {
  g->far_cutoff = 5;
  view far = graph_tensor(g, ON_ATOMS, 1, 1);
  formula *f = formula_new(g->arena);
  expr x = times(f, 1 / g->far_cutoff, length_of(f, 0));
  expr inside = apply(f, TERM_RAMP, sub(f, constant(f, 1), x));
  store(f, 0, 0, mul(f, inside, mul(f, inside, inside)));
  graph_formula(g, f, VIEWS(graph_role(g, ON_FAR_EDGES, ROLE_VECTOR, 3)), VIEWS(by(far, ROW_CENTRE)));
  finish_atoms(g, product(g, atom_features(g), far));
}
static void splines_and_harmonics(graph *g) {
  knot_grid grid = {.intervals = 12};
  knot_grid_finish(g, &grid, C);
  const distances at = distances_new(g, &grid);
  const irreps kinds = natural_irreps(C, 3);
  view R = tabulated(g, &at,
                     bessel(g, &at, &(bessel_basis){.count = 2, .frequencies = (double[]){1, 2}, .power = 5}),
                     VANISHES);
  const features x = {natural_irreps(C, 0), by(parameter(g, N_ELEMENTS, C), ROW_NEIGHBOUR_ELEMENT)};
  view A =
      convolve(g, "r", &at, product(g, R, one_number(g, 0.2)), x, (filter){3, true, false}, kinds).whole[0];
  finish_atoms(g, invariants(g, reshaped(A, 16, C), 3, 8, 2));
}

/* 1 / (1 + exp x), where exp x would be infinite on some atoms. */
static void steep_switch(graph *g) {
  view x = atom_features(g);
  view y = graph_like(g, x, 1, C);
  formula *f = formula_new(g->arena);
  expr a = load(f, 0, 0);
  expr rise = apply(f, TERM_EXP, times(f, 100, mul(f, a, a)));
  store(f, 0, 0, add(f, a, apply(f, TERM_INVERSE, add(f, constant(f, 1), rise))));
  graph_formula(g, f, VIEWS(x), VIEWS(y));
  finish_atoms(g, y);
}

static double huge;
static view huge_features(graph *g) {
  return product(g, atom_features(g), one_number(g, huge));
}
static void huge_energy(graph *g) {
  add_into(g, flattened(huge_features(g)), g->energy);
}
static void huge_total(graph *g) {
  finish_atoms(g, product(g, graph_total(g, huge_features(g)), one_number(g, 0.01 / huge)));
}

static mlip_potential *potential_of(void (*build)(graph *)) {
  mlip_potential *p = potential_new();
  if (FAILED(&p->arena))
    assert_string_equal(p->arena.error.message, "");
  graph *g = graph_new(&p->arena, N_ELEMENTS, 4);
  build(g);
  potential_adopt(p, g);
  potential_randomise(p, 5);
  return p;
}

static void check(void (*build)(graph *)) {
  mlip_potential *p = potential_of(build);
  static sample s;
  s = random_sample(18, "TTF", 11); /* enough for two threads */
  assert_derivatives(p, &s);
  mlip_potential_free(p);
}

static void functions(void **) {
  static const term_kind kinds[] = {TERM_INVERSE, TERM_SQRT,     TERM_EXP,  TERM_LOG,  TERM_SINE,    TERM_ERF,
                                    TERM_SIGMOID, TERM_SOFTPLUS, TERM_RAMP, TERM_STEP, TERM_FRACTION};
  for (int k = 0; k < COUNT(kinds); k++) {
    function_under_test = kinds[k];
    check(function);
  }
}

static void totals_stay_within_their_structure(void **) {
  mlip_potential *p = potential_of(total);
  mlip_context *c = context_of(p, 2, false);
  static sample a, b;
  a = random_sample(20, "TTT", 1);
  b = random_sample(9, "FFF", 2);
  evaluate(c, &a);
  evaluate(c, &b);
  double together[2] = {0};
  mlip_compute(c, (mlip_structure[]){structure_of(&a), structure_of(&b)}, 2,
               &(mlip_results){.energy = together}, NULL);
  assert_close(together, ((double[]){a.energy, b.energy}), 2, ROUNDING);
  mlip_context_free(c);
  mlip_potential_free(p);
}

static void a_steep_switch_stays_finite(void **) {
  check(steep_switch);
  require_instruction_set("portable");
  check(steep_switch);
}

static int allow_all_instructions(void **) {
  return unsetenv("MLIP_SIMD");
}

/* Returns whether the device gave results. A GPU may refuse, since its sums have a limit. */
static bool is_right_or_refused(const mlip_potential *p) {
  static sample s, expected;
  s = random_sample(200, "TTT", 1);
  expected = s;
  mlip_context *cpu = context_with(p, (mlip_options){.device = "cpu"});
  evaluate(cpu, &expected);
  mlip_context_free(cpu);
  mlip_context *c;
  mlip_error error;
  const mlip_structure structure = structure_of(&s);
  const mlip_results results = results_of(&s);
  const bool refused = mlip_context_create(p, &(mlip_options){.device = test_device()}, &c, &error) ||
                       mlip_compute(c, &structure, 1, &results, &error);
  mlip_context_free(c);
  if (refused)
    assert_contains(error.message, "not finite");
  else
    assert_same_results(&s, &expected);
  return !refused;
}

static void huge_sums_never_wrap_round(void **) {
  void (*const builds[])(graph *) = {huge_energy, huge_total};
  for (int k = 0; k < COUNT(builds); k++)
    for (huge = 1e4; huge < 1e8; huge *= 4) {
      mlip_potential *p = potential_of(builds[k]);
      assert_true(is_right_or_refused(p) || huge > 1e4);
      mlip_potential_free(p);
    }
}

static void model(void **state) {
  check(*(void (**)(graph *))*state);
}
#define MODEL(build)                                                                                         \
  {                                                                                                          \
    .name = #build, .test_func = model, .initial_state = &(void (*)(graph *)) {                              \
      build                                                                                                  \
    }                                                                                                        \
  }

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(functions),
      MODEL(by_element),
      MODEL(by_neighbour_element),
      MODEL(by_pair),
      MODEL(edge_to_centre_to_edge),
      MODEL(gather_then_gate),
      MODEL(sum_onto_neighbours),
      MODEL(linear_on_atoms),
      MODEL(linear_on_edges),
      MODEL(linear_on_parameters),
      MODEL(linear_by_element),
      MODEL(total),
      MODEL(far_edges_first),
      MODEL(splines_and_harmonics),
      cmocka_unit_test(totals_stay_within_their_structure),
      cmocka_unit_test(huge_sums_never_wrap_round),
      cmocka_unit_test_teardown(a_steep_switch_stays_finite, allow_all_instructions)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
