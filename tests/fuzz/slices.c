#include "tests/fuzz/slices.h"

#include <stdlib.h>

#include "fabricmgr/route/slice.h"
#include "model/model.h"
#include "tests/fuzz/fuzz.h"

char *slice_for(const char *fabric, const char *node)
{
	char *text = fuzz_quote(fabric), *slice = NULL;
	struct fabric_error error = { 0 };
	struct plan plan = { 0 };

	require(!fabric_parse(text, &plan.fabric, &error));
	plan.membership = calloc(plan.fabric->node_count, sizeof(*plan.membership));
	plan.ideal = routes_compute(plan.fabric, NULL);
	for (uint32_t i = 0; i < plan.fabric->node_count; i++)
		if (!strcmp(plan.fabric->nodes[i].name, node))
			require(!slice_standalone(&plan, &plan.fabric->nodes[i], 1, &slice));
	routes_free(plan.ideal);
	free(plan.membership);
	fabric_free(plan.fabric);
	free(text);
	return slice;
}
