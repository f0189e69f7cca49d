/* From files to a potential that is ready to train. Ranks divide each pass over the data. */
#pragma once
#include "prepare/dataset.h"

enum { N_NUMBERS = MLIP_MAX_ATOMIC_NUMBER + 1, N_STATE_AMOUNTS = 3 };

typedef struct {
  double least, greatest;
} value_range;

/* The closest two atoms of a pair of elements in one frame, and the labelled force that pushes them apart. */
typedef struct {
  int pair;
  double distance, force;
} encounter;

/* Of the training data. Arrays are by atomic number. */
typedef struct {
  double atoms[N_NUMBERS], replayed_atoms[N_NUMBERS];
  double together[N_NUMBERS][N_NUMBERS]; /* the frames that have both elements */
  double with_lone_atom[N_NUMBERS];      /* atoms in frames where one is far from all others */
  bool is_given[N_NUMBERS];              /* its reference energy, which its lone atom must then have */
  double reference[N_NUMBERS];
  value_range charge, multiplicity;
  bool spreads_state;                     /* the potential gets the setting `states` */
  double state_energies[N_STATE_AMOUNTS]; /* fitted with the references; see state_amounts */
  double force_scale;                     /* their root mean square in ordinary frames; 0 without forces */
  bool needs_forces;                      /* some label is a force or a virial */
  bool is_periodic;                       /* some frame */
  bool lacks_pressure;                    /* its cells have one volume, and no virial is trained on */

  /* The potential's elements, and what the survey finds for them. */
  int n_elements, atomic_numbers[MLIP_MAX_ATOMIC_NUMBER];
  double *shortest;          /* by pair; the cutoff for one that never met */
  double *shortest_ordinary; /* likewise, without the extreme frames */
  double *meetings;          /* by pair: the frames in which it is within the cutoff */
  double neighbours;         /* of an atom, on average */
  encounter *encounters;     /* of this rank's frames: at least all those near the edge of the data */
  long n_encounters;
} statistics;

/* census.c: completes the entries, says what the files hold, and takes out the isolated atoms and the frames
 * without weight. */
void take_census(dataset *data, const train_settings *settings, statistics *s);

/* screen.c: finds the frames that must not rule the fit. */
enum { MOST_NAMED = 1000 };
typedef struct {
  const char *place, *reason;
} fault;
typedef struct {
  long n_left_out, n_extreme;
  fault left_out[MOST_NAMED];
  fault odd_file; /* one frame of a file that has mostly wild ones, if there is such a file */
} screening;
/* Takes wild frames out of training and validation, unless it `keeps_all`, and marks extreme ones. */
void screen_frames(dataset *data, bool keeps_all, screening *found);
/* Dies if there is an odd file. */
void report_screening(const screening *found);

/* summary.c: the statistics that need no cutoff, of the frames that are left. */
void summarise(const dataset *data, const train_settings *settings, statistics *s);
typedef struct {
  int count, at[N_NUMBERS];
} element_list;
void count_elements(const frame *f, double by_number[N_NUMBERS]); /* adds to them */
element_list elements_of(const frame *f);
/* Adds `amount` for each ordered pair of the elements, like ones included. */
void count_together(const element_list *elements, double amount, double together[N_NUMBERS][N_NUMBERS]);

/* split.c */
/* Also marks them, so that they are not held out. */
void report_duplicates(dataset *data);
/* Moves some training frames to the validation set. */
void hold_out(dataset *data, const train_settings *settings, const statistics *s);

/* survey.c */
#define NEAR_THE_EDGE 1.1 /* times the shortest distance of the ordinary frames */
/* The cutoff within which an atom has about so many neighbours. */
double choose_cutoff(const dataset *data, const statistics *s, double neighbours);
/* Counts the entries' edges, and completes the statistics. */
void survey_distances(dataset *data, statistics *s, double cutoff);

/* wall.c: sets `wall`, `wall_stiffness` and `bend` in a model's settings, which have `shortest`. `parent` may
 * be NULL. */
void add_wall(json_t *model, const statistics *s, const mlip_potential *parent);

/* kinship.c */
/* Sets `sizes` in a model's settings, by the covalent radii. */
void add_sizes(json_t *model, const statistics *s);
/* Sets `periodic_table`, and what goes with it, for data of many elements. */
void add_kinship(json_t *model);
/* Lowers distances by pair towards what the other pairs suggest, the further the fewer frames a pair has. */
void lower_for_rare_pairs(const statistics *s, double *least);

/* references.c: by least squares, for what `parent` leaves unexplained if there is one. */
void fit_references(dataset *data, statistics *s, const evaluator *parent);
/* Gives the entries their residuals, from references of its own on which no minority of frames has a hold. */
void find_robust_residuals(const dataset *data, frame_set set);
double energy_spread(const dataset *data); /* the root mean square of the ordinary frames' residuals */

/* potential.c */
typedef struct {
  train_settings settings; /* with the defaults that follow from the data */
  dataset data;
  screening screened;
  statistics stats;
  mlip_potential *parent; /* with --init: with the settings, elements and references to start from */
  json_t *digests;        /* of all inputs, by their name in a message */
  json_t *states;         /* the settings for charge and multiplicity */
} preparation;

void prepare(preparation *p, const train_settings *settings);
mlip_potential *starting_potential(const preparation *p, int seed);
/* Where the weights have the parameter `shift`, which every model adds to the atoms of each element. */
size_t shift_offset(const mlip_potential *potential);

/* states.c: `parent` may be NULL. */
/* The settings for the data's charges and multiplicities. It dies if the model cannot take them. */
json_t *state_settings(preparation *p, const mlip_potential *parent);
/* The electrons that a frame lacks, those that it has in excess, and its unpaired ones. */
void state_amounts(const frame_record *about, double amounts[N_STATE_AMOUNTS]);
/* Sets `state_energies` to the parent's plus those of the statistics, if the potential spreads a state. */
void add_state_energies(json_t *changes, const statistics *s, const mlip_potential *parent);
/* Dies now, rather than after training, on a validation or test frame whose state the potential refuses. */
void check_states(const preparation *p, const mlip_potential *potential);

/* lone_atom.c */
/* How far above its reference a lone atom is taken to lie, if the data does not show it. */
double assumed_cohesion(const preparation *p);
/* Holds those whose energy is given, and unless `cohesion` is NaN, those that the data does not show. */
void hold_lone_atoms(evaluator *e, const statistics *s, double cohesion);
/* Makes a new potential start with that gap between lone and bound atoms. */
void start_bound(mlip_potential *potential, const preparation *p);
