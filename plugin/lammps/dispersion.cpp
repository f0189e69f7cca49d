// SPDX-License-Identifier: GPL-2.0-only
// LAMMPS's dispersion/d3 as an overlay: it must be the D3 that the potential is meant for, and whole.
#include "pair_mlip.h"

#include "deploy/lammps_pair.h"
#include "unpublished.h"

#include "atom.h"
#include "error.h"
#include "force.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

using namespace LAMMPS_NS;

static const std::string D3_STYLE = "dispersion/d3";

// NULL for a type of another style.
const char *PairMlipNative::symbol_of(int type) const {
  return type_map[type] == NO_ELEMENT ? nullptr
                                      : mlip_symbol(mlip_element_number(potential.get(), type_map[type]));
}

std::string PairMlipNative::remedy_for_dispersion() const {
  if (!force->pair_map->count(D3_STYLE))
    return "This LAMMPS has no dispersion/d3, which came in 2025 with the package EXTRA-PAIR.";
  const char *functional = lammps_d3_functional(potential.get());
  if (!functional)
    return "LAMMPS's dispersion/d3 does not have this potential's functional.";
  if (energy_unit != 1)
    return "LAMMPS's dispersion/d3 needs units metal.";
  std::string elements;
  for (int type = 1; type <= atom->ntypes; type++) {
    if (!symbol_of(type))
      return fmt::format("Overlay dispersion/d3 bj {}, with an element for every type.", functional);
    elements += std::string(type > 1 ? " " : "") + symbol_of(type);
  }
  char *lines = lammps_pair_lines(potential.get(), given.keywords.c_str(), file.c_str(), elements.c_str());
  const std::string remedy = std::string("Write:\n") + lines;
  free(lines);
  return remedy;
}

void PairMlipNative::refuse_dispersion(const std::string &fault) {
  error->all(
      FLERR,
      "pair_style mlip: {} is meant to be used with D3, but {}. To run it as it is, give mlip the keyword "
      "\"dispersion ignore\". {}",
      file, fault, remedy_for_dispersion());
}

// dispersion/d3 does not keep its elements' names, only numbers that differ for each. So those are compared
// with the numbers of another dispersion/d3, which is given the right elements.
void PairMlipNative::require_elements_of_d3(const double *marks) {
  std::vector<std::string> words = {"*", "*"};
  for (int type = 1; type <= atom->ntypes; type++)
    words.push_back(symbol_of(type) ? symbol_of(type) : "H");
  std::vector<std::string> settings = {"bj", "pbe", "1", "1"}; // any valid ones
  int suffix;
  const std::unique_ptr<Pair> right(force->new_pair(D3_STYLE, 0, suffix));
  right->settings(static_cast<int>(settings.size()), LAMMPS::argv_pointers(settings).data());
  right->coeff(static_cast<int>(words.size()), LAMMPS::argv_pointers(words).data());
  const double *right_marks = settings_of_d3(right.get()).value().element_marks;
  for (int type = 1; type <= atom->ntypes; type++)
    if (symbol_of(type) && marks[type] != right_marks[type])
      error->all(FLERR,
                 "pair_style mlip: type {} is {} for mlip, but another element for dispersion/d3; give both "
                 "the same elements in pair_coeff",
                 type, symbol_of(type));
}

// Several potentials may share one D3, as a mixture or as a base and its correction.
static bool has_same_scale(const SubStyle &own, const SubStyle &d3, const std::vector<SubStyle> &styles) {
  if (own.scale_variable >= 0 || d3.scale_variable >= 0)
    return own.scale_variable == d3.scale_variable;
  constexpr double ROUNDING = 1e-9;
  double sum = 0;
  for (const SubStyle &style : styles)
    if (style.name == own.name)
      sum += style.scale;
  return d3.scale == own.scale || std::abs(d3.scale - sum) < ROUNDING;
}

void PairMlipNative::require_dispersion() {
  d3_weights = {1, 1, 1};
  if (!given.checks_dispersion)
    return;
  const bool is_meant = mlip_text_setting(potential.get(), "dispersion"); // to be used with D3
  if (!force->pair_match(D3_STYLE, /*exact=*/1, /*instance=*/1)) {
    if (is_meant)
      refuse_dispersion("there is no dispersion/d3");
    return;
  }
  const std::vector<SubStyle> styles = sub_styles(lmp, this);
  auto is_d3 = [](const SubStyle &style) { return style.name == D3_STYLE; };
  const auto d3 = std::find_if(styles.begin(), styles.end(), is_d3);
  const auto settings = d3 == styles.end() ? std::nullopt : settings_of_d3(d3->pair);
  if (!settings)
    error->all(FLERR,
               "pair_style mlip cannot read this LAMMPS's dispersion/d3; check its settings yourself, and "
               "give mlip the keyword \"dispersion ignore\"");
  const auto own =
      std::find_if(styles.begin(), styles.end(), [&](const auto &style) { return style.pair == this; });
  size_t n_shared = 0; // the pairs of types that both cover
  for (size_t k = 0; k < own->covers.size(); k++)
    n_shared += own->covers[k] && d3->covers[k];

  if (is_meant) {
    if (std::count_if(styles.begin(), styles.end(), is_d3) > 1)
      refuse_dispersion("there are several dispersion/d3");
    if (!d3->pair->compute_flag)
      refuse_dispersion("pair_modify has turned dispersion/d3 off");
    if (!is_d3_of(potential.get(), settings->parameters.data()))
      refuse_dispersion("dispersion/d3 has another functional or damping");
    if (n_shared < size_t(std::count(own->covers.begin(), own->covers.end(), true)))
      refuse_dispersion("dispersion/d3 leaves out some of its pairs of types");
    if (!has_same_scale(*own, *d3, styles))
      refuse_dispersion("dispersion/d3 has another scale");
  }
  if (!n_shared)
    return;
  if (energy_unit != 1)
    error->all(FLERR, "pair_style mlip: dispersion/d3 gives eV, so it needs units metal");
  require_elements_of_d3(settings->element_marks);
  std::copy_n(d3->special_lj + 1, d3_weights.size(), d3_weights.begin());
}
