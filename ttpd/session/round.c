#include "ttpd/session/round.h"

struct list *round_other_list(struct round *round, unsigned turn)
{
	if (!(round->waiting & 1U << turn))
		list_init(&round->others[turn]);
	round->waiting |= 1U << turn;
	return &round->others[turn];
}

bool round_has_others(const struct round *round)
{
	for_each_bit(turn, round->waiting)
		if (!list_empty(&round->others[turn]))
			return true;
	return false;
}

void round_pass(struct round *round)
{
	for_each_bit(turn, round->waiting)
		if (list_empty(&round->others[turn]))
			round->waiting &= ~(1U << turn);
	if (!round->waiting)
		return;
	list_splice(round_other_list(round, round->turn), &round->present);
	do
		round->turn = (round->turn + 1) % USER_TURNS;
	while (!(round->waiting & 1U << round->turn));
	round->waiting &= ~(1U << round->turn);
	list_splice(&round->present, &round->others[round->turn]);
}
