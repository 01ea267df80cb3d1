#include "ttpd/stored.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"
#include "ttpd/chore.h"
#include "ttpd/slice.h"

#define SLICE_FILE   "slice.json"
#define REFUSED_FILE "slice.json.refused"

static enum stored_state stored;

struct path {
	char text[PATH_MAX + sizeof(REFUSED_FILE)];
};

static struct path path_of(const struct daemon *daemon, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", daemon->settings->state_dir, name);
	return path;
}

int stored_apply_file(struct daemon *daemon, const char *path, struct json_error *error)
{
	struct json_object *slice;
	int err = slice_read_file(path, &slice, error);

	if (err)
		return err;
	err = daemon_apply(daemon, slice, error);
	json_object_put(slice);
	return err;
}

int stored_restore(struct daemon *daemon)
{
	const char *dir = daemon->settings->state_dir;
	struct path path = path_of(daemon, SLICE_FILE), aside = path_of(daemon, REFUSED_FILE);
	struct json_error error = { 0 };

	if ((mkdir(dir, 0750) && errno != EEXIST) ||
	    access(path_of(daemon, ".").text, W_OK | X_OK)) {
		int err = -errno;

		log_error("cannot keep state in %s: %s; set \"state-dir\" to a directory that ttpd "
			  "may "
			  "write to",
			  dir, strerror(-err));
		return err;
	}

	file_remove_drafts(dir);

	int err = stored_apply_file(daemon, path.text, &error);

	if (!err)
		log_info("running from the stored slice until the manager answers");
	else if (err != -ENOENT)
		log_error("%s: %s; it is kept as %s, and this node waits for the manager",
			  path.text, error.text,
			  rename(path.text, aside.text) ? "it is" : aside.text);
	return 0;
}

struct saving {
	struct daemon *daemon;
	char *text;
	int error;
	struct chore *writing;
	void (*done)(void *context);
	void *context;
};

static void write_slice(void *argument)
{
	struct saving *saving = argument;

	saving->error = file_write_atomic(path_of(saving->daemon, SLICE_FILE).text, saving->text,
					  strlen(saving->text), 0600);
}

static void on_written(void *context)
{
	const struct saving *saving = context;

	saving->done(saving->context);
}

static void give_up(struct daemon *daemon, int err)
{
	struct path path = path_of(daemon, SLICE_FILE);
	/* Coming back with no slice is safe; coming back in a former pod is not. */
	bool removed = !unlink(path.text) || errno == ENOENT;

	stored = removed ? STORED_NOTHING : STORED_OUTDATED;
	if (log_allowed(&daemon->log_limit))
		log_error("cannot write %s: %s; after a restart this node will %s", path.text,
			  strerror(-err),
			  removed ? "need the manager"
				  : "run from an outdated slice; mend the disk");
}

struct saving *stored_save(struct daemon *daemon, void (*done)(void *context), void *context)
{
	struct saving *saving = malloc(sizeof(*saving));

	if (!saving) {
		give_up(daemon, -ENOMEM);
		return NULL;
	}
	*saving = (struct saving){ .daemon = daemon,
				   .text = strdup(json_print(daemon->slice)),
				   .error = -ENOMEM,
				   .done = done,
				   .context = context };
	if (saving->text)
		saving->writing = chore_start(daemon->events, write_slice, on_written, saving);
	if (saving->writing)
		return saving;
	stored_finish(saving);
	return NULL;
}

void stored_finish(struct saving *saving)
{
	if (!saving)
		return;
	chore_finish(saving->writing);
	if (saving->error)
		give_up(saving->daemon, saving->error);
	else
		stored = STORED_CURRENT;
	free(saving->text);
	free(saving);
}

enum stored_state stored_state(void)
{
	return stored;
}
