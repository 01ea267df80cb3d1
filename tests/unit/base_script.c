#include "tests/unit/base_script.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/base_rig.h"
#include "ttpd/transport/base/base.h"

struct dialogue {
	struct rig *rig;
	struct rig_node *node;
	struct rig_frame other; /* its id, channel and path */
	struct rig_frame sent[512];
	size_t sent_count, seen;
	uint64_t took;
	const char *step;
	char *words[5];
};

static void record(struct rig *rig, const struct rig_frame *frame)
{
	struct dialogue *d = rig->context;

	assert_true(d->sent_count < ARRAY_SIZE(d->sent));
	d->sent[d->sent_count++] = *frame;
}

static uint32_t number(const struct dialogue *d, unsigned word)
{
	return d->words[word] ? (uint32_t)strtoul(d->words[word], NULL, 0) : 0;
}

static bool word_is(const struct dialogue *d, unsigned word, const char *text)
{
	return d->words[word] && !strcmp(d->words[word], text);
}

static uint8_t opcode(const struct dialogue *d)
{
	for (unsigned i = 0; i < OP_BASE_COUNT; i++)
		if (word_is(d, 1, rig_opcodes[i]))
			return (uint8_t)i;
	return (uint8_t)number(d, 1);
}

static int error_number(const struct dialogue *d)
{
	for (int i = 1; i < EHWPOISON; i++)
		if (strerrorname_np(i) && word_is(d, 1, strerrorname_np(i)))
			return -i;
	assert_true(word_is(d, 1, "0"));
	return 0;
}

static void check(const struct dialogue *d, int64_t actual, int64_t expected)
{
	if (actual != expected)
		fail_msg("found %lld at: %s", (long long)actual, d->step);
}

static void unexpected(const struct dialogue *d)
{
	const struct rig_frame *frame = &d->sent[d->seen];

	fail_msg("it sent %s %u %u to peer %u, vc %u, path %u at: %s", rig_opcodes[frame->opcode],
		 frame->tx, frame->rx, frame->to, frame->vc, frame->path, d->step);
}

static void expect_frame(struct dialogue *d, uint64_t patience)
{
	const struct rig_frame *frame = &d->sent[d->seen];

	for (d->took = 0; d->seen == d->sent_count && d->took < patience; d->took += MSEC / 4)
		rig_run(d->rig, MSEC / 4);
	if (d->seen == d->sent_count)
		fail_msg("it sent nothing at: %s", d->step);
	if (frame->opcode != opcode(d) || frame->tx != number(d, 2) || frame->rx != number(d, 3) ||
	    frame->to != d->other.from || frame->vc != d->other.vc || frame->path != d->other.path)
		unexpected(d);
	d->seen++;
}

static void inject(struct dialogue *d)
{
	struct rig_frame frame = d->other;

	if (d->seen < d->sent_count)
		unexpected(d);
	frame.opcode = opcode(d);
	frame.tx = number(d, 2);
	frame.rx = number(d, 3);
	frame.serial = d->words[4] ? number(d, 4) : frame.tx;
	frame.length = number(d, 4);
	rig_input(d->rig, &frame);
}

static bool act(struct dialogue *d)
{
	struct rig_node *node = d->node;

	if (word_is(d, 0, "<"))
		inject(d);
	else if (word_is(d, 0, "wait"))
		rig_run(d->rig, number(d, 1) * MSEC);
	else if (word_is(d, 0, "skip"))
		d->seen = d->sent_count = 0;
	else if (word_is(d, 0, "send"))
		check(d, rig_write(node, d->other.from, d->other.vc, number(d, 1)), 0);
	else if (word_is(d, 0, "new-sender"))
		base_new_sender(node->t, d->other.from, d->other.vc);
	else if (word_is(d, 0, "reader"))
		node->reader_full = word_is(d, 1, "full");
	else if (word_is(d, 0, "port"))
		node->port_full = word_is(d, 1, "full");
	else if (word_is(d, 0, "route"))
		node->route_error = error_number(d);
	else if (word_is(d, 0, "paths"))
		node->paths = (uint16_t)number(d, 1);
	else if (word_is(d, 0, "peer"))
		d->other.from = number(d, 1);
	else if (word_is(d, 0, "vc"))
		d->other.vc = (uint8_t)number(d, 1);
	else if (word_is(d, 0, "path"))
		d->other.path = (uint8_t)number(d, 1);
	else
		return false;
	if (word_is(d, 0, "route") || word_is(d, 0, "paths"))
		transport_routes_changed(node->t, d->rig->now);
	rig_run(d->rig, 0);
	return true;
}

static void verify(struct dialogue *d)
{
	struct connection_report report = rig_report(d->node, d->other.from, d->other.vc);
	const struct rig_flow *flow = &d->node->flows[d->other.from][d->other.vc];

	if (word_is(d, 0, ">") || word_is(d, 0, ">>"))
		expect_frame(d, word_is(d, 0, ">") ? 0 : 12 * SEC);
	else if (word_is(d, 0, "took"))
		assert_in_range(d->took / MSEC, number(d, 1), number(d, 2));
	else if (word_is(d, 0, "busy"))
		check(d, rig_write(d->node, d->other.from, d->other.vc, 1), -EAGAIN);
	else if (word_is(d, 0, "got"))
		check(d, flow->delivered, number(d, 1));
	else if (word_is(d, 0, "acked"))
		check(d, flow->acked, number(d, 1));
	else if (word_is(d, 0, "error"))
		check(d, flow->error, error_number(d));
	else if (word_is(d, 0, "window"))
		check(d, report.window, number(d, 1));
	else if (word_is(d, 0, "counter"))
		check(d, (int64_t)rig_counter(d->node, d->words[1]), number(d, 2));
	else if (!word_is(d, 0, "state") || !word_is(d, 1, report.state))
		fail_msg("the state is %s at: %s", report.state, d->step);
}

static void run_script(void **state)
{
	const struct script *script = *state;
	struct dialogue d = { .rig = rig_create(1), .other = { .from = 9, .to = 1 } };

	d.node = rig_add(d.rig,
			 (struct transport_config){ .id = 1, .connections = 1, .base_only = true });
	d.rig->outside = record;
	d.rig->context = &d;
	for (d.step = script->steps; *d.step; d.step += *d.step == ';') {
		int length = (int)strcspn(d.step, ";");
		char text[80], *rest;

		snprintf(text, sizeof(text), "%.*s", length, d.step);
		for (size_t i = 0; i < ARRAY_SIZE(d.words); i++)
			d.words[i] = strtok_r(i ? NULL : text, " ", &rest);
		if (!act(&d))
			verify(&d);
		d.step += length;
	}
	if (d.seen < d.sent_count)
		unexpected(&d);
	rig_destroy(d.rig);
}

int scripts_run(const char *group, const struct script *scripts, size_t count)
{
	struct CMUnitTest tests[count];

	for (size_t i = 0; i < count; i++)
		tests[i] = (struct CMUnitTest){ .name = scripts[i].name,
						.test_func = run_script,
						.initial_state = (void *)&scripts[i] };
	return _cmocka_run_group_tests(group, tests, count, NULL, NULL);
}
