#include "ttpd/session/round.h"

struct list *round_other_list(struct round *round, unsigned turn)
{
	if (!(round->waiting & 1U << turn))
		list_init(&round->others[turn]);
	round->waiting |= 1U << turn;
	return &round->others[turn];
}

bool round_has_others(struct round *round)
{
	for_each_bit(turn, round->waiting)
		if (list_empty(&round->others[turn]))
			round->waiting &= ~(1U << turn);
	return round->waiting;
}

void round_pass(struct round *round)
{
	if (!round_has_others(round))
		return;
	list_splice(round_other_list(round, round->turn), &round->flows);
	do
		round->turn = (round->turn + 1) % USER_TURNS;
	while (!(round->waiting & 1U << round->turn));
	round->waiting &= ~(1U << round->turn);
	list_splice(&round->flows, &round->others[round->turn]);
}
