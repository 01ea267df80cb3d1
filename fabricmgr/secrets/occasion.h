/* When a ring gets a new secret, or gives its secrets up. A `pod` of NULL stands for the links. */
#pragma once

#include "fabricmgr/manager.h"
#include "fabricmgr/secrets/ledger.h"

/* Aims one of a draft's rings at a new secret. Returns 0 or -EIO, as does the next. */
int occasion_renew(struct ledger *ledger, struct rotation *rotation, enum rotation_cause cause,
		   bool urgent);
/* Makes a ring of the next plan follow what that changes. */
int occasion_follow(const struct manager *manager, struct plan *next, const struct fabric_pod *pod);
/* Why a ring at rest needs a new secret although nothing has changed, if it does. */
enum rotation_cause occasion_due(const struct fabric *fabric, const struct fabric_pod *pod,
				 const struct rotation *rotation);
