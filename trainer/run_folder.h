/* The folder of a training run. A committee's members have folders 1, 2, … in it. */
#pragma once
#include "mlip.h"

#define RUN_MODEL "best.mlip"
#define RUN_METRICS "metrics.csv"
#define RUN_CHECKPOINT "checkpoint.h5"
#define RUN_CONFIG "config.yaml"
#define RUN_REPORT "report.html"
#define RUN_EVENTS "events.out.tfevents.mlip"
#define RUN_LOCK ".lock"

/* Makes it if need be, and keeps other jobs out until this process ends. Only rank 0 may call it. */
void claim_folder(const char *folder);
/* Dies if the folder's potential is not of this run, since a user has put another there. */
void require_own_model(const char *folder, const mlip_potential *trained);
/* Dies if a new run would overwrite something in it. */
void require_unused(const char *folder);
