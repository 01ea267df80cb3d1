#include "ttpd/link/retry/pact.h"

#include "ttpd/link/retry/link_flit.h"

/* Ticks in which a hello showed no progress. A stall of either process has no such ticks. */
#define STUCK_TICKS 3
#define STUCK_MS    1000
/* After a failure frames go plain for a while, twice as long for each that soon follows. */
#define REST_FIRST	(1 * SEC)
#define REST_DOUBLINGS	6
#define FAILURES_FORGOT (120 * SEC)
/* Making a sender or a receiver holds up all ports, and a neighbour could ask with every hello. */
#define MAKING_EVERY (20 * MSEC)
#define MAKING_BURST 16

uint8_t *terms_write(uint8_t *at, const struct terms *terms)
{
	return put32(put32(put32(put32(at, terms->offer), terms->echo), terms->ticket),
		     terms->taken);
}

void terms_read(struct terms *terms, struct reader *value)
{
	terms->offer = read32(value);
	terms->echo = read32(value);
	terms->ticket = read32(value);
	terms->taken = read32(value);
	terms->present = true;
	if (value->failed)
		*terms = (struct terms){ 0 };
}

bool terms_equal(const struct terms *a, const struct terms *b)
{
	return a->present == b->present && a->offer == b->offer && a->echo == b->echo &&
	       a->ticket == b->ticket;
}

bool pact_hear(struct pact *pact, const struct terms *terms)
{
	bool news = !terms_equal(&pact->heard, terms);

	pact->heard = *terms;
	pact->hello_came = true;
	return news;
}

void pact_tick(struct pact *pact, unsigned hello_ms, bool idle, uint32_t next)
{
	uint32_t taken = pact->heard.taken;

	if (!pact->hello_came || !pact_sends_flits(pact))
		return;
	pact->hello_came = false;
	pact->stuck_ticks++;
	pact->stuck_ms += hello_ms;
	if (taken != pact->taken_before || (idle && taken == next))
		pact->stuck_ticks = pact->stuck_ms = 0;
	pact->taken_before = taken;
	pact->failed = number_is_after(taken, next) ||
		       (pact->stuck_ticks >= STUCK_TICKS && pact->stuck_ms >= STUCK_MS);
}

bool pact_affords(struct pact *pact, uint64_t now)
{
	uint64_t until = MAX(pact->paid_until, now) + MAKING_EVERY;

	if (until > now + MAKING_BURST * MAKING_EVERY)
		return false;
	pact->paid_until = until;
	return true;
}

static uint32_t draw(struct pact *pact)
{
	return (uint32_t)random_next(&pact->random) | 1;
}

static enum pact_move end(struct pact *pact)
{
	bool sent = pact_sends_flits(pact);

	pact->state = PACT_OFF;
	pact->own.offer = pact->ticket = pact->stuck_ticks = pact->stuck_ms = 0;
	pact->failed = false;
	return sent ? PACT_END : PACT_STAY;
}

static enum pact_move fail(struct pact *pact, uint64_t now)
{
	if (now > pact->rests_until + FAILURES_FORGOT)
		pact->failures = 0;
	pact->rests_until = now + (REST_FIRST << MIN(pact->failures, REST_DOUBLINGS));
	pact->failures++;
	end(pact);
	return PACT_FAIL;
}

static enum pact_move follow_running(struct pact *pact, struct pact_facts facts, uint64_t now)
{
	if (pact->failed || pact->heard.ticket != pact->ticket)
		return fail(pact, now);
	if (!facts.wanted && facts.idle)
		return end(pact);
	pact->state = facts.wanted ? PACT_RUNNING : PACT_CLOSING;
	return PACT_STAY;
}

enum pact_move pact_follow(struct pact *pact, struct pact_facts facts, uint64_t now)
{
	bool restarted = facts.neighbour != pact->neighbour;

	pact->neighbour = facts.neighbour;
	pact->wanted = facts.wanted;
	if (!facts.alive || (restarted && pact_sends_flits(pact)))
		return end(pact);
	if (pact_sends_flits(pact))
		return follow_running(pact, facts, now);
	if (!facts.wanted || !pact->heard.present || now < pact->rests_until)
		return end(pact);
	if (pact->state == PACT_OFF) {
		pact->state = PACT_OFFERED;
		pact->own.offer = draw(pact);
	}
	if (pact->heard.echo != pact->own.offer || !pact->heard.ticket || !pact_affords(pact, now))
		return PACT_STAY;
	pact->state = PACT_RUNNING;
	pact->ticket = pact->heard.ticket;
	return PACT_START;
}

uint32_t pact_answer(struct pact *pact, uint32_t offer)
{
	pact->own.echo = offer;
	pact->own.ticket = offer ? draw(pact) : 0;
	return pact->own.ticket;
}
