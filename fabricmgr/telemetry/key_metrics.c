#include "fabricmgr/secrets/holders.h"
#include "fabricmgr/secrets/ledger.h"
#include "fabricmgr/telemetry/metrics.h"

void metrics_of_keys(struct metrics *metrics, const struct manager *manager,
		     const struct fabric_pod *pod)
{
	const struct rotation *rotation =
		ledger_of(manager->plan.ledger, manager->plan.fabric, pod);
	struct labels labels;
	uint32_t lagging = 0;

	labels_set(&labels, "pod", pod ? pod->name : NULL);
	metrics_uint(metrics,
		     pod ? METRIC("ttp_pod_encrypted", "Whether a pod refuses plain text.")
			 : METRIC("ttp_fabric_links_authenticated",
				  "Whether link control without a valid tag is refused."),
		     &labels, rotation->ring.strict);
	if (rotation_is_off(rotation))
		return;
	for (uint32_t at = 0; holders_next_lagging(manager, pod, &at);)
		lagging++;
	labels_set(&labels, "of", pod ? "pod" : "links", "pod", pod ? pod->name : NULL);
	metrics_uint(metrics, METRIC("ttp_key_generation", "The number of the newest secret."),
		     &labels, rotation->generation);
	metrics_uint(
		metrics,
		METRIC("ttp_key_created_timestamp_seconds", "When the newest secret was made."),
		&labels, rotation->created_ms / 1000);
	metrics_uint(metrics,
		     METRIC("ttp_key_changing", "Whether a change of secret is under way."),
		     &labels, rotation->open);
	metrics_uint(metrics,
		     METRIC("ttp_key_holders_lagging",
			    "Nodes that are not known to have the present secrets."),
		     &labels, lagging);
}
