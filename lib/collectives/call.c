#include "lib/collectives/call.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/util.h"
#include "lib/collectives/arithmetic.h"

#define NAME_IN(names, index) ((unsigned)(index) < ARRAY_SIZE(names) ? (names)[index] : NULL)

const char *ttp_algorithm_name(enum ttp_algorithm algorithm)
{
	static const char *const names[] = {
		"auto", "direct", "doubling", "tree", "ring", "network"
	};

	return NAME_IN(names, algorithm);
}

const char *ttp_type_name(enum ttp_type type)
{
	static const char *const names[] = { "int32", "int64", "fp16", "bf16", "fp32", "fp64" };

	return NAME_IN(names, type);
}

const char *ttp_reduction_name(enum ttp_reduction reduction)
{
	static const char *const names[] = { "sum", "product", "min", "max", "max-index" };

	return NAME_IN(names, reduction);
}

size_t ttp_element_size(enum ttp_type type, enum ttp_reduction reduction)
{
	static const uint8_t sizes[TYPE_COUNT] = { 4, 8, 2, 2, 4, 8 };

	if ((unsigned)type >= TYPE_COUNT || (unsigned)reduction >= REDUCTION_COUNT)
		return 0;
	return reduction == TTP_MAX_INDEX ? sizeof(struct ttp_indexed) : sizes[type];
}

static const char *known(const char *name)
{
	return name ? name : "unknown";
}

struct call_text call_describe(const struct call *call)
{
	static const char *const names[COLLECTIVE_COUNT] = {
		"join",	      "barrier",	"broadcast",  "reduce",
		"all-reduce", "reduce-scatter", "all-gather", "all-to-all",
	};
	struct call_text described;
	char data[56] = "", root[16] = "";

	if (call_reduces(call))
		snprintf(data, sizeof(data), "%s of %" PRIu64 " %s, ",
			 known(ttp_reduction_name(call->reduction)), call->count,
			 known(ttp_type_name(call->type)));
	else if (call->collective > COLLECTIVE_BARRIER)
		snprintf(data, sizeof(data), "%" PRIu64 " bytes, ", call->count);
	if (call->collective == COLLECTIVE_BROADCAST || call->collective == COLLECTIVE_REDUCE)
		snprintf(root, sizeof(root), "root %u, ", call->root);
	snprintf(described.text, sizeof(described.text), "%s (%s%s%s)",
		 known(NAME_IN(names, call->collective)), data, root,
		 known(ttp_algorithm_name(call->algorithm)));
	return described;
}
