/* Sentences on a finished run, for the log and the report alike. */
#pragma once
#include "fit/state.h"
#include "prepare/prepare.h"

words findings(const preparation *p, const run_state *s);
