/* The teachers' weights, and the copies that they label. A copy follows from the seed, the step and its frame
 * alone, so it is the same on any rank and after any stop. */
#include "fit/teachers.h"

#include "base/random.h"
#include "fit/rounds.h"

enum { STEPS_FOR_A_TRUE_ONE = 2 };

/* The standard deviations of the most rattled copies. Each copy gets a random fraction of them. */
#define RATTLE_BY_RADIUS 0.09 /* of an atom's covalent radius */
#define LONGEST_RATTLE 0.1    /* Å */
#define STRAIN 0.02

static float *weights_of_teacher(const trainer *t, int k) {
  return t->state.rounds.teachers + k * mlip_weight_count(t->potential);
}

/* The optimiser keeps the rest of its state, which it renews while the learning rate warms up. */
static void start_from(trainer *t, const float *weights) {
  CHECKED(mlip_write_part, t->trained.context, MLIP_RAW, weights);
  CHECKED(mlip_write_part, t->trained.context, MLIP_AVERAGE, weights);
}

static void draw_new_weights(trainer *t) {
  const statistics *s = &t->prepared->stats;
  const uint64_t seed = (uint64_t)t->state.rounds.n_teachers << 32 | t->seed;
  mlip_potential *fresh;
  CHECKED(mlip_create, mlip_model(t->potential), mlip_settings(t->potential), s->atomic_numbers,
          s->n_elements, seed, &fresh);
  mlip_set_reference_energies(fresh, mlip_reference_energies(t->potential));
  start_bound(fresh, t->prepared);
  start_from(t, mlip_weights(fresh));
  mlip_potential_free(fresh);
}

void keep_teacher(trainer *t) {
  rounds_state *rounds = &t->state.rounds;
  GROW(rounds->teachers, N_TEACHERS * mlip_weight_count(t->potential));
  read_average(t, weights_of_teacher(t, rounds->n_teachers));
  rounds->n_teachers++;
  if (rounds->n_teachers < N_TEACHERS)
    draw_new_weights(t);
  else
    start_from(t, weights_of_teacher(t, 0)); /* which has had the most steps */
}

/* An epoch's first step is a true one, so that each epoch has training errors. */
bool steps_on_copies(const trainer *t) {
  const run_state *s = &t->state;
  return current_round(t->settings, s).kind == STUDENT_ROUND && s->position && s->step % STEPS_FOR_A_TRUE_ONE;
}

/* With a GPU's plain kernels, so that a run that resumes gets the same labels again. */
static void summon_teachers(trainer *t) {
  for (int k = 0; k < N_TEACHERS; k++) {
    mlip_potential *member;
    CHECKED(mlip_derive, t->potential, NULL, NULL, 0, &member);
    mlip_set_weights(member, weights_of_teacher(t, k));
    if (k == 0)
      t->committee = member;
    else
      CHECKED(mlip_join, t->committee, member);
  }
  t->teachers = evaluator_pinned(t->committee, &t->settings->device, "1");
  t->teachers.born_charges = BORN_NEVER;
}

void dismiss_teachers(trainer *t) {
  mlip_context_free(t->teachers.context);
  mlip_potential_free(t->committee);
}

/* x += strain · x */
static void deform(double strain[3][3], double x[3]) {
  const double old[3] = {x[0], x[1], x[2]};
  for (int a = 0; a < 3; a++)
    for (int b = 0; b < 3; b++)
      x[a] += strain[a][b] * old[b];
}

static void rattle(frame *f, uint64_t seed) {
  const double fraction = random_uniform(&seed);
  double strain[3][3];
  for (int a = 0; a < 3; a++) {
    for (int b = 0; b <= a; b++) {
      strain[a][b] = fraction * STRAIN * random_normal(&seed);
      strain[b][a] = strain[a][b];
    }
  }
  for (int k = 0; k < 3; k++)
    deform(strain, f->about.cell[k]);
  for (atom_record *atom = f->atoms; atom < f->atoms + f->about.n_atoms; atom++) {
    const double reach = fmin(LONGEST_RATTLE, RATTLE_BY_RADIUS * mlip_covalent_radius(atom->number));
    deform(strain, atom->position);
    for (int a = 0; a < 3; a++)
      atom->position[a] += fraction * reach * random_normal(&seed);
  }
}

/* A copy has no virial, since the labelled pressures may have an offset that the teachers' lack. It has a
 * dipole and partial charges if its frame has them. */
static void take_labels(frame *f, mlip_results found) {
  f->about.energy = *found.energy;
  forget_label(f, VIRIAL_WEIGHT);
  if (found.dipole && !isnan(f->about.dipole[0]))
    memcpy(f->about.dipole, found.dipole, sizeof f->about.dipole);
  for (size_t i = 0; i < (size_t)f->about.n_atoms; i++) {
    atom_record *atom = &f->atoms[i];
    memcpy(atom->force, found.forces + 3 * i, sizeof atom->force);
    if (found.charges && !isnan(atom->charge))
      atom->charge = (float)found.charges[i];
  }
}

void turn_into_copies(trainer *t) {
  batch *b = &t->batch;
  if (!t->committee)
    summon_teachers(t);
  uint64_t of_step = (uint64_t)t->seed << 32 ^ t->state.step;
  const uint64_t seed = random_bits(&of_step);
  for (frame *f = b->frames; f < b->frames + b->n_frames; f++)
    rattle(f, seed + f->index);
  batch_evaluate(b, &t->teachers);
  size_t first_atom = 0;
  for (int k = 0; k < b->n_frames; k++) {
    take_labels(&b->frames[k], results_at(b, k, first_atom));
    first_atom += b->frames[k].about.n_atoms;
  }
}
