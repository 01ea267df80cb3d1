#include "fabricmgr/restconf/fault.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/utf8.h"
#include "model/yang_error.h"

/* A message quotes the client and may be cut anywhere, yet must be good in JSON and in XML. */
static void make_printable(char *text)
{
	while (*text) {
		size_t length = utf8_yang_length(text);

		if (!length || (unsigned char)*text < ' ')
			*text = *text == '\n' ? ' ' : '?';
		text += length ? length : 1;
	}
}

int fault_vset(struct fault *fault, enum restconf_error error, const char *format, va_list args)
{
	fault->error = error;
	fault->path[0] = '\0';
	vsnprintf(fault->message, sizeof(fault->message), format, args);
	make_printable(fault->message);
	return -EINVAL;
}

int fault_set(struct fault *fault, enum restconf_error error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fault_vset(fault, error, format, args);
	va_end(args);
	return -EINVAL;
}

int fault_no_memory(struct fault *fault)
{
	return fault_set(fault, RESTCONF_OPERATION_FAILED, "the server is out of memory");
}

int fault_at(struct fault *fault, const struct lyd_node *node)
{
	if (!node || !lyd_path(node, LYD_PATH_STD, fault->path, sizeof(fault->path)))
		fault->path[0] = '\0';
	make_printable(fault->path);
	return -EINVAL;
}

void fault_set_path(struct fault *fault, const char *path)
{
	if (path && strlen(path) < sizeof(fault->path))
		make_printable(memcpy(fault->path, path, strlen(path) + 1));
}

static enum restconf_error classify(const struct ly_err_item *item)
{
	if (yang_error_code(item) == LY_EMEM)
		return RESTCONF_OPERATION_FAILED;
	if (item->vecode == LYVE_REFERENCE)
		return RESTCONF_UNKNOWN_ELEMENT;
	if (item->vecode == LYVE_SYNTAX || item->vecode == LYVE_SYNTAX_JSON ||
	    item->vecode == LYVE_SYNTAX_XML)
		return RESTCONF_MALFORMED;
	if (strstr(item->msg, "Mandatory ") || strstr(item->msg, "missing its key"))
		return RESTCONF_MISSING_ELEMENT;
	return RESTCONF_INVALID_VALUE;
}

int fault_from_yang(struct fault *fault, const struct ly_ctx *yang)
{
	const struct ly_err_item *item = ly_err_first(yang);

	while (item && item->level != LY_LLERR)
		item = item->next;
	if (!item)
		return fault_set(fault, RESTCONF_INVALID_VALUE, "the data does not fit the model");
	fault_set(fault, classify(item), "%s", item->msg);
	yang_error_path(item, fault->path, sizeof(fault->path));
	make_printable(fault->path);
	ly_err_clean((struct ly_ctx *)yang, NULL);
	return -EINVAL;
}
