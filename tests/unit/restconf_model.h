/* A model with what the fabric's lacks: several keys, free-text keys, user order and an action. */
#pragma once

#include <libyang/libyang.h>

static inline struct ly_ctx *shelf_context(void)
{
	static const char module[] =
		"module shelf { yang-version 1.1; namespace urn:shelf; prefix s;"
		"  container shelf {"
		"    leaf width { type uint8; default 80; }"
		"    leaf-list tag { type string; ordered-by user; }"
		"    list book { key 'author title'; ordered-by user;"
		"      leaf author { type string; } leaf title { type string; }"
		"      leaf year { type uint16; }"
		"      container loan { leaf reader { type string; } leaf days { type uint8; } }"
		"      leaf reads { type uint32; config false; }"
		"      action lend {"
		"        input { leaf reader { type string; mandatory true; } }"
		"        output { leaf receipt { type string; } } } }"
		"    list slot { key number; leaf number { type uint8; } } }"
		"  notification returned { leaf note { type string; } } }";
	struct ly_ctx *yang = NULL;

	ly_log_options(LY_LOSTORE);
	if (ly_ctx_new(NULL, LY_CTX_DISABLE_SEARCHDIRS, &yang) ||
	    lys_parse_mem(yang, module, LYS_IN_YANG, NULL))
		return NULL;
	return yang;
}
