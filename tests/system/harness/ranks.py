"""Ranks of a group, as processes."""

from .util import BUILD, wait_for

RANK = BUILD / "tests" / "collectives" / "rank"


def start_rank(host, group, rank, size, *command, **env):
    return host.start(*command, env={"TTP_GROUP": group, "TTP_RANK": str(rank),
                                     "TTP_SIZE": str(size), **env})


def wait_until_all_say(ranks, word):
    wait_for(lambda: all(word in rank.output for rank in ranks), word, timeout=60)


def expect_error(ranks, number, culprit, words, timeout=30):
    for rank in ranks:
        said = rank.finish(status=1, timeout=timeout).decode()
        assert f"error {number} about rank {culprit}: " in said and words in said
